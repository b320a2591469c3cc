import csv
import gzip
import io
import json
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reranker.errors import InputError
from reranker.inputs.corpus import read_corpus
from reranker.inputs.documents import Columns, as_documents
from reranker.inputs.files import Problem

ROWS = [
    {"id": "007", "title": "Rye", "text": "dark, dense"},
    {"id": "7", "title": "", "text": "café"},
]
EXPECTED = [("007", "Rye", "dark, dense"), ("7", "", "café")]
CSV = 'id,title,text\n007,Rye,"dark, dense"\n7,,café\n'
TSV = "id\ttitle\ttext\n007\tRye\tdark, dense\n7\t\tcafé\n"
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
SOURCES = {row["id"]: {"title": row["title"], "text": row["text"]} for row in ROWS}
HITS = [{"_id": id_, "_source": source} for id_, source in SOURCES.items()]
BULK = "".join(
    f"{json.dumps({'index': {'_index': 'x', '_id': id_}})}\n{json.dumps(source)}\n"
    for id_, source in SOURCES.items()
)
SGML = """<DOC>
<DOCNO> 007 </DOCNO>
<HEADLINE><P>Rye</P></HEADLINE>
<TEXT>
<P>dark,</P><!-- a remark -->
<F P=100>dense
</TEXT>
</DOC>
<doc><docno>7</docno>caf&eacute;</doc>
"""
FORMS = {
    "bulk.ndjson": BULK,
    "bulk.txt": BULK.replace('{"index', '{"create'),
    "reply.json": json.dumps({"took": 1, "hits": {"hits": HITS}}, indent=1),
    "by-id.json": json.dumps(SOURCES),
    "ap890101": SGML,
    "trec.txt": SGML,
    "trec.xml": f'<?xml version="1.0"?>\n<docs>{SGML}</docs>',
    "attribute.sgml": SGML.replace("<doc><docno>7</docno>", '<DOC id="7" type="story">'),
    "wands.csv": TSV.replace("id\ttitle\ttext", "product_id\tproduct_name\tproduct_description"),
    "movies.csv": CSV.replace("id", "movieId"),
    "lines.jsonl": JSONL,
    "lines.json": JSONL,
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\n \n"),
    "nan.jsonl": JSONL.replace('""', "NaN"),
    "array.json": json.dumps(ROWS),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "from-jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "hits.json": json.dumps(HITS),
    "plain.csv": CSV,
    "no-last-newline.csv": CSV.rstrip(),
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n") + ",,\r\n,,\r\n",
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + TSV.replace("\t", ";"),
    "titled.csv": "Bread report,,\n\n" + CSV,
    "spaced.csv": 'ID , Title , Text\n007, Rye, "dark, dense"\n7, , café\n',
    "trailing.csv": CSV.replace("\n", ",\n"),
    "joined.csv": CSV.replace("\n7", "\nid,title,text\n7"),
    "plain.tsv": TSV,
    "from-a-spreadsheet.txt": TSV,
    "no-suffix": CSV,
}


def triples(*arguments):
    return [
        item if isinstance(item, Problem) else (item.id, item.title, item.text)
        for item in read_corpus(*arguments)
    ]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_documents(write, name):
    assert triples(write(name, FORMS[name])) == EXPECTED
    assert triples(write(name + ".gz", gzip.compress(FORMS[name].encode()))) == EXPECTED
    assert [document.extra for document in read_corpus(write(name, FORMS[name]))] == [{}, {}]


@pytest.mark.parametrize("content", [CSV.encode(), JSONL.encode(), gzip.compress(TSV.encode())])
def test_standard_input_is_read_and_left_open(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert triples("-") == EXPECTED
    assert not sys.stdin.closed


def test_parquet(tmp_path, write, monkeypatch):
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), path)
    assert triples(path) == EXPECTED
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        triples(write("b.parquet", CSV))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="`parquet` extra"):
        triples(path)


def test_a_folder_of_text_files(write, tmp_path):
    for name in ["b.md", "a/1.5.txt", ".hidden.txt", "picture.png"]:
        write(name, "Title, text\nand more\n")
    notes = []
    documents = list(read_corpus(tmp_path, announce=notes.append))
    assert [(d.id, d.text) for d in documents] == [
        ("a/1.5", "Title, text\nand more"),
        ("b", "Title, text\nand more"),
    ]
    assert "passed over 1" in notes[-1]
    write("c.csv", CSV)
    with pytest.raises(InputError, match="both text files and data files"):
        triples(tmp_path)


def test_a_beir_folder_gives_its_corpus_only(write, tmp_path):
    write("corpus.jsonl", JSONL)
    write("queries.jsonl", '{"_id": "q", "text": "rye"}')
    assert triples(tmp_path) == EXPECTED


def test_a_wands_folder_gives_its_products_only(write, tmp_path):
    write("product.csv", FORMS["wands.csv"])
    write("label.csv", "id\tquery_id\tproduct_id\tlabel\n0\t0\t7\tExact\n")
    assert triples(tmp_path) == EXPECTED


def test_a_folder_of_trec_files_with_their_other_elements(write, tmp_path):
    write("ft/ft911", "<DOC><DOCNO>a</DOCNO><DATE>1991</DATE><TEXT>R&D &amp; 1 < 2</TEXT></DOC>")
    page = "<html><head><title>Rye</title></head><body><b>dark</b> loaf</body></html>"
    write("web.txt", f"<DOC><DOCNO>b</DOCNO><DOCHDR>HTTP/1.1 200</DOCHDR>{page}</DOC>")
    assert triples(tmp_path) == [("a", "", "R&D & 1 < 2"), ("b", "Rye", "dark loaf")]
    assert next(read_corpus(tmp_path)).extra == {"tags.date": "1991"}


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.ndjson", '{"index": {"_id": "x"}}\n' + BULK, "no document follows this action"),
        ("a.sgml", "<DOC><DOCNO>x</DOCNO>\n" + SGML, "this <DOC> is not closed"),
    ],
)
def test_half_a_document_costs_no_other(write, name, content, reason):
    path = write(name, content)
    assert triples(path) == [Problem(f"{path}, line 1", reason), *EXPECTED]


def test_a_column_of_other_ids_is_not_the_documents(write):
    path = write("a.csv", "author_id,text\n5,rye\n5,oat\n")
    assert triples(path) == [("1", "", "rye"), ("2", "", "oat")]


def test_clustrec_covid(data):
    documents = list(read_corpus(data / "clustrec-covid"))
    assert len(documents) == 2284
    assert sum(not document.text for document in documents) == 448


def test_sentences_labels_and_doc_id_need_no_flags(write):
    rows = [
        {"sentences": "Rye rises.", "labels": "bread", "doc_id": "a"},
        {"sentences": ["One.", "Two."], "labels": 3, "doc_id": 12},
    ]
    assert triples(write("a.json", json.dumps(rows))) == [
        ("a", "", "Rye rises."),
        ("12", "", "One. Two."),
    ]


def test_a_news_export_is_numbered_across_files_and_announced_once(write):
    news = "headline,description,url,date,source,query\nRye,Up,http://a.test,2024-01-02,Crumb,rye\n"
    notes = []
    documents = list(
        read_corpus([write("a.csv", news), write("b.csv", news)], announce=notes.append)
    )
    assert [(d.id, d.title, d.text) for d in documents] == [("1", "Rye", "Up"), ("2", "Rye", "Up")]
    assert documents[0].extra["source"] == "Crumb"
    [note] = notes
    assert "id = the row number, title = 'headline', text = 'description'" in note


def test_tsv_without_a_header_or_quoting(write):
    path = write("collection.tsv", '0\t"Rye" is dark\n1\t"open\n2\ttitle\n')
    assert triples(path) == [("0", "", '"Rye" is dark'), ("1", "", '"open'), ("2", "", "title")]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("id,body,abstract", "text could be 'body' or 'abstract'; name one or more with --text-"),
        ("id,doc_id,text", "id could be 'id' or 'doc_id'; name it with --id-column"),
        ("a,b,c", "none of 'a', 'b', 'c' is clearly the text"),
        ("text,year,movie_id", "id could be 'movie_id'; name it with --id-column, or number"),
        ("oak,elm,ash", "add a header"),
        ("id,title,year", "is clearly the text"),
        ("id,text,text", "two columns are named 'text'"),
    ],
)
def test_an_ambiguity_is_named(write, header, message):
    with pytest.raises(InputError, match=message):
        triples(write("a.csv", header + "\nx,y,z\n"))


def test_named_columns_override(write):
    path = write("a.csv", "id,Key,title,body,abstract\n1,k,T,B,A\n")
    [document] = read_corpus(path, Columns("key", "", ["abstract", "body"], keep=["body"]))
    assert (document.id, document.title, document.text) == ("k", "", "A B")
    assert document.extra == {"id": "1", "title": "T", "body": "B"}
    with pytest.raises(InputError, match="Did you mean 'abstract'"):
        triples(path, Columns(text=["abstact"]))


def test_a_title_that_first_comes_late_is_taken(write):
    path = write("a.jsonl", '{"text": "a"}\n' * 300 + '{"text": "b", "title": "T"}')
    assert triples(path)[-1] == ("301", "T", "b")


@pytest.mark.parametrize(
    ("name", "broken", "reason"),
    [
        ("a.jsonl", '{"id": "2", "text": "cut', "not valid JSON"),
        ("a.jsonl", "[1]", "not a JSON object"),
        ("a.jsonl", '{"text": "x"}', "the id is missing"),
        ("a.jsonl", '{"id": 1.10, "text": "x"}', "quote it"),
        ("a.jsonl", '{"id": "2"}', "the row has no 'text'"),
        ("a.jsonl", '{"id": "2", "text": {"a": 1}}', "nested"),
        ("a.jsonl", '{"id": "2", "text": "x", "text": "y"}', "'text' appears twice"),
        ("a.csv", "2,a,b", "2 cells belong here, not 3"),
        ("a.csv", "2", "2 cells belong here, not 1"),
        ("a.csv", '2,"open', "a quote is not closed"),
    ],
)
def test_a_broken_row_is_reported_with_its_line_and_costs_no_other(write, name, broken, reason):
    before, after = {
        "a.jsonl": ('\n\n{"id": 1, "text": "a"}', '{"id": 3.0, "text": "c"}'),
        "a.csv": ('id,text\n1,"a\n"', '3,"c"'),
    }[name]
    path = write(name, f"{before}\n{broken}\n{after}\n")
    first, problem, last = read_corpus(path)
    assert (first.id, last.id, last.where) == ("1", "3", f"{path}, line 5")
    assert problem.where == f"{path}, line 4"
    assert reason in problem.reason


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[\n{"text": "a"},\n{"text": }\n]', "line 3: not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n', "cut short"),
        ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "line 2: text follows"),
        ("a.csv", ("text\n" + "a\n" * 9000 + "café\n").encode("cp1252"), "line 9002: not UTF-8"),
        ("a.csv", CSV.encode("utf-16"), "line 1: not UTF-8"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "cannot be read"),
        ("a.csv", "id,text\n", "holds no documents"),
        ("a.jsonl", "", "holds no documents"),
        ("a.xlsx", "PK", "save it as CSV"),
        ("a.xml", "<books>\n<book>Rye</book>\n</books>", "only TREC's <DOC> is read"),
        ("a.sgml", SGML + "<DOCNO>8</DOCNO>", "line 10: text stands outside any <DOC>"),
        ("a.ndjson", BULK + '{"delete": {"_id": "7"}}', "line 5: this action deletes"),
        ("a.ndjson", BULK + '{"update": {"_id": "7"}}\n{"doc": {}}', "line 5: this action changes"),
    ],
    ids=range(13),
)
def test_a_file_that_cannot_be_read_on_is_an_error(write, name, content, message):
    with pytest.raises(InputError, match=message):
        triples(write(name, content))


def test_a_missing_file_is_named_before_any_is_read(write):
    with pytest.raises(InputError, match=r"missing\.csv does not exist"):
        read_corpus([write("a.csv", CSV), "missing.csv"])


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_read_across_every_buffer_boundary(write, indent):
    rows = [{"text": "é😀" * (n % 97), "n": [-1.5e-7, None, False]} for n in range(3000)]
    rows.insert(1500, {"text": "x" * 300_000})
    documents = list(read_corpus(write("a.json", json.dumps(rows, indent=indent))))
    assert [document.text for document in documents] == [row["text"] for row in rows]
    assert documents[-1].where.endswith(f"line {2 + 2999 * 8 + 3 if indent else 1}")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.text('ab ,;|\t"\n{#é\u2028').map(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter, quoting):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([("id", "text"), *enumerate(texts)])
    assert triples(path) == [(str(number), "", text) for number, text in enumerate(texts)]


def test_texts_and_mappings_are_documents():
    assert [(d.id, d.text) for d in as_documents(["a", ""])] == [("1", "a"), ("2", "")]
    assert [(d.id, d.title, d.text) for d in as_documents(ROWS)] == EXPECTED
    with pytest.raises(InputError, match="as a list"):
        as_documents("one text")

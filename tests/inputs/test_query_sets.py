"""One small collection, as each relevance tool keeps it."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from reranker.errors import InputError
from reranker.inputs.judgements import read_judgements
from reranker.inputs.queries import read_queries

RATED = {"oak table": {"a": 3, "b": 1}, "elm": {"c": 2}}
PAIRS = [(text, doc, grade) for text, grades in RATED.items() for doc, grade in grades.items()]
WORKBENCH = {
    "name": "Furniture",
    "type": "IMPORT_JUDGMENT",
    "judgmentRatings": [
        {"query": text, "ratings": [{"docId": d, "rating": f"{g}.000"} for d, g in grades.items()]}
        for text, grades in RATED.items()
    ],
}
BOTH = {
    "quepid-basic.csv": "query,docid,rating\noak table,a,3.0\noak table,b,1.0\nelm,c,2.0",
    "snapshot.csv": "query,docid,rating\noak table,a,3\noak table,z,\noak\xa0table,b,1\nelm,c,2",
    "detailed.csv": "Team Name,Case Name,Case ID,Query Text,Doc ID,Doc Position,Title,Rating\n"
    + "".join(f'"","Wood",6,"{text}","{doc}",1,"A title",{grade}\n' for text, doc, grade in PAIRS),
    "quepid.json": {"queries": [{"query": text, "ratings": g} for text, g in RATED.items()]},
    "quepid-case.json": {
        "case_name": "Wood",
        "queries": [
            {"query_text": text, "ratings": [{"doc_id": d, "rating": g} for d, g in grades.items()]}
            for text, grades in RATED.items()
        ],
    },
    "quepid-book.json": {
        "query_doc_pairs": [
            {
                "query_text": text,
                "doc_id": doc,
                "judgements": [
                    {"rating": rating, "unrateable": rating is None}
                    for rating in (0, grade, None, 3)
                ],
            }
            for text, doc, grade in PAIRS
        ]
    },
    "rre.json": {
        "queries": [
            {
                "placeholders": {"$query": text},
                "relevant_documents": {doc: {"gain": grade} for doc, grade in grades.items()},
            }
            for text, grades in RATED.items()
        ]
    },
    "workbench.json": WORKBENCH,
    "workbench-reply.json": {"took": 1, "hits": {"hits": [{"_id": "x", "_source": WORKBENCH}]}},
    "workbench-early.json": {
        "judgmentRatings": {e["query"]: e["ratings"] for e in WORKBENCH["judgmentRatings"]}
    },
}


def read(queries, judgements, **options):
    asked, notes = read_queries(queries), []
    return asked, read_judgements(judgements, queries=asked, warn=notes.append, **options), notes


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", BOTH)
def test_one_file_gives_both_the_queries_and_their_judgements(write, name, indent):
    content = BOTH[name]
    path = write(name, content if isinstance(content, str) else json.dumps(content, indent=indent))
    assert read(path, path)[:2] == ({text: text for text in RATED}, RATED)
    listed = write("queries.txt", "Elm\nash\noak  table\n")
    assert read(listed, path)[1] == {"1": RATED["elm"], "3": RATED["oak table"]}


@pytest.mark.parametrize("unrated", ["ash", "ash,,", "ash,a,NaN"])
def test_an_unrated_query_is_asked_but_not_judged(write, unrated):
    path = write("case.csv", BOTH["quepid-basic.csv"].replace("\n", f"\n{unrated}\n", 1))
    queries, judgements, [note] = read(path, path)
    assert (list(queries), judgements) == (["ash", "oak table", "elm"], RATED)
    assert "line 2 has no rating" in note


def test_a_workbench_query_set_and_ranklib_judgements(write):
    body = {"name": "Wood", "querySetQueries": [{"queryText": text} for text in RATED]}
    lines = [f"{grade}.0 qid:{len(text)} # {doc} {text}\n" for text, doc, grade in PAIRS]
    found = read(write("set.json", json.dumps(body)), write("ltr.txt", "\n" + "".join(lines)))
    assert found[:2] == ({text: text for text in RATED}, RATED)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"queries": x}])
def test_mappings_by_query_id_as_ranx_keeps_them(write, wrap):
    queries = {"q1": "oak table", "q2": {"match": {"text": "elm"}}}
    grades = {"q1": {"a": 3, "b": 1}, "q2": {"c": 2}}
    paths = write("q.json", json.dumps(wrap(queries))), write("j.json", json.dumps(grades))
    assert read(*paths) == (queries, grades, [])
    assert read_queries(write("one.json", '{"q1": "oak table"}')) == {"q1": "oak table"}
    with pytest.raises(InputError, match="pass it as --qrels"):
        read_queries(paths[1])
    with pytest.raises(InputError, match="is this a run"):
        read_judgements(write("run.json", '{"q1": {"a": 12.5}}'))


def test_a_rank_eval_body_asks_and_rates_as_the_engine_reads_it(write, client, index_name):
    from reranker import Reranker
    from reranker.cluster.indexing import index_documents

    texts = {"a": "oak table top", "b": "oak", "c": 'elm "shelf"', "d": "elm"}
    index_documents(client, index_name, [{"id": id_, "text": t} for id_, t in texts.items()])
    [index] = client.indices.get_alias(name=index_name)

    def rated(**grades):
        return [{"_index": index, "_id": id_, "rating": grade} for id_, grade in grades.items()]

    source = {"query": {"match": {"{{field}}": {"query": "{{words}}"}}}}
    body = {
        "templates": [{"id": "t", "template": {"source": source}}],
        "requests": [
            {"id": "own", "request": {"query": {"match": {"text": "oak"}}}, "ratings": rated(a=1)},
            {
                "id": "templated",
                "template_id": "t",
                "params": {"field": "text", "words": 'elm "shelf"'},
                "ratings": rated(c=1, d=0),
            },
        ],
        "metric": {"mean_reciprocal_rank": {"k": 10}},
    }
    path = write("body.json", json.dumps(body))
    queries, judgements, _ = read(path, path)
    report = Reranker(client, index_name).compare(queries, ["raw"], judgements=judgements)
    theirs = client.rank_eval(index=index, body=body)["metric_score"]
    assert report.comparison.evaluation.columns["engine"].means["mrr"] == theirs == 0.75


def test_a_stored_template_leaves_its_one_param_as_the_text(write):
    request = {"id": "1", "template_id": "t", "params": {"q": "oak"}, "ratings": []}
    assert read_queries(write("a.json", json.dumps({"requests": [request]}))) == {"1": "oak"}
    request["params"]["field"] = "title"
    with pytest.raises(InputError, match="entry 1: the template 't' is not in the file"):
        read_queries(write("a.json", json.dumps({"requests": [request]})))


def test_wands(write, tmp_path):
    write("query.csv", "query_id\tquery\tquery_class\n0\toak\tTables\n")
    labels = ["0\t0\t1\tIrrelevant", "1\t0\t0\tExact", "2\t0\t2\tExact", "3\t0\t2\tPartial"]
    write("label.csv", "id\tquery_id\tproduct_id\tlabel\n" + "\n".join(labels))
    queries, judgements, notes = read(tmp_path, tmp_path)
    assert (queries, judgements) == ({"0": "oak"}, {"0": {"1": 0, "0": 2, "2": 1}})
    assert "exact=2,partial=1,irrelevant=0; --grades" in notes[0]
    assert "lower median where grades differ (1)" in notes[1]
    changed = read(tmp_path, tmp_path, grades="Exact=1, Partial=0, Irrelevant=0")
    assert changed[1] == {"0": {"1": 0, "0": 1, "2": 0}}


def test_esci_in_parquet(write, tmp_path):
    rows = [
        {"example_id": n, "query": q, "query_id": id_, "product_id": f"B{n}", "esci_label": label}
        for n, (q, id_, label) in enumerate(
            [(" oak", 2, "E"), (" oak", 2, "S"), ("elm", 1, "C"), ("elm", 1, "I")]
        )
    ]
    path = tmp_path / "shopping_queries_dataset_examples.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    oak, elm = {"B0": 100, "B1": 10}, {"B2": 1, "B3": 0}
    assert read(tmp_path, path)[:2] == ({"2": "oak", "1": "elm"}, {"2": oak, "1": elm})
    # A list's line numbers coincide with the ids, and mean other queries.
    assert read(write("mine.txt", "oak\nelm\n"), path)[1] == {"1": oak, "2": elm}
    assert read(write("mine.txt", "oak\n"), path)[1] == {"1": oak, "1 (elm)": elm}


@pytest.mark.parametrize("reader", [read_queries, read_judgements])
def test_a_spreadsheet_is_to_be_saved_as_csv(write, reader):
    with pytest.raises(InputError, match="save it as CSV"):
        reader(write("a.xlsx", b"PK\x03\x04\xff"))

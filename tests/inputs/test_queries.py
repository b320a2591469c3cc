import json

import pytest

from reranker.errors import InputError
from reranker.inputs.queries import read_queries

TREC = """<top>
<num> Number: 007
<title> Topic: rye,
  dark
<desc> Description:
Not this.
</top>
<top><num>7</num><title>café</title></top>
"""
XML = """<?xml version="1.0"?>
<topics>
<topic number="007"><query><![CDATA[rye, dark]]></query><question>Not this.</question></topic>
<topic type="x" number='7'><query>caf&#233;</query></topic>
</topics>"""
WITH_IDS = {
    "q.csv": 'id,query\n007,"rye, dark"\n7,café\n',
    "excel.csv": "\ufeffMy queries;\r\nQuery;Query ID\r\nrye, dark;007\r\ncafé;7\r\n;\r\n",
    "topic.csv": 'topic,query,note\n007,"rye, dark",x\n7,café,y\n',
    "bare.csv": '007,"rye, dark"\n7,café\n',
    "bare.tsv": "007\trye, dark\n7\tcafé\n",
    "semicolons.tsv": "007;rye, dark\n7;café\n",
    "tabs.txt": "qid\ttext\n007\trye, dark\n7\tcafé",
    "commas.txt": 'id,query\n007,"rye, dark"\n7,café\n',
    "q.jsonl": '{"_id": "007", "text": "rye, dark"}\n{"_id": 7, "text": "café", "metadata": {}}',
    "topics.301": TREC,
    "topics.xml": XML,
}


@pytest.mark.parametrize("name", WITH_IDS)
def test_ids_stay_strings_in_every_form(write, name):
    assert read_queries(write(name, WITH_IDS[name])) == {"007": "rye, dark", "7": "café"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "rye, dark\n\n café \n"),
        ("q.txt", "query\nrye, dark\ncafé"),
        ("q.csv", 'query\n"rye, dark"\ncafé'),
        ("q.csv", '"rye, dark"\ncafé'),
        ("q.json", '["rye, dark", "café"]'),
    ],
)
def test_queries_without_ids_count_from_one(write, name, content):
    assert read_queries(write(name, content)) == {"1": "rye, dark", "2": "café"}


@pytest.mark.parametrize(
    "lines",
    [
        ["title", "text"],
        ["rye", "no, thanks", "yes, please"],
        ["title, author", "rye"],
        ['"rye bread"', "[draft] rye", "{braces}", "# of loaves", "2020 harvest"],
    ],
)
def test_a_plain_list_loses_no_line(write, lines):
    assert list(read_queries(write("q.txt", "\n".join(lines))).values()) == lines


def test_a_first_query_that_is_a_column_name_is_kept(write):
    assert read_queries(write("q.tsv", "1\ttitle\n2\trye\n")) == {"1": "title", "2": "rye"}


def test_dsl_clauses(write):
    clause = {"match": {"text": "rye"}}
    rows = [clause, {"query": clause, "size": 5}, {"query": {"query": clause}}, {"query": "rye"}]
    path = write("q.jsonl", "\n".join(map(json.dumps, rows)))
    assert read_queries(path) == {"1": clause, "2": clause, "3": clause, "4": "rye"}
    assert read_queries(write("q.tsv", f"id\tquery\na\t{json.dumps(clause)}")) == {"a": clause}


def test_a_body_keeps_what_bears_on_the_ranking(write):
    body = {"query": {"match": {"text": "rye"}}, "collapse": {"field": "shop"}}
    assert read_queries(write("q.jsonl", json.dumps({"id": "a", **body}))) == {"a": body}
    cell = json.dumps({"size": 5, **body})
    assert read_queries(write("q.tsv", f"id\tquery\na\t{cell}")) == {"a": body}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "id,query\na,x\nb,y\na,z\n", "line 4: the id 'a' is already on line 2"),
        ("q.trec", TREC.replace("007", "7"), "line 8: the id '7' is already on line 1"),
        ("q.csv", "id,query\na,\n", "line 2: the query is empty"),
        ("q.csv", "id,query\n,x\n", "line 2: the id is missing"),
        ("q.csv", "rye,dark\noat,pale\n", "line 1: cannot tell which column"),
        ("q.tsv", "Report\n1\trye\n2\toat\n", "cannot tell which column"),
        ("q.txt", "rye\n" * 30 + "1\toat\n", "line 31: cannot tell which column"),
        ("q.jsonl", '// exported\n{"text": "rye"}', "line 1: not valid JSON"),
        ("q.jsonl", '{"id": 1, "a": "x", "b": "y"}', "none of 'a', 'b' is the query"),
        ("q.jsonl", '{"query": {"match": {}, "term": {}}}', "one clause"),
        ("q.txt", "\n", "holds no queries"),
    ],
)
def test_a_fault_is_named(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_queries(write(name, content))


def test_a_beir_folder(data):
    queries = read_queries(data / "clustrec-covid")
    assert (len(queries), queries["1"]) == (50, "coronavirus origin")

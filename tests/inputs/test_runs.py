"""Runs as other systems write them."""

import gzip

import pytest

from reranker.errors import InputError
from reranker.reports.runs import open_run
from tests.support.made_evidence import made_report


def top(run, query="51", text="oak", size=10):
    return open_run("run", run, {query: text}, size).side(query, text).top_ids(size)


@pytest.mark.parametrize(
    "content",
    [
        b"51 Q0 b 1 2.5 x\n51 Q0 a 2 2.5 x\n51 Q0 c 3 -1e-3 x\n",
        b"\xef\xbb\xbf051\tQ0\tc\t0\t1\tx\r\n\r\n051\tQ0\tb\t0\t3\tx\r\n051\tQ0\ta\t0\t2\tx",
        gzip.compress(b"51 0 a 1 0 x\n51 0 c 2 0 x\n51 0 b 0 0 x\n"),
        b'{"51": {"a": 2, "b": 3.5, "c": 1}}',
        b'{"51": ["b", "a", "c"]}',
    ],
)
def test_a_run_is_read_in_its_own_order(tmp_path, content):
    (tmp_path / "run").write_bytes(content)
    assert top(tmp_path / "run") == ["b", "a", "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no results"),
        ("51 0 a 1\n", "line 1: a TREC run has"),
        ("51 Q0 a 1 nan x\n", "line 1: a TREC run has"),
        ("51 Q0 a 1 2 x\n51 Q0 a 2 1 x\n", "line 2: 'a' is listed twice"),
        ("51 Q0 a 1 2 x\n51 Q0 a 1 2 y\n", "FILE:TAG. Choose from x, y"),
        ("7 Q0 a 1 2 x\n", "such as '7', is among the queries'"),
        ('{"51": "a"}', "a run maps each query's id"),
    ],
)
def test_what_is_no_run_of_these_queries_is_refused(tmp_path, content, message):
    (tmp_path / "run").write_text(content)
    with pytest.raises(InputError, match=message):
        top(tmp_path / "run")


@pytest.mark.parametrize("format", ["json", "trec"])
def test_a_column_of_our_own_report_is_a_run(tmp_path, format):
    report = made_report("oak oak | oak elm | fir", {"an id": "oak"})
    (tmp_path / "a:b").write_text(report.render(format))
    assert top(f"{tmp_path}/a:b:engine", "an id") == ["d0", "d1"]
    assert top(f"{tmp_path}/a:b:raw", "an id") == ["d1", "d0"]


@pytest.mark.parametrize(
    ("column", "asked", "message"),
    [
        (":cliped", {}, "Did you mean 'clipped'"),
        ("", {"size": 20}, "Pass --size 10"),
        ("", {"query": "52"}, "no query with the id '52'"),
        ("", {"text": "elm"}, "the query '51' is 'oak'"),
    ],
)
def test_a_report_of_another_experiment_is_refused(tmp_path, column, asked, message):
    made_report("oak | elm", {"51": "oak"}).save(tmp_path / "r.json")
    with pytest.raises(InputError, match=message):
        top(f"{tmp_path}/r.json{column}", **asked)

"""What `compare`, `explain` and `export` make of odd arguments."""

import subprocess
import sys
from contextlib import suppress

import pytest

from reranker import InputError, Reranker
from reranker.cluster.indexing import index_documents
from tests.support.made_evidence import made_report

MALFORMED = {
    "compare": (
        {"queries": {"q": "oak"}},
        {
            "queries": [None, 5, [], {"q": None}],
            "policies": [5, [5], [None], {"raw": 1}],
            "size": ["x", 2.5, 0, -1],
            "judgements": [5, "q", ["q"], {"q": None}, {"q": 1}, {"q": ["d"]}, {"q": {"d": "1"}}],
            "documents": [None, [None], [["d"]], {"d": 1}],
            "unmatched": ["maybe", 5],
            "window": ["x", -1],
            "routing": [5, ["a"]],
            "progress": [5, None],
        },
    ),
    "explain": (
        {"query": "oak", "id": "1"},
        {"query": [None, 5, ["oak"]], "id": [None, ["1"], ""], "policies": [5, []]},
    ),
    "export": (
        {"policy": "clipped", "query": "oak"},
        {
            "policy": [None, 5, ["raw"]],
            "way": ["copy", None],
            "fields": [5, [None], ["text"]],
            "template": [5, {}],
            "query": [5, ["oak"]],
            "size": ["x"],
        },
    ),
}


@pytest.mark.parametrize("method", MALFORMED)
def test_a_malformed_argument_is_an_input_error(client, forests, method):
    sound, malformed = MALFORMED[method]
    accepted = []
    for name, values in malformed.items():
        for value in values:
            with suppress(InputError):
                getattr(Reranker(client, forests.one), method)(**sound | {name: value})
                accepted.append((name, value))
    assert accepted == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_negative_boost_of_zero_divides_nothing_by_it(client, index_name):
    texts = ["oak elm old", "oak oak elm", "oak elm elm", "oak elm fir old", "oak elm", "ash"]
    index_documents(client, index_name, [{"text": text} for text in texts])
    demoted = {"positive": {"match": {"text": "oak"}}, "negative": {"match": {"text": "old"}}}
    clauses = [{"boosting": demoted | {"negative_boost": 0}}, {"match": {"text": "elm"}}]
    report = Reranker(client, index_name).compare({"q": {"bool": {"should": clauses}}}, "raw")
    assert report.diff("q", "raw").moves


def test_a_report_is_read_and_saved_as_json_without_rich_or_jinja(tmp_path):
    made_report("oak a | oak b | elm", "oak elm").save(tmp_path / "in.json")
    script = (
        "import sys; sys.modules.update(rich=None, jinja2=None, scipy=None, ir_measures=None);"
        "import reranker.comparison.analysis.analyse, reranker.comparison.gather.comparing;"
        "from reranker import Report; Report.load('in.json').save('out.json')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "out.json").read_text() == (tmp_path / "in.json").read_text()

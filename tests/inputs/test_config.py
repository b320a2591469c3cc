from pathlib import Path

import pytest

from reranker.errors import InputError
from reranker.inputs.config import load_config
from reranker.inputs.documents import Columns

EXAMPLES = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))


def test_paths_start_from_the_file(write, tmp_path):
    write("a/q.txt", "rye")
    write("a/t.json", '{"match": {"title": "{{query}}"}}')
    experiment = load_config(
        write(
            "a/e.toml",
            'corpus = "c.csv"\nqueries = "q.txt"\nqrels = "j"\ntemplate = "t.json"\n'
            'output = ["r.html"]\ntext_column = "body"\ndocuments = ["007", 7]\npolicies = "raw"',
        )
    )
    assert experiment.corpus == [tmp_path / "a/c.csv"]
    assert (experiment.qrels, experiment.output) == (tmp_path / "a/j", [tmp_path / "a/r.html"])
    assert experiment.queries == {"1": "rye"}
    assert experiment.template.fill("x") == {"match": {"title": "x"}}
    assert experiment.columns == Columns(None, None, ["body"], [])
    assert (experiment.documents, experiment.policies) == (["007", "7"], ["raw"])


def test_a_path_in_a_variable_starts_from_the_user(write, tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "data")
    monkeypatch.delenv("UNSET", raising=False)
    path = write("e.toml", 'corpus = ["${GIVEN}/a", "${UNSET:-b}"]\nqueries = ["${GIVEN}"]')
    assert load_config(path).corpus == [Path("data/a"), tmp_path / "b"]
    assert load_config(path).queries == {"1": "${GIVEN}"}


def test_inline_queries_and_template(write):
    text = '[template.match]\ntext = "{{query}}"\n[queries]\n007 = "rye"\nb = {term = {x = "y"}}'
    experiment = load_config(write("e.toml", text))
    assert experiment.queries == {"007": "rye", "b": {"term": {"x": "y"}}}
    assert experiment.template.fill("a") == {"match": {"text": "a"}}


def test_a_password_is_not_printed(write):
    assert "secret" not in repr(load_config(write("e.toml", 'url = "https://me:secret@a.test"')))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('analyser = "a"', "unknown key 'analyser'. Did you mean 'analyzer'"),
        ('corpus = "${UNSET}"', "corpus needs the environment variable UNSET"),
        ("size = 0", ">= 1 - at `size`"),
        ("size = 10001", "<= 10000"),
        ('shards = "two"', "at `shards`"),
        ("corpus = 3", "corpus"),
        ("qrels = true", "qrels"),
        ("template = 3", "template"),
        ("queries = 3", "queries"),
        ('[queries]\na = "rye"\nsize = 5', r"move it above \[queries\]"),
        ("size = ", "not valid TOML"),
        ('corpus = "C:\\Users\\a"', "single quotes"),
        ("", "sets nothing"),
    ],
)
def test_a_fault_is_named(write, monkeypatch, text, message):
    monkeypatch.delenv("UNSET", raising=False)
    with pytest.raises(InputError, match=message):
        load_config(write("e.toml", text))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_load(write, tmp_path, monkeypatch, path):
    write("corpus.jsonl", '{"text": "rye"}')
    for name in "CLUSTREC_COVID", "BEIR", "INDEX":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("QUERIES", str(write("queries.jsonl", '{"text": "rye"}')))
    experiment = load_config(path)
    assert experiment.queries
    assert all(path.exists() for path in experiment.corpus)

"""Each refusal runs in a process with a cap on memory and on processor time."""

import gzip
import subprocess
import sys

import pytest

pytest.importorskip("resource")

CAPPED = """
import resource, sys
from reranker.errors import LimitError
from reranker.inputs.config import load_config as config
from reranker.inputs.corpus import read_corpus as corpus
from reranker.inputs.judgements import read_judgements as judgements
from reranker.inputs.queries import read_queries as queries
from reranker.inputs.template import Template
template = Template.load
resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20, 400 * 2**20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    for _ in globals()[sys.argv[1]](sys.argv[2]):
        pass
except LimitError as error:
    print(error)
"""


def refusal(reader, path):
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, reader, path], capture_output=True, text=True, timeout=120
    )
    assert run.returncode == 0, run.stderr[-500:]
    return run.stdout


@pytest.mark.parametrize(
    ("reader", "name", "start", "repeated", "message"),
    [
        ("corpus", "a.jsonl", '{"text": "a"}\n{"text": "', "a", "line 2: the row is past"),
        ("corpus", "a.json", '[{"text": "', "a", "32 MiB"),
        ("corpus", "a.json", '[{"text": [', "{},", "2,000,000 values"),
        ("corpus", "a.jsonl", '{"text": "a"}\n{"text": [', "{},", "past the limit"),
        ("corpus", "a.json", '[{"text": ', "[", "levels deep"),
        ("corpus", "a.csv", "", "a", "32 MiB"),
        ("corpus", "a.csv", 'id,text\n1,"', "a\n", "32 MiB"),
        ("corpus", "a.csv", "id,text\n", ",\n", "rows are empty"),
        ("corpus", "a.txt", "", "a" * 63 + "\n", "past the limit"),
        ("corpus", "a.jsonl", "", "\n", "blank space"),
        ("corpus", "a.json", "[", " ", "blank space"),
        ("queries", "q.txt", "", "a", "past the limit"),
        ("queries", "q.txt", "", "a" * 1023 + "\n", "split it"),
        ("queries", "q.txt", "", "a\n", "split it"),
        ("queries", "q.xml", "<topics>", "a\n", "split it"),
        ("judgements", "j.txt", "", "1", "past the limit"),
        ("judgements", "j.txt", "", "#\n", "split it"),
        ("template", "t.json", "", "[", "past the limit"),
        ("config", "e.toml", "", "#", "past the limit"),
    ],
    ids=lambda value: value[:12],
)
def test_a_gzip_bomb_is_refused(write, reader, name, start, repeated, message):
    member = gzip.compress(repeated.encode() * (2**22 // len(repeated)))
    four_gigabytes = gzip.compress(start.encode()) + member * 1024
    assert message in refusal(reader, write(f"{name}.gz", four_gigabytes))


@pytest.mark.parametrize("depth", [101, 50_000])
@pytest.mark.parametrize(
    ("reader", "name", "start", "opening", "end"),
    [
        ("queries", "q.jsonl", '{"query": ', '{"a":', "}"),
        ("template", "t.json", "", '{"a":', ""),
        ("config", "e.toml", "template = ", "{a=", ""),
    ],
)
def test_deep_nesting_is_refused(write, depth, reader, name, start, opening, end):
    path = write(name, start + opening * depth + "1" + "}" * depth + end)
    assert "100 levels deep" in refusal(reader, path)


def test_a_long_query_is_refused_with_its_line(write):
    path = write("q.txt", "a" * 100_000 + "\n" + "a" * 100_001)
    assert "line 2: the query is past the limit of 100,000" in refusal("queries", path)

"""From other tools' files to a measure, through the commands."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def run(engine_url, index_name, tmp_path):
    def run(*arguments, **files):
        for name, content in files.items():
            (tmp_path / name.replace("_", ".")).write_text(content)
        target = ["--url", engine_url, "--index", index_name]
        command = [sys.executable, "-m", "reranker", *arguments, *target]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    return run


def ndcg(run, *flags, **files):
    done = run("compare", "--policy", "clipped", "--format", "json", *flags, **files)
    evaluation = json.loads(done.stdout)["evaluation"]
    return evaluation["columns"]["engine"]["per_query"]["ndcg"], done


def test_wands_as_it_is_published(run):
    products = "product_id\tproduct_name\tproduct_description\n0\toak table\t\n1\telm shelf\t\n"
    labels = "id\tquery_id\tproduct_id\tlabel\n0\t0\t1\tIrrelevant\n1\t0\t0\tExact\n"
    run("index", ".", product_csv=products, label_csv=labels, query_csv="query_id\tquery\n0\toak\n")
    values, done = ndcg(run, "--queries", ".", "--qrels", ".")
    assert values == {"0": 1}
    assert "exact=2,irrelevant=0" in done.stderr
    values, _ = ndcg(run, "--queries", ".", "--qrels", ".", "--grades", "Exact=0,Irrelevant=1")
    assert values == {"0": 0}


def test_padded_topics_all_count_towards_a_gate(run):
    documents = "<DOC><DOCNO>a</DOCNO>oak</DOC><DOC><DOCNO>b</DOCNO>elm</DOC>"
    run("index", "docs.sgml", docs_sgml=documents)
    topics = "".join(f"<top><num>{id}<title>oak</top>\n" for id in ("051", "099", "100"))
    flags = ["--queries", "topics", "--qrels", "qrels", "--fail-if", "ndcg<0.9"]
    values, done = ndcg(run, *flags, topics=topics, qrels="51 0 b 1\n99 0 b 1\n100 0 a 1\n")
    assert (values, done.returncode) == ({"051": 0, "099": 0, "100": 1}, 1)

"""docs/walkthrough.md, command by command: audit, compare, sweep, export, apply and verify."""

import json
import re
import shlex
import subprocess
import sys

import ir_measures
import pytest

from reranker import Report
from reranker.inputs.judgements import read_judgements
from reranker.inputs.template import Template
from tests.test_docs import ROOT, blocks, commands

PAGE = ROOT / "docs/walkthrough.md"
REQUEST = re.compile(r"^(PUT|POST) (\S+)\n(\{\n.*?^\})?", re.MULTILINE | re.DOTALL)


def test_the_deployed_index_ranks_as_predicted(client, engine_url, index_name, data, tmp_path):
    (tmp_path / "clustrec-covid").symlink_to(data / "clustrec-covid")
    (tmp_path / "search.json").write_text(blocks(PAGE, "json")[0])

    def run(line, status=0):
        words = [index_name if word == "covid" else word for word in shlex.split(line)]
        words += [] if "--url" in words else ["--url", engine_url]
        command = [sys.executable, "-m", *words]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stdout

    def flowed(text):
        return " ".join(text.split())

    _, audit, verdict, sweep, script = map(run, commands(PAGE))
    assert "covid" in audit
    assert "against `index-wide`" in flowed(verdict)
    assert "Per-shard statistics, on their own, change" in flowed(verdict)
    assert "Keep what you have. `clipped(k1=0.6, b=0.6)` with `title=0.5` is best" in flowed(sweep)
    assert "dfs_query_then_fetch" in script.splitlines()[0]

    predict, verify = re.findall(r"^#   (reranker .*)", script, re.MULTILINE)
    assert script.rstrip().endswith(verify)
    run(predict)
    run(verify.replace(f"{index_name}-clipped", index_name), status=1)  # the old index fails it
    for method, path, body in REQUEST.findall(script):
        client.transport.perform_request(method, path, body=json.loads(body) if body else None)
    verified = flowed(run(verify))
    assert all(line in verified for line in blocks(PAGE, "text")[0].splitlines())

    # The same again, with nothing of ours between the engine and the evaluator.
    predicted = Report.load(tmp_path / "predicted.json").comparison
    (policy,) = predicted.policies
    template = Template.load(re.search(r"^#   (\{.*)", script, re.MULTILINE)[1])
    deployed = {}
    for query in predicted.evidence.queries:
        hits = client.search(
            index=f"{index_name}-clipped",
            body={"query": template.fill(query.text)},
            search_type="dfs_query_then_fetch",
        )["hits"]["hits"]
        places = {
            query.documents[at].id: query.documents[at].places[policy] for at in query.top[policy]
        }
        assert {hit["_id"] for hit in hits} == places.keys()
        for rank, hit in enumerate(hits, 1):
            place = places[hit["_id"]]
            first, last = place.tie or (place.rank, place.rank)
            assert first <= rank <= last
        deployed[query.id] = {hit["_id"]: float(-rank) for rank, hit in enumerate(hits)}
    assert len(deployed) == 50
    ndcg = (ir_measures.nDCG @ 10).calc_aggregate(
        read_judgements(data / "clustrec-covid"), deployed
    )
    assert ndcg == pytest.approx(predicted.evaluation.columns[policy].means["ndcg"], abs=1e-9)

"""Each command, run as a user runs it."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from reranker.cluster.indexing import delete_index, index_documents
from reranker.inputs.demo import DOCUMENTS
from tests.support.corpora import make_index

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture(scope="module")
def notes(client):
    name = f"test-notes-{os.urandom(6).hex()}"
    index_documents(client, name, DOCUMENTS)
    yield name
    delete_index(client, name)


@pytest.fixture
def run(engine_url, tmp_path):
    def run(*arguments, status=0, **environment):
        environment = os.environ | {"RERANKER_URL": engine_url, "COLUMNS": "120"} | environment
        command = [sys.executable, "-m", "reranker", *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


def test_search_explain_and_compare_agree(run, notes):
    asked = ["--index", notes, "--policy", "epsilon", "--format", "json"]
    found = json.loads(run("search", "sourdough rye", "-k", "3", *asked).stdout)
    assert (found["exact"], found["mean_idf"]["text"]["exact"]) == (True, True)
    assert [hit["id"] for hit in found["hits"]] == ["deli", "flours", "rye-acid"]
    place = json.loads(run("explain", "sourdough rye", "flours", *asked).stdout)["places"][
        "epsilon"
    ]
    assert (place["rank"], place["score"]) == (2, pytest.approx(found["hits"][1]["score"]))
    query = json.loads(run("compare", "--query", "sourdough rye", *asked).stdout)["evidence"][
        "queries"
    ][0]
    assert [query["documents"][at]["id"] for at in query["top"]["epsilon"][:3]] == [
        "deli",
        "flours",
        "rye-acid",
    ]


def test_a_fused_hit_has_no_engine_score_in_json(run, notes):
    legs = [{"standard": {"query": {"match": {"text": word}}}} for word in ("rye", "starter")]
    body = json.dumps({"retriever": {"rrf": {"retrievers": legs}}})
    printed = run("search", body, "--index", notes, "--format", "json").stdout
    assert {hit["engine_score"] for hit in json.loads(printed)["hits"]} == {None}


def test_the_terminal_shows_each_result(run, notes):
    assert "Rye whiskey" in run("search", "sourdough rye", "--index", notes).stdout
    assert "No document matches" in run("search", "zebra", "--index", notes).stdout
    assert "approximate" in run("search", "rye", "--index", notes, "--window", "20").stdout
    assert (
        "It lacks `sourdough`"
        in run("explain", "sourdough rye", "rye-whiskey", "--index", notes).stdout
    )
    audit = run("audit", "--index", notes, "--field", "text").stdout
    assert audit.index("What to try") < audit.index("Without sourdough: 6 documents")
    assert (
        f"PUT /{notes}-clipped\n" in run("export", "--index", notes, "--policy", "clipped").stdout
    )
    assert (
        "script_score"
        in run("export", "--index", notes, "--policy", "raw", "--query", "sourdough").stdout
    )


def test_a_template_keeps_text_as_text(run, notes, tmp_path):
    (tmp_path / "t.json").write_text(
        '{"query_string": {"query": "{{query}}", "fields": ["title"]}}'
    )
    found = run(
        "search", 'whiskey" OR *', "--index", notes, "--template", "t.json", "--format", "json"
    )
    assert "rye-whiskey" in [hit["id"] for hit in json.loads(found.stdout)["hits"]]
    assert len(json.loads(found.stdout)["hits"]) < 5


def test_exit_statuses_tell_a_breach_from_an_error_and_a_failed_query(run, notes, tmp_path):
    compare = ["compare", "--index", notes, "--query", "sourdough rye"]
    run(*compare, "--fail-if", "overlap<0.1")
    assert "raw: overlap" in run(*compare, "--fail-if", "overlap<0.9", status=1).stderr
    run(*compare, "--fail-if", "ndcg<0.9", status=2)
    partial = run(*compare, "--query", '{"mach": {"text": "rye"}}', "-o", "r.json", status=3)
    assert "unknown query [mach]" in partial.stderr
    evidence = json.loads((tmp_path / "r.json").read_text())["evidence"]
    assert (len(evidence["queries"]), len(evidence["failures"])) == (1, 1)
    again = run("report", "r.json", "--format", "markdown", status=3, RERANKER_URL="")
    assert "sourdough rye" in again.stdout


def test_every_index_template_and_run_is_a_column(run, notes, client, index_name, tmp_path):
    index_documents(client, index_name, DOCUMENTS, analyzer="english")
    for name, field in (("texts", "text"), ("titles", "title")):
        (tmp_path / f"{name}.json").write_text(json.dumps({"match": {field: "{{query}}"}}))
    (tmp_path / "outside.trec").write_text("loaves Q0 deli 1 1.0 x\n")
    flags = ["--index", notes, "--index", index_name, "--query", "loaves", "--run", "outside.trec"]
    flags += ["--template", "texts.json", "--template", "titles.json", "--format", "json"]
    assert list(json.loads(run("compare", *flags).stdout)["summaries"]) == [
        index_name,
        "titles",
        "outside.trec",
    ]


def test_export_covers_every_field_that_is_named(run, notes):
    flags = ["--policy", "clipped", "--field", "title", "--field", "text", "--format", "json"]
    create = json.loads(run("export", "--index", notes, *flags).stdout)["steps"][0]["body"]
    mapped = create["mappings"]["properties"]
    assert mapped["title"]["similarity"] == mapped["text"]["similarity"] == "reranker"


def test_the_commands_that_export_prints_work_from_a_config(run, client, index_name, tmp_path):
    index_documents(client, index_name, DOCUMENTS)
    (tmp_path / "c.toml").write_text(
        f"""index = "{index_name}"
        queries = ["sourdough rye"]
        template.multi_match.query = "{{{{query}}}}"
        template.multi_match.fields = ["title^{{{{t}}}}", "text"]
        params.t = 3
        policies = ["raw", "clipped"]
        output = "mine.html"
        variants.other.policy = "atire"
        """
    )
    flags = ["--config", "c.toml", "--policy", "clipped", "--format", "json"]
    export = json.loads(run("export", *flags).stdout)
    assert export["template"]["multi_match"]["fields"] == ["title^3", "text"]
    run(*shlex.split(export["predict"])[1:])
    for step in export["steps"]:
        client.transport.perform_request(step["method"], step["path"], body=step["body"])
    assert "No column changes" in run(*shlex.split(export["verify"])[1:]).stdout
    assert not (tmp_path / "mine.html").exists()


def test_a_config_mixes_changes_in_one_column(run, notes, tmp_path):
    (tmp_path / "c.toml").write_text(
        f"""index = "{notes}"
        queries = ["sourdough rye"]
        template.multi_match.query = "{{{{query}}}}"
        template.multi_match.fields = ["title^{{{{t}}}}", "text"]
        params = {{ t = 1 }}
        [variants.same]
        params = {{ t = 1 }}
        [variants.mixed]
        params = {{ t = 9 }}
        policy = "raw"
        """
    )
    found = json.loads(run("compare", "--config", "c.toml", "--format", "json").stdout)["summaries"]
    assert {name: each["changed"] for name, each in found.items()} == {"same": 0, "mixed": 1}
    assert [step["change"] for step in found["mixed"]["steps"]] == ["template", "idf"]


def test_a_template_labels_queries_with_their_text_and_may_be_a_whole_body(run, notes):
    query = {"multi_match": {"query": "{{query}}", "fields": ["title^{{title}}", "text"]}}
    template = json.dumps({"query": query, "collapse": {"field": "text.length"}})
    flags = ["--template", template, "--param", "title=2", "--window", "50", "--format", "json"]
    printed = run("compare", "--index", notes, "--query", "sourdough rye", *flags).stdout
    (query,) = json.loads(printed)["evidence"]["queries"]
    assert (query["text"], query["window"]) == ("sourdough rye", 50)
    assert query["query"]["multi_match"]["fields"] == ["title^2", "text"]


@pytest.mark.parametrize(("rule", "status"), [("overlap<0.1", 0), ("overlap<0.9", 1)])
def test_a_reader_that_leaves_does_not_change_the_status(engine_url, notes, rule, status):
    flags = ["--url", engine_url, "--index", notes, "--query", "sourdough rye", "--fail-if", rule]
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "reranker", "compare", *flags]
    assert subprocess.call(command, stdout=writing, stderr=writing) == status
    os.close(writing)


def test_sweep_draws_and_saves_a_heat_map(run, notes, tmp_path):
    (tmp_path / "q.tsv").write_text("1\tsourdough rye\n2\tsourdough starter\n3\trye\n4\toven\n")
    (tmp_path / "j.txt").write_text("".join(f"{id} 0 deli 1\n" for id in "1234"))
    files = ["--queries", "q.tsv", "--qrels", "j.txt", "-o", "s.html", "-o", "s.json"]
    printed = run("sweep", "--index", notes, *files, "--k1", "1,2", "--b", "0.5").stdout
    saved = json.loads((tmp_path / "s.json").read_text())
    assert len(saved["cells"]) == 8 == (tmp_path / "s.html").read_text().count('<td class="heat')
    assert printed.startswith(f"Keep what you have. `{saved['winner']['setting']}`")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "rye"], "Name the index with --index"),
        (["search", "rye", "--index", "test-nowhere"], "no index 'test-nowhere'"),
        (["search", "rye", "--index", "@", "--field", "txet"], "Did you mean 'text'"),
        (["search", "rye", "--index", "@", "--field", "text.length"], "not text"),
        (["search", "rye", "--index", "@", "--policy", "cliped"], "Did you mean 'clipped'"),
        (["search", "rye", "--index", "@", "-k", "10001"], "at most 10,000"),
        (["explain", "rye", "nothing", "--index", "@"], "'nothing' is not in the index"),
        (["compare", "--index", "@"], "--query TEXT or --queries FILE"),
        (["compare", "--index", "@", "--query", "rye", "--field", "txet"], "Did you mean 'text'"),
        (["compare", "--index", "@", "--query", "rye", "-o", "r.pdf"], "Cannot tell a format"),
        (["search", "rye", "--index", "@", "--index", "@"], "takes only one --index"),
        (["compare", "--index", "@", "-k", "3", "--size", "5"], "takes only one --size"),
        (["search", "rye", "--index", "@", "--param", "title=2"], "Name the template"),
        (["export", "--index", "@"], "Choose one policy"),
        (["sweep", "--index", "@"], "--queries FILE and --qrels FILE"),
    ],
)
def test_a_mistake_gets_one_line_on_standard_error(run, notes, arguments, message):
    done = run(*(notes if part == "@" else part for part in arguments), status=2)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert message in done.stderr


def test_with_no_engine_the_three_ways_are_named(run, tmp_path):
    error = run(
        "audit", "--index", "a", status=2, RERANKER_URL="", RERANKER_STATE_DIR=str(tmp_path)
    )
    assert all(way in error.stderr for way in ("--url", "RERANKER_URL", "engine up"))


def test_escape_codes_and_markup_in_documents_stay_text(run, client, index_name):
    hostile = "\x1b[2J[red]x[/red]\u202e"
    documents = {
        hostile: {"title": hostile, "text": f"oak {hostile}"},
        "2": {"text": f"elm {hostile}"},
        "3": {"text": "yew"},
    }
    make_index(client, index_name, documents)
    for arguments in (
        ["search", "oak"],
        ["explain", hostile, hostile],
        ["audit"],
        ["compare", "--query", hostile],
    ):
        for form in ("terminal", "json"):
            printed = run(*arguments, "--index", index_name, "--format", form).stdout
            assert "[red]x[/red]" in printed
            assert not {"\x1b", "\u202e"} & set(printed)


def test_the_demo_leaves_nothing_in_an_engine_that_it_is_lent(run, client, engine_url):
    shown = json.loads(run("demo", "--url", engine_url, "--format", "json").stdout)["evidence"]
    assert len({tuple(top) for top in shown["queries"][0]["top"].values()}) == 4
    assert not client.indices.get_alias(index=f"{shown['index']}*")


def test_the_clustrec_covid_config_gives_the_known_values(run, data, engine_url, index_name):
    options = [
        "--config",
        CONFIGS / "clustrec-covid.toml",
        "--url",
        engine_url,
        "--index",
        index_name,
    ]
    where = {"CLUSTREC_COVID": str(data / "clustrec-covid")}
    run("index", *options, **where)
    mrna, ivermectin = json.loads(run("compare", *options, "--format", "json", **where).stdout)[
        "evidence"
    ]["queries"]
    for query, raw in [(mrna, 1768), (ivermectin, 1764)]:
        covid = next(term for term in query["terms"] if term["text"] == "covid")
        assert covid["idf"]["epsilon"] == pytest.approx(1.5954, abs=5e-5)
        assert (
            next(d for d in query["documents"] if d["id"] == "uqfygev4")["places"]["raw"]["rank"]
            == raw
        )


def test_a_config_with_a_corpus_and_no_url_gets_a_temporary_engine(tmp_path):
    command = [sys.executable, "-m", "reranker", "compare", "--config", CONFIGS / "sourdough.toml"]
    ignored = os.environ | {"RERANKER_URL": "not a URL"}
    printed = subprocess.check_output(command, text=True, cwd=tmp_path, env=ignored)
    assert "Ranks of the named documents" in printed


def test_help_and_import_load_nothing_heavy():
    program = "import sys, reranker.cli.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"numpy", "opensearchpy", "rich", "scipy", "jinja2"}
    program = "import sys; from reranker import rerank; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"opensearchpy", "elasticsearch", "rich", "scipy", "msgspec"}

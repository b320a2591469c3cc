import json
import signal
import subprocess
import sys
import time

import pytest

COMMAND = [sys.executable, "-c", "from reranker.cli.app import main; main()", "index"]
NEWS = "headline,description,url,source\nRye,Up,http://a.test,Crumb\nOat,Down,http://b.test,Loaf\n"


@pytest.fixture
def target(engine_url, index_name):
    return ["--url", engine_url, "--index", index_name]


@pytest.fixture
def run(target, tmp_path):
    def run(*arguments, stdin=""):
        command = [*COMMAND, *arguments, *target]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=tmp_path)

    return run


def texts(client, name):
    hits = client.search(index=name)["hits"]["hits"]
    return {hit["_id"]: hit["_source"]["text"] for hit in hits}


def test_it_says_which_columns_it_took_and_never_overwrites(run, client, index_name):
    first = run("-", stdin=NEWS)
    assert first.stdout == f"Indexed 2 documents into {index_name}.\n"
    assert "id = the row number, title = 'headline', text = 'description'" in first.stderr

    again = run("-", stdin="text\nspelt")
    assert (again.returncode, again.stdout) == (2, "")
    [line] = again.stderr.splitlines()
    assert "--replace" in line
    assert texts(client, index_name) == {"1": "Rye Up", "2": "Oat Down"}

    flags = ["--replace", "--id-column", "source", "--title-column", "", "--format", "json"]
    assert json.loads(run("-", *flags, stdin=NEWS).stdout)["replaced"] is True
    assert texts(client, index_name) == {"Crumb": "Up", "Loaf": "Down"}


def test_bad_rows_stop_it_unless_skipped(run, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n\x1b[2J,a\n\x1b[2J,b\n2,c,d\n")
    stopped = run("a.csv")
    assert stopped.returncode == 2
    assert "a.csv, line 3" in stopped.stderr

    skipped = run("a.csv", "--skip-bad")
    assert skipped.stdout.endswith("Skipped 2 rows.\n")
    assert "Skipped a.csv, line 3" in skipped.stderr
    assert "Skipped a.csv, line 4" in skipped.stderr
    assert "\x1b" not in stopped.stderr + skipped.stderr


def test_flags_override_the_config(run, client, index_name, tmp_path):
    (tmp_path / "a.csv").write_text(NEWS)
    (tmp_path / "e.toml").write_text('corpus = "a.csv"\nanalyzer = "fts5"\nshards = 3\nindex = "x"')
    assert run("--config", "e.toml", "--shards", "2").returncode == 0
    [built] = client.indices.get(index=index_name).values()
    assert built["settings"]["index"]["number_of_shards"] == "2"
    assert built["mappings"]["properties"]["text"]["analyzer"] == "fts5"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_the_old_index_whole(run, target, client, index_name, stop):
    def indices():
        return len(client.indices.get_alias(index=f"{index_name}*"))

    run("-", stdin="text\nold")
    with subprocess.Popen([*COMMAND, "-", "--replace", *target], stdin=subprocess.PIPE) as process:
        process.stdin.write(b"text\n" + b"a new document\n" * 20_000)
        process.stdin.flush()
        while indices() < 2 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        assert process.wait(60) != 0
    assert texts(client, index_name) == {"1": "old"}
    if stop == signal.SIGKILL:
        assert run("-", "--replace", stdin="text\nnew").returncode == 0
    assert indices() == 1

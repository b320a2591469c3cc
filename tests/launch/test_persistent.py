import json
import socket

from reranker.cluster.connect import connect
from reranker.launch import persistent
from tests.support.processes import RERANKER, engines_in, eventually, reserved_port, run


def engine(*arguments):
    return json.loads(run(*RERANKER, "engine", *arguments, "--format", "json").stdout)


def check_indices_outlast_down(choice):
    first = engine("up", "--engine", choice)
    assert first["running"] and persistent.running_url() == first["url"]
    connect(first["url"]).index(index="notes", id="1", body={"text": "kept"})
    assert engine("up") == engine("status") == first

    other = "2.19" if choice != "2.19" else "3.5"
    assert "engine down" in run(*RERANKER, "engine", "up", "--engine", other, status=2).stderr

    assert engine("down") == engine("status") == {"running": False, "url": None, "engine": None}
    assert persistent.running_url() is None

    with reserved_port() as port:
        second = engine("up", "--port", port)
    assert second == first | {"url": f"http://127.0.0.1:{port}"}
    assert connect(second["url"]).get(index="notes", id="1")["_source"] == {"text": "kept"}


def test_indices_outlast_down_and_a_crash_until_deleted(engines_folder):
    check_indices_outlast_down("3.5")

    (java,) = engines_in(engines_folder)
    java.kill()
    eventually(lambda: not engines_in(engines_folder))
    assert "No engine is running" in run(*RERANKER, "engine", "status").stdout
    assert connect(engine("up")["url"]).exists(index="notes", id="1")

    engine("down", "--delete")
    assert not engines_in(engines_folder)
    assert not list(engines_folder.rglob("data"))


def test_status_and_down_with_no_engine_make_nothing(engines_folder):
    assert not engine("status")["running"] and not engine("down")["running"]
    assert not list(engines_folder.iterdir())


def test_a_runtime_that_is_gone_does_not_block_another_engine(engines_folder, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{engines_folder}/absent.sock")
    monkeypatch.setenv("OPENSEARCH_JAVA_OPTS", "-XX:+NoSuchOption")  # saves a whole start
    choice = engines_folder / "state" / "choice"
    choice.parent.mkdir()
    choice.write_text("localhost/once-there:1")
    assert "container runtime" in run(*RERANKER, "engine", "up", status=2).stderr
    assert "NoSuchOption" in run(*RERANKER, "engine", "up", "--engine", "3.5", status=2).stderr
    choice.unlink()


def test_a_port_in_use_is_refused(engines_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run(*RERANKER, "engine", "up", "--engine", "3.5", "--port", port, status=2)
    assert f"Port {port}" in result.stderr and result.stderr.count("\n") == 1

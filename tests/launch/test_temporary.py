import ipaddress
import signal
import subprocess
import sys

import psutil
import pytest

from reranker.cluster.connect import connect
from reranker.errors import EngineError, InputError
from reranker.launch.folders import AS_ROOT
from reranker.launch.temporary import temporary_engine
from tests.support.processes import engines_in, eventually, processes_in

OWNER = """
import signal, sys
from reranker.launch.temporary import temporary_engine
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores these two
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with temporary_engine(sys.argv[1]) as engine:
    print(engine.url, flush=True)
    sys.stdin.read()
"""


def start_owner(engine):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", OWNER, engine], stdin=pipe, stdout=pipe)


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_with_no_runtime_it_is_a_private_local_process(engines_folder, monkeypatch, capfd):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{engines_folder}/absent.sock")
    monkeypatch.setenv("SOME_TOKEN", "secret")
    with pytest.raises(ZeroDivisionError), temporary_engine() as engine:
        assert engine.description == "OpenSearch 2.19.1 as a local process"
        assert connect(engine.url).cluster.health()["status"] == "green"
        (java,) = engines_in(engines_folder)
        listening = [c.laddr.ip for c in java.net_connections() if c.status == psutil.CONN_LISTEN]
        assert len(listening) == 2 and all(map(is_loopback, listening))
        assert java.uids().effective != 0
        assert "SOME_TOKEN" not in java.environ()
        raise ZeroDivisionError
    assert not engines_in(engines_folder) and not list(engines_folder.iterdir())
    eventually(lambda: not processes_in(engines_folder))
    output = capfd.readouterr()
    assert output.out == "" and "No container runtime answers" in output.err


@pytest.mark.parametrize(
    ("how", "ready"),
    [
        (signal.SIGINT, False),
        (signal.SIGTERM, False),
        (signal.SIGHUP, False),
        (signal.SIGKILL, True),
    ],
    ids=lambda value: getattr(value, "name", "ready" if value else "starting"),
)
def test_it_is_gone_after_a_signal(engines_folder, how, ready):
    with start_owner("3.5") as owner:
        eventually(lambda: engines_in(engines_folder), seconds=900)  # it may have to be installed
        if ready:
            assert owner.stdout.readline().startswith(b"http://127.0.0.1:")
        owner.send_signal(how)
        assert owner.wait() == -how
    eventually(lambda: not processes_in(engines_folder))
    assert not list(engines_folder.iterdir())


def test_a_failed_start_gives_the_cause_and_leaves_nothing(engines_folder, monkeypatch):
    monkeypatch.setenv("OPENSEARCH_JAVA_OPTS", "-XX:+NoSuchOption")
    with pytest.raises(EngineError, match="NoSuchOption"), temporary_engine("3.5"):
        pass
    assert not list(engines_folder.iterdir())


@pytest.mark.parametrize("engine", ["4.0", "opensearch", "http://me:secret@127.0.0.1:1", "../a"])
def test_an_unknown_engine_is_refused(engines_folder, engine):
    with pytest.raises(InputError, match=r"2\.19 or 3\.5") as refusal, temporary_engine(engine):
        pass
    assert "secret" not in str(refusal.value)
    assert not list(engines_folder.iterdir())


def test_a_missing_runtime_is_one_line(engines_folder, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{engines_folder}/absent.sock")
    with pytest.raises(EngineError, match="container runtime"), temporary_engine("localhost/a:1"):
        pass
    assert not list(engines_folder.iterdir())


@pytest.mark.skipif(not AS_ROOT, reason="only root hands the engine to another user")
def test_root_is_told_of_a_folder_closed_to_the_engine(engines_folder):
    engines_folder.chmod(0o700)
    with pytest.raises(EngineError, match="Set TMPDIR"), temporary_engine("3.5"):
        pass

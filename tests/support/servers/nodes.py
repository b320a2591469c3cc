"""Starts the engines, on loopback. `python -m tests.support.servers.nodes NAME` keeps one up.

On a secured cluster, a request with no credentials is the administrator's.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil
import urllib3

from reranker.launch.folders import AS_ROOT
from reranker.launch.process import ENGINE_USER
from tests.support.processes import eventually, reserved_port
from tests.support.proxy import proxy
from tests.support.servers import homes, security

# The quick compiler alone: a test run is over before the optimising one has paid for itself.
JAVA_OPTIONS = ["-Xms1g", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"]


@dataclass(frozen=True)
class Server:
    product: str
    home: Callable[[], Path]
    java: str  # the OpenSearch version whose Java runs it
    settings: dict = field(default_factory=dict)
    secure: Callable[[Path], dict] | None = None  # fills a config folder, and gives settings


SERVERS = {
    "es9": Server("elasticsearch", homes.elasticsearch_9, "3.5"),
    "es8": Server(
        "elasticsearch", homes.elasticsearch_8, "2.19", {"xpack.security.enabled": False}
    ),
    "os3": Server("opensearch", partial(homes.opensearch_with_knn, "3.5"), "3.5"),
    "os2": Server("opensearch", partial(homes.opensearch_with_knn, "2.19"), "2.19"),
    "es8-secured": Server(
        "elasticsearch", homes.elasticsearch_8, "2.19", secure=security.for_elasticsearch
    ),
    "os2-secured": Server(
        "opensearch",
        homes.opensearch_with_security,
        "2.19",
        # The mode that old clients need, in which GET / claims to be Elasticsearch 7.10.
        {"compatibility.override_main_response_version": True},
        security.for_opensearch,
    ),
}


@contextmanager
def running(names):
    """Each server's URL. They start side by side, and a secured one has two nodes."""
    with ExitStack() as stack:
        started = {name: stack.enter_context(_cluster(SERVERS[name])) for name in names}
        yield {name: ready() for name, ready in started.items()}


@contextmanager
def _cluster(server):
    count = 2 if server.secure else 1
    leader = "master" if server.product == "elasticsearch" else "cluster_manager"
    with tempfile.TemporaryDirectory(prefix="reranker-") as name, ExitStack() as stack:
        ports = [[stack.enter_context(reserved_port()) for _ in range(2)] for _ in range(count)]
        url = f"http://127.0.0.1:{ports[0][0]}"
        top, home = Path(name), server.home()
        config = top / "config"
        if (home / "config").exists():
            shutil.copytree(home / "config", config)
        config.mkdir(exist_ok=True)
        (config / "jvm.options").write_text(_without_gc_log(config / "jvm.options"))
        shared = server.settings | (server.secure(config) if server.secure else {})
        shared |= {
            "network.host": "127.0.0.1",
            "discovery.seed_hosts": [f"127.0.0.1:{transport}" for _, transport in ports],
            f"cluster.initial_{leader}_nodes": ["node0"],
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        folders = [top / f"node{number}" for number in range(count)]
        for folder, (http, transport) in zip(folders, ports, strict=True):
            own = {"node.name": folder.name, "http.port": http, "transport.port": transport}
            own |= {f"path.{kind}": str(folder / kind) for kind in ("data", "logs")}
            shutil.copytree(config, folder / "config")
            (folder / "config" / f"{server.product}.yml").write_text(json.dumps(shared | own))
            for kind in ("logs", "tmp"):
                (folder / kind).mkdir()
        for path in [top, *top.rglob("*")] if AS_ROOT else ():
            os.chown(path, ENGINE_USER["user"], ENGINE_USER["group"])
        if server.secure is security.for_elasticsearch:
            url = stack.enter_context(proxy(url, security.as_administrator)).url
        nodes = [stack.enter_context(_node(server, home, folder)) for folder in folders]

        def answers():
            for node, folder in zip(nodes, folders, strict=True):
                assert node.poll() is None, (folder / "output").read_text()[-4000:]
            with suppress(urllib3.exceptions.HTTPError):
                health = f"{url}/_cluster/health?wait_for_nodes={count}&wait_for_status=green"
                return urllib3.request("GET", health, retries=False, timeout=60).status == 200

        yield lambda: eventually(answers, seconds=600) and url


@contextmanager
def _node(server, home, folder):
    java, prefix = homes.java_home(server.java), "ES" if server.product[0] == "e" else "OPENSEARCH"
    command = [home / "bin" / server.product]
    if not command[0].exists():
        options = [
            *JAVA_OPTIONS,
            "--enable-native-access=ALL-UNNAMED",
            f"-Djava.io.tmpdir={folder}/tmp",
        ]
        arguments = ["-cp", home / "lib" / "*", "Main", home, folder / "config"]
        command = [java / "bin" / "java", *options, *arguments]
    environment = {
        "PATH": os.environ["PATH"],
        "LC_ALL": "C.UTF-8",
        f"{prefix}_JAVA_HOME": java,
        f"{prefix}_JAVA_OPTS": " ".join(JAVA_OPTIONS),
        f"{prefix}_PATH_CONF": folder / "config",
        f"{prefix}_TMPDIR": folder / "tmp",
    }
    with (folder / "output").open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        node = psutil.Popen(command, env=environment, cwd=folder, **streams, **ENGINE_USER)
    try:
        yield node
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*node.children(recursive=True), node]:
                process.kill()
        node.wait()


def _without_gc_log(options):
    """That log would be written into the shared home."""
    lines = options.read_text().splitlines(keepends=True) if options.exists() else []
    return "".join(line for line in lines if "gc.log" not in line)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running(sys.argv[1:]) as urls:
        print(*(f"{name} {url}" for name, url in urls.items()), sep="\n", flush=True)
        signal.pause()

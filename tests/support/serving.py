"""`reranker serve` in a process of its own, as a user runs it."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import urllib3

from tests.support.processes import RERANKER, eventually

_POOL = urllib3.PoolManager(maxsize=16, retries=False)


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: Path


@contextmanager
def running(*arguments, env=None):
    """Runs a command until the block ends, once it has printed where it listens."""
    with tempfile.NamedTemporaryFile() as file:
        log, command = Path(file.name), [*RERANKER, *map(str, arguments)]
        with subprocess.Popen(command, stderr=file, env=os.environ | (env or {})) as process:

            def address():
                assert process.poll() is None, log.read_text()
                return re.search(r"(http://\S+)/_reranker/", log.read_text())

            try:
                yield Server(eventually(address, 600)[1], process, log)
            finally:
                process.terminate()


def serving(engine_url, *flags, env=None):
    return running("serve", "--url", engine_url, "--port", 0, *flags, env=env)


def send(base, target, body=None, method="POST", **headers):
    """A list is sent as lines of JSON. Write a header's dashes as underscores."""
    media = "application/x-ndjson" if isinstance(body, list) else "application/json"
    if isinstance(body, dict | list):
        body = "".join(
            f"{json.dumps(line)}\n" for line in (body if isinstance(body, list) else [body])
        )
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    sent = ({"content-type": media} if body else {}) | named
    return _POOL.request(method, base + target, body=body, headers=sent, redirect=False)

"""An HTTP pass-through on loopback, in front of a real engine."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import NewConnectionError

HOP_HEADERS = {"connection", "content-length", "host", "transfer-encoding", "accept-encoding"}


@dataclass
class Call:
    method: str
    target: str  # the path and the query string
    headers: dict  # names in lower case
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path


@dataclass
class Reply:
    status: int
    body: bytes
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})

    @classmethod
    def of(cls, data, status=200):
        return cls(status, json.dumps(data).encode())

    def json(self):
        return json.loads(self.body)


@dataclass
class Proxy:
    url: str
    calls: list


def unchanged(call, forward):
    return forward(call)


def all_of(*intercepts):
    return lambda call, forward: reduce(
        lambda inner, outer: partial(outer, forward=inner), intercepts, forward
    )(call)


def as_elasticsearch(call, forward):
    """Translate the two things that keep the `elasticsearch` client to its own server."""
    for name in ("accept", "content-type"):
        if "vnd.elasticsearch+" in call.headers.get(name, ""):
            call.headers[name] = call.headers[name].replace("vnd.elasticsearch+", "").split(";")[0]
    reply = forward(call)
    reply.headers["x-elastic-product"] = "Elasticsearch"
    return reply


def _end_to_end(headers):
    return {k.lower(): v for k, v in headers.items() if k.lower() not in HOP_HEADERS}


@contextmanager
def proxy(upstream, intercept=unchanged, tls=None):
    """Serve `intercept(call, forward) -> Reply`. A reply of None drops the connection."""
    pool = urllib3.PoolManager(maxsize=16, retries=False)
    calls = []

    def forward(call):
        answer = pool.request(
            call.method, upstream + call.target, body=call.body, headers=_end_to_end(call.headers)
        )
        return Reply(answer.status, answer.data, _end_to_end(answer.headers))

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def serve(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            call = Call(self.command, self.path, headers, body)
            calls.append(call)
            reply = intercept(call, forward)
            if reply is None:
                self.close_connection = True
                return
            self.send_response_only(reply.status)
            for name, value in {"content-length": len(reply.body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

        def handle(self):
            with suppress(ConnectionError, NewConnectionError):  # either side is gone
                super().handle()

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with pool, Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Proxy(f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}", calls)
        finally:
            server.shutdown()

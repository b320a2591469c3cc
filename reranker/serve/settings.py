"""What a server is told, and its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

PAGE = "/_reranker/"
MAX_SEARCH_BYTES = 10 * 2**20  # after decompression, since a search is parsed in memory
MAX_BODY_BYTES = 100 * 2**20  # of a request that passes through; the engines' own default
MAX_SEARCHES = 1_000  # in one _msearch
MAX_RERANKERS = 64  # in a worker: one for each pair of credentials and index
STOP_SECONDS = 30  # for the requests in hand to finish


@dataclass(frozen=True)
class Settings:
    url: str = field(repr=False)
    environ: Mapping[str, str] = field(repr=False)  # for the server's own credentials and CA file
    policy: str = "clipped"
    host: str = "127.0.0.1"
    port: int = 9201
    workers: int = 1
    budget: int | None = None
    allowed_hosts: Sequence[str] = ()
    log_queries: bool = False
    opening: Mapping[str, str] = field(default_factory=dict)  # the live page's first state

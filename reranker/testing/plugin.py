"""The hooks and fixtures. pytest loads this in every suite, so the heavy imports wait."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from reranker.errors import RerankerError
from reranker.testing.engines import (
    WORKER_KEY,
    is_address,
    remove_engines,
    shared_engine_url,
    this_run,
)

if TYPE_CHECKING:
    from opensearchpy import OpenSearch

    from reranker.api import Reranker
    from reranker.inputs.documents import DocumentLike


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = (
        "the engine for reranker's fixtures: an OpenSearch version, a container image or a URL "
        "(default: Elasticsearch in a container if a runtime answers, or else a local OpenSearch)"
    )
    parser.getgroup("reranker").addoption("--reranker-engine", metavar="ENGINE", help=meaning)
    parser.addini("reranker_engine", meaning)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    if node.gateway.spec.popen:  # a worker on another machine starts an engine of its own
        node.workerinput[WORKER_KEY] = this_run(node.config)


def _choice(config: pytest.Config) -> str:
    return str(config.getoption("reranker_engine") or config.getini("reranker_engine"))


def pytest_unconfigure(config: pytest.Config) -> None:
    remove_engines(config)


@pytest.fixture(scope="session")
def reranker_url(pytestconfig: pytest.Config) -> str:
    """The URL of the run's one engine. RERANKER_URL is ignored, because tests write."""
    try:
        return shared_engine_url(pytestconfig, _choice(pytestconfig) or None)
    except RerankerError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture(scope="session")
def reranker_client(reranker_url: str, pytestconfig: pytest.Config) -> Iterator[OpenSearch]:
    """An opensearch-py client for the run's engine."""
    from reranker.cluster.connect import connect

    # An engine that we started has no use for the credentials of the user's cluster.
    with connect(reranker_url, os.environ if is_address(_choice(pytestconfig)) else {}) as client:
        yield client


@pytest.fixture
def reranker_index(reranker_client: OpenSearch) -> Iterator[Callable[..., Reranker]]:
    """Call it with texts or mappings to get a Reranker on a throwaway index of them.

    It also takes `analyzer`, `shards` and `text_fields`.
    """
    from reranker.api import Reranker
    from reranker.cluster.indexing import delete_index, index_documents

    def make(documents: Iterable[DocumentLike], **options: Any) -> Reranker:
        name = f"reranker-test-{os.urandom(8).hex()}"
        index_documents(reranker_client, name, documents, **options)
        cleanup.callback(delete_index, reranker_client, name)
        return Reranker(reranker_client, name)

    with ExitStack() as cleanup:
        yield make

"""From a command's settings to a `Reranker` and its queries."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from reranker.cli.context import engine_url, open_client, say
from reranker.cli.index import index_corpus
from reranker.errors import InputError

if TYPE_CHECKING:
    from reranker.api import Reranker
    from reranker.inputs.config import Experiment
    from reranker.inputs.template import Template
    from reranker.reports.outline import Block
    from reranker.scoring.policy import Policy


@contextmanager
def opened(
    settings: "Experiment", budget: int | None = None, engine: str | None = None
) -> Iterator["Reranker"]:
    from reranker.api import Reranker
    from reranker.cluster.connect import connect
    from reranker.query.body import BUDGET

    with located(settings, engine) as (url, environ, name), connect(url, environ) as client:
        yield Reranker(
            client, name, field=settings.field, budget=BUDGET if budget is None else budget
        )


@contextmanager
def located(
    settings: "Experiment", engine: str | None = None
) -> Iterator[tuple[str, dict[str, str], str]]:
    """The engine's URL, the environment with its credentials, and the index.

    A corpus with no URL is indexed into a temporary engine. All else is only read.
    """
    from reranker.cluster.connect import connect

    if settings.url or not settings.corpus:
        if not settings.index:
            raise InputError("Name the index with --index NAME.")
        yield engine_url(settings.url), dict(os.environ), settings.index
        return
    from reranker.launch.temporary import temporary_engine

    for path in settings.corpus:
        if str(path) != "-" and not path.exists():
            raise InputError(f"There is no corpus at {path}.")
    name = settings.index or "corpus"
    with temporary_engine(engine) as started:
        # Our own engine gets none of the credentials in the environment.
        with connect(started.url, {}) as client:
            index_corpus(client, name, settings)
        yield started.url, {}, name


def template_from(source: str | None) -> "Template | None":
    from reranker.inputs.template import Template

    return None if source is None else Template.load(source)


def bound_template(settings: "Experiment") -> "Template | None":
    if settings.params and not settings.template:
        raise InputError("--param fills a template's slot. Name the template with --template.")
    return settings.template and settings.template.bind(settings.params)


def typed_query(text: Any) -> Any:
    """Text as it is, or else the clause that it spells."""
    from reranker.inputs.queries import as_query

    return as_query(text, "the query") if isinstance(text, str) else text


def query_from(text: Any, settings: "Experiment") -> Any:
    """The same, with text put into the template."""
    query, template = typed_query(text), bound_template(settings)
    return template.fill(query) if template and isinstance(query, str) else query


def policies_from(settings: "Experiment", default: Iterable[str] | None = None) -> list["Policy"]:
    """Checked before any engine is started."""
    from reranker.operations.arguments import POLICIES
    from reranker.scoring.policy import Policy

    return [Policy.parse(text) for text in settings.policies or default or POLICIES]


def one_policy(settings: "Experiment", default: str | None = None) -> "Policy":
    policies = policies_from(settings, [default] if default else None)
    if len(policies) > 1:
        raise InputError("Choose one policy with --policy, such as --policy clipped.")
    return policies[0]


def judgements_from(settings: "Experiment") -> dict[str, dict[str, int]] | None:
    from reranker.inputs.judgements import read_judgements

    if not settings.qrels:
        return None
    return read_judgements(
        settings.qrels, queries=settings.queries, grades=settings.grades, warn=say
    )


def show(blocks: Iterable["Block"]) -> None:
    from rich.console import Console

    from reranker.reports.terminal import print_blocks

    print_blocks(Console(), blocks)


def size_of(settings: "Experiment") -> int:
    return 10 if settings.size is None else settings.size


@contextmanager
def throwaway(settings: "Experiment") -> Iterator["Experiment"]:
    """Where there is a URL, puts the corpus in an index of its own that is then deleted."""
    if not (settings.url and settings.corpus):
        yield settings
        return
    import secrets

    from msgspec.structs import replace

    from reranker.cluster.indexing import delete_index

    name = f"reranker-demo-{secrets.token_hex(4)}"
    with open_client(settings.url) as client:
        index_corpus(client, name, settings)
        try:
            yield replace(settings, index=name)
        finally:
            delete_index(client, name)

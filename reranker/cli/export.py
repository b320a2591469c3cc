"""`reranker export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from reranker.cli import options, session
from reranker.cli.context import emit, experiment
from reranker.cli.options import Output


class Way(StrEnum):
    REINDEX = "reindex"
    CLONE = "clone"
    IN_PLACE = "in-place"


def export(
    index: options.Index = None,
    policy: options.OnePolicy = None,
    query: Annotated[
        str | None,
        Option("--query", metavar="TEXT", help="Export this search weighted, not a similarity."),
    ] = None,
    fields: Annotated[
        list[str] | None,
        Option("--field", metavar="NAME", help="Repeatable. Default: the template's, or text."),
    ] = None,
    template: options.TemplateFile = None,
    params: options.Params = None,
    way: Annotated[
        Way, Option("--way", help="clone and in-place take seconds, with no reindexing.")
    ] = Way.REINDEX,
    queries: Annotated[
        Path | None, Option("--queries", metavar="FILE", help="To verify the deployment with.")
    ] = None,
    qrels: options.QrelsFile = None,
    size: options.Size = None,
    unmatched: options.Unmatched = None,
    url: options.Url = None,
    config: options.Config = None,
    output: options.Format = Output.TERMINAL,
) -> None:
    """Print the steps that make the engine run a policy alone, and verify it."""
    from reranker.operations.exporting import ANY_QUERIES
    from reranker.reports.views import console_script

    searched_field = fields.pop() if query is not None and fields and len(fields) == 1 else None
    settings = experiment(
        config,
        url=url,
        index=index,
        field=searched_field,
        size=size,
        policies=policy and [policy],
        template=session.template_from(template),
        params=params,
    )
    chosen, wrapper = session.one_policy(settings), session.bound_template(settings)
    given = {
        "--url": url if url and "@" not in url else None,  # the commands must hold no password
        "--config": config,
        "--queries": queries,
        "--qrels": qrels,
        "--size": size,
    }
    flags = [word for flag, value in given.items() if value for word in (flag, str(value))]
    with session.opened(settings) as reranker:
        exported = reranker.export(
            chosen,
            None if query is None else session.typed_query(query),
            fields=fields or (),
            template=wrapper,
            way=way.value,
            compare_flags=flags if queries or settings.queries else [*flags, *ANY_QUERIES],
            size=session.size_of(settings),
            unmatched=unmatched,
        )
    return emit(exported) if output is Output.JSON else print(console_script(exported))

"""`reranker sweep`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from reranker.cli import options, session
from reranker.cli.context import emit, experiment, progress_bar, say
from reranker.cli.options import Output
from reranker.errors import InputError

if TYPE_CHECKING:
    from reranker.sweep.tuning import Cell


def sweep(
    index: options.Index = None,
    queries: options.QueriesFile = None,
    qrels: options.QrelsFile = None,
    policies: Annotated[
        list[str] | None,
        Option(
            "--policy", metavar="POLICY", help="Repeatable. Default: lucene, raw, clipped, epsilon."
        ),
    ] = None,
    k1: Annotated[
        str | None, Option("--k1", metavar="LIST", help="Default: 0.6,0.9,1.2,1.5,2.")
    ] = None,
    b: Annotated[
        str | None, Option("--b", metavar="LIST", help="Default: 0.3,0.45,0.6,0.75,0.9.")
    ] = None,
    template: options.TemplateFile = None,
    params: Annotated[
        list[str] | None,
        Option(
            "--param",
            metavar="NAME=LIST",
            help="Values for {{NAME}} in the template, today's first. Repeatable.",
        ),
    ] = None,
    grades: options.Grades = None,
    measure: Annotated[str, Option(metavar="NAME", help="ndcg, mrr, map or recall.")] = "ndcg",
    holdout: Annotated[
        float, Option(metavar="SHARE", help="Of the queries, kept to test the winner.")
    ] = 0.5,
    field: options.Field = None,
    size: options.Size = None,
    window: options.Window = None,
    saves: options.Saves = None,
    url: options.Url = None,
    config: options.Config = None,
    output: options.Format = Output.TERMINAL,
) -> None:
    """Try a grid of policies, k1, b and a template's numbers against judgements."""
    from rich.console import Console

    from reranker.inputs.params import parse_numbers, parse_params
    from reranker.inputs.queries import read_queries
    from reranker.operations.tuning import BS, K1S, SWEPT
    from reranker.reports import heat_map

    settings = experiment(
        config,
        url=url,
        index=index,
        field=field,
        size=size,
        qrels=qrels,
        grades=grades,
        template=session.template_from(template),
        policies=policies,
        queries=read_queries(queries) if queries else None,
    )
    judgements, chosen = session.judgements_from(settings), session.policies_from(settings, SWEPT)
    if not (settings.queries and judgements):
        raise InputError("A sweep needs --queries FILE and --qrels FILE.")
    k1s, bs = parse_numbers(k1, "--k1") if k1 else K1S, parse_numbers(b, "--b") if b else BS
    slots = {slot: [value] for slot, value in settings.params.items()} | parse_params(params or ())
    asked = {id_: session.typed_query(query) for id_, query in settings.queries.items()}
    for path in saves or ():
        heat_map.check_path(path)
    with session.opened(settings) as reranker, progress_bar("Sweeping", None) as advance:
        found = reranker.sweep(
            asked,
            judgements,
            chosen,
            k1=k1s,
            b=bs,
            template=settings.template,
            params=slots,
            measure=measure,
            size=session.size_of(settings),
            holdout=holdout,
            window=window,
            progress=advance,
        )
    for path in saves or ():
        heat_map.save(found, path)
        say(f"Saved {path}")
    if output is Output.JSON:
        emit(found)
    else:
        heat_map.show(found, Console())
    if found.recommended:
        flags = {"config": config, "index": index, "field": field, "template": template}
        say(f"To ship it: {_export_command(found.recommended, flags)}")


def _export_command(cell: "Cell", flags: dict[str, str | Path | None]) -> str:
    """It leaves out the URL, which may hold a password."""
    words = ["reranker", "export"]
    for flag, value in (flags | {"policy": cell.setting}).items():
        words += [f"--{flag}", str(value)] if value else []
    for slot, number in cell.params.items():
        words += ["--param", f"{slot}={number:.12g}"]
    return shlex.join(words)

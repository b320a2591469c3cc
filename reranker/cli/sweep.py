"""`reranker sweep`."""

from typing import Annotated

from typer import Option

from reranker.cli import options, session
from reranker.cli.context import emit, experiment, progress_bar, say
from reranker.cli.options import Output
from reranker.errors import InputError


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
    """Try a grid of policies, k1 and b against judgements."""
    from rich.console import Console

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
        policies=policies,
        queries=read_queries(queries) if queries else None,
    )
    judgements, chosen = session.judgements_from(settings), session.policies_from(settings, SWEPT)
    if not (settings.queries and judgements):
        raise InputError("A sweep needs --queries FILE and --qrels FILE.")
    k1s, bs = _numbers("--k1", k1) or K1S, _numbers("--b", b) or BS
    asked = {id_: session.query_from(query, settings) for id_, query in settings.queries.items()}
    for path in saves or ():
        heat_map.check_path(path)
    with session.opened(settings) as reranker, progress_bar("Reading documents", None) as advance:
        found = reranker.sweep(
            asked,
            judgements,
            chosen,
            k1=k1s,
            b=bs,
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


def _numbers(flag: str, text: str | None) -> list[float]:
    try:
        return [float(part) for part in (text or "").replace(",", " ").split()]
    except ValueError:
        raise InputError(f"{flag} takes numbers such as 0.5,0.75, not {text!r}.") from None

"""`reranker search`, `explain` and `audit`."""

from typing import Annotated

from typer import Argument, Option

from reranker.cli import options, session
from reranker.cli.context import emit, experiment
from reranker.cli.options import Output

Text = Annotated[str, Argument(metavar="TEXT", help="Plain text, or a query clause in JSON.")]


def search(
    text: Text,
    index: options.Index = None,
    policy: options.OnePolicy = None,
    field: options.Field = None,
    template: options.TemplateFile = None,
    params: options.Params = None,
    size: options.Size = None,
    offset: Annotated[int, Option("--from", metavar="N", help="Ranks to skip.")] = 0,
    unmatched: options.Unmatched = None,
    window: options.Window = None,
    budget: options.Budget = None,
    url: options.Url = None,
    config: options.Config = None,
    output: options.Format = Output.TERMINAL,
) -> None:
    """Print the true top of the index under a policy. The default is clipped."""
    settings = experiment(
        config,
        url=url,
        index=index,
        field=field,
        size=size,
        policies=policy and [policy],
        template=session.template_from(template),
        params=params,
    )
    chosen, query = session.one_policy(settings, "clipped"), session.query_from(text, settings)
    with session.opened(settings, budget) as reranker:
        ranking = reranker.search(
            query, chosen, size=settings.size, from_=offset, unmatched=unmatched, window=window
        )
    if output is Output.JSON:
        facts = {
            "policy": str(ranking.policy),
            "exact": ranking.exact,
            "mean_idf": ranking.mean_idf,
        }
        return emit(facts | {"hits": list(ranking)})
    from reranker.reports.views import ranking_blocks

    return session.show(ranking_blocks(ranking))


def explain(
    text: Text,
    document: Annotated[str, Argument(metavar="DOC_ID")],
    index: options.Index = None,
    policies: options.Policies = None,
    field: options.Field = None,
    template: options.TemplateFile = None,
    params: options.Params = None,
    unmatched: options.Unmatched = None,
    budget: options.Budget = None,
    url: options.Url = None,
    config: options.Config = None,
    output: options.Format = Output.TERMINAL,
) -> None:
    """Show one document's score term by term, and its exact ranks."""
    settings = experiment(
        config,
        url=url,
        index=index,
        field=field,
        policies=policies,
        template=session.template_from(template),
        params=params,
    )
    chosen, query = session.policies_from(settings), session.query_from(text, settings)
    with session.opened(settings, budget) as reranker:
        explanation = reranker.explain(query, document, chosen, unmatched=unmatched)
    if output is Output.JSON:
        return emit(explanation)
    from reranker.reports.views import explanation_blocks

    return session.show(explanation_blocks(explanation))


def audit(
    index: options.Index = None,
    field: Annotated[
        str | None, Option("--field", metavar="NAME", help="Default: every text field.")
    ] = None,
    policies: options.Policies = None,
    topic: Annotated[
        str | None, Option("--topic", metavar="TEXT", help="List the documents that lack this.")
    ] = None,
    url: options.Url = None,
    config: options.Config = None,
    output: options.Format = Output.TERMINAL,
) -> None:
    """List an index's saturated terms, and what to try. It needs no queries."""
    settings = experiment(config, url=url, index=index, field=field, policies=policies)
    chosen = session.policies_from(settings)
    with session.opened(settings) as reranker:
        found = reranker.audit(settings.field, chosen, topic=topic)
    if output is Output.JSON:
        return emit(found)
    from reranker.reports.views import audit_blocks

    return session.show(audit_blocks(found))

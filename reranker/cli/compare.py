"""`reranker compare`, `report` and `demo`."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from reranker.cli import options, session, variants
from reranker.cli.context import BREACH, PARTIAL, experiment, progress_bar, say
from reranker.cli.serve import serve_demo
from reranker.errors import InputError

if TYPE_CHECKING:
    from reranker.inputs.config import Experiment
    from reranker.reports.report import Report


class ReportOutput(StrEnum):
    TERMINAL = "terminal"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"
    CSV = "csv"
    TREC = "trec"


Format = Annotated[ReportOutput, Option("--format", help="What to print.")]
FailIf = Annotated[
    list[str] | None,
    Option("--fail-if", metavar="RULE", help="Exit with 1 if, say, 'overlap<0.8'. Repeatable."),
]


def compare(
    indices: Annotated[
        list[str] | None,
        Option("--index", metavar="NAME", help="An index, alias or pattern. Repeat to compare."),
    ] = None,
    query: Annotated[
        list[str] | None, Option("--query", metavar="TEXT", help="Text or JSON DSL. Repeatable.")
    ] = None,
    queries: options.QueriesFile = None,
    qrels: options.QrelsFile = None,
    grades: options.Grades = None,
    policies: options.Policies = None,
    documents: Annotated[
        list[str] | None,
        Option("--doc", metavar="ID", help="Give this document's exact ranks. Repeatable."),
    ] = None,
    field: options.Field = None,
    templates: Annotated[
        list[str] | None,
        Option("--template", metavar="FILE", help="Query DSL with {{query}}. Repeat to compare."),
    ] = None,
    params: options.Params = None,
    runs: Annotated[
        list[str] | None,
        Option("--run", metavar="FILE", help="A TREC run, or REPORT.json[:COLUMN]. Repeatable."),
    ] = None,
    tokens: Annotated[
        str | None,
        Option(
            "--tokens",
            metavar="NAME",
            help="Score the policies on a library's tokens: whitespace, rank_bm25 or alnum.",
        ),
    ] = None,
    size: options.Size = None,
    unmatched: options.Unmatched = None,
    window: options.Window = None,
    budget: options.Budget = None,
    fail_if: FailIf = None,
    saves: options.Saves = None,
    url: options.Url = None,
    config: options.Config = None,
    output: Format = ReportOutput.TERMINAL,
) -> None:
    """Compare policies, indices, templates and runs: what moves, why, and what to ship."""
    from msgspec.structs import replace

    from reranker.inputs.queries import read_queries

    given = read_queries(queries) if queries else {}
    for text in query or ():
        given[
            f"query-{len(given) + 1}" if text in given or text.lstrip().startswith("{") else text
        ] = text
    settings = experiment(
        config,
        url=url,
        index=indices[0] if indices else None,
        field=field,
        size=size,
        qrels=qrels,
        queries=given or None,
        documents=documents,
        fail_if=fail_if,
        output=saves,
        template=session.template_from(templates[0] if templates else None),
        params=params,
        grades=grades,
    )
    others = variants.from_flags(indices or (), templates or (), runs or ())
    if others or policies:  # flags that name columns stand for all the columns of a config
        settings = replace(settings, policies=policies or [], variants=others)
    _run(settings, output, tokens=tokens, unmatched=unmatched, window=window, budget=budget)


def report(
    file: Annotated[Path, Argument(metavar="FILE", help="A report that was saved as JSON.")],
    fail_if: FailIf = None,
    saves: options.Saves = None,
    output: Format = ReportOutput.TERMINAL,
) -> None:
    """Turn a saved JSON report into any other format, with no engine."""
    from reranker.reports.report import Report

    _deliver(Report.load(file), output, saves or [], fail_if or [])


def demo(
    engine: Annotated[
        str | None,
        Option("--engine", metavar="ENGINE", help="An OpenSearch version or a container image."),
    ] = None,
    saves: options.Saves = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Use a throwaway index in this engine.")
    ] = None,
    serve: Annotated[bool, Option("--serve", help="Open the live page on the corpus.")] = False,
    config: options.Config = None,
    output: Format = ReportOutput.TERMINAL,
) -> None:
    """Start an engine and compare policies on a made-up corpus."""
    from reranker.inputs.demo import CORPUS, QUERIES

    first = next(iter(QUERIES.values()))
    made_up = {"corpus": [CORPUS], "index": "sourdough", "queries": {first: first}, "size": 5}
    settings = experiment(config, url=url, output=saves, **({} if config else made_up))
    if not config:
        say("The corpus is made up: short baking notes, nearly all about sourdough.")
    with session.throwaway(settings) as ready:
        if serve:
            serve_demo(ready, engine)
        else:
            _run(ready, output, engine=engine)


def _run(
    settings: "Experiment",
    output: ReportOutput,
    *,
    tokens: str | None = None,
    unmatched: bool | None = None,
    window: int | None = None,
    budget: int | None = None,
    engine: str | None = None,
) -> None:
    from reranker.comparison.thresholds import Threshold
    from reranker.reports.report import Report

    # Whatever can be refused is refused before the queries run.
    if not settings.queries:
        raise InputError("There is nothing to compare. Pass --query TEXT or --queries FILE.")
    template, columns = variants.columns_from(settings, tokens, unmatched)
    judgements = session.judgements_from(settings)
    for rule in settings.fail_if:
        Threshold.parse(rule).check([*map(str, columns)], judged=judgements is not None)
    formats = {output.value, *map(Report.check_path, settings.output)}
    queries = {id_: session.typed_query(query) for id_, query in settings.queries.items()}
    with (
        session.opened(settings, budget, engine) as reranker,
        progress_bar("Comparing", len(queries)) as advance,
    ):
        found = reranker.compare(
            queries,
            columns,
            template=template,
            size=session.size_of(settings),
            judgements=judgements,
            documents=settings.documents,
            unmatched=unmatched,
            window=window,
            marks=bool(formats & {"html", "json"}),
            progress=advance,
        )
    _deliver(found, output, settings.output, settings.fail_if)


def _deliver(
    found: "Report", output: ReportOutput, saves: Sequence[Path], rules: Sequence[str]
) -> None:
    from reranker.comparison.thresholds import Threshold

    for path in saves:
        say(f"Saved {', '.join(map(str, found.save(path)))}")
    if output is ReportOutput.TERMINAL:
        found.print()
    else:
        print(found.render(output.value), end="")
    breaches = [line for rule in rules for line in Threshold.parse(rule).breaches(found.comparison)]
    for line in breaches:
        say(line)
    if failures := found.comparison.evidence.failures:
        first = failures[0]
        say(f"Failed: {len(failures):,} of the queries. The first, {first.id}: {first.error}")
        raise Exit(PARTIAL)
    if breaches:
        raise Exit(BREACH)

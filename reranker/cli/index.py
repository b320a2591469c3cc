"""`reranker index`: a corpus from files into an index."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from reranker.cli.context import emit, experiment, open_client, progress_bar, say
from reranker.cli.options import Config, Format, Output, Url
from reranker.errors import InputError

if TYPE_CHECKING:
    from reranker.cluster.indexing import Indexed
    from reranker.inputs.config import Experiment

Files = Annotated[
    list[Path] | None,
    Argument(metavar="FILE", help="JSON, CSV, TSV, Parquet, text files, folders, or - for stdin."),
]
Name = Annotated[str | None, Option("--index", metavar="NAME", help="The index to make.")]
Replace = Annotated[
    bool, Option("--replace", help="Replace an existing index, once the new one is whole.")
]
SkipBad = Annotated[
    bool, Option("--skip-bad", help="List broken, repeated and rejected rows, and index the rest.")
]
Analyzer = Annotated[
    str | None,
    Option(
        "--analyzer",
        metavar="NAME",
        help="The engine's own, or alnum, rank_bm25, bm25s or fts5. Default: standard.",
    ),
]
Shards = Annotated[int | None, Option("--shards", metavar="N", min=1, help="Default: 1.")]
IdColumn = Annotated[
    str | None, Option("--id-column", metavar="COLUMN", help="The ids; '' numbers the rows.")
]
TitleColumn = Annotated[
    str | None, Option("--title-column", metavar="COLUMN", help="The titles; '' takes none.")
]
TextColumns = Annotated[
    list[str] | None, Option("--text-column", metavar="COLUMN", help="The text. Repeat to join.")
]
TextFields = Annotated[
    list[str] | None,
    Option("--text-field", metavar="COLUMN", help="A further field to search. Repeatable."),
]


def index(
    files: Files = None,
    name: Name = None,
    replace: Replace = False,
    skip_bad: SkipBad = False,
    analyzer: Analyzer = None,
    shards: Shards = None,
    id_column: IdColumn = None,
    title_column: TitleColumn = None,
    text_column: TextColumns = None,
    text_fields: TextFields = None,
    url: Url = None,
    config: Config = None,
    output: Format = Output.TERMINAL,
) -> None:
    """Index a corpus. The field `text` gets each document's title and text."""
    settings = experiment(
        config,
        corpus=files,
        index=name,
        analyzer=analyzer,
        shards=shards,
        id_column=id_column,
        title_column=title_column,
        text_column=text_column,
        text_fields=text_fields,
        url=url,
    )
    if not settings.corpus:
        raise InputError("There is nothing to index. Name the files, or - for standard input.")
    if not settings.index:
        raise InputError("The index needs a name. Pass --index NAME.")
    with open_client(settings.url) as client:
        result = index_corpus(client, settings.index, settings, replace=replace, skip_bad=skip_bad)
    if output is Output.JSON:
        emit(result)
    else:
        print(_summary(result))


def index_corpus(
    client: Any, name: str, settings: "Experiment", *, replace: bool = False, skip_bad: bool = False
) -> "Indexed":
    """Indexes an experiment's corpus, with notes and progress on standard error."""
    from reranker.cluster.indexing import index_documents
    from reranker.cluster.mapping import UNINDEXED
    from reranker.inputs.corpus import read_corpus
    from reranker.inputs.names import listed

    # A pipe has no size, so its progress is a count of documents.
    sized = all(path.is_file() or path.is_dir() for path in settings.corpus)
    label, total = ("Indexing, % read", 100) if sized else ("Indexing", None)
    with progress_bar(label, total) as advance:
        documents = read_corpus(
            settings.corpus,
            settings.columns,
            announce=say,
            on_progress=lambda share: advance(int(100 * share)) if sized else None,
        )
        result = index_documents(
            client,
            name,
            documents,
            analyzer=settings.analyzer or "standard",
            shards=settings.shards or 1,
            replace=replace,
            text_fields=settings.text_fields,
            on_problem=(lambda problem: say(f"Skipped {problem}")) if skip_bad else None,
            on_progress=lambda count: None if sized else advance(count),
        )
    if result.unindexed:
        say(
            f"Some values of {listed(result.unindexed)} cannot be fields. "
            f"They are kept under `{UNINDEXED}`, where filters do not see them."
        )
    return result


def _summary(result: "Indexed") -> str:
    from reranker.reports.text import count

    replaced = ", in place of the old index" if result.replaced else ""
    skipped = f" Skipped {count(result.skipped, 'row')}." if result.skipped else ""
    return f"Indexed {count(result.documents, 'document')} into {result.index}{replaced}.{skipped}"

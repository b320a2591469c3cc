"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

_FILES = "CSV, JSON, Parquet, TREC, or a Quepid, Workbench or _rank_eval file."


class Output(StrEnum):
    TERMINAL = "terminal"
    JSON = "json"


Url = Annotated[
    str | None,
    Option("--url", metavar="URL", help="The engine. Default: RERANKER_URL, then `engine up`'s."),
]
Config = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="An experiment in TOML. Flags override it."),
]
Format = Annotated[Output, Option("--format", help="What to print.")]
Index = Annotated[str | None, Option("--index", metavar="NAME", help="An index, alias or pattern.")]
Field = Annotated[
    str | None,
    Option(
        "--field", metavar="NAME", help="Where text is matched. Default: text, or the only one."
    ),
]
TemplateFile = Annotated[
    str | None,
    Option("--template", metavar="FILE", help="Query DSL with {{query}} where the text goes."),
]
Params = Annotated[
    list[str] | None,
    Option("--param", metavar="NAME=NUMBER", help="Fills {{NAME}} in the template. Repeatable."),
]
Policies = Annotated[
    list[str] | None,
    Option("--policy", metavar="POLICY", help="Repeatable. Default: raw, clipped and epsilon."),
]
OnePolicy = Annotated[
    str | None, Option("--policy", metavar="POLICY", help="Such as clipped or 'epsilon(k1=1.5)'.")
]
Size = Annotated[int | None, Option("--size", "-k", metavar="K", help="Ranks. Default: 10.")]
Unmatched = Annotated[
    bool | None,
    Option("--unmatched/--no-unmatched", help="Also rank documents that match nothing, at 0."),
]
Window = Annotated[
    int | None,
    Option("--window", metavar="N", help="Rerank only the engine's top N: an approximate answer."),
]
Budget = Annotated[
    int | None,
    Option(
        "--budget", metavar="HITS", help="The most hits that one proof may read. Default: 20000."
    ),
]
QueriesFile = Annotated[
    Path | None, Option("--queries", metavar="FILE", help=f"Queries: lines, {_FILES}")
]
QrelsFile = Annotated[Path | None, Option("--qrels", metavar="FILE", help=f"Judgements: {_FILES}")]
Grades = Annotated[
    str | None,
    Option(
        "--grades",
        metavar="TEXT",
        help="Numbers for grades that are words, such as Exact=2,Partial=1,Irrelevant=0.",
    ),
]
Saves = Annotated[
    list[Path] | None,
    Option("--output", "-o", metavar="FILE", help="Save here too; the suffix picks the format."),
]

"""A comparison, ready to print, save or read from Python."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self

from reranker.comparison.findings import Comparison, Diff, Summary
from reranker.errors import InputError
from reranker.reports import json_format, trec
from reranker.reports.files import check_writable, write_all_atomically

if TYPE_CHECKING:
    from rich.console import Console

# Imported on use, so that a format pays only for its own libraries.
_MODULES = {
    "terminal": "terminal",
    "html": "html",
    "json": "json_format",
    "markdown": "markdown",
    "csv": "csv_format",
    "trec": "trec",
}
FORMATS = tuple(_MODULES)
SUFFIXES = {
    ".html": "html",
    ".json": "json",
    ".md": "markdown",
    ".csv": "csv",
    ".trec": "trec",
    ".run": "trec",
    ".txt": "terminal",
}


class Report:
    """What moved between the engine's order and each policy's, why, and whether it matters."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a report that was saved as JSON. It needs no engine."""
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        return cls(json_format.parse(data, str(path)))

    @property
    def summary(self) -> dict[str, Summary]:
        """Each policy's figures over all queries."""
        return self.comparison.summaries

    def diff(self, query_id: str, policy: str) -> Diff:
        """One query's agreement and moves under one policy."""
        if policy not in self.summary:
            raise InputError(f"The report has no policy {policy!r}: {', '.join(self.summary)}.")
        for query in self.comparison.queries:
            if query.id == query_id:
                return query.diffs[policy]
        raise InputError(f"The report has no result for a query with the id {query_id!r}.")

    def render(self, format: str = "terminal") -> str:
        """The report in one of FORMATS. For `trec`, every run, told apart by its tag."""
        if format not in _MODULES:
            raise InputError(f"No format is called {format!r}. Use one of {', '.join(FORMATS)}.")
        text: str = import_module(f"{__package__}.{_MODULES[format]}").render(self.comparison)
        return text

    def print(self, console: "Console | None" = None) -> None:
        """Write to standard output, as wide as the terminal and in colour if it has any."""
        from rich.console import Console

        from reranker.reports import terminal

        terminal.show(self.comparison, console or Console())

    @staticmethod
    def check_path(path: str | os.PathLike[str]) -> str:
        """Refuse a path that `save` would refuse. Returns the format that its suffix picks."""
        suffix = Path(path).suffix.lower()
        if suffix not in SUFFIXES:
            raise InputError(
                f"Cannot tell a format from the name {path}. "
                f"End it in one of {', '.join(SUFFIXES)}."
            )
        check_writable(Path(path))
        return SUFFIXES[suffix]

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write the format that the suffix picks, and return the files written.

        `runs.trec` gives `runs.engine.trec`, `runs.raw.trec` and so on, since evaluators read
        one run from a file. A failure leaves earlier files as they were.
        """
        format, target = self.check_path(path), Path(path)
        if format == "trec":
            runs = trec.runs(self.comparison)
            files = {target.with_stem(f"{target.stem}.{tag}"): run for tag, run in runs.items()}
        else:
            files = {target: self.render(format)}
        write_all_atomically(files)
        return list(files)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        changed = ", ".join(f"{name}: {s.changed}/{s.queries}" for name, s in self.summary.items())
        return f"<Report on {self.comparison.evidence.index!r}, queries changed: {changed}>"

"""Rescore Elasticsearch and OpenSearch results under any BM25 IDF policy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reranker.errors import (
    BudgetError,
    EngineError,
    InputError,
    LimitError,
    ParityError,
    RerankerError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from reranker.api import AsyncReranker, Reranker
    from reranker.reports.report import Report
    from reranker.scoring.policy import Policy
    from reranker.scoring.ranking import Hit, Ranking
    from reranker.scoring.reply import rerank

__all__ = [
    "AsyncReranker",
    "BudgetError",
    "EngineError",
    "Hit",
    "InputError",
    "LimitError",
    "ParityError",
    "Policy",
    "Ranking",
    "Report",
    "Reranker",
    "RerankerError",
    "UnsupportedError",
    "rerank",
]

# Loaded on first use, so that `reranker --help` and the pytest plugin load nothing heavy.
_HOMES = {
    "AsyncReranker": "api",
    "Hit": "scoring.ranking",
    "Policy": "scoring.policy",
    "Ranking": "scoring.ranking",
    "Report": "reports.report",
    "Reranker": "api",
    "rerank": "scoring.reply",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__

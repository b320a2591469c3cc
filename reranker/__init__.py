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
    from reranker.audit import Audit
    from reranker.cluster.connect import connect
    from reranker.cluster.indexing import delete_index, index_documents
    from reranker.comparison.thresholds import Threshold
    from reranker.comparison.variant import Variant
    from reranker.explain import Explanation
    from reranker.export import Export
    from reranker.inputs.corpus import read_corpus
    from reranker.inputs.template import Template
    from reranker.launch.temporary import temporary_engine
    from reranker.reports.report import Report
    from reranker.scoring.policy import Policy
    from reranker.scoring.policy_stats import MeanIdf
    from reranker.scoring.ranking import Hit, Ranking
    from reranker.scoring.reply import rerank
    from reranker.sweep.tuning import Sweep
    from reranker.testing.assertions import assert_overlap, assert_same_top, assert_top

__all__ = [
    "AsyncReranker",
    "Audit",
    "BudgetError",
    "EngineError",
    "Explanation",
    "Export",
    "Hit",
    "InputError",
    "LimitError",
    "MeanIdf",
    "ParityError",
    "Policy",
    "Ranking",
    "Report",
    "Reranker",
    "RerankerError",
    "Sweep",
    "Template",
    "Threshold",
    "UnsupportedError",
    "Variant",
    "assert_overlap",
    "assert_same_top",
    "assert_top",
    "connect",
    "delete_index",
    "index_documents",
    "read_corpus",
    "rerank",
    "temporary_engine",
]

# Loaded on first use, so that `reranker --help` and the pytest plugin load nothing heavy.
_HOMES = {
    "AsyncReranker": "api",
    "Audit": "audit",
    "Explanation": "explain",
    "Export": "export",
    "Hit": "scoring.ranking",
    "MeanIdf": "scoring.policy_stats",
    "Policy": "scoring.policy",
    "Ranking": "scoring.ranking",
    "Report": "reports.report",
    "Reranker": "api",
    "Sweep": "sweep.tuning",
    "Template": "inputs.template",
    "Threshold": "comparison.thresholds",
    "Variant": "comparison.variant",
    "assert_overlap": "testing.assertions",
    "assert_same_top": "testing.assertions",
    "assert_top": "testing.assertions",
    "connect": "cluster.connect",
    "delete_index": "cluster.indexing",
    "index_documents": "cluster.indexing",
    "read_corpus": "inputs.corpus",
    "rerank": "scoring.reply",
    "temporary_engine": "launch.temporary",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__

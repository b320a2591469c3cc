"""The saturated terms of each field, found with no queries."""

from reranker.audit.findings import Audit, FieldAudit

__all__ = ["Audit", "FieldAudit"]

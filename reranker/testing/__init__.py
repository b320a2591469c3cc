"""The pytest plugin and its assertions. Importing it loads nothing heavy."""

from reranker.testing.assertions import assert_overlap, assert_same_top, assert_top

__all__ = ["assert_overlap", "assert_same_top", "assert_top"]

"""Every error that reranker raises. A message is one line that says what to do."""

from collections.abc import Iterable


class RerankerError(Exception):
    """The base of all our errors."""


class InputError(RerankerError, ValueError):
    """A file, query, policy or argument that cannot be used as given."""


class LimitError(InputError):
    """Input past a stated limit."""


class UnsupportedError(RerankerError):
    """A clause or option whose score under a policy cannot be determined."""


class ParityError(RerankerError):
    """The engine's own formula did not reproduce the engine's score."""


class BudgetError(RerankerError):
    """Proving the result would read more hits than the budget allows."""


class EngineError(RerankerError):
    """The engine could not be started or reached, refused a request, or answered in part."""

    def __init__(self, message: str, *, status: int | None = None, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind  # the engine's error type, such as index_not_found_exception


class RejectedQueryError(InputError, EngineError):
    """The engine found a query malformed."""

    def __init__(self, error: EngineError) -> None:
        EngineError.__init__(self, str(error), status=error.status, kind=error.kind)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence to end an error with: the nearest known name, or else the first few."""
    from difflib import get_close_matches

    names = list(known)
    if nearest := get_close_matches(wrong.lower(), names, n=1):
        return f" Did you mean {nearest[0]!r}?"
    more = ", ..." if len(names) > 15 else ""
    return f" Choose from {', '.join(names[:15])}{more}." if names else ""

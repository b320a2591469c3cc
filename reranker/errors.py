"""Every error that reranker raises. A message is one line that says what to do."""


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

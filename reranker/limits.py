"""The sizes past which input is refused."""

MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_QUERY_CHARACTERS = 100_000
MAX_DEPTH = 100  # of a query or an explanation
MAX_RANK = 10_000  # from + size

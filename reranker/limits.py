"""The sizes past which input is refused."""

MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_QUERY_CHARACTERS = 100_000
MAX_TEXT_CLAUSES = 4_096  # in one query
MAX_DEPTH = 100  # of a query or an explanation
MAX_RANK = 10_000  # from + size
MAX_GRADE = 10_000  # trec_eval allocates a counter for every grade up to the highest
MAX_BLANK_LINES = 1_100_000  # in a row; a spreadsheet can end with 2**20 empty rows
MAX_ROW_VALUES = 2_000_000  # a parsed value takes far more memory than its text
MAX_LIST_LINES = 1_000_000  # of a query or judgement file, which is held in memory
MAX_LIST_CHARACTERS = 128 * 2**20
MAX_PARQUET_ROWS = 3_000_000  # likewise; ESCI has 2.6 million judgements
MAX_PARQUET_BYTES = 512 * 2**20
MAX_SETTINGS_CHARACTERS = 4 * 2**20  # of a config file or a template

"""Rows of a Parquet file, a batch at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

from reranker import limits
from reranker.errors import InputError, LimitError
from reranker.inputs.files import Row


def parquet_rows(
    path: Path, report: Callable[[float], None] = lambda _: None, *, held_in_memory: bool = False
) -> Iterator[Row]:
    """`report` is told what share of the rows is read."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(
            f"{path}: Parquet needs pyarrow, which the `parquet` extra adds"
        ) from error
    number = size = 0
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            total = file.metadata.num_rows
            for batch in file.iter_batches(batch_size=256, use_threads=False):
                size += batch.nbytes
                if held_in_memory and (
                    total > limits.MAX_PARQUET_ROWS or size > limits.MAX_PARQUET_BYTES
                ):
                    raise LimitError(
                        f"{path} is past the limit of {limits.MAX_PARQUET_ROWS:,} rows or "
                        f"{limits.MAX_PARQUET_BYTES >> 20} MiB unpacked; split it"
                    )
                for cells in batch.to_pylist():
                    number += 1
                    yield Row(f"{path}, row {number}", cells)
                report(number / total)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error

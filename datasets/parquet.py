"""The reader for a Parquet file, or a directory of them as Spark writes it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
lazy from pyarrow.dataset import dataset as open_dataset
lazy from pyarrow.parquet import ParquetFile

from .raw_table import RawTable, ReadOptions, check_size, make_column_names
from .vectors import expand_vector_columns

_ROWS_PER_BATCH = 1 << 14


def is_parquet_directory(path: Path) -> bool:
    """Return whether `path` has Parquet files, directly or in partitions such as ``year=2024``."""
    return path.is_dir() and any(
        any(path.glob(pattern)) for pattern in ("*.parquet", "*=*/**/*.parquet")
    )


def read_parquet(path: Path, options: ReadOptions) -> RawTable:
    """Return the columns with each vector expanded, and as they are stored for the output."""
    if path.is_dir():
        dataset = open_dataset(path, format="parquet", partitioning="hive")
        schema, batches = dataset.schema, dataset.to_batches(batch_size=_ROWS_PER_BATCH)
        stored_table = _collect_batches(schema, dataset.count_rows(), batches)
    else:
        with ParquetFile(path) as file:
            schema, batches = file.schema_arrow, file.iter_batches(_ROWS_PER_BATCH)
            stored_table = _collect_batches(schema, file.metadata.num_rows, batches)
    table, element_names = expand_vector_columns(stored_table)
    # A RangeIndex has no column, and is described by a dict.
    index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    return RawTable(
        table,
        declared_roles={name: "index" for name in index_names if isinstance(name, str)},
        stored_table=stored_table,
        element_names=element_names,
    )


def _collect_batches(schema: pa.Schema, n_rows: int, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Decode `batches` within the size limit. The file's own sizes are those of encoded pages."""
    check_size(n_rows * sum(map(_get_min_value_bytes, schema.types)))
    names = make_column_names(schema.names)
    decoded_schema = pa.schema(zip(names, map(_get_decoded_type, schema.types), strict=True))
    decoded_batches, n_bytes = [], 0
    for batch in batches:
        decoded_batches.append(batch.rename_columns(names).cast(decoded_schema))
        n_bytes += decoded_batches[-1].nbytes
        check_size(n_bytes)
    return pa.Table.from_batches(decoded_batches, decoded_schema)


def _get_min_value_bytes(dtype: pa.DataType) -> int:
    with suppress(ValueError):  # The type has no fixed width.
        return dtype.byte_width
    return 1


def _get_decoded_type(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(dtype):
        return dtype.value_type
    return pa.large_string() if pa.types.is_string_view(dtype) else dtype

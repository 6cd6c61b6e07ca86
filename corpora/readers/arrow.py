"""Parquet and Arrow files are read without their binary columns, such as images."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from corpora.errors import InputError
from corpora.readers.cells import Keys, Record
from corpora.readers.columns import Columns
from corpora.readers.tables import Table, collect

_BATCH_ROWS = 10_000


def read_parquet(stream: IO[bytes], columns: Columns, place: str) -> Table:
    try:
        # In nanoseconds, Spark's times would wrap round outside the years 1678 to 2262.
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="ms")
        schema = file.schema_arrow
    except pa.ArrowException as error:
        raise InputError(f"{place} is not a whole Parquet file: {error}") from None
    return _collect(
        schema, lambda names: file.iter_batches(_BATCH_ROWS, columns=names), columns, place
    )


def read_arrow(stream: IO[bytes], columns: Columns, place: str) -> Table:
    """Read an Arrow file, which Feather is, or an Arrow stream."""
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    try:
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream).read_all()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{place} is not a whole Arrow file: {error}") from None
    return _collect(
        table.schema, lambda names: table.select(names).to_batches(_BATCH_ROWS), columns, place
    )


def _collect(
    schema: pa.Schema,
    batches: Callable[[list[str]], Iterable[pa.RecordBatch]],
    columns: Columns,
    place: str,
) -> Table:
    leaves = [leaf for field in schema for leaf in _leaves((field.name,), field.type)]
    names = [".".join(keys) for keys, _ in leaves]
    roles = (*columns.required, *columns.optional)
    named = {index for role in roles for index in columns.candidates(role, names)}
    # Some programs store text as bytes, so a binary column with a usual name is read.
    unread = {keys[0] for keys, kind in leaves if _is_binary(kind)}
    unread -= {leaves[index][0][0] for index in named}
    keys = [keys for keys, _ in leaves if keys[0] not in unread]
    records = _records(schema, batches([name for name in schema.names if name not in unread]))
    rows = enumerate((Record(record, keys) for record in records), 1)
    return collect([".".join(key) for key in keys], rows, columns, place)


def _leaves(keys: Keys, kind: pa.DataType) -> Iterator[tuple[Keys, pa.DataType]]:
    if not pa.types.is_struct(kind):
        yield keys, kind
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = kind.value_type
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves((*keys, field.name), field.type)


def _is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _records(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    # pandas stores a period as a count from 1970, and its length only in the metadata.
    periods = {
        column["field_name"]: column["numpy_type"].removeprefix("period[").removesuffix("]")
        for column in (schema.pandas_metadata or {}).get("columns", [])
        if str(column.get("numpy_type")).startswith("period[")
    }
    for batch in batches:
        for record in batch.to_pylist():
            for name, length in periods.items():
                if isinstance(record.get(name), int):
                    record[name] = pd.Period(ordinal=record[name], freq=length)
            yield record

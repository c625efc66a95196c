"""Parquet files and data frames. Their values become text, so that one set of rules reads every source."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import quoted
from jobrec.pipeline.schema.cells import map_distinct, null_where
from jobrec.pipeline.schema.columns import normalise
from jobrec.pipeline.schema.personal import has_personal_name
from jobrec.pipeline.schema.times import LAST_DAY
from jobrec.pipeline.sources.batch import THOUSANDS_OR_FRACTION, Batch, check_lengths

BATCH_ROWS, BATCH_BYTES = 1 << 17, 32 << 20
# Seconds at the starts of 1800 and of 2262. A time outside them stands for "missing" or for "never".
_FIRST_SECOND, _LAST_SECOND = -5_364_662_400, 9_214_646_400


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Spark's INT96 times are read as nanoseconds by default, which wrap around after 2262.
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="ms", buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def parquet_batches(path: Path) -> Iterator[Batch]:
    with open_parquet(path) as file:
        yield from text_batches(file, str(path))


def batch_rows(rows: int, size: int) -> int:
    """For this many rows of this many bytes. Long texts get smaller batches, since an array holds at most 2 GiB."""
    return min(max(rows * BATCH_BYTES // max(size, 1), 100), BATCH_ROWS)


def text_batches(file: pq.ParquetFile, source: str) -> Iterator[Batch]:
    done, groups = 0, map(file.metadata.row_group, range(file.num_row_groups))
    size = min((batch_rows(group.num_rows, group.total_byte_size) for group in groups), default=BATCH_ROWS)
    for rows in file.iter_batches(size, use_threads=False):
        yield text_batch(rows, source, done, (done + len(rows)) / max(file.metadata.num_rows, 1))
        done += len(rows)


def column_names(schema: pa.Schema) -> list[str]:
    """The header of `text_batch`'s cells."""
    return [name for field in schema for name, _ in _flattened(field.name, pa.nulls(0, field.type))]


def text_batch(rows: pa.RecordBatch, source: str, before: int = 0, share: float = 1.0) -> Batch:
    place = partial(_place, source, before)
    cells = []
    for name, column in (leaf for each in map(_flattened, rows.schema.names, rows.columns) for leaf in each):
        try:
            text = _as_text(column)
        except pa.ArrowException:
            raise InputError(f"{source}: column {quoted(name)} holds {column.type}, which cannot be read.") from None
        check_lengths(text, place)
        cells.append(text)
    return Batch(cells, place, share)


def number_text(text: pa.Array) -> pa.Array:
    """12.345 as 12.3450, whose point cannot be taken for a thousands separator."""
    return pc.replace_substring_regex(text, THOUSANDS_OR_FRACTION, r"\10")


def _place(source: str, before: int, row: int) -> str:
    return f"{source}, row {before + row + 1}"


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _flattened(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """A struct gives a column for each field, such as `location.city`. A list of structs gives a list for each."""
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", values)
    elif _is_list(column.type):
        # Concatenating drops the values outside a slice, which would otherwise be converted for every batch.
        lists = pa.concat_arrays([column]).cast(pa.list_(column.type.value_type))
        for inner, values in _flattened(name, lists.values):
            yield inner, pa.ListArray.from_arrays(lists.offsets, values)
    else:
        yield name, column


def _as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_text(column.dictionary_decode())
    if kind == pa.uuid():
        return map_distinct(column.storage, lambda raw: str(UUID(bytes=raw)), pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _as_text(column.storage)
    if pa.types.is_list(kind):
        return _lines(column, _as_text(column.values))
    if pa.types.is_map(kind):
        return _lines(column, _map_entries(column))
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return map_distinct(column, _bytes_text, pa.string())
    if pa.types.is_date(kind):
        return time_text(column.cast(pa.timestamp("s")))
    if pa.types.is_timestamp(kind):
        return time_text(column)
    if pa.types.is_decimal(kind):  # Arrow writes 7 as 7.00, and a small or zero value as 0E-18.
        text = map_distinct(column, lambda number: format(number, "f"), pa.string())
        return number_text(pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1"))
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):  # Whole numbers beside a blank arrive as floats, and id 7 is not "7.0".
            if (pc.max(pc.abs(column)).as_py() or 0) <= 2**53:  # Larger ones lost digits: keep them as floats.
                return column.cast(pa.int64()).cast(pa.string())
        return number_text(column.cast(pa.string()))
    if pa.types.is_large_string(kind):  # A slice past 2 GiB cannot be cast until it is copied.
        column = pa.concat_arrays([column])
    return column.cast(pa.string())


def _bytes_text(raw: bytes) -> str:
    """The bytes as UTF-8 text if they are text, else as a UUID if there are 16, else as hexadecimal."""
    with suppress(UnicodeDecodeError):
        if (text := str(raw, "utf-8")).isprintable() or len(raw) != 16:
            return text
    return str(UUID(bytes=raw)) if len(raw) == 16 else raw.hex()


def _lines(lists: pa.Array, entries: pa.Array) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, entries.fill_null("")), "\n")


def _map_entries(column: pa.MapArray) -> pa.Array:
    """Each as `key: value`, with a line for each field of a struct. Those whose names look personal are left out."""
    lines = []
    for field, values in _flattened("", column.items):
        keys = pc.binary_join_element_wise(_as_text(column.keys), field, "")
        personal = map_distinct(keys, lambda key: has_personal_name(normalise(key), "users"), pa.bool_())
        lines.append(null_where(personal, pc.binary_join_element_wise(keys, _as_text(values), ": ")))
    return pc.binary_join_element_wise(*lines, "\n", null_handling="replace")


def time_text(column: pa.Array, each_alone: bool = False) -> pa.Array:
    """Timestamps as text. pandas has no type for dates, so they count as dates if all fall on local midnight.

    With `each_alone`, that is decided for each value and not for the whole column.
    """
    zone = column.type.tz
    seconds = column.cast(pa.timestamp("s", zone), safe=False).cast(pa.int64())
    never = pc.greater_equal(seconds, _LAST_SECOND)
    moments = null_where(pc.or_(never, pc.less(seconds, _FIRST_SECOND)), seconds).cast(pa.timestamp("s", zone))
    local = pc.local_timestamp(moments) if zone else moments
    is_date, text = (
        pc.equal(local, pc.floor_temporal(local, unit="day")),
        moments.cast(pa.timestamp("s")).cast(pa.string()),
    )
    if each_alone or not is_date.false_count:
        dates = pc.strftime(moments, "%Y-%m-%d%z") if zone else local.cast(pa.date32()).cast(pa.string())
        text = pc.if_else(is_date, dates, text)
    return pc.if_else(never, LAST_DAY, text) if never.true_count else text

"""The Arrow metadata of an ingested table: its source file, why columns were left out, and which are long."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

_LEFT_OUT, _LONG, _SOURCE = b"left_out", b"long", b"source"
# Characters of a long cell that stand for it, wherever the whole table is held in memory.
EXCERPT_LENGTH = 200


def left_out(schema: pa.Schema) -> dict[str, str]:
    """The columns that are not features, each with the reason."""
    return _marks(schema, _LEFT_OUT)


def with_left_out(table: pa.Table, reasons: Mapping[str, str]) -> pa.Table:
    return _with_marks(table, _LEFT_OUT, reasons)


def long_columns(schema: pa.Schema) -> dict[str, int]:
    """The columns of long texts or vectors, each with the length of its vectors, or 0."""
    return {name: int(width) for name, width in _marks(schema, _LONG).items()}


def with_long_columns(table: pa.Table, widths: Mapping[str, int]) -> pa.Table:
    return _with_marks(table, _LONG, {name: str(width) for name, width in widths.items()})


def abridged(table: pa.Table) -> pa.Table:
    """With only the start of each cell in the long columns."""
    for name in long_columns(table.schema):
        excerpts = pc.utf8_slice_codeunits(table[name], 0, EXCERPT_LENGTH)
        table = table.set_column(table.column_names.index(name), table.field(name), excerpts)
    return table


def source(schema: pa.Schema) -> str:
    """The name of the export that the rows came from."""
    return bytes(schema.metadata[_SOURCE]).decode(errors="surrogateescape")


def with_source(table: pa.Table, name: str) -> pa.Table:
    return table.replace_schema_metadata({_SOURCE: name.encode(errors="surrogateescape")})


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenates tables, whose columns may differ. A column that is marked in any table is marked in the result."""
    result = pa.concat_tables(tables, promote_options="default")
    for key in (_LEFT_OUT, _LONG):
        found = {name: mark for table in tables for name, mark in _marks(table.schema, key).items()}
        result = _with_marks(result, key, found)
    return result


def _marks(schema: pa.Schema, key: bytes) -> dict[str, str]:
    return {field.name: field.metadata[key].decode() for field in schema if key in (field.metadata or {})}


def _with_marks(table: pa.Table, key: bytes, marks: Mapping[str, str]) -> pa.Table:
    def marked(field: pa.Field) -> pa.Field:
        others = {own: mark for own, mark in (field.metadata or {}).items() if own != key}
        return field.with_metadata(others | ({key: marks[field.name]} if field.name in marks else {}))

    return pa.table(table.columns, schema=pa.schema(map(marked, table.schema), table.schema.metadata))

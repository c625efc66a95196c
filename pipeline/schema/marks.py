"""The Arrow metadata of an ingested table: its source file, and why columns were left out."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

_LEFT_OUT, _SOURCE = b"left_out", b"source"


def left_out(schema: pa.Schema) -> dict[str, str]:
    """The columns that are not features, each with the reason."""
    return {field.name: field.metadata[_LEFT_OUT].decode() for field in schema if _LEFT_OUT in (field.metadata or {})}


def with_left_out(table: pa.Table, reasons: Mapping[str, str]) -> pa.Table:
    fields = [
        field.with_metadata({_LEFT_OUT: reasons[field.name]} if field.name in reasons else {}) for field in table.schema
    ]
    return pa.table(table.columns, schema=pa.schema(fields, table.schema.metadata))


def source(schema: pa.Schema) -> str:
    """The name of the export that the rows came from."""
    return bytes(schema.metadata[_SOURCE]).decode(errors="surrogateescape")


def with_source(table: pa.Table, name: str) -> pa.Table:
    return table.replace_schema_metadata({_SOURCE: name.encode(errors="surrogateescape")})


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenates tables, whose columns may differ. A column left out of any table is left out of the result."""
    reasons = {name: reason for table in tables for name, reason in left_out(table.schema).items()}
    return with_left_out(pa.concat_tables(tables, promote_options="default"), reasons)

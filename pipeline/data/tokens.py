"""Turns one field of a table into tokens, numbers or coordinates."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.cities import Gazetteer, city_tokens
from jobrec.pipeline.names import SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import values
from jobrec.pipeline.schema.cells import without_placeholders
from jobrec.pipeline.schema.fields import Field

# Letters and digits of any script, and the signs that keep C++ and C# apart.
WORD_BREAK = r"[^\pL\pM\pN+#]+"
BUCKETS_PER_DOUBLING = 4
GRID_DEGREES = (0.25, 1.0)


def field_numbers(table: pa.Table, fields: list[Field]) -> Array:
    numbers = [values.numbers(table[field.name], field) for field in fields if field.kind == "number"]
    return np.asarray(np.clip(np.reshape(numbers, (len(numbers), len(table))).T, -1e30, 1e30), np.float32)


def field_places(table: pa.Table, fields: list[Field]) -> Array:
    field = next((field for field in fields if field.kind == "coordinates"), None)
    return (values.coordinates(table, field) if field else np.full((len(table), 2), np.nan)).astype(np.float32)


def side_tokens(table: pa.Table, field: Field, side: SideName, cities: Gazetteer) -> tuple[Array, pa.Array]:
    """As `field_tokens`, but a profile's city also stands for the postings' cities that it may mean."""
    is_profile_city = side == "users" and field.kind == "category" and field.space == cities.space
    return cities.profile_tokens(table, field) if is_profile_city else field_tokens(table, field)


def field_tokens(table: pa.Table, field: Field) -> tuple[Array, pa.Array]:
    """Every token of a field, with its row. Buckets and grids are fixed, so no row's token depends on another row."""
    if field.kind == "coordinates":
        places = values.coordinates(table, field)
        rows = np.flatnonzero(~np.isnan(places).any(axis=1))
        cells = [np.floor(places[rows] / size) @ [10_000, 1] + 1e8 * n for n, size in enumerate(GRID_DEGREES)]
        return np.tile(rows, len(cells)), pa.array(np.concatenate(cells).astype(np.int64))
    if field.region:
        return city_tokens(table, field)
    column = table[field.name]
    if field.kind == "number":
        numbers = values.numbers(column, field)
        rows = np.flatnonzero(~np.isnan(numbers))
        buckets = np.sign(numbers[rows]) * np.round(np.log2(1 + np.abs(numbers[rows])) * BUCKETS_PER_DOUBLING)
        return rows, pa.array(buckets.astype(np.int64))
    if field.kind == "list":
        rows, entries = _flatten(values.entries(column, field))
        # "Line cook" must also match a title that has only one of its words.
        phrases = np.flatnonzero(pc.match_substring(entries, " ").to_numpy(zero_copy_only=False))
        within, words = _flatten(pc.split_pattern_regex(entries.take(phrases), WORD_BREAK))
        return np.concatenate([rows, rows[phrases[within]]]), pa.concat_arrays([entries, words])
    text = without_placeholders(pc.utf8_lower(column.combine_chunks()), field.name)
    if field.kind == "text":
        return _flatten(pc.split_pattern_regex(text, WORD_BREAK))
    return np.flatnonzero(text.is_valid().to_numpy(zero_copy_only=False)), text.drop_null()


def _flatten(lists: pa.Array) -> tuple[Array, pa.Array]:
    tokens = pc.list_flatten(lists)
    filled = pc.not_equal(tokens, "")
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), tokens.filter(filled)

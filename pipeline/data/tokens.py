"""Turns one field of a table into tokens, numbers or coordinates."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.cities import city_tokens
from jobrec.pipeline.data.words import count_words, fragments
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import values
from jobrec.pipeline.schema.cells import mask, whole, without_placeholders
from jobrec.pipeline.schema.fields import Field

# For the tokenizer "whole": letters and digits of any script, and the signs that keep C++ and C# apart.
WORD_BREAK = r"[^\pL\pM\pN+#]+"
# What counts of a cell in a column of short texts, in characters. One that is pasted full then costs little.
LONGEST_SHORT_TEXT = 1000
BUCKETS_PER_DOUBLING = 4
GRID_DEGREES = (0.25, 1.0)

# The row of each token, and the tokens.
Tokens = tuple[Array, pa.Array]


def field_numbers(table: pa.Table, fields: list[Field]) -> Array:
    numbers = [values.numbers(table[field.name], field) for field in fields if field.kind == "number"]
    return np.asarray(np.clip(np.reshape(numbers, (len(numbers), len(table))).T, -1e30, 1e30), np.float32)


def field_places(table: pa.Table, fields: list[Field]) -> Array:
    field = next((field for field in fields if field.kind == "coordinates"), None)
    return (values.coordinates(table, field) if field else np.full((len(table), 2), np.nan)).astype(np.float32)


def field_tokens(table: pa.Table, field: Field) -> Tokens:
    """Buckets and grids are fixed, so no row's token depends on another row."""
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
        return rows, buckets(numbers[rows])
    if field.kind == "list":
        rows, entries = _flatten(values.entries(column, field))
        # "Line cook" must also match a title that has only one of its words.
        is_phrase = mask(pc.match_substring(entries, " "))
        if field.tokenizer != "whole":  # Some scripts have no spaces.
            is_phrase = is_phrase | ~mask(pc.string_is_ascii(entries))
        phrases = np.flatnonzero(is_phrase)
        within, words = _words(entries.take(phrases), field)
        return np.concatenate([rows, rows[phrases[within]]]), pa.concat_arrays([entries, words])
    text = without_placeholders(pc.utf8_lower(whole(column)), field.name)
    if field.kind == "text":
        return _words(text, field)
    return np.flatnonzero(text.is_valid().to_numpy(zero_copy_only=False)), text.drop_null()


def buckets(numbers: Array) -> pa.Array:
    return pa.array((np.sign(numbers) * np.round(np.log2(1 + np.abs(numbers)) * BUCKETS_PER_DOUBLING)).astype(np.int64))


def fragment_tokens(rows: Array, tokens: pa.Array) -> Tokens:
    """The fragments of what `field_tokens` found in a field with the tokenizer "subword"."""
    encoded = tokens.dictionary_encode()
    within, found = _flatten(fragments(encoded.dictionary).take(encoded.indices))
    return rows[within], found


def _words(text: pa.Array, field: Field) -> Tokens:
    if field.tokenizer == "whole":
        return _flatten(pc.split_pattern_regex(text, WORD_BREAK))
    return count_words(pc.utf8_slice_codeunits(text, 0, LONGEST_SHORT_TEXT))[:2]


def _flatten(lists: pa.Array) -> Tokens:
    tokens = pc.list_flatten(lists)
    filled = pc.not_equal(tokens, "")
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), tokens.filter(filled)

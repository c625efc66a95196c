"""Feature columns to one sparse matrix per side. This only numbers the tokens: each fold picks and weighs its own."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.arrays import Array, Sparse, from_pairs
from jobrec.pipeline.names import Layout, SideName
from jobrec.pipeline.reading import values
from jobrec.pipeline.reading.fields import Field, infer_fields
from jobrec.pipeline.settings.inputs import FeatureSettings
from jobrec.pipeline.store import storable

# Letters and digits of any script, and the signs that keep C++ and C# apart.
WORD_BREAK = r"[^\pL\pM\pN+#]+"
BUCKETS_PER_DOUBLING = 4
GRID_DEGREES = (0.25, 1.0)


@storable
@dataclass(frozen=True)
class Features:
    """One side's features. A column of `tokens` is a token of one field."""

    tokens: Sparse
    fields: list[str]
    field_of: Array  # For each column, its place in `fields`.
    term_of: Array  # For each column, its term: equal terms match across fields and sides.
    code_of: Array  # For each column, its token if that is a small whole number, else -1.
    terms: int
    numbers: Array  # Rows x numeric fields, NaN where missing.
    places: Array  # Rows x (latitude, longitude), NaN where missing.

    def take(self, rows: Array) -> "Features":
        return replace(self, tokens=self.tokens[rows], numbers=self.numbers[rows], places=self.places[rows])

    def columns_of(self, fields: list[str] | None) -> Array:
        """Which columns belong to these fields; with None, all."""
        return np.array([fields is None or name in fields for name in self.fields], bool)[self.field_of]

    def by_term(self, tokens: Sparse) -> Sparse:
        """Move a matrix from this side's columns to the terms that both sides share."""
        return tokens @ from_pairs(np.arange(len(self.term_of)), self.term_of, (len(self.term_of), self.terms))


def encode(
    tables: dict[SideName, pa.Table], layout: Layout, settings: FeatureSettings
) -> tuple[dict[SideName, Features], dict[str, str]]:
    """Each side's features, and for each column, its kind or why it was left out."""
    sides, labels, notes = {}, [], dict[str, str]()
    for side, table in tables.items():
        fields, left_out = infer_fields(table, side, layout, settings)
        notes |= {f"{side}.{field.name}": str(field.kind) for field in fields}
        notes |= {f"{side}.{name}": f"left out: {reason}" for name, reason in left_out.items()}
        sides[side], side_labels = _encode_side(table, fields)
        labels.append(side_labels)
    term_of, terms = _number(pa.concat_arrays(labels))
    shares = np.split(term_of, np.cumsum([len(side_labels) for side_labels in labels]))
    return {s: replace(sides[s], term_of=own, terms=len(terms)) for s, own in zip(sides, shares, strict=False)}, notes


def _encode_side(table: pa.Table, fields: list[Field]) -> tuple[Features, pa.Array]:
    empty = np.zeros(0, np.int32)
    rows, columns, field_of, labels = [empty], [empty], [empty], [pa.array([], pa.string())]
    for number, field in enumerate(fields):
        found_in, tokens = _tokens(table, field)
        codes, names = _number(tokens)
        rows.append(found_in.astype(np.int32))
        columns.append(codes + sum(map(len, field_of)))
        field_of.append(np.full(len(names), number, np.int32))
        labels.append(pc.binary_join_element_wise(field.space, names, "="))
    matrix = from_pairs(np.concatenate(rows), np.concatenate(columns), (len(table), sum(map(len, field_of))))
    matrix.data[:] = 1
    numbers = [values.numbers(table[field.name], field) for field in fields if field.kind == "number"]
    places = [values.coordinates(table, field) for field in fields if field.kind == "coordinates"]
    features = Features(
        tokens=matrix,
        fields=[field.name for field in fields],
        field_of=np.concatenate(field_of),
        term_of=empty,
        code_of=_codes(pa.concat_arrays(labels)),
        terms=0,
        numbers=np.clip(np.reshape(numbers, (len(numbers), len(table))).T, -1e30, 1e30).astype(np.float32),
        places=(places[0] if places else np.full((len(table), 2), np.nan)).astype(np.float32),
    )
    return features, pa.concat_arrays(labels)


def _tokens(table: pa.Table, field: Field) -> tuple[Array, pa.Array]:
    """Every token of a field, with its row. Buckets and grids are fixed, so no row's token depends on another row."""
    if field.kind == "coordinates":
        places = values.coordinates(table, field)
        rows = np.flatnonzero(~np.isnan(places).any(axis=1))
        cells = [np.floor(places[rows] / size) @ [10_000, 1] + 1e8 * n for n, size in enumerate(GRID_DEGREES)]
        return np.tile(rows, len(cells)), pa.array(np.concatenate(cells).astype(np.int64))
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
    text = pc.utf8_lower(column.combine_chunks())
    if field.kind == "text":
        return _flatten(pc.split_pattern_regex(text, WORD_BREAK))
    return np.flatnonzero(text.is_valid().to_numpy(zero_copy_only=False)), text.drop_null()


def _codes(labels: pa.Array) -> Array:
    digits = pc.struct_field(pc.extract_regex(labels, r"=(?P<code>[0-9]{1,4})$"), "code")
    return np.asarray(digits.cast(pa.int16()).fill_null(-1).to_numpy())


def _flatten(lists: pa.Array) -> tuple[Array, pa.Array]:
    tokens = pc.list_flatten(lists)
    filled = pc.not_equal(tokens, "")
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), tokens.filter(filled)


def _number(tokens: pa.Array) -> tuple[Array, pa.Array]:
    """Codes in sorted order, so that a token added later never reorders the others."""
    encoded = tokens.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    codes = np.argsort(order).astype(np.int32)[encoded.indices.to_numpy()]
    return codes, encoded.dictionary.take(order).cast(pa.string())

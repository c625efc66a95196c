"""Feature columns to one sparse matrix per side. This only numbers the tokens: each fold picks and weighs its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.arrays import Array, Sparse, from_pairs, from_parts
from jobrec.pipeline.finder import Finder
from jobrec.pipeline.names import Layout, SideName
from jobrec.pipeline.reading import values
from jobrec.pipeline.reading.cells import without_placeholders
from jobrec.pipeline.reading.fields import Field, check_names, infer_fields
from jobrec.pipeline.settings.inputs import FeatureSettings
from jobrec.pipeline.store import storable

# Letters and digits of any script, and the signs that keep C++ and C# apart.
WORD_BREAK = r"[^\pL\pM\pN+#]+"
BUCKETS_PER_DOUBLING = 4
GRID_DEGREES = (0.25, 1.0)
TITLE_NAMES = ("^title$", "title|titel", "^(job_?)?(position|role|name|headline|vacancy)$")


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

    @cached_property
    def column_keys(self) -> tuple[Array, Array]:
        """Field x terms + term for each column, then one key above all; and the order that sorts them."""
        keys = np.append(self.field_of.astype(np.int64) * self.terms + self.term_of, len(self.fields) * self.terms)
        return keys, np.argsort(keys)

    def columns_of(self, fields: list[str] | None) -> Array:
        """Which columns belong to these fields; with None, all."""
        return np.array([fields is None or name in fields for name in self.fields], bool)[self.field_of]

    def in_field(self, field: str) -> Array:
        """Which entries of `tokens` belong to a field."""
        return np.asarray(
            self.field_of[self.tokens.indices] == (self.fields.index(field) if field in self.fields else -1)
        )

    def tokens_of(self, field: str) -> Sparse:
        """The tokens of one field, in their columns."""
        tokens = self.tokens.copy()
        tokens.data *= self.in_field(field)
        tokens.eliminate_zeros()
        return tokens

    def by_term(self, tokens: Sparse) -> Sparse:
        """Move a matrix from this side's columns to the terms that both sides share."""
        moved = from_parts(tokens.indptr, self.term_of[tokens.indices], tokens.data.copy(), self.terms)
        moved.sum_duplicates()
        return moved


@storable
@dataclass(frozen=True)
class Vocabulary:
    """How the columns were read: all that it takes to encode a row that arrives later."""

    fields: dict[SideName, list[Field]]
    labels: pa.Array  # For each term, "space=token".
    notes: dict[str, str]  # For each column, its kind or why it was left out.

    @property
    def title(self) -> str | None:
        return title_column(self.notes)

    @cached_property
    def _terms(self) -> Finder:
        return Finder(self.labels)

    def encode(self, table: pa.Table, side: SideName, known: Features) -> Features:
        """New rows in the columns of `known`. An unseen token, like a missing column, is simply absent.

        A profile's word that only postings had so far can still match them, so it gets a column after the others.
        """
        fields = self.fields[side]
        for name in {name for field in fields for name in field.columns}.difference(table.column_names):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        rows, wanted = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for number, field in enumerate(fields):
            if table[field.columns[0]].null_count < len(table):
                found_in, tokens = _tokens(table, field)
                terms = self._terms.places(_labels(field, tokens))
                rows.append(found_in[terms >= 0])
                wanted.append(number * known.terms + terms[terms >= 0].astype(np.int64))
        row, key, (keys, order) = np.concatenate(rows), np.concatenate(wanted), known.column_keys
        column = order[np.searchsorted(keys, key, sorter=order)]
        seen = keys[column] == key
        if side == "users" and not seen.all():
            added, places = np.unique(key[~seen], return_inverse=True)
            column[~seen], seen = len(known.term_of) + places, np.ones_like(seen)
            known = replace(
                known,
                field_of=np.append(known.field_of, added // known.terms).astype(np.int32),
                term_of=np.append(known.term_of, added % known.terms).astype(np.int32),
                code_of=np.append(known.code_of, _codes(self.labels.take(added % known.terms))),
            )
        tokens = from_pairs(row[seen], column[seen], (len(table), len(known.term_of))).sign()
        return replace(known, tokens=tokens, numbers=_numbers(table, fields), places=_places(table, fields))


def encode(
    tables: dict[SideName, pa.Table], layout: Layout, settings: FeatureSettings
) -> tuple[dict[SideName, Features], Vocabulary]:
    sides, fields, labels, notes = {}, {}, [], dict[str, str]()
    for side, table in tables.items():
        check_names(table, side, settings)
        fields[side], left_out = infer_fields(table, side, layout, settings)
        notes |= {f"{side}.{field.name}": str(field.kind) for field in fields[side]}
        notes |= {f"{side}.{name}": f"left out: {reason}" for name, reason in left_out.items()}
        sides[side], side_labels = _encode_side(table, fields[side])
        labels.append(side_labels)
    term_of, terms = _number(pa.concat_arrays(labels))
    shares = np.split(term_of, np.cumsum([len(side_labels) for side_labels in labels]))
    features = {s: replace(sides[s], term_of=own, terms=len(terms)) for s, own in zip(sides, shares, strict=False)}
    return features, Vocabulary(fields, terms, notes)


def title_column(notes: Mapping[str, str]) -> str | None:
    """The column by which people know a posting: one that is named so, or else the first free text."""
    kinds = {name.removeprefix("items."): kind for name, kind in notes.items() if name.startswith("items.")}
    usable = [name for name, kind in kinds.items() if not kind.startswith("left out")]
    named = [name for pattern in TITLE_NAMES for name in usable if re.search(pattern, name)]
    return next(iter(named + [name for name in usable if kinds[name] == "text"]), None)


def _encode_side(table: pa.Table, fields: list[Field]) -> tuple[Features, pa.Array]:
    empty = np.zeros(0, np.int32)
    rows, columns, field_of, labels = [empty], [empty], [empty], [pa.array([], pa.string())]
    for number, field in enumerate(fields):
        found_in, tokens = _tokens(table, field)
        codes, names = _number(tokens)
        rows.append(found_in.astype(np.int32))
        columns.append(codes + sum(map(len, field_of)))
        field_of.append(np.full(len(names), number, np.int32))
        labels.append(_labels(field, names))
    matrix = from_pairs(np.concatenate(rows), np.concatenate(columns), (len(table), sum(map(len, field_of))))
    matrix.data[:] = 1
    features = Features(
        tokens=matrix,
        fields=[field.name for field in fields],
        field_of=np.concatenate(field_of),
        term_of=empty,
        code_of=_codes(pa.concat_arrays(labels)),
        terms=0,
        numbers=_numbers(table, fields),
        places=_places(table, fields),
    )
    return features, pa.concat_arrays(labels)


def _labels(field: Field, tokens: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(field.space, tokens.cast(pa.string()), "=")


def _numbers(table: pa.Table, fields: list[Field]) -> Array:
    numbers = [values.numbers(table[field.name], field) for field in fields if field.kind == "number"]
    return np.asarray(np.clip(np.reshape(numbers, (len(numbers), len(table))).T, -1e30, 1e30), np.float32)


def _places(table: pa.Table, fields: list[Field]) -> Array:
    field = next((field for field in fields if field.kind == "coordinates"), None)
    return (values.coordinates(table, field) if field else np.full((len(table), 2), np.nan)).astype(np.float32)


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
    text = without_placeholders(pc.utf8_lower(column.combine_chunks()), field.name)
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

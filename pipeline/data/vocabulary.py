"""Encodes feature columns as one sparse matrix per side. Tokens are only numbered here; each fold weighs its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.cities import Gazetteer, completed
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.ids import UNKNOWN, IdMap
from jobrec.pipeline.data.tokens import field_numbers, field_places, side_tokens
from jobrec.pipeline.names import Layout, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, from_parts, scaled
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.schema.fields import Field, check_names, infer_fields
from jobrec.pipeline.schema.roles import Roles
from jobrec.pipeline.settings.inputs import FeatureSettings

TITLE_NAMES = ("^title$", "title|titel", "^(job_?)?(position|role|name|headline|vacancy)$")


@storable
@dataclass(frozen=True)
class Vocabulary:
    """How the columns were read: all that it takes to encode a row that arrives later."""

    fields: dict[SideName, list[Field]]
    terms: IdMap  # Each is named "space=token". Fields whose values can match share a space.
    notes: dict[str, str]  # For each column, its kind or why it was left out.
    cities: Gazetteer

    @property
    def title(self) -> str | None:
        return title_column(self.notes)

    def roles(self, side: SideName) -> Roles:
        return Roles.of(field.name for field in self.fields[side])

    def encode(self, table: pa.Table, side: SideName, known: Features) -> Features:
        """New rows in the columns of `known`. An unseen token, like a missing column, is simply absent.

        The exception is a profile's word that so far only postings had. It can match them, so it gets an extra column.
        """
        fields = self.fields[side]
        for name in {name for field in fields for name in field.columns}.difference(table.column_names):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        rows, columns = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)]
        for number, field in enumerate(fields):
            if table[field.columns[0]].null_count == len(table):
                continue
            found_in, tokens = side_tokens(table, field, side, self.cities)
            column = known.token_ids.rows(prefixed(field.name, tokens))
            if side == "users" and len(unseen := np.flatnonzero(column == UNKNOWN)):
                terms = self.terms.rows(prefixed(field.space, tokens.take(unseen)))
                added, positions = np.unique(terms[terms != UNKNOWN], return_inverse=True)
                column[unseen[terms != UNKNOWN]] = len(known.term_of) + positions
                field_of = np.append(known.field_of, np.full(len(added), number, np.int32))
                known = replace(known, field_of=field_of, term_of=np.append(known.term_of, added))
            rows.append(found_in[column != UNKNOWN])
            columns.append(column[column != UNKNOWN])
        matrix = from_pairs(np.concatenate(rows), np.concatenate(columns), (len(table), len(known.term_of))).sign()
        return replace(known, tokens=matrix, numbers=field_numbers(table, fields), places=field_places(table, fields))

    def updated(self, table: pa.Table, side: SideName, known: Features, rows: Array) -> Features:
        """As `encode`, for these rows of `known`. One that is not new keeps its values in the columns not given."""
        fields, is_known = self.fields[side], rows < known.tokens.shape[0]
        if not is_known.any():
            return self.encode(table, side, known)
        old = known.take(np.where(is_known, rows, 0))
        old = replace(old, tokens=scaled(old.tokens, rows=is_known))

        def present(field: str) -> dict[int, list[str]]:
            own = old.tokens_of(field)
            return by_row(entry_rows(own), old.token_ids.ids.take(own.indices).to_pylist())

        table = completed(table, fields, present)
        given, kinds = self.encode(table, side, known), np.array([field.kind for field in fields], str)
        absent = np.array([field.columns[0] not in table.column_names for field in fields], bool)
        kept = scaled(old.tokens, columns=absent[old.field_of])
        return replace(
            given,
            tokens=given.tokens + from_parts(kept.indptr, kept.indices, kept.data, given.tokens.shape[1]),
            numbers=np.where(is_known[:, None] & absent[kinds == "number"], old.numbers, given.numbers),
            places=np.where(is_known[:, None] & absent[kinds == "coordinates"][:1].any(), old.places, given.places),
        )


def encode(
    tables: dict[SideName, pa.Table], layout: Layout, settings: FeatureSettings
) -> tuple[dict[SideName, Features], Vocabulary]:
    sides, fields, term_names, notes = {}, {}, [], dict[str, str]()
    for side, table in tables.items():
        check_names(table, side, settings)
        fields[side], left_out = infer_fields(table, side, layout, settings)
        notes |= {f"{side}.{field.name}": str(field.kind) for field in fields[side]}
        notes |= {f"{side}.{name}": f"left out: {reason}" for name, reason in left_out.items()}
    cities = _gazetteer(tables["items"], fields)
    for side, table in tables.items():
        sides[side], names = _encode_side(table, fields[side], side, cities)
        term_names.append(names)
    terms = IdMap.of(pa.concat_arrays(term_names).unique().sort())
    features = {
        side: replace(sides[side], term_of=terms.rows(names), term_count=len(terms))
        for side, names in zip(sides, term_names, strict=True)
    }
    return features, Vocabulary(fields, terms, notes, cities)


def title_column(notes: Mapping[str, str]) -> str | None:
    """The column by which people know a posting: one that is named so, or else the first free text."""
    kinds = {name.removeprefix("items."): kind for name, kind in notes.items() if name.startswith("items.")}
    usable = [name for name, kind in kinds.items() if not kind.startswith("left out")]
    named = [name for pattern in TITLE_NAMES for name in usable if re.search(pattern, name)]
    return next(iter(named + [name for name in usable if kinds[name] == "text"]), None)


def _gazetteer(postings: pa.Table, fields: dict[SideName, list[Field]]) -> Gazetteer:
    spaces = {field.space for own in fields.values() for field in own if field.region}
    city = next((field for field in fields["items"] if field.kind == "category" and field.space in spaces), None)
    cities = Gazetteer(city.space if city else "", {})
    if city:
        cities.add(postings, city)
    return cities


def _encode_side(table: pa.Table, fields: list[Field], side: SideName, cities: Gazetteer) -> tuple[Features, pa.Array]:
    """The features, with their terms still unnumbered, and the name of each token's term."""
    empty, no_names = np.zeros(0, np.int32), pa.array([], pa.string())
    rows, columns, field_of, token_names, term_names = [empty], [empty], [empty], [no_names], [no_names]
    for number, field in enumerate(fields):
        found_in, tokens = side_tokens(table, field, side, cities)
        codes, distinct = _number(tokens)
        rows.append(found_in.astype(np.int32))
        columns.append(codes + sum(map(len, field_of)))
        field_of.append(np.full(len(distinct), number, np.int32))
        token_names.append(prefixed(field.name, distinct))
        term_names.append(prefixed(field.space, distinct))
    matrix = from_pairs(np.concatenate(rows), np.concatenate(columns), (len(table), sum(map(len, field_of))))
    matrix.data[:] = 1
    features = Features(
        tokens=matrix,
        token_ids=IdMap.of(pa.concat_arrays(token_names)),
        fields=[field.name for field in fields],
        field_of=np.concatenate(field_of),
        term_of=empty,
        term_count=0,
        number_fields=[field.name for field in fields if field.kind == "number"],
        numbers=field_numbers(table, fields),
        places=field_places(table, fields),
    )
    return features, pa.concat_arrays(term_names)


def unprefixed(names: pa.Array) -> pa.Array:
    """The token itself, from the name of a token or a term."""
    return pc.replace_substring_regex(names, "^[^=]*=", "")


def by_row(rows: Array, names: list[str]) -> dict[int, list[str]]:
    """The tokens of each row, from their names."""
    found: dict[int, list[str]] = {}
    for row, name in zip(rows.tolist(), names, strict=True):
        found.setdefault(row, []).append(name.partition("=")[2])
    return found


def prefixed(prefix: str, tokens: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, tokens.cast(pa.string()), "=")


def _number(tokens: pa.Array) -> tuple[Array, pa.Array]:
    """Codes in sorted order, so that a token added later never reorders the others."""
    encoded = tokens.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    codes = np.argsort(order).astype(np.int32)[encoded.indices.to_numpy()]
    return codes, encoded.dictionary.take(order).cast(pa.string())

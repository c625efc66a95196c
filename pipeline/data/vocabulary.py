"""How the feature columns were read, and the encoding of rows that arrive after training."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.cities import Gazetteer, completed
from jobrec.pipeline.data.embedding import embed
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.ids import UNKNOWN, IdMap
from jobrec.pipeline.data.keywords import Keywords
from jobrec.pipeline.data.text_model import TextModel
from jobrec.pipeline.data.tokens import Tokens, field_numbers, field_places, field_tokens, fragment_tokens
from jobrec.pipeline.data.vectors import Embedded, Vectors
from jobrec.pipeline.data.words import are_single_characters
from jobrec.pipeline.names import SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, from_parts, scaled
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.schema.cells import whole, without_placeholders
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.roles import Roles

TITLE_NAMES = ("^title$", "title|titel", "^(job_?)?(position|role|name|headline|vacancy)$")
# Some fields' tokens, by the field's position.
Found = dict[int, Tokens]


@storable
@dataclass(frozen=True)
class Vocabulary:
    """All that it takes to encode a row in the same way, whenever it arrives."""

    fields: dict[SideName, list[Field]]
    terms: IdMap  # Each is named "space=token". Fields whose values can match share a space.
    notes: dict[str, str]  # For each column, its kind or why it was left out.
    cities: Gazetteer
    keywords: dict[SideName, dict[str, Keywords]]  # For each field of long texts.
    embedded: dict[SideName, list[Embedded]]  # A column of vectors is only here, and is not among the `fields`.
    text_model: TextModel | None

    @property
    def title(self) -> str | None:
        return title_column(self.notes)

    def roles(self, side: SideName) -> Roles:
        return Roles.of(field.name for field in self.fields[side])

    def tokens(self, table: pa.Table, side: SideName, field: Field) -> Tokens:
        if side == "users" and field.kind == "category" and field.space == self.cities.space:
            return self.cities.profile_tokens(table, field)
        if field.tokenizer == "keywords":
            rows, tokens = self.keywords[side][field.name].tokens(without_placeholders(whole(table[field.name])))
        else:
            rows, tokens = field_tokens(table, field)
        if side == "items" or field.tokenizer == "whole":
            return rows, tokens
        # One character helps to compare titles. In a profile it would offer a pharmacist every job that ends alike.
        kept = ~are_single_characters(tokens)
        return rows[kept], tokens.filter(kept)

    def fragments(self, side: SideName, found: Found) -> Found:
        subword = (number for number in found if self.fields[side][number].tokenizer == "subword")
        return {number: fragment_tokens(*found[number]) for number in subword}

    def vectors(self, table: pa.Table, side: SideName) -> dict[str, Vectors]:
        """For those of the embedded columns that the table has."""
        fields, encode = (
            {field.name: field for field in self.fields[side]},
            self.text_model.encode if self.text_model else None,
        )
        given = (own for own in self.embedded[side] if own.name in table.column_names)
        return {own.name: embed(own, fields.get(own.name), [table], encode) for own in given}

    def encode(self, table: pa.Table, side: SideName, known: Features) -> Features:
        """New rows in the columns of `known`. An unseen token, like a missing column, is simply absent.

        The exception is a profile's word that so far only postings had. It can match them, so it gets an extra column.
        """
        fields = self.fields[side]
        columns = {name for field in fields for name in field.columns} | {own.name for own in self.embedded[side]}
        for name in columns.difference(table.column_names):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        found = {
            number: self.tokens(table, side, field)
            for number, field in enumerate(fields)
            if table[field.columns[0]].null_count < len(table)
        }
        return replace(
            self._numbered(found, len(table), side, known),
            number_fields=known.number_fields,
            numbers=field_numbers(table, fields),
            places=field_places(table, fields),
            vectors=self.vectors(table, side),
            fragments=known.fragments
            and self._numbered(self.fragments(side, found), len(table), side, known.fragments),
        )

    def updated(self, table: pa.Table, side: SideName, known: Features, rows: Array) -> Features:
        """As `encode`, for these rows of `known`. One that is not new keeps its values in the columns not given."""
        fields, is_known = self.fields[side], rows < known.tokens.shape[0]
        if not is_known.any():
            return self.encode(table, side, known)
        old = known.take(np.where(is_known, rows, 0))

        def present(field: str) -> dict[int, list[str]]:
            own = scaled(old.tokens_of(field), rows=is_known)
            return by_row(entry_rows(own), old.token_ids.ids.take(own.indices).to_pylist())

        table = completed(table, fields, present)
        given, kinds = self.encode(table, side, known), np.array([field.kind for field in fields], str)
        absent = np.array([field.columns[0] not in table.column_names for field in fields], bool)

        def with_kept(new: Features, before: Features) -> Features:
            kept = scaled(before.tokens, rows=is_known, columns=absent[before.field_of])
            return replace(new, tokens=new.tokens + from_parts(kept.indptr, kept.indices, kept.data, len(new.term_of)))

        return replace(
            with_kept(given, old),
            numbers=np.where(is_known[:, None] & absent[kinds == "number"], old.numbers, given.numbers),
            places=np.where(is_known[:, None] & absent[kinds == "coordinates"][:1].any(), old.places, given.places),
            fragments=given.fragments and old.fragments and with_kept(given.fragments, old.fragments),
            vectors={
                name: own if name in table.column_names else old.vectors[name].where(is_known, own)
                for name, own in given.vectors.items()
            },
        )

    def _numbered(self, found: Found, count: int, side: SideName, known: Features) -> Features:
        rows, columns, field_of, term_of = (
            [np.zeros(0, np.int64)],
            [np.zeros(0, np.int32)],
            known.field_of,
            known.term_of,
        )
        for number, (found_in, tokens) in found.items():
            field = self.fields[side][number]
            column = known.token_ids.rows(prefixed(field.name, tokens))
            if side == "users" and len(unseen := np.flatnonzero(column == UNKNOWN)):
                terms = self.terms.rows(prefixed(field.space, tokens.take(unseen)))
                added, positions = np.unique(terms[terms != UNKNOWN], return_inverse=True)
                column[unseen[terms != UNKNOWN]] = len(term_of) + positions
                field_of, term_of = (
                    np.append(field_of, np.full(len(added), number, np.int32)),
                    np.append(term_of, added),
                )
            rows.append(found_in[column != UNKNOWN])
            columns.append(column[column != UNKNOWN])
        matrix = from_pairs(np.concatenate(rows), np.concatenate(columns), (count, len(term_of))).sign()
        return Features.of_tokens(matrix, known.token_ids, known.fields, field_of, term_of, known.term_count)


def title_column(notes: Mapping[str, str]) -> str | None:
    """The column by which people know a posting: one that is named so, or else the first free text."""
    kinds = {name.removeprefix("items."): kind for name, kind in notes.items() if name.startswith("items.")}
    usable = [name for name, kind in kinds.items() if not kind.startswith("left out") and kind != "vector"]
    named = [name for pattern in TITLE_NAMES for name in usable if re.search(pattern, name)]
    return next(iter(named + [name for name in usable if kinds[name] == "text"]), None)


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

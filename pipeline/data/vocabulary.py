"""Feature columns to one sparse matrix per side. This only numbers the tokens: each fold picks and weighs its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.tokens import field_numbers, field_places, field_tokens
from jobrec.pipeline.finder import Finder
from jobrec.pipeline.names import Layout, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.schema.fields import Field, check_names, infer_fields
from jobrec.pipeline.settings.inputs import FeatureSettings
from jobrec.pipeline.store import storable

TITLE_NAMES = ("^title$", "title|titel", "^(job_?)?(position|role|name|headline|vacancy)$")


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
                found_in, tokens = field_tokens(table, field)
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
        return replace(known, tokens=tokens, numbers=field_numbers(table, fields), places=field_places(table, fields))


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
        found_in, tokens = field_tokens(table, field)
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
        numbers=field_numbers(table, fields),
        places=field_places(table, fields),
    )
    return features, pa.concat_arrays(labels)


def _labels(field: Field, tokens: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(field.space, tokens.cast(pa.string()), "=")


def _codes(labels: pa.Array) -> Array:
    digits = pc.struct_field(pc.extract_regex(labels, r"=(?P<code>[0-9]{1,4})$"), "code")
    return np.asarray(digits.cast(pa.int16()).fill_null(-1).to_numpy())


def _number(tokens: pa.Array) -> tuple[Array, pa.Array]:
    """Codes in sorted order, so that a token added later never reorders the others."""
    encoded = tokens.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    codes = np.argsort(order).astype(np.int32)[encoded.indices.to_numpy()]
    return codes, encoded.dictionary.take(order).cast(pa.string())

"""The postings' own columns, kept for filters and for display."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from jobrec.models.live.column import Column, ColumnKind, Notation
from jobrec.models.live.places import Places
from jobrec.pipeline.data.ids import UNKNOWN, IdMap
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted, suggestion
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import fields, kinds, marks, values
from jobrec.pipeline.schema.cells import spread_sample, whole
from jobrec.pipeline.schema.columns import match_columns, normalise, squeezed
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.numerals import decide_decimal
from jobrec.pipeline.schema.personal import has_personal_name, is_personal
from jobrec.pipeline.schema.times import decide_order
from jobrec.pipeline.settings.inputs import DataSettings

DATES = ("created_at", "closes_at")  # The caller holds these.
LONGEST_MEAN = 200  # Characters in a cell. Longer text is prose, which nobody matches whole.
MOST_NEW_COLUMNS = 32
LONG, PERSONAL = "its text is too long to be stored", "it looks personal"
VECTORS = "it holds vectors"
TOO_MANY = f"only {MOST_NEW_COLUMNS} columns that the model was not trained with are kept"
_MOST_REFUSALS = 2000
_MOST_BYTES = 2**31 - 1  # Of one array of text.


@dataclass
class PostingColumns:
    """Row numbers are the model's job rows, and live postings are numbered on from the last. It is not thread-safe."""

    ids: IdMap
    reading: DataSettings
    merged: Mapping[str, str]  # The exports' columns that went into `created_at`, `closes_at` or `active`.
    stored: dict[str, Column]
    places: dict[str, Places]  # By the name of their field.
    unstored: dict[str, str]  # The other columns, each with the reason.
    _new_ids: dict[str, int] = field(default_factory=dict)
    _new_columns: frozenset[str] = frozenset()  # Those that only live postings have.

    @classmethod
    def of(
        cls, table: pa.Table, ids: IdMap, vocabulary: Vocabulary, reading: DataSettings, merged: Mapping[str, str]
    ) -> PostingColumns:
        """From a run's ingested postings, in the order of their rows."""
        columns, left_out = cls(ids, reading, merged, {}, {}, {}), left_out_columns(vocabulary)
        by_column = {name: own for own in vocabulary.fields["items"] for name in own.columns}
        for name in columns._own(table):
            text = table[name].cast(pa.string())
            if name in left_out and not fields.is_filterable(left_out[name]):
                columns.unstored[name] = left_out[name]
            elif text.null_count == len(text):
                columns.unstored[name] = fields.EMPTY
            elif name in left_out and is_personal(name, spread_sample(text), "items"):
                columns.unstored[name] = PERSONAL
            elif vocabulary.notes.get(f"items.{name}") == "vector":
                columns.unstored[name] = VECTORS
            elif (
                name in marks.long_columns(table.schema)
                or text.nbytes > _MOST_BYTES
                or (_is_long(text) and not (name in by_column and by_column[name].kind == "list"))
            ):
                columns.unstored[name] = LONG
            else:
                notation = _notation(name, whole(text), by_column.get(name), reading)
                columns.stored[name] = Column.of(name, notation, whole(text))
        for own in vocabulary.fields["items"]:
            if own.kind == "coordinates":
                columns.places[own.name] = Places(own, values.coordinates(table, own).astype(np.float32))
        return columns

    @property
    def names(self) -> dict[str, str]:
        """What can be filtered, with its kind: id, category, text, list, number, date or coordinates."""
        own = {name: str(column.notation.kind) for name, column in self.stored.items()}
        return {"item_id": "id", **own, **dict.fromkeys(self.places, "coordinates"), **dict.fromkeys(DATES, "date")}

    def copy(self) -> PostingColumns:
        """An independent copy. Arrays are shared until one side changes them."""
        return replace(
            self,
            stored={name: column.copy() for name, column in self.stored.items()},
            places={name: places.copy() for name, places in self.places.items()},
            unstored=dict(self.unstored),
            _new_ids=dict(self._new_ids),
        )

    def update(self, rows: ArrayLike, table: pa.Table) -> None:
        """Sets the table's columns in these rows, and leaves the other columns as they are.

        Args:
            rows: A row number for each row of the table. Rows that are skipped stay blank.
            table: Postings, as `Converter.read` gives them.
        """
        rows = np.asarray(rows, np.int64)
        if not len(rows):
            return
        if "id" in table.column_names:
            given = zip(table["id"].to_pylist(), rows.tolist(), strict=True)
            self._new_ids |= {name: row for name, row in given if row >= len(self.ids)}
        for name in self._own(table):
            text = whole(table[name])
            if name not in self.stored:
                self._consider(name, text)
            elif name in self._new_columns and is_personal(name, spread_sample(text), "items"):
                text = pa.nulls(len(text), pa.string())
            if name in self.stored:
                self.stored[name].update(rows, text)
        for own in fields.coordinate_pairs(list(self.stored)).values():
            if own.name not in self.places and self._new_columns.issuperset(own.columns):
                self.places[own.name] = Places(own, np.zeros((0, 2), np.float32))
        for places in self.places.values():
            if any(name in table.column_names for name in places.field.columns):
                texts = {name: self._text(name, rows, table) for name in places.field.columns}
                places.update(rows, values.coordinates(pa.table(texts), places.field))

    def values(self, rows: ArrayLike) -> dict[str, list[str | None]]:
        """These rows in each stored column, with None for a blank. The id and `DATES` are not among them."""
        return {name: column.text(np.asarray(rows, np.int64)) for name, column in self.stored.items()}

    def common(self, name: str, count: int) -> list[str]:
        """The `count` most frequent values of a column, the commonest first. The id, `DATES` and places have none."""
        column = self.stored.get(self.find(name))
        return column.common(count) if column else []

    def rows_of(self, ids: list[str]) -> Array:
        """The rows of those ids that are known."""
        rows = self.ids.rows(pa.array(ids, pa.string()))
        return np.append(rows[rows != UNKNOWN], np.array([self._new_ids[i] for i in ids if i in self._new_ids], int))

    def find(self, given: str) -> str:
        """Our name for a column or a field of coordinates, from the export's name or jobrec's, in any spelling."""
        known = ["id", *DATES, *self.stored, *self.places, *self.unstored, *self.merged]
        name = given if given in known else normalise(given)
        if name not in known:
            ours = next(iter(match_columns([given], "items", self.reading)), given)
            by_letters = {squeezed(own): own for own in reversed(known)} | {"itemid": "id"}
            default = {"location": next(iter(self.places))} if self.places else {}
            name = (default | by_letters).get(squeezed(ours), "")
        if not name:
            hint = suggestion(normalise(given), self.names) or f" They have {listed(self.names)}."
            raise InputError(f"The postings have no column {quoted(given)}.{hint}")
        return self.merged[name] if self.is_alias(name) else name

    def is_alias(self, name: str) -> bool:
        """Whether a column is all that `created_at` or `closes_at` was read from."""
        return self.merged.get(name) in DATES and list(self.merged.values()).count(self.merged[name]) == 1

    def _own(self, table: pa.Table) -> list[str]:
        return [name for name in table.column_names if name not in ("id", *DATES) and not self.is_alias(name)]

    def _text(self, name: str, rows: Array, table: pa.Table) -> pa.Array:
        if name in table.column_names:
            return whole(table[name])
        return pa.array(self.stored[name].text(rows) if name in self.stored else [None] * len(rows), pa.string())

    def _consider(self, name: str, text: pa.Array) -> None:
        """Starts a column when it gets its first value, or notes why not."""
        if self.unstored.get(name, fields.EMPTY) != fields.EMPTY:
            return
        sample = spread_sample(text)
        if has_personal_name(name, "items") or is_personal(name, sample, "items"):
            reason = PERSONAL
        elif not len(sample):
            reason = fields.EMPTY
        elif _is_long(text):
            reason = LONG
        elif len(self._new_columns) >= MOST_NEW_COLUMNS:
            reason = TOO_MANY
        else:
            self.stored[name] = Column.of(name, _new_notation(name, sample, self.reading), text[:0])
            self._new_columns |= {name}
            self.unstored.pop(name, None)
            return
        if name in self.unstored or len(self.unstored) < _MOST_REFUSALS:
            self.unstored[name] = reason


def left_out_columns(vocabulary: Vocabulary) -> dict[str, str]:
    """The postings' columns that are not features, each with the reason."""
    notes = {name.removeprefix("items."): note for name, note in vocabulary.notes.items() if name.startswith("items.")}
    return {name: note.removeprefix("left out: ") for name, note in notes.items() if note.startswith("left out")}


def _notation(name: str, text: pa.Array, feature: Field | None, reading: DataSettings) -> Notation:
    if feature and feature.kind == "list":
        return Notation("list", separators=feature.separator)
    if feature and feature.kind == "number":
        return Notation("number", decimal=feature.decimal)
    if feature and len(feature.columns) == 2:  # Degrees have no thousands, so a comma can only be the decimal mark.
        return Notation("number", decimal="," if pc.match_substring(text, ",").true_count else ".")
    sample = spread_sample(text)
    order = (decide_order([text.unique()]) if kinds.share(sample, r"^\d\d?[-/.]") else None) or reading.date_order
    if not feature and kinds.is_date(name.replace(".", "_"), sample):
        return Notation("date", date_order=order)
    kind: ColumnKind = "text" if feature and feature.kind == "text" else "category"
    return Notation(kind, decimal=decide_decimal(sample) or "", date_order=order)


def _new_notation(name: str, sample: pa.Array, reading: DataSettings) -> Notation:
    """The first batch may be a single row, so this commits to little: any separator splits a list."""
    words_of_name, order = name.replace(".", "_"), decide_order([sample]) or reading.date_order
    if kinds.is_date(words_of_name, sample):
        return Notation("date", date_order=order)
    if kinds.infer_kind(words_of_name, sample) == "list":
        return Notation("list", separators="|;,")
    return Notation("category", date_order=order)


def _is_long(text: pa.Array) -> bool:
    return bool(pc.mean(pc.utf8_length(text)).as_py() > LONGEST_MEAN)

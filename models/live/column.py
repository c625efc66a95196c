"""One dictionary-encoded column of the postings: a code for each row, and the distinct text that the codes stand for.

A filter is decided on the distinct text. What is derived from that is worked out on first use and then extended.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.live.growing import grown
from jobrec.pipeline.data.ids import UNKNOWN, IdMap
from jobrec.pipeline.numeric.arrays import I32, Array, Mask, Sparse
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.matching import folded
from jobrec.pipeline.schema import cells, times, values
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.limits import MAX_LIST_LENGTH

ColumnKind = Literal["category", "text", "list", "number", "date"]
Scale = Literal["number", "date"]
BLANK = 0  # The code of a blank cell, whose text is "".


@dataclass(frozen=True)
class Notation:
    """How the cells of a column are written."""

    kind: ColumnKind
    separators: str = ","  # In a list, each of these characters ends an entry.
    decimal: str = "."  # Empty if the cells can be read with either mark.
    date_order: times.DateOrder | None = None


@dataclass(frozen=True)
class Dictionary:
    """Distinct cells, and what they mean. It never changes, so the copies of a column share it."""

    name: str
    notation: Notation
    texts: pa.Array

    def entries(self) -> tuple[Array, pa.Array]:
        """The keys by which cells are matched, each with its cell's position. A key is a folded cell or list entry."""
        if self.notation.kind != "list":
            keys = folded(self.texts)
            return np.flatnonzero(cells.mask(keys.is_valid())), keys.drop_null()
        text = self.texts
        for separator in self.notation.separators:
            text = pc.replace_substring(text, separator, "\n")
        text = cells.null_where(pc.greater_equal(pc.count_substring(text, "\n"), MAX_LIST_LENGTH), text)
        lists = values.entries(text, Field(self.name, "list", "", (), separator="\n"))
        return pc.list_parent_indices(lists).to_numpy(), lists.flatten()

    @cached_property
    def index(self) -> tuple[IdMap, Sparse]:
        """The distinct keys, and a matrix of keys x cells."""
        positions, keys = self.entries()
        encoded = keys.dictionary_encode()
        matrix = from_pairs(encoded.indices.to_numpy(), positions, (len(encoded.dictionary), len(self.texts)))
        return IdMap.of(encoded.dictionary), matrix.sign()

    @cached_property
    def numbers(self) -> Array:
        return values.numbers(self.texts, Field(self.name, "number", "", (), decimal=self.notation.decimal or "."))

    @cached_property
    def dates(self) -> Array:
        order = self.notation.date_order
        text = times.plain_dates(cells.trimmed(self.texts))
        seconds = times.parse_times(text, self.name, lambda: order, end_of_day=False, lenient=True)
        return np.asarray(seconds.to_numpy(zero_copy_only=False), np.float64)

    def on(self, scale: Scale) -> Array:
        """Each cell as a number, or in Unix seconds. NaN where it is none."""
        return self.numbers if scale == "number" else self.dates


class Column:
    """Codes below `len(stored.texts)` are the saved model's. Later ones stand for text that `update` added."""

    def __init__(self, name: str, notation: Notation, codes: I32, texts: pa.Array) -> None:
        self.name, self.notation, self.stored = name, notation, Dictionary(name, notation, texts)
        self.codes = _read_only(codes)  # Rows past its end are blank.
        self._added_texts: list[str] = []
        self._added_codes: dict[str, int] = {}
        self._added_by_key: dict[str, list[int]] = {}
        self._scales: dict[Scale, Array] = {}  # The value of each code.

    @classmethod
    def of(cls, name: str, notation: Notation, text: pa.Array) -> Column:
        """From a cell for each row."""
        encoded = text.dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy() + 1
        return cls(name, notation, codes, pa.concat_arrays([pa.array([""]), encoded.dictionary]))

    @property
    def code_count(self) -> int:
        return len(self.stored.texts) + len(self._added_texts)

    def has_at_most(self, count: int) -> bool:
        """Whether it has no more than this many distinct keys."""
        keys, added = self.stored.index[0], self._added_by_key
        return max(len(keys), len(added)) <= count and len({*keys.ids.to_pylist(), *added}) <= count

    def copy(self) -> Column:
        """The two share their arrays until one is updated."""
        self.codes = _read_only(self.codes)
        self._scales = {scale: _read_only(own) for scale, own in self._scales.items()}
        other = copy.copy(self)
        other._added_texts, other._added_codes = list(self._added_texts), dict(self._added_codes)
        other._added_by_key = {key: list(codes) for key, codes in self._added_by_key.items()}
        other._scales = dict(self._scales)
        return other

    def update(self, rows: Array, text: pa.Array) -> None:
        given, first = text.to_pylist(), self.code_count
        if new := [cell for cell in dict.fromkeys(given) if cell and cell not in self._added_codes]:
            self._added_texts += new
            self._added_codes |= {cell: first + number for number, cell in enumerate(new)}
            added = Dictionary(self.name, self.notation, pa.array(new, pa.string()))
            positions, keys = added.entries()
            for position, key in dict.fromkeys(zip(positions.tolist(), keys.to_pylist(), strict=True)):
                self._added_by_key.setdefault(key, []).append(first + position)
            for scale in self._scales:
                self._extend(scale, first, added)
        self.codes = _writable(self.codes, rows.max() + 1, BLANK)
        self.codes[rows] = [self._added_codes.get(cell, BLANK) for cell in given]

    def text(self, rows: Array) -> list[str | None]:
        codes, known = np.zeros(len(rows), np.int32), rows < len(self.codes)
        codes[known] = self.codes[rows[known]]
        return [self._text_of(code) or None for code in codes.tolist()]

    def common(self, count: int) -> list[str]:
        """The most frequent values, each in its most frequent spelling. A list's entries are in lower case."""
        (keys, matrix), rows = self.stored.index, np.bincount(self.codes, minlength=self.code_count)
        added = pa.array(self._added_by_key, pa.string())
        numbers = keys.rows_or_new(added)
        names = pa.concat_arrays([keys.ids, added.filter(numbers >= len(keys))])
        totals = np.zeros(len(names))
        totals[: len(keys)] = matrix @ rows[: len(self.stored.texts)]
        totals[numbers] += [rows[codes].sum() for codes in self._added_by_key.values()]
        best = np.argsort(-totals, kind="stable")[:count]
        found: list[str] = names.take(best[totals[best] > 0]).to_pylist()
        if self.notation.kind == "list":
            return found
        return [self._text_of(max(codes.tolist(), key=rows.__getitem__)) for codes in self.codes_of(found)]

    def codes_of(self, keys: Sequence[str]) -> list[Array]:
        """For each key, the codes of the cells that have it."""
        (known, matrix), found = self.stored.index, []
        for key, row in zip(keys, known.rows(pa.array(keys, pa.string())), strict=True):
            stored = matrix.indices[:0] if row == UNKNOWN else matrix.indices[slice(*matrix.indptr[row : row + 2])]
            found.append(np.append(stored, self._added_by_key[key]) if key in self._added_by_key else stored)
        return found

    def on(self, scale: Scale) -> Array:
        """Each code as a number, or in Unix seconds. NaN where it is none."""
        if scale not in self._scales:
            stored = self.stored.on(scale)
            self._scales[scale] = _read_only(stored)
            added = Dictionary(self.name, self.notation, pa.array(self._added_texts, pa.string()))
            self._extend(scale, len(stored), added)
        return self._scales[scale][: self.code_count]

    def holds(self, scale: Scale) -> bool:
        """Whether at least half of the distinct cells are numbers, or dates.

        The saved cells decide if there are any, so that a few odd live postings cannot break a filter.
        """
        judged = self.stored.on(scale) if len(self.stored.texts) > 1 else self.on(scale)
        return bool(2 * np.count_nonzero(np.isfinite(judged)) >= len(judged) - 1)

    def rows_with(self, wanted: Mask, size: int) -> Mask:
        """Which of the first `size` rows have a code that is `wanted`."""
        found, codes = np.zeros(size, bool), self.codes[:size]
        wanted.take(codes, out=found[: len(codes)], mode="clip")  # The default mode copies the result.
        return found

    def _extend(self, scale: Scale, first: int, added: Dictionary) -> None:
        if len(added.texts):
            end = first + len(added.texts)
            self._scales[scale] = _writable(self._scales[scale], end, np.nan)
            self._scales[scale][first:end] = added.on(scale)

    def _text_of(self, code: int) -> str:
        stored = self.stored.texts
        return str(stored[code].as_py()) if code < len(stored) else self._added_texts[code - len(stored)]


def _writable(array: Array, size: int, blank: float) -> Array:
    """With at least `size` rows."""
    return grown(array if array.flags.writeable else array.copy(), size, blank)


def _read_only(array: Array) -> Array:
    """Marks an array as shared, so that `_writable` copies it before the first write."""
    view = array.view()
    view.flags.writeable = False
    return view

"""What `jobrec init` knows of an export's content: its first rows, and the values of the columns that may be ids."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import cells, kinds
from jobrec.pipeline.schema.times import look_like_dates
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.nested import one_row_per_posting
from jobrec.pipeline.sources.reader import open_file

_MOST_ROWS, _MOST_BYTES = 1_000_000, 200 << 20
_ID_BYTES = 80
_ROWS_TO_COMPARE = 200_000
# A column belongs to an id if it varies within ids at most this often, compared with the same column shuffled.
_VARIES = 0.25


@dataclass(frozen=True)
class Sample:
    header: list[str]
    columns: dict[str, pa.Array]  # By the export's names. Blank cells are null.

    @classmethod
    def of(cls, path: Path, table: Table | None, layout: Layout, settings: DataSettings) -> Sample:
        header, batches = open_file(path, table, layout, settings)
        if nested := [n for n, name in enumerate(header.names) if name.endswith(".item_id")]:
            batches = one_row_per_posting(header.names, nested[0], batches)
        parts, rows, size = [], 0, 0
        for batch in batches():
            parts.append([cells.trimmed(text) for text in batch.cells])
            rows, size = rows + len(batch.cells[0]), size + sum(text.nbytes for text in batch.cells)
            if rows >= _MOST_ROWS or size >= _MOST_BYTES:
                break
        texts = (
            cells.whole(pa.chunked_array([own[n] for own in parts], pa.string())) for n in range(len(header.names))
        )
        return cls(header.names, {name: text for name, text in zip(header.names, texts, strict=True) if name})

    @cached_property
    def values(self) -> dict[str, pa.Array]:
        """Some of each column's cells, without the blank ones."""
        return {name: cells.without_nulls(cells.spread_sample(own)).drop_null() for name, own in self.columns.items()}

    @cached_property
    def ids(self) -> dict[str, pa.Array]:
        """The distinct values of each column that may hold ids: short ones, with no spaces, that are not dates."""
        return {
            name: self.columns[name].drop_null().unique()
            for name, own in self.values.items()
            if len(own)
            and cells.mean_bytes(own) <= _ID_BYTES
            and kinds.share(own, r"\s") < 0.1
            and not look_like_dates(own[:100]).true_count
            and not (kinds.has_date_name(name.lower().replace(".", "_")) and kinds.is_date("date", own))
        }

    @cached_property
    def dates(self) -> list[str]:
        return [name for name, own in self.values.items() if kinds.is_date("date", own[:1000])]

    def filled(self, name: str) -> float:
        column = self.columns[name]
        return float(1 - cells.without_nulls(column).null_count / max(len(column), 1))

    def is_key(self, name: str) -> bool:
        """Whether nearly every row has an id of its own."""
        return len(self.ids.get(name, ())) >= 0.9 * len(self.columns[name])

    def overlap(self, name: str, others: pa.Array) -> float:
        """The share of two sets of ids that both have; 0 unless that is most of the smaller one."""
        own = self.ids.get(name, others[:0])
        shared = pc.is_in(own, others).true_count if len(own) else 0
        smaller, larger = sorted((len(own), len(others)))
        # A few small numbers, such as levels, are among the ids of any numbered table.
        is_telling = 50 * smaller >= larger or kinds.share(own, r"^\d{1,4}$") < 0.5
        return float(shared / (smaller + larger - shared)) if shared > 0.6 * smaller and is_telling else 0.0

    def describes(self, name: str, key: str) -> float:
        """How surely the column has one value for each id in `key`; 0 if it has not, or if that is mere chance."""
        has_id = self.columns[key][:_ROWS_TO_COMPARE].is_valid()
        ids, values = (_codes(self.columns[own][:_ROWS_TO_COMPARE].filter(has_id)) for own in (key, name))
        mixed, by_chance = (
            np.count_nonzero(np.bincount(np.unique(ids << 32 | own) >> 32) > 1)
            for own in (values, np.random.default_rng(0).permutation(values))
        )
        return float(1 - mixed / by_chance) if by_chance and mixed <= _VARIES * by_chance else 0.0


def _codes(column: pa.Array) -> Array:
    return np.asarray(column.fill_null("").dictionary_encode().indices, np.int64)

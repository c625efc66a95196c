"""Which postings are the same job, and how many that are alike a list may hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.numeric.arrays import F64, I64, Array, F64x2, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, from_parts
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.hashing import HashName, fingerprints
from jobrec.pipeline.rules.matching import folded, text_of
from jobrec.pipeline.schema.cells import null_where, without_placeholders
from jobrec.pipeline.schema.roles import WITHHELD

# The title and the employer, which come first in `Variety.same_job`. Without either, a posting is nobody's repost.
REQUIRED = 2
MIXER = np.uint64(0x9E3779B97F4A7C15)


@storable
@dataclass(frozen=True)
class Variety:
    """A posting's *groups* are a key that it shares with its reposts, then a hash of each of `columns`, or NaN."""

    same_job: list[str] = field(default_factory=list)  # The title, employer and place columns; none to keep reposts.
    per_ten: dict[str, int] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.same_job, *self.per_ten]))

    @property
    def width(self) -> int:
        return len(self.columns) + bool(self.columns)

    @cached_property
    def limits(self) -> I64:
        """For each group, how many of any ten entries may share it; 0 for any number."""
        return np.array([0, *(self.per_ten.get(column, 0) for column in self.columns)][: self.width], np.int64)

    def groups(self, table: pa.Table, hash_name: HashName) -> F64x2:
        """From an ingested items table, which may lack any column."""
        groups = np.zeros((len(table), self.width))
        for at, column in enumerate(self.columns, 1):
            text = without_placeholders(folded(text_of(table, column)), column)
            text = pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")  # pandas writes 7.0 if a cell is blank.
            groups[:, at] = fingerprints(null_where(pc.match_substring_regex(text, WITHHELD), text), hash_name)
        return self._keyed(groups)

    def updated(self, old: F64x2, is_known: Array, given: F64x2, columns: list[str]) -> F64x2:
        """A known row keeps its groups in the columns that were not given."""
        absent = np.array([False, *(column not in columns for column in self.columns)][: self.width], bool)
        return self._keyed(np.where(is_known[:, None] & absent, old, given))

    def _keyed(self, groups: F64x2) -> F64x2:
        hashes, key = groups[:, 1 : 1 + len(self.same_job)], np.zeros(len(groups), np.uint64)
        for column in np.nan_to_num(hashes).astype(np.uint64).T:
            key = ((key ^ key >> np.uint64(29)) + column) * MIXER
        has_key = bool(self.same_job) & ~np.isnan(hashes[:, :REQUIRED]).any(axis=1)
        groups[:, :1] = np.where(has_key, key >> np.uint64(11), np.nan)[:, None]
        return groups


def repost_keys(groups: F64x2) -> F64:
    return groups[:, 0] if groups.shape[1] else np.full(len(groups), np.nan)


class Reposts:
    """Finds the postings that have a given key."""

    def __init__(self, groups: F64x2) -> None:
        self.keys = repost_keys(groups)
        keyed = np.flatnonzero(~np.isnan(self.keys))
        self._jobs = keyed[np.argsort(self.keys[keyed], kind="stable")].astype(np.int32)
        self._sorted = self.keys[self._jobs]

    def matching(self, keys: F64) -> Sparse:
        """Keys x jobs."""
        first, end = (self._sorted.searchsorted(keys, side) for side in ("left", "right"))
        starts = np.append(0, np.cumsum(end - first))
        jobs = self._jobs[np.arange(starts[-1]) + np.repeat(first - starts[:-1], end - first)]
        return from_parts(starts, jobs, np.ones(len(jobs), np.float32), len(self.keys))

    def widened(self, pairs: Sparse) -> Sparse:
        """Users x jobs, with the reposts of each pair's job."""
        if not len(self._jobs):
            return pairs
        keys, position = np.unique(self.keys[pairs.indices], return_inverse=True)
        return pairs + from_pairs(entry_rows(pairs), position, (pairs.shape[0], len(keys))) @ self.matching(keys)

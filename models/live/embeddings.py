"""The embeddings of a board's users and postings, and what the live ranker reads from them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from jobrec.pipeline.data.vectors import Vectors, combined, spaces_of, unit_length
from jobrec.pipeline.names import SideName
from jobrec.pipeline.numeric.arrays import Array, F32x2

# The user's latest jobs that a request compares with.
RECENT_JOBS = 30


class LiveEmbeddings:
    """The saved vectors are shared and never written to. Those of rows that were given later lie on top."""

    def __init__(self, saved: Mapping[SideName, Mapping[str, Vectors]]) -> None:
        self._saved, self.spaces = saved, spaces_of(saved["items"])
        self._given = {side: {name: dict[int, Array]() for name in own} for side, own in saved.items()}

    def update(self, side: SideName, rows: Array, given: Mapping[str, Vectors]) -> None:
        for name, vectors in given.items():
            self._given[side][name].update(zip(rows.tolist(), map(np.copy, vectors.values()), strict=True))

    def erase_users(self, rows: Array) -> None:
        for name, saved in self._saved["users"].items():
            self._given["users"][name].update(dict.fromkeys(rows.tolist(), saved.table[0]))

    def of(self, side: SideName, rows: Array) -> F32x2:
        """Unit vectors, or zeros. Row -1 is a visitor."""
        found = {}
        for name, saved in self._saved[side].items():
            is_saved = (rows >= 0) & (rows < len(saved.codes))
            values = found[saved.column] = saved.table[saved.codes.take(rows, mode="clip") * is_saved]
            if given := self._given[side][name]:
                for position, row in enumerate(rows.tolist()):
                    if row in given:
                        values[position] = given[row]
        return combined(found, self.spaces, len(rows))

    def cosines(self, user: int, past: Array, spans: F32x2, jobs: Array) -> F32x2:
        """Jobs x (each span of the past jobs, the closest of those jobs, the profile)."""
        vectors, recent = self.of("items", jobs), self.of("items", past[:RECENT_JOBS])
        tastes = unit_length(spans[:RECENT_JOBS].T @ recent)
        closest = (vectors @ recent.T * (jobs[:, None] != past[:RECENT_JOBS])).max(axis=1, initial=0)
        return np.column_stack([vectors @ tastes.T, closest, vectors @ self.of("users", np.array([user])).T])

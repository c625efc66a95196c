"""Finds withdrawn users or postings in a series of files: those missing from the newest full snapshot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.tables import part_files
from jobrec.pipeline.names import SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import marks
from jobrec.pipeline.sources.series import batch_of, names_give_order

# A file is classified by the share of the live rows that it repeats. A full snapshot repeats at least SNAPSHOT.
# A file of additions repeats at most ADDITION, or SMALL_ADDITION if it has at most half as many rows as are live.
SNAPSHOT, ADDITION, SMALL_ADDITION = 2 / 3, 0.1, 1 / 3


def id_files(folders: Sequence[Path]) -> list[tuple[str, pa.ChunkedArray]]:
    """The name and the ids of each ingested users or items file."""
    tables = (pq.ParquetFile(path).read(["id"]) for path in part_files(folders, "rows"))
    return [(marks.source(table.schema), table["id"]) for table in tables]


def withdrawn(
    files: Sequence[tuple[str, pa.ChunkedArray]], known: pa.ChunkedArray, side: SideName, kind: str | None
) -> Array:
    """Whether each known id is withdrawn. The files come oldest first, and `kind` is the setting data.series."""
    if len(files) < 2 or kind == "additions":
        return np.zeros(len(known), bool)
    # The overlap is measured on all ids, since the known ones may be only a sample.
    everyone = pa.chunked_array([_all_ids(files).drop_null().unique()])
    (before, live), *later = _versions(files, everyone)
    has_additions = False
    for name, present in later:
        repeated = (present & live).sum() / max(live.sum(), 1)
        if (present & live).any() and not names_give_order(before, name):
            raise InputError(
                f"{before} and {name} share {side}, and their names do not tell which is newer. "
                "Give each a date such as 2026-01-31, or remove the older one."
            )
        most_repeated = SMALL_ADDITION if 2 * present.sum() <= live.sum() else ADDITION
        if kind == "snapshots" or repeated >= SNAPSHOT:
            live = present
        elif repeated <= most_repeated and (present.any() or has_additions or name != later[-1][0]):
            live, has_additions = live | present, True
        else:
            raise InputError(
                f"{name} repeats {repeated:.0%} of the {side} in earlier files, so it is unclear whether the rest are "
                f'withdrawn. Set data.series.{side} to "snapshots" if each file is the whole table, or to "additions".'
            )
        before = name
    return np.asarray(np.append(~live, False)[IdMap.of(everyone).rows(known)])


def _versions(files: Sequence[tuple[str, pa.ChunkedArray]], everyone: pa.ChunkedArray) -> list[tuple[str, Array]]:
    """Which ids each export holds. Files of one date that share hardly any id are parts of one export."""
    rows = IdMap.of(everyone).rows(_all_ids(files))
    versions: list[tuple[str, Array]] = []
    for (name, _), own in zip(files, np.split(rows, np.cumsum([len(ids) for _, ids in files])), strict=False):
        own = own[own >= 0]
        if (
            not versions
            or batch_of(name) != batch_of(versions[-1][0])
            or versions[-1][1][own].sum() > ADDITION * len(own)
        ):
            versions.append((name, np.zeros(len(everyone), bool)))
        versions[-1][1][own] = True
    return versions


def _all_ids(files: Sequence[tuple[str, pa.ChunkedArray]]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for _, ids in files for chunk in ids.chunks], pa.string())

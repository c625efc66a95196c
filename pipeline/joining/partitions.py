"""The join's work on one partition, which any Dask worker may do, and may do twice.

Tasks take paths, and each attempt writes a file of its own and returns its name, so a lost worker spoils nothing.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import cast
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.ingest.tables import in_sample
from jobrec.pipeline.names import DAY, Table
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import I64, Array
from jobrec.pipeline.numeric.store import storable

Rejects = list[pd.DataFrame]
# A weekly impression is stamped with the end of its week, which may lie just past the last event.
IMPRESSIONS_RUN_ON = 14 * DAY


SHARED = "shared"


@storable
@dataclass(frozen=True)
class Shared:
    """What every partition needs. It is written to the scratch folder once, and workers map it from there."""

    users: IdMap
    items: IdMap
    crawlers: IdMap
    sample: float
    log_end: int
    until: int  # With --as-of, the run must not see anything later.
    edges: I64  # Impressions are grouped in time slots, which start at these times.
    shards: I64  # The first user of each shard, and then the number of users.

    @classmethod
    def load(cls, scratch: Path) -> "Shared":
        return cast(Shared, store.load(scratch / SHARED))

    def match(self, part: pa.Table, table: Table, end: int) -> tuple[Array, Array, Array, Rejects]:
        """User rows, job rows, which rows are usable, and why the others are not."""
        user, item, time = self.users.rows(part["user_id"]), self.items.rows(part["item_id"]), part["time"].to_numpy()
        crawled = self.crawlers.rows(part["user_id"]) >= 0 if len(self.crawlers) else False
        faults = [
            (time > self.until, [], "dated after --as-of"),
            (crawled, ["user_id"], "account too active to be a person"),
            (user < 0, ["user_id"], "unknown user"),
            (item < 0, ["item_id"], "unknown job"),
            (time >= end, ["user_id", "item_id"], "dated in the future, or far after the other events"),
        ]
        usable, rejects, sampled = np.ones(len(part), bool), [], user >= 0
        sampled[user < 0] = in_sample(part["user_id"].filter(user < 0), self.sample)
        for faulty, columns, reason in faults:
            if (found := faulty & usable & sampled).any():
                rejects.append(rejected(part.select(["time", *columns]).filter(found), columns, table, reason))
            usable &= np.logical_not(faulty)
        return user, item, usable, rejects


def join_events(path: Path, scratch: Path) -> tuple[pa.Table, pa.Table, Rejects]:
    """The usable events, those of known pairs that are set aside, and all that are rejected."""
    shared, part = Shared.load(scratch), pq.ParquetFile(path).read(use_threads=False)
    user, item, usable, rejects = shared.match(part, "interactions", shared.log_end)
    columns = {"time": part["time"], "user": user, "item": item, "kind": part["kind"], "rating": part["rating"]}
    aside = ~usable & (user >= 0) & (item >= 0) & (part["time"].to_numpy() <= shared.until)
    return pa.table(columns).filter(usable), part.select(["user_id", "item_id", "kind"]).filter(aside), rejects


def scatter_impressions(path: Path, scratch: Path) -> tuple[Path, I64, Rejects]:
    """A file of sorted user-slot-job keys, and where each shard starts in it."""
    shared, file = Shared.load(scratch), pq.ParquetFile(path)
    slots, jobs, found, rejects = len(shared.edges), len(shared.items), [np.zeros(0, np.int64)], []
    for group in range(file.num_row_groups):
        if file.metadata.row_group(group).column(file.schema.names.index("time")).statistics.max < shared.edges[0]:
            continue
        part = file.read_row_group(group, use_threads=False)
        if not (seen := part["time"].to_numpy() >= shared.edges[0]).all():
            part = part.filter(seen)
        user, item, usable, unusable = shared.match(part, "impressions", shared.log_end + IMPRESSIONS_RUN_ON)
        slot = np.searchsorted(shared.edges, part["time"].to_numpy(), side="right") - 1
        found.append(((user.astype(np.int64) * slots + slot) * jobs + item)[usable])
        rejects += unusable
    keys = _distinct(found)
    return _save(keys, scratch), keys.searchsorted(shared.shards * slots * jobs), rejects


def gather_impressions(shard: int, pieces: list[tuple[Path, int, int]], scratch: Path) -> tuple[I64, Path]:
    """How many impressions each of the shard's users has, and a file with a row of their slots over one of jobs."""
    shared = Shared.load(scratch)
    keys = _distinct([np.zeros(0, np.int64), *(np.load(path, mmap_mode="r")[start:end] for path, start, end in pieces)])
    slots, jobs = len(shared.edges), len(shared.items)
    sizes = np.diff(keys.searchsorted(np.arange(shared.shards[shard], shared.shards[shard + 1] + 1) * slots * jobs))
    columns = np.empty((2, len(keys)), np.int32)
    columns[1] = keys % jobs
    keys //= jobs
    columns[0] = keys % slots
    return sizes, _save(columns, scratch)


def rejected(rows: pa.Table, ids: list[str], table: str, reason: str) -> pd.DataFrame:
    """The number of rows for each value of the columns `ids`."""
    counted = rows.group_by(ids, use_threads=False).aggregate([([], "count_all")])
    return counted.to_pandas().rename(columns={"count_all": "rows"}).assign(table=table, reason=reason)


def _distinct(pieces: list[I64]) -> I64:
    """Sorted. Empties `pieces`, to free them early."""
    keys = np.concatenate(pieces)
    pieces.clear()
    keys.sort()
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    return keys[first]


def _save(array: Array, scratch: Path) -> Path:
    path = scratch / f"{uuid4().hex}.npy"
    np.save(path, array)
    return path

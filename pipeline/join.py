"""The Dask join: events and impressions against users and postings, from text ids to row numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline import store
from jobrec.pipeline.arrays import I64, Array
from jobrec.pipeline.catalogue import (
    flags,
    in_sample,
    item_rows,
    latest_versions,
    part_files,
    read_rows,
    row_numbers,
    user_rows,
)
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.history import History
from jobrec.pipeline.log import IMPRESSION_DAYS, Log
from jobrec.pipeline.names import DAY, Layout, Table
from jobrec.pipeline.plan import Timeline

REJECT_COLUMNS = ["table", "reason", "user_id", "item_id", "rows"]
USERS_PER_SHARD = 100_000


@dataclass(frozen=True)
class _Sides:
    """The small sides of the join, which every partition is matched against."""

    users: pa.ChunkedArray
    items: pa.ChunkedArray
    sample: float

    def match(self, part: pa.Table, table: Table, late: Array) -> tuple[Array, Array, Array, list[pd.DataFrame]]:
        """User rows, job rows, which rows are usable, and why the others are not."""
        user, item = row_numbers(part["user_id"], self.users), row_numbers(part["item_id"], self.items)
        unknown = user < 0
        unknown[unknown] = in_sample(part["user_id"].filter(unknown), self.sample)
        rejects = [
            _rejected(part.filter(unknown).select(["user_id"]), table, "unknown user"),
            _rejected(part.filter((user >= 0) & (item < 0)).select(["item_id"]), table, "unknown job"),
            _rejected(part.filter(late).select(["user_id", "item_id"]), table, "dated far after the other events"),
        ]
        return user, item, (user >= 0) & (item >= 0) & ~late, rejects


def join(
    ingested: Mapping[Table, Sequence[Path]],
    timeline: Timeline,
    layout: Layout,
    sample: float,
    folder: Path,
    cores: int,
) -> int:
    """Write the `Log`, the ids and the rejected rows into `folder`. Returns the number of events."""
    given = {
        table: read_rows(paths) for table, paths in ingested.items() if table not in ("interactions", "impressions")
    }
    users, items = user_rows(given["users"], given.get("target_users"), sample), item_rows(given["items"])
    sides, shape = _Sides(users["id"], items["id"], sample), (len(users), len(items))
    logs = [*ingested["interactions"], *ingested.get("impressions", [])]
    with dask.config.set(scheduler="threads", num_workers=cores):
        events, rejects = _events(part_files(logs, "events"), sides, timeline.now)
        impressions, unshown = _impressions(part_files(logs, "impressions"), sides, timeline, folder)
    rejects += unshown
    for table, column in (("users", "user_id"), ("items", "item_id")):
        ids = given[table]["id"]  # type: ignore[index]
        dropped = pa.table({column: ids.filter(~latest_versions(ids))})
        rejects.append(_rejected(dropped, table, "blank id, or replaced by a later row with the same id"))
    targets = {}
    for name, known in (("target_users", sides.users), ("target_items", sides.items)):
        if (listed := given.get(name)) is not None:  # type: ignore[call-overload]
            rows = row_numbers(listed["id"], known)
            targets[name] = np.unique(rows[rows >= 0])
            if name == "target_items":
                rejects.append(_rejected(pa.table({"item_id": listed["id"].filter(rows < 0)}), name, "unknown job"))
    user, item, kind, time = (events[name].to_numpy().copy() for name in ("user", "item", "kind", "time"))
    log = Log(
        layout=layout,
        by_user=History.of(user, item, kind, time, shape, timeline.now),
        by_job=History.of(item, user, kind, time, shape[::-1], timeline.now),
        ratings=events["rating"].to_numpy()[np.argsort(user, kind="stable")],
        impressions=impressions,
        created=_seconds(items["created_at"]),
        closes=_seconds(items["closes_at"]),
        active=items["active"].fill_null(True).to_numpy() if items["active"].null_count < len(items) else None,
        premium=flags(users, "premium"),
        paid=flags(items, "is_paid"),
        target_users=targets.get("target_users"),
        target_items=targets.get("target_items"),
    )
    store.save(folder / "log", log)
    pq.write_table(users.select(["id"]), folder / "users.parquet")
    pq.write_table(items.select(["id"]), folder / "items.parquet")
    everything = pd.concat(rejects).reindex(columns=REJECT_COLUMNS).astype({"user_id": "string", "item_id": "string"})
    everything.groupby(REJECT_COLUMNS[:-1], dropna=False, as_index=False).sum().to_parquet(folder / "rejects.parquet")
    return len(events)


def _events(files: list[Path], sides: _Sides, now: int) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    joined = dask.compute(*(dask.delayed(_join_events)(path, _opaque(sides), now) for path in files))
    events = pa.concat_tables([table for table, _ in joined])
    if not len(events):
        raise InputError("No interaction names both a known user and a known job. Are the ids written the same way?")
    # A total order, so that neither the order of rows nor their split into files changes a result.
    frame = events.sort_by([(name, "ascending") for name in events.column_names]).to_pandas()
    keys = frame[["time", "user", "item", "kind"]].to_numpy()
    repeat = np.concatenate([[False], (keys[1:] == keys[:-1]).all(axis=1)])
    twins = pa.table({"user_id": sides.users.take(keys[repeat, 1]), "item_id": sides.items.take(keys[repeat, 2])})
    rejects = [found for _, rejects in joined for found in rejects]
    return frame[~repeat], [*rejects, _rejected(twins, "interactions", "exact repeat of another row")]


def _join_events(path: Path, sides: _Sides, now: int) -> tuple[pa.Table, list[pd.DataFrame]]:
    part = pq.ParquetFile(path).read()
    user, item, usable, rejects = sides.match(part, "interactions", part["time"].to_numpy() >= now)
    joined = pa.table(
        {"time": part["time"], "user": user, "item": item, "kind": part["kind"], "rating": part["rating"]}
    )
    return joined.filter(usable), rejects


def _impressions(files: list[Path], sides: _Sides, timeline: Timeline, folder: Path) -> tuple[History, list[Any]]:
    """Distinct user-day-jobs of the days that some fold sees, shuffled by user through files in `folder`."""
    cutoffs = list(timeline.cutoffs.values())
    first = (cutoffs[0] // DAY - IMPRESSION_DAYS) * DAY
    # A day that holds a cutoff is split at it, so that no impression moves into an earlier fold.
    edges = np.union1d(np.arange(first, timeline.now, DAY), cutoffs[:-1])
    shards = [folder / f"shard-{n}" for n in range(len(sides.users) // USERS_PER_SHARD + 1)]
    for shard in shards:
        shard.mkdir()
    scatter = dask.delayed(_scatter)
    rejects = dask.compute(*(scatter(path, n, _opaque(sides), edges, timeline, shards) for n, path in enumerate(files)))
    merged = dask.compute(*(dask.delayed(_gather)(shard, len(edges), len(sides.items)) for shard in shards))
    sizes = np.concatenate([sizes for sizes, _, _ in merged])[: len(sides.users)]
    slot, item = (np.concatenate([shard[n] for shard in merged]) for n in (1, 2))
    ends = np.cumsum(sizes)
    history = History(
        ends - sizes, ends, item, np.zeros(len(item), np.int8), edges[slot], len(sides.items), timeline.now
    )
    return history, [found for part in rejects for found in part]


def _scatter(path: Path, number: int, sides: _Sides, edges: I64, timeline: Timeline, shards: list[Path]) -> list[Any]:
    part = pq.ParquetFile(path).read()
    part = part.filter(part["time"].to_numpy() >= edges[0])
    time = part["time"].to_numpy()
    # A weekly impression is stamped with the end of its week, which may lie just past the last event.
    user, item, usable, rejects = sides.match(part, "impressions", time >= timeline.now + 14 * DAY)
    slot = np.searchsorted(edges, time[usable], side="right") - 1
    keys = np.sort((user[usable].astype(np.int64) * len(edges) + slot) * len(sides.items) + item[usable])
    span = USERS_PER_SHARD * len(edges) * len(sides.items)
    for shard, piece in zip(shards, np.split(keys, keys.searchsorted(np.arange(1, len(shards)) * span)), strict=True):
        np.save(shard / f"{number}.npy", piece % span)
    return rejects


def _gather(shard: Path, slots: int, jobs: int) -> tuple[Array, Array, Array]:
    files = list(shard.iterdir())
    keys = np.sort(np.concatenate([np.zeros(0, np.int64), *(np.load(path) for path in files)]))
    for path in files:
        path.unlink()
    shard.rmdir()
    user_slot, item = np.divmod(keys[np.diff(keys, prepend=-1) > 0], jobs)
    user, slot = np.divmod(user_slot, slots)
    return np.bincount(user, minlength=USERS_PER_SHARD), slot.astype(np.int32), item.astype(np.int32)


def _opaque(value: object) -> Any:
    """Hand an object to Dask tasks whole: Dask would hash it, and take a dataclass apart."""
    return dask.delayed(value, name=f"{type(value).__name__}-{id(value)}", traverse=False)


def _rejected(ids: pa.Table, table: str, reason: str) -> pd.DataFrame:
    counted = ids.group_by(ids.column_names, use_threads=False).aggregate([([], "count_all")])
    return counted.to_pandas().rename(columns={"count_all": "rows"}).assign(table=table, reason=reason)


def _seconds(column: pa.ChunkedArray) -> Array:
    return np.asarray(column.to_numpy(), np.float64)

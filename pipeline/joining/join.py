"""The Dask join: events and impressions against users and postings, from text ids to row numbers."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.data.dataset import IMPRESSION_DAYS, Joined
from jobrec.pipeline.data.history import UNLIMITED, History
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.ids import UNKNOWN, IdMap
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.ingest.tables import Ingested, flags, latest_versions, part_files, read_rows, seconds
from jobrec.pipeline.joining import partitions
from jobrec.pipeline.joining.crawlers import beyond_repeats
from jobrec.pipeline.joining.partitions import Rejects, rejected
from jobrec.pipeline.joining.snapshots import id_files, withdrawn
from jobrec.pipeline.names import DAY, SIDES, Layout, SideName, Table
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import I64, Array
from jobrec.pipeline.settings.schema import Settings

REJECT_COLUMNS = ["table", "reason", "user_id", "item_id", "rows"]
# The columns of the users and items tables that go into `Joined`.
KEPT = ["created_at", "closes_at", "active", "premium", "is_paid"]
TARGET_TABLES: dict[SideName, Table] = {"users": "target_users", "items": "target_items"}
# In a job's history, one user's events of one type count at most this often, so that nobody alone makes it popular.
MAX_REPEATS = 10

# Runs Dask's delayed calls, and gives their results.
Compute = Callable[[Sequence[Any]], Sequence[Any]]


def on_threads(cores: int) -> Compute:
    return lambda calls: dask.compute(*calls, scheduler="threads", num_workers=cores)


def join(
    ingested: Ingested,
    id_maps: IdMaps,
    timeline: Timeline,
    crawlers: pa.Array,
    layout: Layout,
    settings: Settings,
    folder: Path,
    compute: Compute,
) -> int:
    """Write `Joined`, and the rows that it leaves out, into `folder`. Returns the number of events."""
    users, items = (id_maps.read(ingested, side, KEPT) for side in SIDES)
    shape, scratch = (len(users), len(items)), folder / "partitions"
    logs = [*ingested["interactions"], *ingested.get("impressions", [])]
    impression_files = part_files(logs, "impressions")
    scratch.mkdir()
    shared = partitions.Shared(
        users=id_maps.ids["users"],
        items=id_maps.ids["items"],
        crawlers=IdMap.of(crawlers),
        sample=settings.sample,
        log_end=timeline.log_end,
        until=timeline.as_of if timeline.clock == "fixed" else UNLIMITED,
        edges=_slot_edges(timeline),
        # As many shards as partitions, so that a shard's size does not grow with the log.
        shards=np.linspace(0, len(users), len(impression_files) + 2).astype(np.int64),
    )
    store.save(scratch / partitions.SHARED, shared)
    events, aside, rejects = _events(part_files(logs, "events"), users["id"], items["id"], scratch, compute)
    impressions, impression_rejects = _impressions(impression_files, shared, scratch, compute)
    shutil.rmtree(scratch)
    rejects += impression_rejects

    active, targets = {}, {}
    for side, profiles, column in zip(SIDES, (users, items), ("user_id", "item_id"), strict=True):
        files = id_files(ingested[side])
        active[side] = _active(profiles, withdrawn(files, profiles["id"], side, settings.data.series.get(side)))
        for _, ids in files:  # File by file, since a later file is meant to replace an earlier one's rows.
            dropped = pa.table({column: ids.filter(~latest_versions(ids))})
            rejects.append(rejected(dropped, [column], side, "blank id, or replaced by a later row with the same id"))
    for side, table in TARGET_TABLES.items():
        if table in ingested:
            named = read_rows(ingested[table], ["id"])["id"]
            rows = id_maps.ids[side].rows(named)
            targets[side] = np.unique(rows[rows != UNKNOWN])
            if side == "items":  # An unknown target user has been given a row.
                unknown = pa.table({"item_id": named.filter(rows == UNKNOWN)})
                rejects.append(rejected(unknown, ["item_id"], table, "unknown job"))

    user, item, kind, time = (events[name].to_numpy().copy() for name in ("user", "item", "kind", "time"))
    kept = ~beyond_repeats(user, item, kind, MAX_REPEATS)
    joined = Joined(
        layout=layout,
        by_user=History.of(user, item, kind, time, shape, timeline.log_end),
        by_job=History.of(item[kept], user[kept], kind[kept], time[kept], shape[::-1], timeline.log_end),
        ratings=events["rating"].to_numpy()[np.argsort(user, kind="stable")],
        impressions=impressions,
        created=seconds(items["created_at"]),
        closes=seconds(items["closes_at"]),
        premium=flags(users, "premium"),
        paid=flags(items, "is_paid"),
        active=active["items"],
        active_users=active["users"],
        target_users=targets.get("users"),
        target_items=targets.get("items"),
        jobs_from_events="items" in settings.data.from_events,
    )
    store.save(folder / "joined", joined)
    pq.write_table(aside, folder / "set_aside.parquet")
    everything = pd.concat(rejects).reindex(columns=REJECT_COLUMNS).astype({"user_id": "string", "item_id": "string"})
    everything.groupby(REJECT_COLUMNS[:-1], dropna=False, as_index=False).sum().to_parquet(folder / "rejects.parquet")
    return len(events)


def _events(
    files: list[Path], users: pa.ChunkedArray, items: pa.ChunkedArray, scratch: Path, compute: Compute
) -> tuple[pd.DataFrame, pa.Table, Rejects]:
    joined = compute([dask.delayed(partitions.join_events)(path, scratch) for path in files])
    events = pa.concat_tables([table for table, _, _ in joined])
    # A total order, so that neither the order of rows nor their split into files changes a result.
    frame = events.combine_chunks().sort_by([(name, "ascending") for name in events.column_names]).to_pandas()
    keys = [frame[name].to_numpy() for name in ("time", "user", "item", "kind")]
    repeat = np.concatenate([[False], np.all([key[1:] == key[:-1] for key in keys], axis=0)])
    repeats = pa.table({"user_id": users.take(keys[1][repeat]), "item_id": items.take(keys[2][repeat])})
    rejects = [found for _, _, rejects in joined for found in rejects]
    rejects.append(rejected(repeats, repeats.column_names, "interactions", "exact repeat of another row"))
    return frame[~repeat], pa.concat_tables([aside for _, aside, _ in joined]), rejects


def _slot_edges(timeline: Timeline) -> I64:
    """The days that some fold sees. One that holds a cutoff is split, so that nothing moves into an earlier fold."""
    cutoffs = list(timeline.cutoffs.values())
    return np.union1d(np.arange((cutoffs[0] // DAY - IMPRESSION_DAYS) * DAY, timeline.log_end, DAY), cutoffs[:-1])


def _impressions(
    files: list[Path], shared: partitions.Shared, scratch: Path, compute: Compute
) -> tuple[History, Rejects]:
    """Distinct user-day-jobs, shuffled by user through files."""
    gather = dask.delayed(partitions.gather_impressions)
    scattered = compute([dask.delayed(partitions.scatter_impressions)(path, scratch) for path in files])
    pieces = ([(path, at[n], at[n + 1]) for path, at, _ in scattered] for n in range(len(shared.shards) - 1))
    gathered = compute([gather(shard, own, scratch) for shard, own in enumerate(pieces)])
    for path, _, _ in scattered:
        path.unlink()
    sizes = np.concatenate([sizes for sizes, _ in gathered])
    ends, first = np.cumsum(sizes), 0
    item, time = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.int64)
    for _, path in gathered:
        slots, jobs = np.load(path)
        item[first : first + len(jobs)], time[first : first + len(jobs)] = jobs, shared.edges[slots]
        first += len(jobs)
    history = History(ends - sizes, ends, item, np.zeros(len(item), np.int8), time, len(shared.items), shared.log_end)
    return history, [found for _, _, rejects in scattered for found in rejects]


def _active(rows: pa.Table, withdrawn: Array) -> Array | None:
    """None if the exports say nothing of it."""
    if "active" in rows.column_names and rows["active"].null_count < len(rows):
        return np.asarray(rows["active"].fill_null(True).to_numpy() & ~withdrawn)
    return ~withdrawn if withdrawn.any() else None

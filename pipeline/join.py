"""The Dask join: events and impressions against users and postings, from text ids to row numbers."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline import partitions, store
from jobrec.pipeline.arrays import I64, Array
from jobrec.pipeline.catalogue import flags, item_rows, latest_versions, part_files, read_rows, user_rows
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.history import History
from jobrec.pipeline.id_index import IdIndex
from jobrec.pipeline.log import IMPRESSION_DAYS, Log
from jobrec.pipeline.names import DAY, Layout, Table
from jobrec.pipeline.partitions import Rejects, rejected
from jobrec.pipeline.plan import Timeline

REJECT_COLUMNS = ["table", "reason", "user_id", "item_id", "rows"]
# The columns of the small tables that the log needs.
KEPT = ["id", "created_at", "closes_at", "active", "premium", "is_paid"]

# Runs Dask's delayed calls, and gives their results.
Compute = Callable[[Sequence[Any]], Sequence[Any]]


def on_threads(cores: int) -> Compute:
    return lambda calls: dask.compute(*calls, scheduler="threads", num_workers=cores)


def join(
    ingested: Mapping[Table, Sequence[Path]],
    timeline: Timeline,
    layout: Layout,
    sample: float,
    folder: Path,
    compute: Compute,
) -> int:
    """Write the `Log`, the ids and the rejected rows into `folder`. Returns the number of events."""
    given = {
        table: read_rows(paths, KEPT)
        for table, paths in ingested.items()
        if table not in ("interactions", "impressions")
    }
    users, items = user_rows(given["users"], given.get("target_users"), sample), item_rows(given["items"])
    shape, scratch = (len(users), len(items)), folder / "partitions"
    logs = [*ingested["interactions"], *ingested.get("impressions", [])]
    shown, edges = part_files(logs, "impressions"), _slot_edges(timeline)
    # As many shards as partitions, so that a shard's size does not grow with the log.
    shards = np.linspace(0, len(users), len(shown) + 2).astype(np.int64)
    sides = {"users": IdIndex.of(users["id"]), "items": IdIndex.of(items["id"])}
    scratch.mkdir()
    store.save(scratch / "sides", sides | {"sample": sample, "now": timeline.now, "edges": edges, "shards": shards})
    events, rejects = _events(part_files(logs, "events"), users["id"], items["id"], scratch, compute)
    impressions, unshown = _impressions(shown, scratch, compute)
    shutil.rmtree(scratch)
    rejects += unshown
    for table, column in (("users", "user_id"), ("items", "item_id")):
        ids = given[table]["id"]  # type: ignore[index]
        dropped = pa.table({column: ids.filter(~latest_versions(ids))})
        rejects.append(rejected(dropped, table, "blank id, or replaced by a later row with the same id"))
    targets = {}
    for name, known in (("target_users", sides["users"]), ("target_items", sides["items"])):
        if (listed := given.get(name)) is not None:  # type: ignore[call-overload]
            rows = known.rows(listed["id"])
            targets[name] = np.unique(rows[rows >= 0])
            if name == "target_items":
                rejects.append(rejected(pa.table({"item_id": listed["id"].filter(rows < 0)}), name, "unknown job"))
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


def _events(
    files: list[Path], users: pa.ChunkedArray, items: pa.ChunkedArray, scratch: Path, compute: Compute
) -> tuple[pd.DataFrame, Rejects]:
    joined = compute([dask.delayed(partitions.join_events)(path, scratch) for path in files])
    events = pa.concat_tables([table for table, _ in joined])
    if not len(events):
        raise InputError("No interaction names both a known user and a known job. Are the ids written the same way?")
    # A total order, so that neither the order of rows nor their split into files changes a result.
    frame = events.combine_chunks().sort_by([(name, "ascending") for name in events.column_names]).to_pandas()
    keys = [frame[name].to_numpy() for name in ("time", "user", "item", "kind")]
    repeat = np.concatenate([[False], np.all([key[1:] == key[:-1] for key in keys], axis=0)])
    twins = pa.table({"user_id": users.take(keys[1][repeat]), "item_id": items.take(keys[2][repeat])})
    rejects = [found for _, rejects in joined for found in rejects]
    return frame[~repeat], [*rejects, rejected(twins, "interactions", "exact repeat of another row")]


def _slot_edges(timeline: Timeline) -> I64:
    """The days that some fold sees. One that holds a cutoff is split, so that nothing moves into an earlier fold."""
    cutoffs = list(timeline.cutoffs.values())
    return np.union1d(np.arange((cutoffs[0] // DAY - IMPRESSION_DAYS) * DAY, timeline.now, DAY), cutoffs[:-1])


def _impressions(files: list[Path], scratch: Path, compute: Compute) -> tuple[History, Rejects]:
    """Distinct user-day-jobs, shuffled by user through files."""
    sides, gather = partitions.Sides(scratch), dask.delayed(partitions.gather_impressions)
    scattered = compute([dask.delayed(partitions.scatter_impressions)(path, scratch) for path in files])
    pieces = ([(path, at[n], at[n + 1]) for path, at, _ in scattered] for n in range(len(sides.shards) - 1))
    gathered = compute([gather(shard, own, scratch) for shard, own in enumerate(pieces)])
    for path, _, _ in scattered:
        path.unlink()
    sizes = np.concatenate([sizes for sizes, _ in gathered])
    ends, first = np.cumsum(sizes), 0
    item, time = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.int64)
    for _, path in gathered:
        slots, jobs = np.load(path)
        place = slice(first, first := first + len(jobs))
        item[place], time[place] = jobs, sides.edges[slots]
    history = History(ends - sizes, ends, item, np.zeros(len(item), np.int8), time, len(sides.items), sides.now)
    return history, [found for _, _, rejects in scattered for found in rejects]


def _seconds(column: pa.ChunkedArray) -> Array:
    return np.asarray(column.to_numpy(), np.float64)

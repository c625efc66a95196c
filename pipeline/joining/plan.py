"""What a run takes from the events before joining them: the clock, the crawlers, and where each fold is cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.tables import Ingested, in_sample, part_files, seconds
from jobrec.pipeline.joining.crawlers import find_crawlers
from jobrec.pipeline.joining.dropped_events import Lookup, check_losses, check_merged_ids
from jobrec.pipeline.joining.log_end import ZONE_SLACK, Evidence, end_of_log
from jobrec.pipeline.joining.snapshots import id_files
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DAY, POSITIVE, RECENT_DAYS, Clock
from jobrec.pipeline.numeric.arrays import I64, Array
from jobrec.pipeline.schema.cells import whole
from jobrec.pipeline.settings.schema import FoldSettings, Settings

# A validation fold needs a past to learn from: at least this share of the positive events.
MIN_PAST = 0.1
# So many recent postings keep a log with no recent events on the real clock.
MIN_POSTINGS_SINCE = 5


@dataclass(frozen=True)
class Plan:
    timeline: Timeline
    crawlers: pa.Array  # Their ids.
    crawler_share: float  # Of all events.
    expires: int | None  # When the real clock may change any of this.


def plan(ingested: Ingested, id_maps: IdMaps, settings: Settings, now: int) -> Plan:
    """`now` is the real clock. Only the folds depend on the sample."""
    events = _events(ingested["interactions"])
    for name, ids in (*id_files(ingested["users"]), *id_files(ingested["items"])):
        check_merged_ids(ids, name)
    postings, time = id_maps.read(ingested, "items", ["created_at", "closes_at"]), events["time"].to_numpy()
    users, items = (
        Lookup.of(events["user_id"], id_maps.unsampled_users),
        Lookup.of(events["item_id"], id_maps.ids["items"]),
    )
    fixed = int(settings.as_of.timestamp()) if isinstance(settings.as_of, datetime) else None
    counted = np.ones(len(time), bool) if fixed is None else time <= fixed
    if fixed is not None and not counted.any():
        raise InputError(f"--as-of {utc(fixed)} is before the first event, at {utc(time.min())}.")
    crawlers, crawled = _crawlers(users, time, counted, settings.checks.crawler_ratio)
    usable = np.flatnonzero(counted & ~crawled & (users.rows >= 0) & (items.rows >= 0))
    usable = usable[np.argsort(time[usable], kind="stable")]
    dates = (seconds(postings[name])[items.rows[usable]] for name in ("created_at", "closes_at"))
    end = end_of_log(Evidence(time[usable], users.rows[usable], *dates), now if fixed is None else fixed)
    horizon = round(settings.folds.horizon_days * DAY)
    check_losses(users, items, time, counted & ~crawled, end, horizon, settings.checks)
    assert end is not None  # Or every event was dropped, and the check has said why.

    wanted = np.isin(events["kind"].to_numpy(), POSITIVE) & in_sample(events["user_id"], settings.sample) & (time < end)
    if not wanted[usable].any():
        where = "The sampled users have" if settings.sample < 1 else "The interactions have"
        raise InputError(f"{where} no click, bookmark, apply or recruiter event to learn from.")
    cutoffs, share = cut(time[usable[wanted[usable]]], end, settings.folds), crawled.sum() / counted.sum()
    if fixed is not None:
        return Plan(Timeline(horizon, cutoffs, "fixed", fixed), crawlers, share, None)
    turns_old = _last_activity(end, seconds(postings["created_at"]), horizon, now) + RECENT_DAYS * DAY
    clock: Clock = "real" if settings.as_of == "now" or now < turns_old else "history"
    # The export may go stale, the log turn into history, or a stray event prove real as the clock comes near it.
    strays = time[usable][time[usable] >= end]
    changes = np.concatenate([[end + RECENT_DAYS * DAY, turns_old], strays - ZONE_SLACK, strays])
    expires = int(changes[changes > now].min()) if (changes > now).any() else None
    return Plan(Timeline(horizon, cutoffs, clock, end).at(now), crawlers, share, expires)


def _last_activity(log_end: int, posted: Array, horizon: int, now: int) -> int:
    """The log's end, or later if postings went on appearing: the board is then live, and only its events stopped."""
    since = np.sort(posted[(posted > log_end + horizon) & (posted <= now)])
    return int(since[-MIN_POSTINGS_SINCE]) if len(since) >= MIN_POSTINGS_SINCE else log_end


def _events(folders: Sequence[Path]) -> pa.Table:
    parts = [
        pq.ParquetFile(path).read(["user_id", "item_id", "kind", "time"]) for path in part_files(folders, "events")
    ]
    if not parts:
        raise InputError("The interactions have no click, bookmark, apply or recruiter event to learn from.")
    return pa.concat_tables(parts)


def _crawlers(users: Lookup, time: Array, counted: Array, ratio: float) -> tuple[pa.Array, Array]:
    """Their ids, and which events are theirs. A crawler need not be in the users table."""
    account, unknown = users.rows.astype(np.int64), users.rows < 0
    others = whole(users.ids.filter(unknown)).dictionary_encode()
    account[unknown] = others.indices.fill_null(-1).to_numpy()
    account[unknown & (account >= 0)] += len(users.known)
    named = counted & (account >= 0)
    found = np.flatnonzero(find_crawlers(account[named], time[named], ratio))
    ids = pa.concat_arrays([users.known, others.dictionary]).take(found)
    return ids.sort(), named & np.isin(account, found)


def cut(positive_times: I64, end: int, settings: FoldSettings) -> dict[str, int]:
    horizon = round(settings.horizon_days * DAY)
    if settings.cutoffs:
        *validation, test = sorted({int(at.replace(tzinfo=at.tzinfo or UTC).timestamp()) for at in settings.cutoffs})
        if test >= end:
            raise InputError(f"Setting folds.cutoffs: {np.datetime64(test, 's')} is after the last event.")
        if validation and validation[-1] + horizon > test:
            raise InputError(
                "Setting folds.cutoffs: the last two must be at least a horizon apart (folds.horizon_days), "
                "or validation would overlap the test period."
            )
    else:
        test, validation, held = end - horizon, [], 0
        cutoff = test - horizon
        while len(validation) < settings.max_tune and held < settings.tune_events:
            past, through = np.searchsorted(positive_times, [cutoff, cutoff + horizon])
            if past <= MIN_PAST * len(positive_times):
                break
            if through > past:
                validation.insert(0, cutoff)
                held += int(through - past)
            cutoff -= horizon
    return {f"validation-{n:02}": at for n, at in enumerate(validation)} | {"test": test, "final": end}

"""Adds the events given in a call to their users' histories."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.pipeline.data.dataset import IMPRESSION_DAYS
from jobrec.pipeline.data.entities import Users
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.ids import UNKNOWN, IdMap
from jobrec.pipeline.names import DAY, Event


def with_events(users: Users, ids: pa.Array, job_ids: IdMap, given: pa.Table) -> tuple[Users, list[str]]:
    """Also returns the ids of unknown jobs, whose events are left out, as are those of users who are not in `ids`.

    An event that is given twice, or that training saw, counts once.
    """
    user, job = IdMap.of(ids).rows(given["user_id"]), job_ids.rows(given["item_id"])
    unknown_jobs = given["item_id"].filter((user != UNKNOWN) & (job == UNKNOWN)).fill_null("").unique().to_pylist()
    events = pd.DataFrame(
        {"user": user, "job": job, "kind": given["kind"].to_numpy(), "time": given["time"].to_numpy()}
    )
    events = events[(user != UNKNOWN) & (job != UNKNOWN)]
    kind, time, cutoff = events["kind"], events["time"], users.events.now
    shown = events[(kind == Event.impression) & (time >= cutoff - IMPRESSION_DAYS * DAY)]
    # As in training, a pair has one impression a day, and the log's last day takes the later ones.
    shown = _unseen(shown.assign(time=np.minimum(shown["time"], cutoff - 1)), users.impressions, DAY)
    acted = _unseen(events[kind != Event.impression], users.events, 1)
    # Features are computed as of the cutoff, so each user's later events count as just before it, in their order.
    later = acted[acted["time"] >= cutoff]
    steps_back = later.groupby("user")["time"].rank(method="dense", ascending=False).astype(np.int64)
    acted = pd.concat([acted[acted["time"] < cutoff], later.assign(time=cutoff - steps_back)])
    events_now, impressions = _extended(users.events, acted), _extended(users.impressions, shown)
    return replace(users, events=events_now, impressions=impressions), unknown_jobs


def _unseen(events: pd.DataFrame, history: History, seconds: int) -> pd.DataFrame:
    """The distinct events that the history lacks, with times compared in steps of so many seconds."""
    rows, entries = history.entries()
    known = rows, history.other[entries], history.kind[entries], history.time[entries]
    both = pd.concat([pd.DataFrame(dict(zip(events.columns, known, strict=True))), events])
    repeated = both.assign(time=both["time"] // seconds).duplicated().to_numpy()[len(rows) :]
    return events[~repeated].sort_values(["time", "job", "kind"])


def _extended(history: History, events: pd.DataFrame) -> History:
    return history.extended(*(events[name].to_numpy() for name in ("user", "job", "kind", "time")))

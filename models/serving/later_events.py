"""Adds the events given in a call to their users' histories."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jobrec.pipeline.data.dataset import IMPRESSION_DAYS
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import Array


def with_events(users: Entities, user: Array, job: Array, kind: Array, time: Array) -> Entities:
    """`user` has places in the cohort. An event that is given twice, or that training saw, counts once."""
    events, cutoff = pd.DataFrame({"user": user, "job": job, "kind": kind, "time": time}), users.events.now
    shown = events[(kind == Event.impression) & (time >= cutoff - IMPRESSION_DAYS * DAY)]
    # As in training, a pair has one impression a day, and the log's last day takes the later ones.
    shown = _unseen(shown.assign(time=np.minimum(shown["time"], cutoff - 1)), users.history("impressions"), DAY)
    acted = _unseen(events[kind != Event.impression], users.events, 1)
    # The models' features stand at the log's end, so each user's later events count as just before it, in their order.
    later = acted[acted["time"] >= cutoff]
    steps_back = later.groupby("user")["time"].rank(method="dense", ascending=False).astype(np.int64)
    acted = pd.concat([acted[acted["time"] < cutoff], later.assign(time=cutoff - steps_back)])
    return replace(
        users, events=_extended(users.events, acted), impressions=_extended(users.history("impressions"), shown)
    )


def _unseen(events: pd.DataFrame, history: History, seconds: int) -> pd.DataFrame:
    """The distinct events that the history lacks, with times compared in steps of so many seconds."""
    rows, entries = history.entries()
    known = rows, history.other[entries], history.kind[entries], history.time[entries]
    both = pd.concat([pd.DataFrame(dict(zip(events.columns, known, strict=True))), events])
    repeated = both.assign(time=both["time"] // seconds).duplicated().to_numpy()[len(rows) :]
    return events[~repeated].sort_values(["time", "job", "kind"])


def _extended(history: History, events: pd.DataFrame) -> History:
    return history.extended(*(events[name].to_numpy() for name in ("user", "job", "kind", "time")))

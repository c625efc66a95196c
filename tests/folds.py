"""Folds straight from arrays, for tests that need neither Luigi nor Dask."""

import numpy as np
import pyarrow as pa

from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold, whole_side
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.names import DAY, Event


def named(prefix, count):
    return IdMap.of(pa.array([f"{prefix}{number}" for number in range(count)]))


def features_of(tokens):
    """One field, "word". Both sides have the same terms."""
    rows, width = tokens.shape
    return Features(
        tokens=tokens,
        token_ids=named("word=", width),
        fields=["word"],
        field_of=np.zeros(width, np.int32),
        term_of=np.arange(width, dtype=np.int32),
        term_count=width,
        number_fields=[],
        numbers=np.zeros((rows, 0), np.float32),
        places=np.full((rows, 2), np.nan, np.float32),
    )


def fold_of_clicks(user, job, time, user_tokens, job_tokens, posted, now):
    """With a horizon of a week. The clicks may be in any order."""
    order, shape = np.argsort(time, kind="stable"), (user_tokens.shape[0], job_tokens.shape[0])
    user, job, time = user[order].astype(np.int32), job[order].astype(np.int32), time[order]
    kind = np.full(len(time), Event.click, np.int8)
    by_user, by_job = History.of(user, job, kind, time, shape, now), History.of(job, user, kind, time, shape[::-1], now)
    users = Users(**whole_side(named("u", shape[0]), features_of(user_tokens), by_user), impressions=by_user.since(now))
    jobs = Items(**whole_side(named("j", shape[1]), features_of(job_tokens), by_job), posted=posted)
    return Fold(now, 7 * DAY, users, jobs, np.full(len(time), np.nan))

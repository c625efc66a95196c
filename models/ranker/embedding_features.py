"""The ranker's features from embeddings. The recommender `embedding` adds the match with the whole history."""

import numpy as np

from jobrec.models.engine import dense
from jobrec.models.ranker.features import Columns, Feature
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.vectors import spaces_of
from jobrec.pipeline.names import POSITIVE
from jobrec.pipeline.numeric.arrays import I32, Array
from jobrec.pipeline.numeric.blocks import blocks

RECENT_EVENTS = 5
BLOCK_PAIRS = 50_000
LATEST = Feature("embedding_latest", "trait", "Likeness in meaning to the user's latest job")
CLOSEST = Feature("embedding_closest", "trait", "Likeness in meaning to the closest of the user's recent jobs")
PROFILE = Feature("embedding_profile", "trait", "Likeness in meaning to the user's profile")


def embedding_features(users: Users, jobs: Items, user: I32, job: I32) -> Columns:
    """Cosines for pairs of positions, with NaN where a vector is missing. A job is not compared with itself."""
    if not (spaces := spaces_of(jobs.side.vectors)):
        return {}
    recent, profile = np.full((RECENT_EVENTS, len(user)), np.nan, np.float32), np.zeros(len(user), np.float32)
    for block in blocks(len(user), BLOCK_PAIRS):
        (own_users, user_at), (own_jobs, job_at) = _distinct(user[block]), _distinct(job[block])
        past, vectors = _recent_jobs(users, own_users), jobs.features.embeddings(own_jobs)
        past_jobs, past_at = _distinct(past.clip(0))
        past_vectors = jobs.side.embeddings(past_jobs)
        for step, rows in enumerate(past):
            is_other = (rows[user_at] >= 0) & (rows[user_at] != jobs.rows[job[block]])
            cosines = dense.pairs(past_vectors, vectors, past_at[step][user_at[is_other]], job_at[is_other])
            recent[step, block][is_other] = cosines
        if users.side.vectors:
            profile[block] = dense.pairs(users.features.embeddings(own_users, spaces), vectors, user_at, job_at)
    columns = {LATEST: recent[0], CLOSEST: np.fmax.reduce(recent), PROFILE: profile}
    return {feature: np.where(values == 0, np.nan, values) for feature, values in columns.items()}


def _distinct(values: Array) -> tuple[Array, I32]:
    distinct, positions = np.unique(values, return_inverse=True)
    return distinct, positions.astype(np.int32)


def _recent_jobs(users: Users, positions: Array) -> Array:
    """Steps back in time x users: the job of each of their latest events, or -1 if it is none or not positive."""
    events = users.events
    entries = events.end[positions] - 1 - np.arange(RECENT_EVENTS)[:, None]
    found, exists = np.full(entries.shape, -1), entries >= events.start[positions]
    found[exists] = np.where(np.isin(events.kind[entries[exists]], POSITIVE), events.other[entries[exists]], -1)
    return found

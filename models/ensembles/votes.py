"""How each kind of ensemble scores the pairs in its members' lists."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jobrec.models.engine.candidates import CandidateSet, tally
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.numeric.arrays import Array

# The 2016 score of one hit at each rank, for a user with 30 relevant jobs.
EVALUATION_RANKS = np.array([0, 2, 4, 6, 20])
EVALUATION_POINTS = np.array([0, 37.83, 27.83, 22.83, 21.17, 20.67])


def linear(ranks: Array, weights: Array, decays: Array) -> Array:
    """Each list votes weight - rank x decay."""
    return tally(ranks, weights - _all_ranks(ranks)[:, None] * decays)


def evaluation_score(ranks: Array, weights: Array) -> Array:
    """Each list votes its points per listed entry, times the worth of the rank."""
    return tally(ranks, EVALUATION_POINTS[np.searchsorted(EVALUATION_RANKS, _all_ranks(ranks)), None] * weights)


def _all_ranks(ranks: Array) -> Array:
    return np.arange(ranks.max(initial=0) + 1)


def relative_scores(candidates: CandidateSet, members: Sequence[TopK]) -> Array:
    """Pairs x members: each score, from 0 at the end of its list to 1 at the top."""
    scaled = np.zeros(candidates.ranks.shape, np.float32)
    for member, lists in enumerate(members):
        pairs = np.flatnonzero(candidates.ranks[:, member])
        rows = candidates.rows[pairs]
        low, top = np.where(lists.best >= 0, lists.scores, np.inf).min(axis=1)[rows], lists.scores[rows, 0]
        above = lists.scores[rows, candidates.ranks[pairs, member] - 1] - low
        scaled[pairs, member] = np.divide(above, top - low, out=np.ones_like(above), where=top > low)
    return scaled


def switching(candidates: CandidateSet, members: Sequence[TopK], min_entries: int) -> Array:
    """Only the first member with a long enough list counts, or else the one with the longest."""
    sizes = np.stack([(lists.best >= 0).sum(axis=1) for lists in members], axis=1)
    chosen = np.minimum(sizes, min_entries).argmax(axis=1)
    rank = candidates.ranks[np.arange(len(candidates.rows)), chosen[candidates.rows]]
    return np.where(rank > 0, 1 / np.maximum(rank, 1), -np.inf)


def turns(ranks: Array) -> Array:
    """Pairs x members: when each member would name the pair, if they took turns."""
    return np.where(ranks > 0, (ranks - 1) * ranks.shape[1] + np.arange(ranks.shape[1]) + 1, np.inf)


def mixed(ranks: Array) -> Array:
    return np.asarray(1 / turns(ranks).min(axis=1))


def cascade(ranks: Array, depth: int) -> Array:
    """The first member's entries, in the last member's order; what that one lacks follows as it was."""
    order = np.where(ranks[:, -1] > 0, ranks[:, -1], depth + ranks[:, 0])
    return np.where(ranks[:, 0] > 0, 1 / order, -np.inf)

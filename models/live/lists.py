"""A live list: shortlist, describe, score, sort. Evaluation and serving share it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.models.engine.variety import Groups, falling, varied
from jobrec.models.live.board import Board
from jobrec.models.live.features import Described, describe
from jobrec.models.live.ranker import LiveRanker
from jobrec.models.live.request import JobFilter, Request
from jobrec.models.live.shortlist import shortlist
from jobrec.models.live.timelines import unpack
from jobrec.pipeline.numeric.arrays import I64, Array

# The most entries of a list, over all its pages.
MAX_LENGTH = 1000
SECOND_BREADTH = 5


@dataclass(frozen=True)
class Ranked:
    jobs: I64
    scores: Array
    shifts: Array  # What was added to each of the ranker's scores to keep it below those of the entries before it.
    described: Described

    def take(self, rows: Array | slice) -> Ranked:
        described = Described(self.described.features, np.ascontiguousarray(self.described.values[rows]))
        return Ranked(self.jobs[rows], self.scores[rows], self.shifts[rows], described)

    def varied(self, board: Board, length: int) -> tuple[Ranked, bool]:
        """The first `length` under the variety rules, and whether there were that many within their limits."""
        positions, is_full = varied_positions(board, self.jobs, length)
        found = self.take(positions)
        scores = falling(found.scores)
        return Ranked(found.jobs, scores, found.shifts + scores - found.scores, found.described), is_full

    def followed_by(self, other: Ranked) -> Ranked:
        shift = min(self.scores[-1] - other.scores[0], 0) if len(self.jobs) and len(other.jobs) else 0
        return Ranked(
            np.concatenate([self.jobs, other.jobs]),
            np.concatenate([self.scores, np.minimum(other.scores + shift, self.scores.min(initial=np.inf))]),
            np.concatenate([self.shifts, other.shifts + shift]),
            Described(self.described.features, np.concatenate([self.described.values, other.described.values])),
        )


def varied_positions(board: Board, jobs: I64, length: int) -> tuple[Array, bool]:
    """As `Ranked.varied`, by position in `jobs`."""
    groups = Groups(board.jobs.attributes.groups, board.rules.book.variety.limits)
    if groups.is_empty:
        return np.arange(min(len(jobs), length)), len(jobs) >= length
    (positions,), (fitting,) = varied(jobs.astype(np.int32)[None], groups, length)
    return positions[positions >= 0], fitting == length


def ruled_out(board: Board, events: I64, impressions: I64) -> I64:
    """The jobs that a user's events and impressions, given as keys, exclude under `rules.exclude`."""
    _, jobs, kinds = unpack(np.concatenate([events, impressions]))
    return jobs[board.is_excluding[kinds]]


def unmet(request: Request, rules: JobFilter) -> JobFilter:
    """Also rules out the jobs that the user has acted on."""
    return rules._replace(excluded=np.sort(np.concatenate([rules.excluded, request.met])))


def rank(request: Request, ranker: LiveRanker, rules: JobFilter, length: int) -> Ranked:
    """Up to `length` jobs, in three tiers: the shortlist, a broader one, and the jobs that the user has already met.

    No tier depends on `length`, so pages of any size fit together.
    """
    found = shortlisted(request, ranker, rules)
    listed, is_full = found.varied(request.board, length)
    if not is_full:
        broader = shortlist(request, unmet(request, rules), SECOND_BREADTH, MAX_LENGTH)
        found = found.followed_by(_ranked(request, ranker, np.setdiff1d(broader, found.jobs)))
        listed, is_full = found.varied(request.board, length)
    if not is_full:
        met = np.unique(request.met)
        listed, _ = found.followed_by(_ranked(request, ranker, met[rules.allows(met)])).varied(request.board, length)
    return listed


def shortlisted(request: Request, ranker: LiveRanker, rules: JobFilter) -> Ranked:
    """The first tier, which fills all but very long lists."""
    return _ranked(request, ranker, shortlist(request, unmet(request, rules)))


def _ranked(request: Request, ranker: LiveRanker, jobs: I64) -> Ranked:
    described = describe(request, jobs)
    scores = ranker.scores(described)
    return Ranked(jobs, scores, np.zeros_like(scores), described).take(np.argsort(-scores, kind="stable"))

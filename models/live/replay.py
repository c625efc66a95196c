"""Replays a run's log. Each user's first positive event on a job becomes a request, made just before it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jobrec.models.live.board import IS_POSITIVE, Board
from jobrec.models.live.lists import ruled_out
from jobrec.models.live.request import ANY_JOB, JobFilter, Request
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import Fold, posting_dates
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.rulebook import Rules


@dataclass(frozen=True)
class Choices:
    """Who chose which job, and when. In time order."""

    users: Array
    jobs: Array
    times: Array
    gains: Array  # The weight of the pair's heaviest event, such as the application that followed a click.

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Array | slice) -> Choices:
        return Choices(self.users[rows], self.jobs[rows], self.times[rows], self.gains[rows])

    def between(self, start: int, end: int) -> Choices:
        return self.take(slice(*self.times.searchsorted([start, end])))

    def at_most(self, count: int, random: np.random.Generator) -> Choices:
        return self.take(np.sort(random.permutation(len(self))[:count]))


class Replay:
    def __init__(self, dataset: Dataset, timeline: Timeline, rules: Rules) -> None:
        self.dataset, self.timeline = dataset, timeline
        whole = Fold.of(dataset, timeline, "final")
        whole = replace(whole, users=replace(whole.users, impressions=dataset.impressions))
        # `active` flags describe only the time of the export, so here every user and job counts as active.
        opens, everyone = posting_dates(dataset.created, dataset.by_job), np.ones(len(whole.users), bool)
        jobs = Availability(opens, dataset.closes, np.ones(len(opens), bool), rules.jobs.blocked, rules.max_age_days)
        self.board = Board(whole, dataset.vocabulary, rules, jobs, everyone)
        if dataset.jobs_from_events:  # Until its first event, a posting is in the data only because it will get one.
            first_seen = posting_dates(np.full(len(opens), np.nan), dataset.by_job)
            self.board.listed_from = np.fmax(self.board.listed_from, first_seen)
        self.board.listed_from += 1  # A job that goes up in a request's own second is not known to it.
        self.choices = self._choices(whole)

    def choices_in(self, fold: str) -> Choices:
        """Those of the horizon after a fold's cutoff, up to the next fold's."""
        timeline, start = self.timeline, self.timeline.cutoffs[fold]
        end = min(start + timeline.horizon, *(cutoff for cutoff in timeline.cutoffs.values() if cutoff > start))
        return self.choices.between(start, end)

    def requests(self, choices: Choices) -> Iterator[tuple[Request, JobFilter, int, float]]:
        """With the chosen job and its gain. A choice that the rules would have forbidden is skipped."""
        board = self.board
        for user, job, moment, gain in zip(*(own.tolist() for own in vars(choices).values()), strict=True):
            request, attributes = Request.of(board, user, moment), board.users.attributes.take(np.array([user]))
            excluded = ruled_out(board, request.events, board.impressions.row(user, moment))
            rules = JobFilter.of(board, moment, request.attributes(attributes), excluded, ANY_JOB)
            if rules.allows(np.array([job]))[0]:
                yield request, rules, job, gain

    def _choices(self, whole: Fold) -> Choices:
        events, board = whole.users.events, self.board
        users, entries = events.entries()
        jobs, times = events.other[entries], events.time[entries]
        _, first, pair = np.unique(users.astype(np.int64) << 32 | jobs, return_index=True, return_inverse=True)
        # An event counts only in its own fold, or the test fold's would reach the ranker that is tested on them.
        folds, gains = np.searchsorted(list(self.timeline.cutoffs.values()), times, "right"), np.zeros(len(times))
        np.maximum.at(gains, first[pair], whole.event_weights[events.kind[entries]] * (folds == folds[first[pair]]))
        first = first[gains[first] > 0]
        first = first[IS_POSITIVE[events.kind[entries[first]]] & ~board.users.attributes.blocked[users[first]]]
        first = first[
            (board.listed_from[jobs[first]] <= times[first]) & (times[first] <= board.listed_until[jobs[first]])
        ]
        return Choices(users, jobs, times, gains).take(first[np.argsort(times[first], kind="stable")])

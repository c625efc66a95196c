"""Why each job is in a live list: its score by kind of feature, and a clause for each part that has a true one."""

from __future__ import annotations

import numpy as np

from jobrec.models.explain.explainer import NO_REASON
from jobrec.models.explain.words import NEAR_KM
from jobrec.models.live.board import IS_POSITIVE
from jobrec.models.live.features import (
    AGE,
    KINDS,
    KM_FROM_LAST,
    KM_FROM_PROFILE,
    RARITY,
    SESSION_SECONDS,
    SHOWN,
    Feature,
    Kind,
)
from jobrec.models.live.lists import Ranked
from jobrec.models.live.ranker import LiveRanker
from jobrec.models.live.request import Request
from jobrec.models.live.statistics import JOB_EVENTS
from jobrec.models.live.timelines import MAX_TIME, unpack
from jobrec.models.live.wording import ALIKE, SAME, Wording
from jobrec.pipeline.names import DAY

LABELS: dict[Kind, str] = {
    "counts": "recent interest in the job",
    "age": "the job's age",
    "content": "likeness to the user's jobs",
    "profile": "match with the profile",
    "knn": "what similar users chose",
    "fm": "factorization machine",
    "habits": "the user's habits",
    "place": "distance",
    "impressions": "earlier impressions",
}
BASE = "any candidate"
# These hold for everyone, so they are worth saying whether or not they lifted this job above the others.
IMPERSONAL = ("counts", "age")
POPULAR_USERS, COMPARED_EVENTS = 3, 50


class Reasons:
    def __init__(self, wording: Wording, request: Request, ranker: LiveRanker, ranked: Ranked) -> None:
        self.wording, self.request, self.ranked = wording, request, ranked
        self.parts, base = ranker.contributions(ranked.described)
        self.base = base + ranked.shifts
        self._terms, self._met = set(request.profile_terms.tolist()), set(request.met.tolist())
        self._neighbours = set(request.interests.neighbours.rows.tolist())
        self._like = self._likes()

    def sentences(self) -> list[str]:
        """For each job, the clauses of its two strongest parts. Personal parts come first."""
        strength = np.where([kind in IMPERSONAL for kind in KINDS], 1e-6, self.parts)
        found = []
        for entry, order in enumerate(np.argsort(-strength, axis=1, kind="stable").tolist()):
            clauses = self._seen(entry)
            for part in order:
                if clauses and (len(clauses) > 1 or strength[entry, part] <= 0):
                    break
                said = clauses[0].split()[:2] if clauses else None  # Such as "same area".
                clauses += [own for own in self.clauses(entry, KINDS[part]) if own.split()[:2] != said]
            found.append("; ".join(clauses[:2]) or NO_REASON)
        return found

    def clauses(self, entry: int, kind: Kind) -> list[str]:
        job, clause = int(self.ranked.jobs[entry]), None
        match kind:
            case "content":
                return self._like[entry]
            case "profile":
                clause = self.wording.profile(job, self._terms, "your") if self._terms else None
            case "knn":
                clause = "chosen by people like you" if len(self._choosers(job) & self._neighbours) > 1 else None
            case "counts":
                clause = self._popular(job)
            case "age":
                clause = self._recent(entry, job)
            case "impressions":
                clause = "you were shown it before" if self._value(entry, SHOWN[0]) > 0 else None
            case "place":
                clause = self._near(entry)
        return [clause] if clause else []

    def _value(self, entry: int, feature: Feature) -> float:
        return float(self.ranked.described.column(feature)[entry])

    def _seen(self, entry: int) -> list[str]:
        if (job := int(self.ranked.jobs[entry])) not in self._met:
            return []
        _, jobs, kinds = unpack(self.request.events)
        return [f"you {self.wording.words.verbs[kinds[jobs == job][-1]]} it before"]

    def _likes(self) -> list[list[str]]:
        """For each job, what it shares with the closest of the user's latest jobs."""
        wording, jobs, (_, past, kinds) = self.wording, self.ranked.jobs, self.request.history
        past, words = past[:COMPARED_EVENTS], wording.words
        if not len(past) or not words.names:
            return [[] for _ in jobs]
        cosines = wording.cosines(jobs, past) * (past[:, None] != jobs)[:, :, None]
        cosines *= cosines >= np.where(wording.is_wordy, ALIKE, SAME)
        closest = cosines.sum(axis=2).argmax(axis=0)  # Of equals, the latest.
        shared, fields = cosines[closest, np.arange(len(jobs))] > 0, wording.board.lexicon.fields["items"]
        # "Like X" names a title, so with a title field it is the titles that must be alike.
        are_alike = shared[:, words.title_field] if words.title_field >= 0 else (shared & wording.is_wordy).any(axis=1)
        rarity = np.column_stack([self.ranked.described.column(RARITY._replace(field=own.name)) for own in fields])
        rarity *= shared & ~wording.is_wordy
        found = []
        for event, is_alike, rarest, has_equal in zip(
            closest, are_alike, rarity.argmax(axis=1), rarity.max(axis=1) > 0, strict=True
        ):
            verb = words.verbs[kinds[event]]
            if is_alike:
                found.append(
                    [f"like {wording.title(int(past[event]))}, which you {verb}", words.same(rarest)][: 1 + has_equal]
                )
            else:
                found.append([f"{wording.same_as(rarest)} a job you {verb}"] if has_equal else [])
        return found

    def _choosers(self, job: int, since: int = -MAX_TIME) -> set[int]:
        """The latest of the other users who chose it."""
        times, users, kinds = unpack(self.request.board.jobs.events.row(job, self.request.moment)[-JOB_EVENTS:])
        return set(users[IS_POSITIVE[kinds] & (times >= since)].tolist()) - {self.request.user}

    def _popular(self, job: int) -> str | None:
        for days, clause in ((1, "popular right now"), (14, "popular lately")):
            if len(self._choosers(job, self.request.moment - days * DAY)) >= POPULAR_USERS:
                return clause
        return None

    def _recent(self, entry: int, job: int) -> str | None:
        age, times = self._value(entry, AGE), self.request.history[0]
        if np.isnan(self.request.board.opens[job]) or age > 7 * DAY:
            return None
        if len(times) and SESSION_SECONDS < self.request.moment - times[0] > age:
            return "new since your last visit"
        return "posted in the last day" if age < DAY else "newly posted"

    def _near(self, entry: int) -> str | None:
        if KM_FROM_PROFILE not in self.ranked.described.features:
            return None
        if (km := self._value(entry, KM_FROM_PROFILE)) <= NEAR_KM:
            return f"{round(km)} km from you"
        return "near the last job you looked at" if self._value(entry, KM_FROM_LAST) <= NEAR_KM else None

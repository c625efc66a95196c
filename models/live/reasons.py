"""Why each job is in a live list: its score by kind of feature, and a clause for each part that has a true one."""

from __future__ import annotations

import numpy as np

from jobrec.models.explain import kernels
from jobrec.models.explain.words import (
    ALIKE,
    CLOSE_KM,
    IS_CHOICE,
    NEAR_KM,
    NO_REASON,
    POPULAR_USERS,
    RECENT_DAYS,
    RELATED,
    SEVERAL,
)
from jobrec.models.live.features import (
    AGE,
    KINDS,
    KM_FROM_LAST,
    KM_FROM_PROFILE,
    SESSION_SECONDS,
    Feature,
    Kind,
)
from jobrec.models.live.lists import Ranked
from jobrec.models.live.ranker import LiveRanker
from jobrec.models.live.request import Request
from jobrec.models.live.statistics import JOB_EVENTS
from jobrec.models.live.timelines import MAX_TIME, unpack
from jobrec.models.live.wording import Wording
from jobrec.pipeline.data.history import EventArrays
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import F32, I32, I64
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import CsrArrays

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
# Such a part is worded even if it did not lift this job above the others, after those that did and in this order.
ALWAYS: tuple[Kind, ...] = ("content", "profile", "place", "counts", "age")
IMPERSONAL = ("counts", "age")
COMPARED_EVENTS = 50


class Reasons:
    def __init__(self, wording: Wording, request: Request, ranker: LiveRanker, ranked: Ranked) -> None:
        self.wording, self.request, self.ranked = wording, request, ranked
        self.parts, base = ranker.contributions(ranked.described)
        self.base = base + ranked.shifts
        self._terms, self._met = set(request.profile_terms.tolist()), set(request.met.tolist())
        self._neighbours = set(request.interests.neighbours.rows.tolist())
        self._like = self._likes()

    def sentences(self) -> list[str]:
        """For each job, the clauses of its two strongest parts, on different topics. Personal parts come first."""
        floors = [1e-6 / (1 + ALWAYS.index(kind)) if kind in ALWAYS else -np.inf for kind in KINDS]
        strength = np.maximum(self.parts * [kind not in IMPERSONAL for kind in KINDS], floors)
        found = []
        for entry, order in enumerate(np.argsort(-strength, axis=1, kind="stable").tolist()):
            clauses = self._seen(entry)
            for part in order:
                if clauses and (len(clauses) > 1 or strength[entry, part] <= 0):
                    break
                for topic, clause in self._by_topic(entry, KINDS[part]).items():
                    clauses.setdefault(topic, clause)
            found.append("; ".join(list(clauses.values())[:2]) or NO_REASON)
        return found

    def clauses(self, entry: int, kind: Kind) -> list[str]:
        return list(self._by_topic(entry, kind).values())[:2]

    def _by_topic(self, entry: int, kind: Kind) -> dict[str, str]:
        job, clause = int(self.ranked.jobs[entry]), None
        match kind:
            case "content" if job not in self._met:
                return self._like[entry]
            case "profile":
                return self.wording.profile(job, self._terms, "your") if self._terms else {}
            case "knn" if job not in self._met:  # Otherwise its own choosers would be the people like the user.
                clause = "chosen by people like you" if len(self._choosers(job) & self._neighbours) >= SEVERAL else None
            case "counts":
                clause = self._popular(job)
            case "age":
                clause = self._recent(entry, job)
            case "place" if self.request.board.is_remote[job]:  # Its distance features are set to zero.
                clause = None if self.wording.words.is_mostly_remote else "remote"
            case "place":
                clause = self._near(entry)
        return {kind: clause} if clause else {}

    def _value(self, entry: int, feature: Feature) -> float:
        return float(self.ranked.described.column(feature)[entry])

    def _seen(self, entry: int) -> dict[str, str]:
        if (job := int(self.ranked.jobs[entry])) not in self._met:
            return {}
        _, jobs, kinds = unpack(self.request.events)
        kind = kinds[jobs == job][-1]
        return {} if kind == Event.delete else {"seen": f"you {self.wording.words.verbs[kind]} it before"}

    def _likes(self) -> list[dict[str, str]]:
        """For each job, what it shares with the user's latest jobs, by topic."""
        wording, words, jobs, (_, past, kinds) = (
            self.wording,
            self.wording.words,
            self.ranked.jobs,
            self.request.history,
        )
        found: list[dict[str, str]] = [{} for _ in jobs]
        if not len(past) or not len(jobs):
            return found
        past, kinds, evidence = past[:COMPARED_EVENTS][::-1], kinds[:COMPARED_EVENTS][::-1], wording.evidence
        compared, did = _Compared(wording, jobs, past), [f"you {words.verbs[kind]}" for kind in kinds]
        named, cosines, _ = compared.closest(words.like_field, evidence.content)
        named[cosines <= ALIKE] = -1
        for entry in np.flatnonzero(named >= 0).tolist():
            found[entry]["like"] = f"like {wording.title(int(past[named[entry]]))}, which {did[named[entry]]}"
        for position in (n for n, own in enumerate(words.subjects) if own.style == "words"):
            events, cosines, tokens = compared.closest(position, evidence.quotable)
            for entry in np.flatnonzero(cosines > RELATED).tolist():
                if "like" not in found[entry]:
                    word = wording.board.lexicon.word(tokens[entry])
                    found[entry]["like"] = f"mentions '{word}', like a job {did[events[entry]]}"
        for position in words.value_fields:
            events, subject = compared.closest(position, evidence.telling)[0], words.subjects[position]
            as_named = compared.closest(position, evidence.telling, only=named)[0]
            for entry in np.flatnonzero(events >= 0).tolist():
                # The short form needs the named job just before it, and so no other clause may come between them.
                is_short = as_named[entry] >= 0 and len(found[entry]) == 1
                clause = subject.shared("also") if is_short else subject.as_job(f"a job {did[events[entry]]}")
                found[entry].setdefault(wording.topic(position), clause)
        return found

    def _choosers(self, job: int, since: int = -MAX_TIME) -> set[int]:
        """The latest of the other users who chose it."""
        times, users, kinds = unpack(self.request.board.jobs.events.row(job, self.request.moment)[-JOB_EVENTS:])
        return set(users[IS_CHOICE[kinds] & (times >= since)].tolist()) - {self.request.user}

    def _popular(self, job: int) -> str | None:
        for days, clause in ((1, "popular right now"), (RECENT_DAYS, "popular lately")):
            if len(self._choosers(job, self.request.moment - days * DAY)) >= POPULAR_USERS:
                return clause
        return None

    def _recent(self, entry: int, job: int) -> str | None:
        age, times = self._value(entry, AGE), unpack(self.request.events[-1:])[0]
        if np.isnan(self.request.board.opens[job]) or age > 7 * DAY:
            return None
        if len(times) and SESSION_SECONDS < self.request.moment - times[0] > age:
            return "new since your last visit"
        return "posted in the last day" if age < DAY else "newly posted"

    def _near(self, entry: int) -> str | None:
        if KM_FROM_PROFILE not in self.ranked.described.features:
            return None
        if (km := self._value(entry, KM_FROM_PROFILE)) <= NEAR_KM:
            return f"{round(km)} km from you" if km >= 1 else "near you"
        _, past, kinds = self.request.history
        if self._value(entry, KM_FROM_LAST) <= CLOSE_KM and past[0] != self.ranked.jobs[entry]:
            return f"near a job you {self.wording.words.verbs[kinds[0]]}"
        return None


class _Compared:
    """Some jobs and one user's past jobs, oldest first, in the form that the batch's kernel takes."""

    def __init__(self, wording: Wording, jobs: I64, past: I64) -> None:
        rows, positions = np.unique(np.concatenate([jobs, past]), return_inverse=True)
        (owners, tokens), self.lexicon = wording.entries(rows), wording.board.lexicon
        self.tokens = CsrArrays(owners.searchsorted(np.arange(len(rows) + 1)), tokens, np.zeros(0, np.float32))
        self.jobs, self.past = np.split(positions.astype(np.int32), [len(jobs)])
        self.clicks, self.times = np.full(len(past), Event.click, np.int8), np.zeros(len(past), np.int64)

    def closest(self, field: int, weights: F32, only: I64 | None = None) -> tuple[I64, F32, I32]:
        """As `closest_event`. With `only`, each job is compared with that one event, or for -1 with none."""
        start, end = np.zeros(len(self.jobs), np.int64), np.full(len(self.jobs), len(self.past))
        if only is not None:
            start, end = np.maximum(only, 0), only + 1
        history = EventArrays(start, end, self.past, self.clicks, self.times, now=0)
        about = kernels.JobTokens(self.lexicon.field_of["items"], self.lexicon.term_of["items"], weights)
        pairs = kernels.JobPairs(np.arange(len(self.jobs), dtype=np.int32), self.jobs, self.jobs)
        return kernels.closest_event(history, self.tokens, self.tokens, about, field, pairs, scratch(len(weights)))

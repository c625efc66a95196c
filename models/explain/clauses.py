"""Words one part of a score as a clause, such as "like Barista, which you viewed", if a true one exists.

A model only says where to look. Each clause is then checked against the postings, the profile and the events.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.explain import kernels
from jobrec.models.explain.parts import Part
from jobrec.models.explain.words import (
    ALIKE,
    CLOSE_KM,
    IS_CHOICE,
    NEAR_KM,
    POPULAR_USERS,
    RECENT_DAYS,
    RELATED,
    SEVERAL,
    Template,
    Words,
)
from jobrec.models.recommenders.retrieval import Retrieval
from jobrec.pipeline.data.entities import Entities, users_and_jobs
from jobrec.pipeline.data.features import unit_vectors
from jobrec.pipeline.data.history import EventArrays, History
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import csr_arrays, entry_rows
from jobrec.pipeline.rules.matching import EARTH_KM

NO_CLAUSE = -1
# A reason has no two clauses on one topic, since they would say the same. Each field of the jobs is a further topic.
LIKE, PROFILE, PEOPLE, SEEN, PLACE, TIMING, POPULAR, FIRST_FIELD = range(8)


class Reason(NamedTuple):
    """A clause for each of some pairs. A single number applies to all of them."""

    template: Array  # Its position in `Clauses.templates`, or NO_CLAUSE.
    topic: Array | int
    text: Array | int = 0  # Its position in `Words.texts`.
    past_job: Array | int = -1  # The row of the job in the user's history that the clause is about,
    field: Array | int = -1  # and the field that the two jobs share.

    def otherwise(self, other: Reason) -> Reason:
        has_clause = self.template != NO_CLAUSE
        return Reason._make(np.where(has_clause, own, others) for own, others in zip(self, other, strict=True))

    def only(self, true: Array) -> Reason:
        return self._replace(template=np.where(true, self.template, NO_CLAUSE))

    @classmethod
    def blank(cls, *shape: int) -> Reason:
        """With no clauses, for `put` to fill."""
        return cls._make(np.full((len(cls._fields), *shape), NO_CLAUSE, np.int32))

    def put(self, positions: Array | tuple[Array, ...], other: Reason) -> Reason:
        """Overwrites the clauses at these positions."""
        for array, values in zip(self, other, strict=True):
            np.asarray(array)[positions] = values
        return self


class Pairs(NamedTuple):
    """The same pairs twice: by position among the users and the jobs, and among the queries and the pool."""

    user: I32
    job: I32
    query: I32
    entry: I32

    def take(self, positions: Array) -> Pairs:
        return Pairs._make(own[positions] for own in self)


Finder = Callable[[Pairs], Reason]


class Clauses:
    def __init__(self, words: Words, queries: Entities, pool: Entities) -> None:
        self.words, (self.users, self.jobs) = words, users_and_jobs(queries, pool)
        self.for_user = self.users is queries  # Otherwise an employer reads the reasons.
        self.you, self.your, self.object = ("you", "your", "you") if self.for_user else ("they", "their", "them")
        self.user_tokens, self.job_tokens = self.users.features.token_arrays, self.jobs.features.token_arrays
        self.templates: dict[Template, int] = {}
        self._tell_history: set[int] = set()

    def template(self, before: str, after: str = "") -> int:
        """Its position in `templates`, to which it is added if new."""
        return self.templates.setdefault(Template(before, after), len(self.templates))

    def of_part(self, part: Part, pairs: Pairs) -> Reason:
        match part.kind:
            case "history":
                return self._history(pairs, self.jobs.side.fields.index(part.subject))
            case "profile":
                return self._profile(pairs, self.jobs.side.fields.index(part.subject))
            case "seen":
                return self._seen(pairs)
            case "km_from_profile":
                return self._distance(pairs)
            case "km_from_history":
                return self._near(pairs)
            case "age":
                return self._recent(pairs)
            case "activity":
                return self.activity(pairs)
        return _none(pairs)

    def of_recommender(self, found: Retrieval, pairs: Pairs) -> Reason:
        model = found.recommender.model
        match model.explanation_kind:
            case "activity":
                return self.activity(pairs)
            case "recency":
                return self._recent(pairs)
            case "place":
                return self._place(pairs)
            case "interests":
                return self._by_field(
                    pairs, largest_terms(found.scorer, pairs.query, pairs.entry), self._history_or_profile
                )
            case "events":
                return self._seen(pairs)
            case "past jobs":
                rows = largest_terms(found.scorer, pairs.query, pairs.entry)
                return self._like(pairs).otherwise(self._chosen_with(pairs, rows))
            case "neighbours":
                return self._fellows(pairs)
            case "concepts":
                # If no other job in the history has the term, it came from this very job.
                by_term = self._by_field(pairs, self._largest_token(found.scorer, pairs), self._history)
                return by_term.otherwise(self._seen(pairs))
            case "profile terms":
                return self._by_field(pairs, self._largest_token(found.scorer, pairs), self._profile)
            case "profile":
                return self._by_field(pairs, self._shared(pairs, self.words.evidence.telling), self._profile)
            case "meaning":
                return _first(pairs, self._like, self._profile_words)
            case "factors":
                return self._taste(found, pairs)
        return _none(pairs)

    def facts(self) -> list[tuple[int, Finder]]:
        """With their topics: what completes a reason for which the strongest parts gave less than two clauses."""
        return [(SEEN, self._seen), (LIKE, self._like), (PROFILE, self._profile_words), (PLACE, self._place)]

    def without_history(self, reason: Reason) -> Reason:
        """Replaces a clause that would tell an employer what the user did."""
        tells, is_place = np.isin(reason.template, list(self._tell_history)), reason.topic == PLACE
        too_wide = [n for n, own in enumerate(self.words.subjects) if own.style == "flag" or own.name == "country"]
        area = self._where(tells & is_place & ~np.isin(reason.field, too_wide), "interested in this area", PLACE)
        fits = self._where(tells & ~np.asarray(is_place), f"fits {self.your} interests", LIKE)
        return reason.only(~tells).otherwise(area).otherwise(fits)

    def unless_seen(self, reason: Reason, pairs: Pairs) -> Reason:
        """A job that the user has acted on is said to be just that, and not to resemble another."""
        chosen = np.flatnonzero(np.isin(reason.template, list(self._tell_history)))
        if not len(chosen):
            return reason
        return _none(pairs).put(chosen, self._seen(pairs.take(chosen))).otherwise(reason)

    def shortened(self, first_past_job: Array, second: Reason, pairs: Pairs) -> Array:
        """After "like Barista", "same city as a job you viewed" is just "same city" if Barista's is the same too."""
        templates, fields = second.template.copy(), np.where(first_past_job >= 0, second.field, -1)
        for field in np.unique(fields[fields >= 0]).tolist():
            chosen = np.flatnonzero(fields == field)
            # Each pair gets a history of that one job, and is compared with it.
            each, past = np.arange(len(chosen)), first_past_job[chosen].astype(np.int32)
            history = EventArrays(each, each + 1, past, np.zeros(len(chosen), np.int8), 0 * each, now=0)
            alone = pairs.take(chosen)._replace(user=each.astype(np.int32))
            is_shared = self._closest(history, alone, field, self.words.evidence.telling)[0] >= 0
            templates[chosen[is_shared]] = self.template(self.words.subjects[field].shared("also"))
        return templates

    def _where(self, true: Array, clause: str, topic: int) -> Reason:
        return Reason(np.where(true, self.template(clause), NO_CLAUSE), topic)

    def _of_event(self, events: History, entries: Array, topic: int, wording: Callable[[str], Template]) -> Reason:
        """`wording` is given such words as "you viewed". An entry of -1 has no clause."""
        templates = [self.template(*wording(f"{self.you} {verb}")) for verb in self.words.verbs]
        self._tell_history.update(templates)
        chosen, rows, found = np.full(len(entries), NO_CLAUSE), np.full(len(entries), -1), entries >= 0
        chosen[found], rows[found] = np.take(templates, events.kind[entries[found]]), events.other[entries[found]]
        return Reason(chosen, topic, past_job=rows)

    def _by_field(self, pairs: Pairs, tokens: Array, find: Callable[[Pairs, int], Reason]) -> Reason:
        """The clause for each token's field. A score with no token, such as from parts of words, is the title's."""
        fields, reason = np.full(len(tokens), self.words.like_field), _none(pairs)
        fields[tokens >= 0] = self.words.field_of[tokens[tokens >= 0]]
        for field in np.unique(fields[fields >= 0]).tolist():
            chosen = np.flatnonzero(fields == field)
            reason.put(chosen, find(pairs.take(chosen), field))
        return reason

    def _topic(self, field: int) -> int:
        subjects = self.words.subjects
        return PLACE if subjects[field].is_place else FIRST_FIELD + subjects.index(subjects[field])

    def _job_pairs(self, pairs: Pairs) -> kernels.JobPairs:
        return kernels.JobPairs(pairs.user, pairs.job, self.jobs.rows[pairs.job].astype(np.int32))

    def _about(self, weights: F32) -> kernels.JobTokens:
        return kernels.JobTokens(self.words.field_of, self.words.jobs.side.term_of, weights)

    def _closest(self, history: EventArrays, pairs: Pairs, field: int, weights: F32) -> tuple[I64, F32, I32]:
        all_jobs, about, zeros = self.words.jobs.side.token_arrays, self._about(weights), scratch(len(weights))
        return kernels.closest_event(history, all_jobs, self.job_tokens, about, field, self._job_pairs(pairs), zeros)

    def _shared(self, pairs: Pairs, weights: F32, field: int = kernels.ANY_FIELD) -> I32:
        profiles = self.user_tokens, self.users.features.term_of
        return kernels.shared_token(*profiles, self.job_tokens, self._about(weights), field, pairs.user, pairs.job)

    def _largest_token(self, scorer: DotScorer, pairs: Pairs) -> I32:
        terms = largest_terms(scorer, pairs.query, pairs.entry)
        return kernels.token_with(self.job_tokens, self.words.jobs.side.term_of, pairs.job, terms)

    def _seen(self, pairs: Pairs) -> Reason:
        events = self.users.events
        entries = kernels.latest_event(events.arrays, pairs.user, self._job_pairs(pairs).job_rows)
        return self._of_event(events, entries, SEEN, lambda did: Template(f"{did} it before"))

    def _history(self, pairs: Pairs, field: int) -> Reason:
        subject = self.words.subjects[field]
        if subject.style == "words":
            return _first(pairs, self._like, partial(self._mention, field=field))
        return self._place(pairs) if subject.is_place else self._same_as_past(pairs, field)

    def _history_or_profile(self, pairs: Pairs, field: int) -> Reason:
        return _first(pairs, partial(self._history, field=field), partial(self._profile, field=field))

    def _like(self, pairs: Pairs) -> Reason:
        events, words = self.users.events, self.words
        entries, cosines, _ = self._closest(events.arrays, pairs, words.like_field, words.evidence.content)
        reason = self._of_event(events, entries, LIKE, lambda did: Template("like ", f", which {did}"))
        return reason._replace(text=words.title(np.asarray(reason.past_job))).only(cosines > ALIKE)

    def _mention(self, pairs: Pairs, field: int) -> Reason:
        events = self.users.events
        entries, cosines, tokens = self._closest(events.arrays, pairs, field, self.words.evidence.quotable)
        reason = self._of_event(events, entries, LIKE, lambda did: Template("mentions '", f"', like a job {did}"))
        return reason._replace(text=self.words.token(tokens), past_job=-1).only(cosines > RELATED)

    def _same_as_past(self, pairs: Pairs, field: int) -> Reason:
        events, subject = self.users.events, self.words.subjects[field]
        entries = self._closest(events.arrays, pairs, field, self.words.evidence.telling)[0]
        reason = self._of_event(
            events, entries, self._topic(field), lambda did: Template(subject.as_job(f"a job {did}"))
        )
        return reason._replace(field=field)

    def _profile(self, pairs: Pairs, field: int) -> Reason:
        subject = self.words.subjects[field]
        if subject.style == "words":
            return _first(pairs, partial(self._profile_words, field=field), partial(self._keywords, field=field))
        return self._place(pairs) if subject.is_place else self._same_as_profile(pairs, field)

    def _profile_words(self, pairs: Pairs, field: int = kernels.ANY_FIELD) -> Reason:
        tokens = self._shared(pairs, self.words.evidence.quotable, field)
        template = np.where(tokens >= 0, self.template(f"{self.your} profile mentions '", "'"), NO_CLAUSE)
        return Reason(template, PROFILE, self.words.token(tokens))

    def _keywords(self, pairs: Pairs, field: int) -> Reason:
        """For what cannot be quoted: codes, and text without spaces."""
        is_shared = self._shared(pairs, self.words.evidence.telling, field) >= 0
        return self._where(is_shared, f"shares keywords with {self.your} profile", PROFILE)

    def _same_as_profile(self, pairs: Pairs, field: int) -> Reason:
        is_same = self._shared(pairs, self.words.evidence.telling, field) >= 0
        if field in self.words.city_fields and is_same.any():
            profiles = self.users.features.tokens[pairs.user[is_same]]
            is_city = self.words.is_regional_city[self.users.features.term_of[profiles.indices]]
            is_same[is_same] = np.bincount(entry_rows(profiles), is_city) <= 1
        return self._where(is_same, self.words.subjects[field].as_profile(self.your), self._topic(field))

    def _place(self, pairs: Pairs) -> Reason:
        """The narrowest place that the job shares with the profile or the history."""
        finders: list[Finder] = []
        for field in self.words.place_fields:
            if self.words.kinds[field] == "coordinates":
                finders += [self._distance, self._near]
            else:
                finders += [partial(self._same_as_profile, field=field), partial(self._same_as_past, field=field)]
        return _first(pairs, *finders, self._remote)

    def _remote(self, pairs: Pairs) -> Reason:
        if not self.for_user or not self.words.is_remote.any() or self.words.is_mostly_remote:
            return _none(pairs)
        return self._where(self.jobs.features.tokens[pairs.job] @ self.words.is_remote > 0, "remote", PLACE)

    def _distance(self, pairs: Pairs) -> Reason:
        homes, places = self.users.features.places[pairs.user], self.jobs.features.places[pairs.job]
        km = EARTH_KM * np.arccos((unit_vectors(homes) * unit_vectors(places)).sum(axis=1).clip(-1, 1))
        template = np.where(km <= NEAR_KM, self.template("", f" km from {self.object}"), NO_CLAUSE)
        exact = Reason(template, PLACE, self.words.distance(np.nan_to_num(km)))
        # Both are often just a town's centre, so "0 km" would claim too much.
        return self._where(km < 1, f"near {self.object}", PLACE).otherwise(exact)

    def _near(self, pairs: Pairs) -> Reason:
        events, places = self.users.events, (self.words.jobs.side.places, self.jobs.features.places)
        entries = kernels.nearby_event(events.arrays, *places, self._job_pairs(pairs), float(CLOSE_KM))
        return self._of_event(events, entries, PLACE, lambda did: Template(f"near a job {did}"))

    def _have_fellows(self, events: History, pairs: Pairs, user_rows: Array) -> Array:
        by_job, zeros = self.words.jobs.events, scratch(self.words.jobs.events.width)
        return kernels.fellow_choosers(
            events.arrays, by_job.arrays, IS_CHOICE, self._job_pairs(pairs), user_rows.astype(np.int32), SEVERAL, zeros
        )

    def _fellows(self, pairs: Pairs) -> Reason:
        true = self._have_fellows(self.users.events, pairs, self.users.rows[pairs.user])
        return self._where(true, f"chosen by people like {self.object}", PEOPLE)

    def _chosen_with(self, pairs: Pairs, past_jobs: I32) -> Reason:
        events = self.users.events
        entries = kernels.latest_event(events.arrays, pairs.user, past_jobs)
        just_that = replace(events, start=entries.clip(0), end=entries + 1)
        each = pairs._replace(user=np.arange(len(entries), dtype=np.int32))
        reason = self._of_event(
            events, entries, PEOPLE, lambda did: Template("chosen by people who chose ", f", which {did}")
        )
        true = self._have_fellows(just_that, each, self.users.rows[pairs.user])
        return reason._replace(text=self.words.title(past_jobs)).only(true)

    def _taste(self, found: Retrieval, pairs: Pairs) -> Reason:
        """Starts from the job's token that adds most for this user, if their own history or profile explains it."""
        tokens = np.full(len(pairs.job), -1, np.int32)
        if (token_rows := found.recommender.token_rows) is not None:
            user_rows = found.scorer.queries if self.for_user else found.scorer.pool
            tokens = kernels.favourite_token(user_rows, token_rows, self.job_tokens, pairs.user, pairs.job)
        reason = self._by_field(pairs, tokens, self._history_or_profile)
        lacking = np.flatnonzero(reason.template == NO_CLAUSE)
        return reason.put(lacking, self._fellows(pairs.take(lacking)))

    def _recent(self, pairs: Pairs) -> Reason:
        if not self.for_user:
            return self.activity(pairs)
        return self._where(self.jobs.posted[pairs.job] > self.jobs.events.now - 7 * DAY, "newly posted", TIMING)

    def activity(self, pairs: Pairs) -> Reason:
        events = (self.jobs if self.for_user else self.users).events.take(pairs.entry)
        lately = events.since(events.now - RECENT_DAYS * DAY).arrays
        if not self.for_user:
            return self._where(kernels.has_choosers(lately, IS_CHOICE, 1), "active lately", POPULAR)
        is_popular = kernels.has_choosers(lately, IS_CHOICE, POPULAR_USERS)
        return self._where(is_popular, "popular lately", POPULAR).otherwise(self._recent(pairs))


def largest_terms(scorer: DotScorer, queries: I32, pool: I32) -> I32:
    return kernels.largest_terms(csr_arrays(scorer.queries), csr_arrays(scorer.pool), queries, pool)


def _first(pairs: Pairs, *finders: Finder) -> Reason:
    """For each pair, the clause of the first finder that has one."""
    reason = _none(pairs)
    for find in finders:
        if len(lacking := np.flatnonzero(reason.template == NO_CLAUSE)):
            reason.put(lacking, find(pairs.take(lacking)))
    return reason


def _none(pairs: Pairs) -> Reason:
    return Reason.blank(len(pairs.job))

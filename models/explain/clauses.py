"""Words one part of a score as a clause, such as "like Barista, which you viewed", if a true one exists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.explain import kernels
from jobrec.models.explain.parts import Part
from jobrec.models.explain.words import NEAR_KM, Template, Words
from jobrec.models.ranker.builder import ACTIVE_AT_HOUR, KM_FROM_HISTORY, KM_FROM_PROFILE
from jobrec.models.ranker.entity_features import TARGET_ENCODING
from jobrec.models.ranker.features import Feature
from jobrec.models.recommenders.retrieval import Retrieval
from jobrec.pipeline.data.entities import Entities, users_and_jobs
from jobrec.pipeline.data.history import EventArrays, History
from jobrec.pipeline.names import DAY, HistoryName
from jobrec.pipeline.numeric.arrays import I32, I64, Array
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import csr_arrays

NO_CLAUSE = -1
# A reason has no two clauses on one topic, since they would say the same. Each field of the jobs is a further topic.
LIKE, PEOPLE, SEEN, PLACE, TIMING, POPULAR, FIRST_FIELD = range(7)
RECENT_DAYS, POPULAR_EVENTS = 14, 3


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


@dataclass(frozen=True)
class Pairs:
    """The same pairs twice: by position among the users and the jobs, and among the queries and the pool."""

    user: I32
    job: I32
    query: I32
    entry: I32
    feature: Callable[[Feature], Array]  # The ranker's values for them.


class Clauses:
    def __init__(self, words: Words, queries: Entities, pool: Entities) -> None:
        self.words, (self.users, self.jobs) = words, users_and_jobs(queries, pool)
        self.for_user = self.users is queries  # Otherwise an employer reads the reasons.
        self.you, self.your, self.object = ("you", "your", "you") if self.for_user else ("they", "their", "them")
        self.user_tokens, self.job_tokens = self.users.features.token_arrays, self.jobs.features.token_arrays
        self.about_tokens = kernels.JobTokens(words.field_of, words.term_of, words.idf)
        self.templates: dict[Template, int] = {}

    def template(self, before: str, after: str = "") -> int:
        """Its position in `templates`, to which it is added if new."""
        return self.templates.setdefault(Template(before, after), len(self.templates))

    def of_part(self, part: Part, pairs: Pairs) -> Reason:
        field = self.jobs.side.fields.index(part.subject) if part.kind in ("history", "profile", "appeal") else 0
        match part.kind:
            case "history":
                return self._history(pairs, np.full(len(pairs.job), field, np.int32))
            case "profile":
                return self._profile(self._shared_token(pairs, field))
            case "appeal":
                is_popular = pairs.feature(TARGET_ENCODING.of(part.subject)) > 0
                return self._where(is_popular, f"{self._its(field)} draws interest", POPULAR)
            case "seen":
                return self._seen(pairs, "events")
            case "shown":
                return self._seen(pairs, "impressions")
            case "km_from_profile":
                km = pairs.feature(KM_FROM_PROFILE)
                template = np.where(_is_near(km), self.template("", f" km from {self.object}"), NO_CLAUSE)
                return Reason(template, PLACE, self.words.distance(km))
            case "km_from_history":
                return self._where(
                    _is_near(pairs.feature(KM_FROM_HISTORY)), f"near the jobs {self.you} looked at", PLACE
                )
            case "routine":
                is_usual = pairs.feature(ACTIVE_AT_HOUR) > 1.5 / 24
                return self._where(is_usual, f"posted at a time of day when {self.you} have been active", TIMING)
            case "age":
                return self._recent(pairs)
            case "activity":
                return self._active(pairs)
        return _none(pairs)

    def of_recommender(self, found: Retrieval, pairs: Pairs) -> Reason:
        model = found.recommender.model
        match model.explanation_kind:
            case "activity":
                return self._active(pairs)
            case "recency":
                return self._recent(pairs)
            case "events" | "impressions":
                return self._seen(pairs, model.explanation_kind)
            case "past jobs":
                rows = largest_terms(found.scorer, pairs.query, pairs.entry)
                events = self.users.history(model.settings.jobs_from)
                return self._like(events, kernels.latest_event(events.arrays, pairs.user, rows))
            case "neighbours":
                verb = "chosen by" if model.settings.jobs_from == "events" else "shown to"
                has_neighbour = largest_terms(found.scorer, pairs.query, pairs.entry) >= 0
                return self._where(has_neighbour, f"{verb} people like {self.object}", PEOPLE)
            case "concepts":
                token = self._largest_token(found.scorer, pairs)
                # If no other job in the history has the term, it came from this very job.
                return self._history(pairs, self._fields(token)).otherwise(self._seen(pairs, "events"))
            case "profile terms":
                return self._profile(self._largest_token(found.scorer, pairs))
            case "profile":
                return self._profile(self._shared_token(pairs, kernels.ANY_FIELD))
            case "factors":
                return self._taste(found, pairs)
            case "nothing to name" | "place" | "interests":
                return _none(pairs)

    def without_history(self, reason: Reason) -> Reason:
        """Replaces a clause that would tell an employer what the user did."""
        return self._where(reason.template != NO_CLAUSE, f"fits {self.your} interests", LIKE)

    def shortened(self, first_past_job: Array, second: Reason, pairs: Pairs) -> Array:
        """After "like Barista", "same city as a job you viewed" is just "same city" if Barista's is the same too."""
        templates, fields = second.template.copy(), np.asarray(second.field)
        chosen = np.flatnonzero((first_past_job >= 0) & (np.asarray(second.past_job) >= 0) & (fields >= 0))
        if len(chosen):
            # Each pair gets a history of that one job, and is compared with it.
            each, past = np.arange(len(chosen)), first_past_job[chosen].astype(np.int32)
            history = EventArrays(each, each + 1, past, np.zeros(len(chosen), np.int8), 0 * each, now=0)
            shared = self._closest(history, fields[chosen], each.astype(np.int32), pairs.job[chosen]) >= 0
            templates[chosen[shared]] = self._by_field(self.words.same)[fields[chosen[shared]]]
        return templates

    def _where(self, true: Array, clause: str, topic: int) -> Reason:
        return Reason(np.where(true, self.template(clause), NO_CLAUSE), topic)

    def _by_field(self, clause: Callable[[int], str]) -> Array:
        """A template for each field, and NO_CLAUSE at the end, for field -1."""
        return np.array([*(self.template(clause(field)) for field in range(len(self.words.names))), NO_CLAUSE])

    def _by_event(self, templates: Sequence[int], events: History, entries: Array) -> Array:
        """For each entry of the history, the template of its event type. An entry of -1 has none."""
        chosen, found = np.full(len(entries), NO_CLAUSE), entries >= 0
        chosen[found] = np.take(templates, events.kind[entries[found]])
        return chosen

    def _fields(self, tokens: Array) -> I32:
        fields = np.full(len(tokens), -1, np.int32)
        fields[tokens >= 0] = self.words.field_of[tokens[tokens >= 0]]
        return fields

    def _topics(self, fields: Array) -> Array:
        return np.where(np.append(self.words.is_place, False)[fields], PLACE, FIRST_FIELD + fields)

    def _same_as(self, field: int) -> str:
        return self.words.same(field) + (" to" if self.words.kinds[field] == "number" else " as")

    def _its(self, field: int) -> str:
        return "its area" if self.words.kinds[field] == "coordinates" else f"its {self.words.names[field]}"

    def _seen(self, pairs: Pairs, history: HistoryName) -> Reason:
        events = self.users.history(history)
        entries = kernels.latest_event(events.arrays, pairs.user, self.jobs.rows[pairs.job].astype(np.int32))
        templates = [self.template(f"{self.you} {verb} it before") for verb in self.words.verbs]
        return Reason(self._by_event(templates, events, entries), SEEN)

    def _like(self, events: History, entries: Array) -> Reason:
        rows = np.full(len(entries), -1)
        rows[entries >= 0] = events.other[entries[entries >= 0]]
        templates = [self.template("like ", f", which {self.you} {verb}") for verb in self.words.verbs]
        return Reason(self._by_event(templates, events, entries), LIKE, self.words.title(rows), rows)

    def _closest(self, history: EventArrays, fields: Array, users: I32, jobs: I32) -> I64:
        pairs = kernels.FieldPairs(users, jobs, self.jobs.rows[jobs].astype(np.int32), fields.astype(np.int32))
        zeros = scratch(len(self.words.idf))
        return kernels.closest_event(history, self.words.tokens, self.job_tokens, self.about_tokens, pairs, zeros)

    def _history(self, pairs: Pairs, fields: I32) -> Reason:
        events, words = self.users.events, self.words
        entries = self._closest(events.arrays, fields, pairs.user, pairs.job)
        like, templates = self._like(events, entries), np.full(len(fields), NO_CLAUSE)
        wordy = words.are_wordy(fields) | (fields == words.title_field)
        for field in np.unique(fields[~wordy & (entries >= 0)]):
            by_verb = [self.template(f"{self._same_as(field)} a job {self.you} {verb}") for verb in words.verbs]
            templates[fields == field] = self._by_event(by_verb, events, entries[fields == field])
        templates, topics = np.where(wordy, like.template, templates), np.where(wordy, LIKE, self._topics(fields))
        return Reason(templates, topics, wordy * like.text, like.past_job, np.where(wordy, -1, fields))

    def _largest_token(self, scorer: DotScorer, pairs: Pairs) -> I32:
        terms = largest_terms(scorer, pairs.query, pairs.entry)
        return kernels.token_with(self.job_tokens, self.words.term_of, pairs.job, terms)

    def _shared_token(self, pairs: Pairs, field: int) -> I32:
        term_of = self.users.features.term_of
        return kernels.shared_token(
            self.user_tokens, term_of, self.job_tokens, self.about_tokens, field, pairs.user, pairs.job
        )

    def _of_token(self, tokens: Array, opening: str, unquoted: Callable[[int], str]) -> Reason:
        """A word is quoted after `opening`. Any other token gets its field's clause."""
        fields, is_quoted = self._fields(tokens), self.words.are_quotable(tokens)
        templates = np.where(is_quoted, self.template(f"{opening} '", "'"), self._by_field(unquoted)[fields])
        templates[self.words.are_wordy(fields) & ~is_quoted] = NO_CLAUSE
        return Reason(templates, self._topics(fields), is_quoted * self.words.token(tokens))

    def _profile(self, tokens: Array) -> Reason:
        profile = f"{self.your} profile"
        return self._of_token(tokens, f"{profile} mentions", lambda field: f"{self._same_as(field)} {profile}")

    def _taste(self, found: Retrieval, pairs: Pairs) -> Reason:
        tokens = np.full(len(pairs.job), -1, np.int32)
        if (token_rows := found.recommender.token_rows) is not None:
            user_rows = found.scorer.queries if self.for_user else found.scorer.pool
            tokens = kernels.favourite_token(user_rows, token_rows, self.job_tokens, pairs.user, pairs.job)
        people = f"people like {self.object} go for"
        reason = self._of_token(tokens, people, lambda field: f"{people} {self._its(field)}")
        # Without such a token, the score comes from the job's id, which was learned from who chose it.
        was_chosen = self.jobs.events.take(pairs.job).sizes > 0
        reason = reason.otherwise(self._where(was_chosen, f"chosen by people like {self.object}", PEOPLE))
        # "People like you" would be untrue of a user with neither events nor a profile.
        starts = self.user_tokens.starts
        known = (self.users.events.take(pairs.user).sizes > 0) | (starts[pairs.user + 1] > starts[pairs.user])
        return reason._replace(template=np.where(known, reason.template, NO_CLAUSE))

    def _recent(self, pairs: Pairs) -> Reason:
        if not self.for_user:
            return self._active(pairs)
        return self._where(self.jobs.posted[pairs.job] > self.jobs.events.now - 7 * DAY, "newly posted", TIMING)

    def _active(self, pairs: Pairs) -> Reason:
        events = (self.jobs if self.for_user else self.users).events.take(pairs.entry)
        count = events.since(events.now - RECENT_DAYS * DAY).totals()
        if not self.for_user:
            return self._where(count > 0, "active lately", POPULAR)
        return self._where(count >= POPULAR_EVENTS, "popular lately", POPULAR).otherwise(self._recent(pairs))


def largest_terms(scorer: DotScorer, queries: I32, pool: I32) -> I32:
    return kernels.largest_terms(csr_arrays(scorer.queries), csr_arrays(scorer.pool), queries, pool)


def _is_near(km: Array) -> Array:
    return np.asarray((km >= 0) & (km <= NEAR_KM))


def _none(pairs: Pairs) -> Reason:
    return Reason(np.full(len(pairs.job), NO_CLAUSE), NO_CLAUSE)

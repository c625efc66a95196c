"""What can truly be said of a pair on behalf of one part of its score. Where nothing can, the part stays silent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.explain import kernels
from jobrec.models.explain.parts import Part
from jobrec.models.explain.words import NEAR_KM, Words
from jobrec.models.serving.route import Member
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.numeric.arrays import I8, I32, I64, Array
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import parts

SILENT = -1
# Two clauses on one topic would say the same. Each field of the postings is a further topic.
LIKE, PEOPLE, SEEN, PLACE, TIMING, POPULAR, FIRST_FIELD = range(7)
# The themes of parts, and the grounds of models, whose clauses tell what a user did.
HISTORY_THEMES = ("history", "seen", "shown", "km_from_history")
HISTORY_GROUNDS = ("events", "impressions", "past jobs", "concepts")
RECENT_DAYS, POPULAR_EVENTS = 14, 3


@dataclass(frozen=True)
class Reason:
    """A clause for each of some pairs. A number stands for all of them."""

    template: Array  # Its place in `Clauses.templates`, or SILENT.
    topic: Array | int
    text: Array | int = 0  # Its place in `Words.texts`.
    past_job: Array | int = -1  # The row of the job in the user's history that the clause rests on,
    field: Array | int = -1  # and the field that the two jobs share.

    def otherwise(self, other: Reason) -> Reason:
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return Reason(*(np.where(self.template != SILENT, own, others) for own, others in both))


@dataclass(frozen=True)
class Pairs:
    """Places among the users and among the jobs, and the same as rows of the products."""

    user: I32
    job: I32
    target: I32
    entry: I32
    features: Callable[[str], Array]  # The ranker's, by name.


class Clauses:
    def __init__(self, words: Words, direction: Direction, users: Entities, jobs: Entities, tokens: Tokens) -> None:
        self.words, self.direction, self.users, self.jobs, self.tokens = words, direction, users, jobs, tokens
        self.you, self.your, self.object = ("you", "your", "you") if direction == "jobs" else ("they", "their", "them")
        self.numbers: dict[str, int] = {}

    def number(self, template: str) -> int:
        return self.numbers.setdefault(template, len(self.numbers))

    def of_part(self, part: Part, pairs: Pairs) -> Reason:
        field = self.jobs.side.fields.index(part.subject) if part.theme in ("history", "profile", "appeal") else 0
        match part.theme:
            case "history":
                return self._history(pairs, np.full(len(pairs.job), field, np.int32))
            case "profile":
                return self._profile(self._shared_token(pairs, field))
            case "appeal":
                drawing = pairs.features(f"job {part.subject}_appeal") > 0
                return self._where(drawing, f"{self._its(field)} draws interest", POPULAR)
            case "seen" | "shown":
                return self._met(pairs, "events" if part.theme == "seen" else "impressions")
            case "km_from_profile" | "km_from_history":
                km, own = pairs.features(part.theme), part.theme == "km_from_profile"
                template = f"\0 km from {self.object}" if own else f"near the jobs {self.you} looked at"
                said = self._where((km >= 0) & (km <= NEAR_KM), template, PLACE)
                return Reason(said.template, PLACE, self.words.distance(km) * own)
            case "routine":
                usual = pairs.features("active at posting hour") > 1.5 / 24
                return self._where(usual, f"posted at a time of day when {self.you} have been active", TIMING)
            case "age":
                return self._recent(pairs)
            case _:  # Activity: models have `of_model`, and other parts are never asked.
                return self._active(pairs)

    def of_model(self, member: Member, scorer: DotScorer, pairs: Pairs) -> Reason:
        log, model = member.model.settings.jobs_from, member.model
        match model.explanation_kind:
            case "activity":
                return self._active(pairs)
            case "recency":
                return self._recent(pairs)
            case "events" | "impressions":
                return self._met(pairs, model.explanation_kind)
            case "past jobs":
                rows, events = largest_terms(scorer, pairs.target, pairs.entry), self.users.history(log)
                return self._like(events, self._latest(events, pairs.user, rows))
            case "neighbours":
                verb = "chosen by" if log == "events" else "shown to"
                found = largest_terms(scorer, pairs.target, pairs.entry) >= 0
                return self._where(found, f"{verb} people like {self.object}", PEOPLE)
            case "concepts":
                token = self._token_with(pairs.job, largest_terms(scorer, pairs.target, pairs.entry))
                # If no other job in the history has the term, it came from this very job.
                return self._history(pairs, self._fields(token)).otherwise(self._met(pairs, "events"))
            case "profile terms":
                return self._profile(self._token_with(pairs.job, largest_terms(scorer, pairs.target, pairs.entry)))
            case "profile":
                return self._profile(self._shared_token(pairs, kernels.ANY_FIELD))
            case "factors":
                return self._taste(member, scorer, pairs)
            case "nothing to name":
                return Reason(np.full(len(pairs.job), SILENT), SILENT)

    def discreet(self, said: Reason) -> Reason:
        """In the place of a clause that tells of the user's history."""
        return self._where(said.template != SILENT, f"fits {self.your} interests", LIKE)

    def shortened(self, first_past_job: Array, second: Reason, pairs: Pairs) -> Array:
        """After "like Barista", "same city as a job you viewed" is just "same city" if Barista's is the same too."""
        templates, fields = second.template.copy(), np.asarray(second.field)
        chosen = np.flatnonzero((first_past_job >= 0) & (np.asarray(second.past_job) >= 0) & (fields >= 0))
        if len(chosen):
            # A history for each pair, of that one job.
            ends, kinds = np.arange(len(chosen)) + 1, np.zeros(len(chosen), np.int8)
            history = ends - 1, ends, first_past_job[chosen].astype(np.int32), kinds
            shared = self._closest(history, fields[chosen], ends.astype(np.int32) - 1, pairs.job[chosen]) >= 0
            templates[chosen[shared]] = self._by_field(self.words.same)[fields[chosen[shared]]]
        return templates

    def _where(self, true: Array, template: str, topic: int) -> Reason:
        return Reason(np.where(true, self.number(template), SILENT), topic)

    def _by_field(self, template: Callable[[int], str]) -> Array:
        """With one more at the end, for field -1."""
        return np.array([*(self.number(template(field)) for field in range(len(self.words.names))), SILENT])

    def _by_event(self, template: str, events: History, entries: Array) -> Array:
        numbers, found = [self.number(template.replace("\1", verb)) for verb in self.words.verbs], entries >= 0
        templates = np.full(len(entries), SILENT)
        templates[found] = np.take(numbers, events.kind[entries[found]])
        return templates

    def _fields(self, tokens: Array) -> I32:
        fields = np.full(len(tokens), -1, np.int32)
        fields[tokens >= 0] = self.words.field_of[tokens[tokens >= 0]]
        return fields

    def _topics(self, fields: Array) -> Array:
        return np.where(np.append(self.words.locating, False)[fields], PLACE, FIRST_FIELD + fields)

    def _same_as(self, field: int) -> str:
        return self.words.same(field) + (" to" if self.words.kinds[field] == "number" else " as")

    def _its(self, field: int) -> str:
        return "its area" if self.words.kinds[field] == "coordinates" else f"its {self.words.names[field]}"

    def _latest(self, events: History, users: I32, rows: Array) -> I64:
        return kernels.latest_event(events.start, events.end, events.other, events.kind, users, rows.astype(np.int32))

    def _met(self, pairs: Pairs, log: str) -> Reason:
        events = self.users.history(log)
        entries = self._latest(events, pairs.user, self.jobs.rows[pairs.job])
        return Reason(self._by_event(f"{self.you} \1 it before", events, entries), SEEN)

    def _like(self, events: History, entries: Array) -> Reason:
        rows = _others(events, entries)
        templates = self._by_event(f"like \0, which {self.you} \1", events, entries)
        return Reason(templates, LIKE, self.words.title(rows), rows)

    def _closest(self, history: tuple[I64, I64, I32, I8], fields: Array, users: I32, jobs: I32) -> I64:
        words, rows = self.words, self.jobs.rows[jobs].astype(np.int32)
        known = *history, words.token_starts, words.tokens, *self.tokens.of_jobs, words.field_of, words.idf
        return kernels.closest_event(*known, fields.astype(np.int32), users, jobs, rows, scratch(len(words.idf)))

    def _history(self, pairs: Pairs, fields: I32) -> Reason:
        events, words = self.users.events, self.words
        entries = self._closest((events.start, events.end, events.other, events.kind), fields, pairs.user, pairs.job)
        like, templates = self._like(events, entries), np.full(len(fields), SILENT)
        wordy = words.are_wordy(fields) | (fields == words.title_field)
        for field in np.unique(fields[~wordy & (entries >= 0)]):
            template = f"{self._same_as(field)} a job {self.you} \1"
            templates[fields == field] = self._by_event(template, events, entries[fields == field])
        templates, topics = np.where(wordy, like.template, templates), np.where(wordy, LIKE, self._topics(fields))
        return Reason(templates, topics, wordy * like.text, like.past_job, np.where(wordy, -1, fields))

    def _token_with(self, jobs: I32, terms: I32) -> I32:
        return kernels.token_with(*self.tokens.of_jobs, self.words.term_of, jobs, terms)

    def _shared_token(self, pairs: Pairs, field: int) -> I32:
        own = *self.tokens.of_users, self.users.features.term_of
        known = *own, *self.tokens.of_jobs, self.words.term_of, self.words.field_of, self.words.idf
        return kernels.shared_token(*known, field, pairs.user, pairs.job)

    def _of_token(self, tokens: Array, wordy: str, other: Callable[[int], str]) -> Reason:
        fields, quoted = self._fields(tokens), self.words.are_quotable(tokens)
        templates = np.where(quoted, self.number(wordy), self._by_field(other)[fields])
        templates[self.words.are_wordy(fields) & ~quoted] = SILENT
        return Reason(templates, self._topics(fields), quoted * self.words.token(tokens))

    def _profile(self, tokens: Array) -> Reason:
        mentions = f"{self.your} profile mentions '\0'"
        return self._of_token(tokens, mentions, lambda field: f"{self._same_as(field)} {self.your} profile")

    def _taste(self, member: Member, scorer: DotScorer, pairs: Pairs) -> Reason:
        assert member.token_rows is not None
        rows, users = (scorer.queries, pairs.target) if self.direction == "jobs" else (scorer.pool, pairs.entry)
        tokens = kernels.favourite_token(rows, member.token_rows, *self.tokens.of_jobs, users, pairs.job)
        people = f"people like {self.object} go for"
        said = self._of_token(tokens, f"{people} '\0'", lambda field: f"{people} {self._its(field)}")
        # Without a token, the product rests on the job's id, which was learned from who chose it.
        chosen = self.jobs.events.take(pairs.job).sizes > 0
        said = said.otherwise(self._where(chosen, f"chosen by people like {self.object}", PEOPLE))
        # Nobody is like a user of whom nothing is known.
        starts = self.tokens.of_users[0]
        known = (self.users.events.take(pairs.user).sizes > 0) | (starts[pairs.user + 1] > starts[pairs.user])
        return replace(said, template=np.where(known, said.template, SILENT))

    def _recent(self, pairs: Pairs) -> Reason:
        if self.direction == "push":
            return self._active(pairs)
        assert self.jobs.posted is not None
        return self._where(self.jobs.posted[pairs.job] > self.jobs.events.now - 7 * DAY, "newly posted", TIMING)

    def _active(self, pairs: Pairs) -> Reason:
        ranked, places = (self.jobs, pairs.job) if self.direction == "jobs" else (self.users, pairs.user)
        count = ranked.events.take(places).since(ranked.events.now - RECENT_DAYS * DAY).totals()
        if self.direction == "push":
            return self._where(count > 0, "active lately", POPULAR)
        return self._where(count >= POPULAR_EVENTS, "popular lately", POPULAR).otherwise(self._recent(pairs))


@dataclass(frozen=True)
class Tokens:
    """The two sides' tokens, as kernels take them."""

    of_users: tuple[I64, I32]
    of_jobs: tuple[I64, I32]


def largest_terms(scorer: DotScorer, queries: I32, pool: I32) -> I32:
    return kernels.largest_terms(*parts(scorer.queries), *parts(scorer.pool), queries, pool)


def _others(events: History, entries: Array) -> Array:
    rows = np.full(len(entries), -1)
    rows[entries >= 0] = events.other[entries[entries >= 0]]
    return rows

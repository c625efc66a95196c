"""Reasons for the entries of lists: the clauses of the two strongest parts that have something to say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import stack
from jobrec.models.explain.clauses import (
    HISTORY_GROUNDS,
    HISTORY_THEMES,
    LIKE,
    SILENT,
    Clauses,
    Pairs,
    Reason,
    Tokens,
    largest_terms,
)
from jobrec.models.explain.parts import Part, listed_pairs, part_of, shares
from jobrec.models.explain.words import WORDY, Words
from jobrec.models.serving.route import Member, Retrieved, Route
from jobrec.pipeline.numeric.arrays import I32, I64, Array
from jobrec.pipeline.numeric.sparse import parts

# Only so many of an entry's strongest parts are asked for a clause, and only those this strong beside the strongest.
ASKED_PARTS, LEAST_SHARE = 4, 0.1
NO_REASON = "a general suggestion"
BASE, FILLED = Part("other", "any candidate"), Part("other", "fills the list")


@dataclass(frozen=True)
class _Scores:
    """The pairs of some lists, with their scores in parts."""

    pairs: CandidateSet
    values: Array  # Pairs x parts. The last two are BASE and FILLED.
    features: Array | None


class Explainer:
    def __init__(self, route: Route, members: Mapping[str, Member], words: Words) -> None:
        self.route, self.members, self.words = route, members, words
        self.parts = [Part("model", name) for name in route.members]
        if route.ranker:
            of_jobs = route.ranker.describer.stats.fields
            themes = [part_of(name, route.members, of_jobs, route.direction) for name in route.ranker.names]
            self.parts = list(dict.fromkeys(themes))
            self.part_of = np.array([self.parts.index(part) for part in themes], np.int32)
        self.has_reason = np.array([part.theme != "other" for part in self.parts])
        self.parts += [BASE, FILLED]
        self.is_discreet = route.direction == "push" and not route.history_in_reasons  # Employers read these.
        is_mixed = route.chosen in route.nodes and route.nodes[route.chosen].kind == "mixed"
        self.names_sources = is_mixed and not self.is_discreet

    @cached_property
    def _pool_tokens(self) -> tuple[I64, I32]:
        return parts(self.route.pool.features.tokens)[:2]

    def reasons(self, found: Retrieved, lists: TopK) -> pa.Array:
        """For each entry, list by list."""
        scores, clauses = self._scores(found, lists), self._clauses(found)
        strength = scores.values[:, :-2] * self.has_reason
        ranked = np.argsort(-strength, axis=1, kind="stable")[:, :ASKED_PARTS]
        strength = np.take_along_axis(strength, ranked, axis=1)
        asked = np.where(strength > np.maximum(LEAST_SHARE * strength[:, :1], 0), ranked, SILENT)
        template, topic, text, past_job, field = self._ask(clauses, found, scores, asked, self.is_discreet)
        every = np.arange(len(asked))
        first = (template != SILENT).argmax(axis=1)
        further = (template != SILENT) & (topic != topic[every, first, None])
        one, two = (every, first), (every, further.argmax(axis=1))
        second = Reason(np.where(further[two], template[two], SILENT), topic[two], text[two], past_job[two], field[two])
        named = np.where((topic[one] == LIKE) & further[two], past_job[one], -1)
        ending = clauses.shortened(named, second, self._pairs(found, scores, every))
        opening = np.where(template[one] == SILENT, clauses.number(NO_REASON), template[one])
        templates = list(clauses.numbers)
        pieces = [
            self.words.render(templates, opening, text[one]),
            self.words.render(["", *(f"; {each}" for each in templates)], ending + 1, text[two] * further[two]),
        ]
        if self.names_sources:
            pieces.insert(0, self._sources(found, lists))
        return pc.binary_join_element_wise(*pieces, "")

    def breakdown(self, found: Retrieved, lists: TopK) -> tuple[Array, pa.Table]:
        """A row for each part that counts, strongest first, and the place of its entry among all those listed."""
        scores, clauses = self._scores(found, lists), self._clauses(found)
        ranked = np.argsort(-scores.values, axis=1, kind="stable")
        values = np.take_along_axis(scores.values, ranked, axis=1)
        has_reason = np.append(self.has_reason, [False, False])[ranked]
        template, _, text, *_ = self._ask(clauses, found, scores, np.where((values > 0) & has_reason, ranked, SILENT))
        shown = (values != 0) | (~values.any(axis=1, keepdims=True) & (ranked == len(self.parts) - 1))
        said = self.words.render(["", *clauses.numbers], template[shown] + 1, text[shown])
        labels = pa.array([part.label for part in self.parts]).take(ranked[shown])
        return np.nonzero(shown)[0], pa.table({"part": labels, "contribution": values[shown], "reason": said})

    def _scores(self, found: Retrieved, lists: TopK) -> _Scores:
        route, scores = self.route, lists.scores[lists.best >= 0]
        pairs, features = listed_pairs(lists, list(found.lists.values()), len(route.pool)), None
        values = np.zeros((len(scores), len(self.parts)), np.float32)
        if route.ranker:
            features = route.ranker.features(found.queries, pairs, found.scorers, found.first)
            values = route.ranker.forest.contributions(features, self.part_of, len(self.parts))
            values[:, -2] = route.ranker.forest.base
            values[~pairs.ranks.any(axis=1)] = 0  # The trees never saw it.
        else:
            known = found.lists | stack.apply(route.nodes, found.lists)
            for name, share in shares(route.chosen, route.nodes, known, lists, len(route.pool)).items():
                values[:, route.members.index(name)] = share * np.maximum(scores, 1e-30)
        values[:, -1] = np.where(values.any(axis=1), 0, scores)
        return _Scores(pairs, values, features)

    def _clauses(self, found: Retrieved) -> Clauses:
        own, pool = parts(found.queries.features.tokens)[:2], self.route.pool
        if self.route.direction == "jobs":
            return Clauses(self.words, "jobs", found.queries, pool, Tokens(own, self._pool_tokens))
        return Clauses(self.words, "push", pool, found.queries, Tokens(self._pool_tokens, own))

    def _pairs(self, found: Retrieved, scores: _Scores, chosen: Array) -> Pairs:
        def feature(name: str) -> Array:
            assert self.route.ranker and scores.features is not None
            return np.asarray(scores.features[chosen, self.route.ranker.names.index(name)])

        rows, entries = scores.pairs.rows[chosen], scores.pairs.columns[chosen]
        user, job = (rows, entries) if self.route.direction == "jobs" else (entries, rows)
        return Pairs(user, job, rows + np.int32(found.first), entries, feature)

    def _ask(self, clauses: Clauses, found: Retrieved, scores: _Scores, asked: Array, discreet: bool = False) -> Array:
        """The arrays of a `Reason`, each in the shape of `asked`, which names a part or is SILENT."""
        answers = np.full((len(fields(Reason)), *asked.shape), SILENT)
        for number in np.unique(asked[asked != SILENT]):
            part, (chosen, slots) = self.parts[number], np.nonzero(asked == number)
            pairs = self._pairs(found, scores, chosen)
            if part.theme == "model":
                said = clauses.of_model(self.members[part.subject], found.scorers[part.subject], pairs)
                tells_history = self.members[part.subject].model.explanation_kind in HISTORY_GROUNDS
            else:
                said, tells_history = clauses.of_part(part, pairs), part.theme in HISTORY_THEMES
            if discreet and tells_history:
                said = clauses.discreet(said)
            for answer, values in zip(answers, vars(said).values(), strict=True):
                answer[chosen, slots] = values
        answers[2, answers[0] == SILENT] = 0
        return answers

    def _sources(self, found: Retrieved, lists: TopK) -> pa.Array:
        """The member of a `mixed` ensemble whose turn brought each entry."""
        node, known = self.route.nodes[self.route.chosen], found.lists | stack.apply(self.route.nodes, found.lists)
        votes = np.array(
            list(shares(self.route.chosen, {self.route.chosen: node}, known, lists, len(self.route.pool)).values())
        )
        names = pa.array([*(f"from {name}: " for name in node.members), ""])
        return names.take(np.where(votes.any(axis=0), votes.argmax(axis=0), len(node.members)))


def similarity_reasons(words: Words, scorer: DotScorer, lists: TopK) -> pa.Array:
    """From the largest term of a product over the jobs' tokens, then the users."""
    rows, ranks = np.nonzero(lists.best >= 0)
    terms = largest_terms(scorer, rows.astype(np.int32), lists.best[rows, ranks])
    field, is_token = np.full(len(terms), -1), terms < len(words.field_of)
    field[is_token] = words.field_of[terms[is_token]]
    quoted = words.are_quotable(np.where(is_token, terms, -1))
    named = [f"similar {words.names[n]}" if kind in WORDY else words.same(n) for n, kind in enumerate(words.kinds)]
    templates = ["both mention '\0'", "chosen by the same people", *named]
    return words.render(templates, np.where(quoted, 0, field + 2), quoted * words.token(terms))

"""Reasons for the entries of lists: the clauses of the two strongest parts of each score that can be worded."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles.stack import Stack
from jobrec.models.explain import kernels, similar
from jobrec.models.explain.clauses import LIKE, NO_CLAUSE, POPULAR, TIMING, Clauses, Finder, Pairs, Reason
from jobrec.models.explain.parts import Part, listed_pairs, part_of, shares
from jobrec.models.explain.words import NO_REASON, Template, Words
from jobrec.models.ranker.tree_ranker import TreeRanker
from jobrec.models.recommenders.retrieval import Pool, Retrieved
from jobrec.pipeline.numeric.arrays import Array

# Only an entry's strongest parts are worded: at most this many, each with at least this share of the strongest.
WORDED_PARTS, LEAST_SHARE = 4, 0.1
BASE, FILLED = Part("other", "any candidate"), Part("other", "fills the list")
MOVED, ROUNDING = Part("other", "moved down for variety"), 5e-5
# These move a score, but no reader would choose a job for them.
UNWORDED_PARTS = ("other", "appeal", "routine", "shown")
# No part is worded at this position.
SKIPPED = -1


class Explainer:
    """For the entries of `lists`, list by list. `reranker` made those lists from `retrieved`."""

    def __init__(
        self, words: Words, pool: Pool, reranker: Stack | TreeRanker, retrieved: Retrieved, lists: TopK, depth: int
    ) -> None:
        self.words, self.pool, self.retrieved, self.lists = words, pool, retrieved, lists
        self.clauses, self.entries = Clauses(words, retrieved.queries, pool.entities), lists.entries()
        self.hides_history = pool.direction == "push" and not words.history_in_reasons  # Employers read these.
        self.sources: pa.Array | None = None
        scores = lists.scores[lists.best >= 0]
        # `values` is entries x parts, and a row sums to the entry's score. The last two parts are BASE and FILLED.
        if isinstance(reranker, TreeRanker):
            self.parts, self.values = self._tree_parts(reranker, scores)
        else:
            self.parts, self.values = self._ensemble_parts(reranker, scores, depth)
        self.values[:, -1] = np.where(self.values.any(axis=1), 0, scores)
        self.has_reason = np.array([part.kind not in UNWORDED_PARTS for part in self.parts])

    def reasons(self) -> pa.Array:
        strongest = kernels.strongest(self.values, self.has_reason, min(WORDED_PARTS, len(self.parts)), LEAST_SHARE)
        worded = self._visible(self._word(strongest))

        every, has_clause = np.arange(len(strongest)), worded.template != NO_CLAUSE
        first = _pick(worded, has_clause)
        others = has_clause & (worded.topic != np.asarray(first.topic)[:, None])
        # Popularity and age hold for everyone, so they are the second clause only if nothing personal is true.
        second = _pick(worded, others & ~np.isin(worded.topic, (POPULAR, TIMING)))
        for topic, find in self.clauses.facts():
            first, second = self._completed(first, second, topic, find)
        first, second = self._completed(first, second.otherwise(_pick(worded, others)), POPULAR, self.clauses.activity)
        named_job = np.where((first.topic == LIKE) & (second.template != NO_CLAUSE), first.past_job, -1)
        ending = self.clauses.shortened(named_job, second, self._pairs(every))
        opening = np.where(first.template == NO_CLAUSE, self.clauses.template(NO_REASON), first.template)
        pieces = [self._render(opening, first.text), self._render(ending, second.text, separator="; ")]
        return pc.binary_join_element_wise(*([] if self.sources is None else [self.sources]), *pieces, "")

    def breakdown(self) -> tuple[Array, pa.Table]:
        """A row for each part that counts, strongest first, and the position of its entry among all the entries."""
        strongest = np.argsort(-self.values, axis=1, kind="stable")
        values = np.take_along_axis(self.values, strongest, axis=1)
        worded = self._word(np.where((values > 0) & self.has_reason[strongest], strongest, SKIPPED))
        # An entry with a score of zero still gets one row.
        kept = (values != 0) | (~values.any(axis=1, keepdims=True) & (strongest == len(self.parts) - 1))
        labels = pa.array([part.label for part in self.parts]).take(strongest[kept])
        clauses = self._render(worded.template[kept], np.asarray(worded.text)[kept])
        return np.nonzero(kept)[0], pa.table({"part": labels, "contribution": values[kept], "reason": clauses})

    def _tree_parts(self, ranker: TreeRanker, scores: Array) -> tuple[list[Part], Array]:
        pairs = listed_pairs(self.lists, list(self.retrieved.lists.values()), len(self.pool))
        features = ranker.builder.build(self.retrieved, pairs)
        positions: dict[Part, int] = {}
        part_by_feature = [part_of(feature, self.pool.direction) for feature in features.features]
        groups = np.array([positions.setdefault(part, len(positions)) for part in part_by_feature], np.int32)
        parts = [*positions, MOVED, BASE, FILLED]
        values, base = ranker.trees.contributions(features, groups, len(parts))
        values[:, -2] = base
        rest = scores - values.sum(axis=1)  # A variety rule gives an entry the score of the one that it now follows.
        values[:, -3] = np.where(rest < -ROUNDING, rest, 0)
        # A backfilled entry has its list's lowest score, and not one from the trees.
        values[~pairs.ranks.any(axis=1) | (rest > ROUNDING * np.maximum(np.abs(scores), 1))] = 0
        return parts, values

    def _ensemble_parts(self, stack: Stack, scores: Array, depth: int) -> tuple[list[Part], Array]:
        names, all_lists = list(self.retrieved.by_name), stack.all_lists(self.retrieved, depth)
        values = np.zeros((len(scores), len(names) + 2), np.float32)
        for name, share in shares(stack.name, stack.nodes, all_lists, self.lists, len(self.pool)).items():
            if name in names:
                values[:, names.index(name)] = share * np.maximum(scores, 1e-30)
        node = stack.nodes.get(stack.name)
        if node and node.kind == "mixed" and not self.hides_history:  # Name the member whose turn brought each entry.
            turns = np.array(
                list(shares(stack.name, {stack.name: node}, all_lists, self.lists, len(self.pool)).values())
            )
            openings = pa.array([*(f"from {name}: " for name in node.members), ""])
            self.sources = openings.take(np.where(turns.any(axis=0), turns.argmax(axis=0), len(node.members)))
        return [*(Part("model", name) for name in names), BASE, FILLED], values

    def _pairs(self, chosen: Array) -> Pairs:
        query, entry = (positions[chosen] for positions in self.entries)
        user, job = (query, entry) if self.pool.direction == "jobs" else (entry, query)
        return Pairs(user, job, query, entry)

    def _completed(self, first: Reason, second: Reason, topic: int, find: Finder) -> tuple[Reason, Reason]:
        """With the clause that `find` gives, for the entries that have room for it and none on its topic."""
        has_first = first.template != NO_CLAUSE
        lacking = np.flatnonzero((second.template == NO_CLAUSE) & ~(has_first & (first.topic == topic)))
        if not len(lacking):
            return first, second
        pairs = self._pairs(lacking)
        fact = Reason.blank(len(has_first)).put(lacking, self._visible(self.clauses.unless_seen(find(pairs), pairs)))
        return first.otherwise(fact), second.otherwise(fact.only(has_first & (fact.topic != first.topic)))

    def _visible(self, reason: Reason) -> Reason:
        return self.clauses.without_history(reason) if self.hides_history else reason

    def _word(self, wanted: Array) -> Reason:
        """`wanted` has a row for each entry, of positions in `parts` or SKIPPED. The result has the same shape."""
        worded = Reason.blank(*wanted.shape)
        order = np.argsort(wanted.astype(np.int16), axis=None, kind="stable")
        ends = np.cumsum(np.bincount(wanted.ravel() - SKIPPED, minlength=len(self.parts) + 1))
        for part, cells in zip(self.parts, np.split(order, ends[:-1])[1:], strict=True):
            if not len(cells):
                continue
            entries, slots = np.divmod(cells, wanted.shape[1])
            pairs = self._pairs(entries)
            if part.kind == "model":
                reason = self.clauses.of_recommender(self.retrieved.by_name[part.subject], pairs)
            else:
                reason = self.clauses.of_part(part, pairs)
            worded.put((entries, slots), self.clauses.unless_seen(reason, pairs))
        return worded

    def _render(self, template: Array, text: Array | int, separator: str = "") -> pa.Array:
        """Blank where there is no clause."""
        templates = [*(Template(separator + before, after) for before, after in self.clauses.templates), Template("")]
        has_clause = template != NO_CLAUSE
        return self.words.render(templates, np.where(has_clause, template, len(templates) - 1), text * has_clause)


def _pick(worded: Reason, usable: Array) -> Reason:
    """Each entry's first usable clause, if it has one."""
    chosen = np.arange(len(usable)), usable.argmax(axis=1)
    reason = Reason._make(np.asarray(array)[chosen] for array in worded)
    return reason._replace(
        template=np.where(usable[chosen], reason.template, NO_CLAUSE), text=reason.text * usable[chosen]
    )


def similarity_reasons(words: Words, scorer: DotScorer, lists: TopK) -> pa.Array:
    """The scorer's columns are the jobs' tokens, then the users."""
    queries, entries = lists.entries()
    sides, tokens = (scorer.queries[queries], scorer.pool[entries]), len(words.field_of)
    one, other = (own[:, :tokens].nonzero() for own in sides)
    people = (sides[0][:, tokens:].multiply(sides[1][:, tokens:]) > 0).sum(axis=1)
    about = similar.Tokens(words.field_of, words.evidence, lambda own: words.texts.take(words.token(own)))
    # A new posting's unknown words have no token, so equal tokens do not show that two titles are the same.
    return similar.reasons(words, about, one, other, people, np.zeros(len(people), bool), lists.scores[lists.best >= 0])

"""Ensembles nested to any depth: fitting their weights, and applying them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from jobrec.models import listwise
from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import votes
from jobrec.models.ensembles.wiring import wiring
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.settings.models import EnsembleSettings
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.store import storable

BLOCK = 256
NEGATIVES = 40
# Fitted weights are pulled towards 1, so that a few tune pairs cannot swing them far.
PULL = 1.0


@storable
@dataclass(frozen=True)
class Node:
    kind: str
    members: list[str]
    weights: Array
    decays: Array
    min_entries: int

    def combine(self, lists: Mapping[str, TopK]) -> TopK:
        members = [lists[name] for name in self.members]
        return TopK.stack([self._block(block) for _, block in _blocks(members)])

    def _block(self, members: Sequence[TopK]) -> TopK:
        candidates = CandidateSet.of(members)
        return candidates.best(self.scores(candidates, members), members[0].best.shape[1])

    def scores(self, candidates: CandidateSet, members: Sequence[TopK]) -> Array:
        match self.kind:
            case "linear":
                scores = votes.linear(candidates.ranks, self.weights, self.decays)
            case "evaluation_score":
                scores = votes.evaluation_score(candidates.ranks, self.weights)
            case "weighted":
                scores = votes.relative_scores(candidates, members) @ self.weights
            case "switching":
                scores = votes.switching(candidates, members, self.min_entries)
            case "mixed":
                scores = votes.mixed(candidates.ranks)
            case _:
                scores = votes.cascade(candidates.ranks, members[0].best.shape[1])
        return scores


def _blocks(members: Sequence[TopK]) -> Iterator[tuple[slice, list[TopK]]]:
    for first in range(0, max(len(members[0]), 1), BLOCK):
        rows = slice(first, first + BLOCK)
        yield rows, [member.take(rows) for member in members]


def fit(settings: Settings, lists: Mapping[str, TopK], truth: Sparse) -> dict[str, Node]:
    """Members without lists are left out, and so is an ensemble that has none left."""
    known, nodes, members_of = dict(lists), {}, wiring(settings)
    for name, members in members_of.items():
        if present := [member for member in members if member in known]:
            random = np.random.default_rng(settings.seed)
            nodes[name] = _fit_node(settings.ensembles[name], {m: known[m] for m in present}, truth, random)
            if any(name in others for others in members_of.values()):
                known[name] = nodes[name].combine(known)
    return nodes


def apply(nodes: Mapping[str, Node], lists: Mapping[str, TopK]) -> dict[str, TopK]:
    known = dict(lists)
    for name, node in nodes.items():
        known[name] = node.combine(known)
    return {name: known[name] for name in nodes}


def default(nodes: Mapping[str, Node], recommenders: Sequence[str]) -> str:
    """What serves where nothing could be chosen by its results."""
    return "stack" if "stack" in nodes else [*reversed(list(nodes)), *recommenders][0]


def under(name: str, nodes: Mapping[str, Node]) -> set[str]:
    """A name, and all that it contains at any depth."""
    return {name}.union(*(under(member, nodes) for member in (nodes[name].members if name in nodes else ())))


def _fit_node(settings: EnsembleSettings, lists: dict[str, TopK], truth: Sparse, random: np.random.Generator) -> Node:
    members, fixed = list(lists.values()), np.array([settings.weights.get(name, np.nan) for name in lists])
    weights, decays, depth = np.ones(len(members)), np.zeros(len(members)), members[0].best.shape[1]
    if settings.kind == "evaluation_score":
        relevant = metrics.relevant_counts(truth)
        points = np.array([metrics.score_2016(metrics.listed_hits(m.best, truth), relevant).sum() for m in members])
        if points.any():
            weights = points / np.maximum([(member.best[:, :30] >= 0).sum() for member in members], 1)
    elif settings.kind in ("linear", "weighted"):
        loss, terms = _examples(settings.kind, members, truth, random)
        if settings.kind == "weighted":
            weights = _minimise(loss, terms, fixed)
        else:
            floor, slope = np.split(_minimise(loss, terms, np.concatenate([0 * fixed, fixed])), 2)
            weights, decays = floor + slope, slope / (depth + 1)
    return Node(settings.kind, list(lists), np.where(np.isnan(fixed), weights, fixed), decays, settings.min_entries)


def _examples(
    kind: str, members: Sequence[TopK], truth: Sparse, random: np.random.Generator
) -> tuple[listwise.Listwise, Array]:
    """The loss over sampled pairs, and the terms whose weighted sum is a pair's score."""
    found = []
    for rows, block in _blocks(members):
        candidates = CandidateSet.of(block)
        hits = candidates.hits(truth[rows])
        kept, offsets = listwise.sample(candidates.rows, hits, NEGATIVES, random)
        candidates = candidates.take(kept)
        if kind == "weighted":
            terms = votes.relative_scores(candidates, block)
        else:
            # A vote is a floor plus a slope, both at least zero, so it stays positive to the end of a list.
            listed = candidates.ranks > 0
            terms = np.hstack(
                [listed, listed * (1 - candidates.ranks / (block[0].best.shape[1] + 1))], dtype=np.float32
            )
        found.append((candidates.rows + rows.start, hits[kept], offsets, terms))
    groups, hits, offsets, terms = map(np.concatenate, zip(*found, strict=True))
    return listwise.Listwise.of(groups, hits, offsets), terms


def _minimise(loss: listwise.Listwise, terms: Array, fixed: Array) -> Array:
    def objective(weights: Array) -> tuple[float, Array]:
        value, gradient, _ = loss(terms @ weights.astype(np.float32))
        return value + PULL * ((weights - 1) ** 2).sum() / 2, gradient @ terms + PULL * (weights - 1)

    bounds = [(0, None) if np.isnan(value) else (value, value) for value in fixed]
    start = np.nan_to_num(fixed, nan=1)
    return np.asarray(minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x)

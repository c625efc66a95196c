"""Fits the weights of ensembles, from the innermost out."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize

from jobrec.models import listwise
from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import votes
from jobrec.models.ensembles.stack import Node, member_blocks
from jobrec.models.ensembles.wiring import wiring
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.settings.models import EnsembleSettings
from jobrec.pipeline.settings.schema import Settings

NEGATIVES = 40
# An L2 penalty pulls fitted weights towards 1, so that a few validation pairs cannot swing them far.
L2 = 1.0


def fit_ensembles(settings: Settings, lists: Mapping[str, TopK], truth: Sparse) -> dict[str, Node]:
    """Members without lists are left out, and so is an ensemble that has none left."""
    gains = metrics.gains(truth, np.array(settings.event_weights.by_type))
    known, nodes, members_of = dict(lists), {}, wiring(settings)
    for name, members in members_of.items():
        if present := [member for member in members if member in known]:
            random = np.random.default_rng(settings.seed)
            nodes[name] = _fit_node(settings.ensembles[name], {m: known[m] for m in present}, truth, gains, random)
            if any(name in others for others in members_of.values()):
                known[name] = nodes[name].combine(known)
    return nodes


def _fit_node(
    settings: EnsembleSettings, lists: dict[str, TopK], truth: Sparse, gains: Sparse, random: np.random.Generator
) -> Node:
    members, fixed = list(lists.values()), np.array([settings.weights.get(name, np.nan) for name in lists])
    weights, decays, depth = np.ones(len(members)), np.zeros(len(members)), members[0].best.shape[1]
    if settings.kind == "evaluation_score":
        relevant = metrics.relevant_counts(truth)
        points = np.array([metrics.score_2016(metrics.listed_hits(m.best, truth), relevant).sum() for m in members])
        if points.any():
            weights = points / np.maximum([(member.best[:, :30] >= 0).sum() for member in members], 1)
    elif settings.kind in ("linear", "weighted"):
        loss, terms = _examples(settings.kind, members, gains, random)
        if settings.kind == "weighted":
            weights = _minimise(loss, terms, fixed)
        else:
            floor, slope = np.split(_minimise(loss, terms, np.concatenate([0 * fixed, fixed])), 2)
            weights, decays = floor + slope, slope / (depth + 1)
    return Node(settings.kind, list(lists), np.where(np.isnan(fixed), weights, fixed), decays, settings.min_entries)


def _examples(
    kind: str, members: Sequence[TopK], truth_gains: Sparse, random: np.random.Generator
) -> tuple[listwise.Listwise, Array]:
    """The loss over sampled pairs, and the terms whose weighted sum is a pair's score."""
    found = []
    for rows, block in member_blocks(members):
        candidates = CandidateSet.of(block)
        gains = candidates.gains(truth_gains[rows])
        kept, offsets = listwise.sample(candidates.rows, gains > 0, NEGATIVES, random)
        candidates = candidates.take(kept)
        if kind == "weighted":
            terms = votes.relative_scores(candidates, block)
        else:
            # A vote is a floor plus a slope, both at least zero, so it stays positive to the end of a list.
            listed = candidates.ranks > 0
            terms = np.hstack(
                [listed, listed * (1 - candidates.ranks / (block[0].best.shape[1] + 1))], dtype=np.float32
            )
        found.append((candidates.rows + rows.start, gains[kept], offsets, terms))
    groups, gains, offsets, terms = map(np.concatenate, zip(*found, strict=True))
    return listwise.Listwise.of(groups, gains, offsets), terms


def _minimise(loss: listwise.Listwise, terms: Array, fixed: Array) -> Array:
    def objective(weights: Array) -> tuple[float, Array]:
        value, gradient, _ = loss(terms @ weights.astype(np.float32))
        return value + L2 * ((weights - 1) ** 2).sum() / 2, gradient @ terms + L2 * (weights - 1)

    bounds = [(0, None) if np.isnan(value) else (value, value) for value in fixed]
    start = np.nan_to_num(fixed, nan=1)
    return np.asarray(minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x)

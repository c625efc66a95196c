"""Ensemble: weights fitted on the tune folds, and each ensemble's lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from jobrec.models import validation
from jobrec.models.engine.lists import Lists
from jobrec.models.ensembles import stack
from jobrec.pipeline import store
from jobrec.pipeline.arrays import Array, Sparse, from_parts
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Direction
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work

# A handful of weights is settled long before this many targets.
MAX_FITTED_TARGETS = 4000


def run(work: Work) -> None:
    world = World(work)
    if len(world.left_out) == len(set(work.settings.use)):
        raise InputError(f"No recommender in `use` can run on these exports: {world.left_out}.")
    store.save(work.folder / "ensembles", {direction: _direction(world, direction) for direction in world.directions})


def _direction(world: World, direction: Direction) -> dict[str, Any]:
    """Tune lists come from weights that did not see them; `final`'s weights also learn from the test fold."""
    tune, quests = world.timeline.tune, world.quests[direction]
    folds = [*tune, "test"]
    per_fold = [world.lists(direction, fold) for fold in folds]
    members = {name: Lists.stack([lists[name] for lists in per_fold]) for name in per_fold[0]}
    truth = _stack_rows([quests[fold].truth for fold in folds])
    sizes = [len(quests[fold].targets) for fold in folds]
    half = np.concatenate([*validation.halves(sizes[:-1]), np.full(sizes[-1], -1)])

    def fitted(chosen: Array) -> dict[str, stack.Node]:
        rows = np.flatnonzero(chosen & (np.diff(truth.indptr) > 0))
        rows = np.random.default_rng(world.work.settings.seed).permutation(rows)[:MAX_FITTED_TARGETS]
        return stack.fit(world.work.settings, {name: lists.take(rows) for name, lists in members.items()}, truth[rows])

    final = fitted(np.ones(len(half), bool))
    held_out = {name: Lists.empty(len(half), world.work.settings.depth(direction)) for name in final}
    for judged, learned in ((half == 0, half == 1), (half == 1, half == 0), (half < 0, half >= 0)):
        for name, lists in stack.apply(fitted(learned), {n: own.take(judged) for n, own in members.items()}).items():
            held_out[name].best[judged], held_out[name].scores[judged] = lists.best, lists.scores
    bounds = np.cumsum([0, *sizes])
    by_fold = {
        fold: {name: lists.take(slice(bounds[n], bounds[n + 1])) for name, lists in held_out.items()}
        for n, fold in enumerate(folds)
    }
    return {"nodes": final, "lists": by_fold}


def _stack_rows(matrices: Sequence[Sparse]) -> Sparse:
    width = max(matrix.shape[1] for matrix in matrices)
    return sp.vstack([from_parts(m.indptr, m.indices, m.data, width) for m in matrices], format="csr")

"""Ensemble: weights fitted on the tune folds, and each ensemble's lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from jobrec.models import validation
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import stack
from jobrec.pipeline import store
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts

# A handful of weights is settled long before this many targets.
MAX_FITTED_TARGETS = 4000


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    if len(artifacts.left_out) == len(set(context.settings.use)):
        raise InputError(f"No recommender in `use` can run on these exports: {artifacts.left_out}.")
    store.save(
        context.folder / "ensembles",
        {direction: _direction(artifacts, direction) for direction in artifacts.directions},
    )


def _direction(artifacts: Artifacts, direction: Direction) -> dict[str, Any]:
    """Tune lists come from weights that did not see them; `final`'s weights also learn from the test fold."""
    tune, eval_sets = artifacts.timeline.validation, artifacts.eval_sets[direction]
    folds = [*tune, "test"]
    per_fold = [artifacts.lists(direction, fold) for fold in folds]
    members = {name: TopK.stack([lists[name] for lists in per_fold]) for name in per_fold[0]}
    truth = _stack_rows([eval_sets[fold].ground_truth for fold in folds])
    sizes = [len(eval_sets[fold].queries) for fold in folds]
    half = np.concatenate([*validation.halves(sizes[:-1]), np.full(sizes[-1], -1)])

    def fitted(chosen: Array) -> dict[str, stack.Node]:
        rows = np.flatnonzero(chosen & (np.diff(truth.indptr) > 0))
        rows = np.random.default_rng(artifacts.context.settings.seed).permutation(rows)[:MAX_FITTED_TARGETS]
        return stack.fit(
            artifacts.context.settings, {name: lists.take(rows) for name, lists in members.items()}, truth[rows]
        )

    final = fitted(np.ones(len(half), bool))
    held_out = {name: TopK.empty(len(half), artifacts.context.settings.depth(direction)) for name in final}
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

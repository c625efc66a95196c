"""Recommend: one recommender's lists for every fold and direction."""

from functools import partial
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

from jobrec.models import registry
from jobrec.models.engine.scorer import Search, cpu_top_k
from jobrec.models.recommenders.rescorer import Rescorer
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.cluster import connect
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts
from jobrec.tasks.steps.distributed_search import distributed_top_k


def run(context: StepContext) -> None:
    spec = registry.spec_of(registry.kind_of(context.settings, context.subject))
    if context.dask_address:
        with connect(context.dask_address) as cluster:
            _recommend(context, partial(distributed_top_k, cluster, context.folder))
    elif spec.device:  # By name, so that the other recommenders need no PyTorch.
        _recommend(context, resolve_name(registry.GPU_SEARCH)(attrgetter(spec.device)(context.settings)))
    else:
        _recommend(context, cpu_top_k)


def _recommend(context: StepContext, search: Search) -> None:
    artifacts, kind = Artifacts(context), registry.kind_of(context.settings, context.subject)
    folds = artifacts.timeline.cutoffs
    model = registry.class_of(kind)(registry.model_settings(context.settings, context.subject), context.threads, search)
    missing = model.missing_input(artifacts.fold("final"))
    store.save(context.folder / "missing_input", missing)
    if missing:
        return
    for number, name in enumerate(folds):
        fold = artifacts.fold(name)
        fitted = artifacts.fitted(context.subject, name, fold, model)
        # An earlier fold's state is kept only if later steps need it to score pairs. A trainer's task has its own.
        is_whole = name == "final" or isinstance(model, Rescorer)
        results: dict[str, Any] = {"state": fitted.saved if is_whole and not registry.spec_of(kind).trainer else {}}
        for direction in artifacts.directions:
            eval_set, pool = artifacts.eval_sets[direction][name], artifacts.pool(direction, name, fold)
            queries, depth = fold.sides(direction)[0].take(eval_set.queries), context.settings.depth(direction)
            found = fitted.retriever(pool).retrieve(queries, eval_set.pair_filter, depth)
            results[direction] = {"lists": found.lists, "scorer": found.scorer if is_whole else found.scorer.trimmed()}
        store.save(context.folder / name, results, packed=True)
        context.progress((number + 1) / len(folds))

"""Recommend: one model's lists for every fold and direction."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from jobrec.models import registry
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.recommenders.base import Recommender
from jobrec.pipeline import store
from jobrec.tasks.runtime.cluster import connect
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps import distributed_search
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    if context.dask_address:
        with connect(context.dask_address) as cluster:
            return _recommend(context, partial(distributed_search.distributed_top_k, cluster, context.folder))
    if registry.kind_of(context.settings, context.subject) in registry.FACTORIZED:  # The other kinds need no PyTorch.
        return _recommend(context, resolve_name(registry.DEVICE_SEARCH)(context.settings.fm.device))
    return _recommend(context, DotScorer.top)


def _recommend(context: StepContext, top: Callable[..., TopK]) -> None:
    artifacts, kind = Artifacts(context), registry.kind_of(context.settings, context.subject)
    settings = registry.model_settings(context.settings, context.subject)
    model: Recommender = resolve_name(registry.location(kind))(settings, context.threads, top)
    lack = model.missing_input(artifacts.fold("final"))
    store.save(context.folder / "missing_input", lack)
    for number, name in enumerate([] if lack else artifacts.timeline.cutoffs):
        fold = artifacts.fold(name)
        state = artifacts.load(f"TrainFM:{kind}", name) if kind in registry.FACTORIZED else model.fit(fold)
        if name == "final":
            store.save(context.folder / "state", state)
        for direction in artifacts.directions:
            eval_set, prior = artifacts.eval_sets[direction][name], artifacts.priors[direction][name]
            lists, scorer = model.recommend(state, fold, direction, eval_set, prior, context.settings.depth(direction))
            store.save(context.folder / f"{direction}-{name}", {"lists": lists, "scorer": scorer})
        context.progress((number + 1) / len(artifacts.timeline.cutoffs))

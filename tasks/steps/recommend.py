"""Recommend: one model's lists for every fold and direction."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from jobrec.models import registry
from jobrec.models.engine.lists import Lists
from jobrec.models.engine.product import Product
from jobrec.models.recommenders.base import Recommender
from jobrec.pipeline import store
from jobrec.tasks.cluster import connect
from jobrec.tasks.steps import spread
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work


def run(work: Work) -> None:
    if work.dask_address:
        with connect(work.dask_address) as cluster:
            return _recommend(work, partial(spread.top, cluster, work.folder))
    if registry.kind_of(work.settings, work.subject) in registry.FACTORIZED:  # The other kinds need no PyTorch.
        return _recommend(work, resolve_name(registry.DEVICE_SEARCH)(work.settings.fm.device))
    return _recommend(work, Product.top)


def _recommend(work: Work, top: Callable[..., Lists]) -> None:
    world, kind = World(work), registry.kind_of(work.settings, work.subject)
    settings = registry.model_settings(work.settings, work.subject)
    model: Recommender = resolve_name(registry.location(kind))(settings, work.threads, top)
    lack = model.lacks(world.fold("final"))
    store.save(work.folder / "lacks", lack)
    for number, name in enumerate([] if lack else world.timeline.cutoffs):
        fold = world.fold(name)
        state = world.load(f"TrainFM:{kind}", name) if kind in registry.FACTORIZED else model.fit(fold)
        if name == "final":
            store.save(work.folder / "state", state)
        for direction in world.directions:
            quest, prior = world.quests[direction][name], world.priors[direction][name]
            lists, product = model.recommend(state, fold, direction, quest, prior, work.settings.depth(direction))
            store.save(work.folder / f"{direction}-{name}", {"lists": lists, "product": product})
        work.progress((number + 1) / len(world.timeline.cutoffs))

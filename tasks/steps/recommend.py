"""Recommend: one model's lists for every fold and direction."""

from pkgutil import resolve_name

from jobrec.models import registry
from jobrec.models.recommenders.base import Recommender
from jobrec.pipeline import store
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work


def run(work: Work) -> None:
    world, kind = World(work), registry.kind_of(work.settings, work.subject)
    settings = registry.model_settings(work.settings, work.subject)
    model: Recommender = resolve_name(registry.location(kind))(settings, work.threads)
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

"""Split: the rules, and each fold's targets, pool, truth and prior."""

from jobrec.models import priors
from jobrec.pipeline import store
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.quests import directions, quest
from jobrec.pipeline.rulebook import read_rules
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work


def run(work: Work) -> None:
    world = World(work)
    wanted, folds = directions(world.log, work.settings), world.timeline.cutoffs
    if not wanted:
        raise InputError("Settings jobs.enabled and push.enabled are both false, so there is no list to make.")
    rules = read_rules(work.ingested(), work.data, work.layout, work.settings)
    quests = {d: {f: quest(world.log, world.timeline, f, d, work.settings, rules) for f in folds} for d in wanted}
    store.save(work.folder / "rules", rules)
    store.save(work.folder / "quests", quests)
    store.save(work.folder / "priors", {d: {fold: priors.fit(world.fold(fold), d) for fold in folds} for d in wanted})

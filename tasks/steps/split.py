"""Split: the rules, and each fold's targets, pool, truth and prior."""

import pyarrow.parquet as pq

from jobrec.models import priors
from jobrec.pipeline import store
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.openings import opening_times
from jobrec.pipeline.quests import directions, listable_jobs, quest
from jobrec.pipeline.rulebook import read_rules
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work


def run(work: Work) -> None:
    world = World(work)
    timeline, log = world.timeline.at(work.now), world.log
    wanted, folds = directions(log, work.settings), timeline.cutoffs
    if not wanted:
        raise InputError("Settings jobs.enabled and push.enabled are both false, so there is no list to make.")
    set_aside = pq.ParquetFile(work.upstream["JoinFeatures"] / "set_aside.parquet").read()
    rules = read_rules(work.ingested(), set_aside, work.data, work.layout, work.settings)
    quests = {d: {f: quest(log, timeline, f, d, work.settings, rules) for f in folds} for d in wanted}
    store.save(work.folder / "timeline", timeline)
    store.save(work.folder / "rules", rules)
    store.save(work.folder / "quests", quests)
    store.save(work.folder / "priors", {d: {fold: priors.fit(world.fold(fold), d) for fold in folds} for d in wanted})
    if timeline.clock == "real":
        jobs = listable_jobs(log, timeline, rules)
        work.expire_at(rules.book.next_change(opening_times(log, timeline)[jobs], log.closes[jobs], timeline.as_of))

"""Split: the rules, and each fold's targets, pool, truth and prior."""

import pyarrow.parquet as pq

from jobrec.models.recommenders import priors
from jobrec.pipeline import store
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.eval_sets import build_eval_set, directions, listable_jobs
from jobrec.pipeline.rules.availability import opening_times
from jobrec.pipeline.rules.loading import read_rules
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    timeline, dataset = artifacts.timeline.at(context.now), artifacts.dataset
    wanted, folds = directions(dataset, context.settings), timeline.cutoffs
    if not wanted:
        raise InputError("Settings jobs.enabled and push.enabled are both false, so there is no list to make.")
    set_aside = pq.ParquetFile(context.upstream["JoinFeatures"] / "set_aside.parquet").read()
    rules = read_rules(context.ingested(), set_aside, context.data, context.layout, context.settings)
    eval_sets = {
        d: {f: build_eval_set(dataset, timeline, f, d, context.settings, rules) for f in folds} for d in wanted
    }
    store.save(context.folder / "timeline", timeline)
    store.save(context.folder / "rules", rules)
    store.save(context.folder / "eval_sets", eval_sets)
    store.save(
        context.folder / "priors", {d: {fold: priors.fit(artifacts.fold(fold), d) for fold in folds} for d in wanted}
    )
    if timeline.clock == "real":
        jobs = listable_jobs(dataset, timeline, rules)
        context.expire_at(
            rules.book.next_change(opening_times(dataset, timeline)[jobs], dataset.closes[jobs], timeline.as_of)
        )

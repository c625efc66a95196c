"""Split: the rules, and each fold's queries, pool, ground truth and prior."""

import pyarrow.parquet as pq

from jobrec.models.ranking.splits import split
from jobrec.pipeline.numeric import store
from jobrec.pipeline.rules.loading import read_rules
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts, settings = Artifacts(context), context.settings
    dataset, timeline = artifacts.dataset, artifacts.timeline.at(context.now)
    if context.release:
        timeline = timeline.without_backtest()
    set_aside = pq.ParquetFile(context.upstream["JoinFeatures"] / "set_aside.parquet").read()
    forgotten = next(iter(context.exports.values())).forgotten
    rules = read_rules(
        context.ingested(), artifacts.id_maps, set_aside, context.data, context.layout, settings, forgotten
    )
    splits = split(dataset, timeline, rules, settings)
    store.save(context.folder / "timeline", timeline)
    store.save(context.folder / "rules", rules)
    store.save(context.folder / "availability", splits.availability)
    store.save(context.folder / "eval_sets", splits.eval_sets)
    store.save(context.folder / "pools", splits.pools)
    context.expire_at(splits.expires)

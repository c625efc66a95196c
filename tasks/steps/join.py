"""JoinFeatures: from ingested tables to the log."""

from functools import partial

from jobrec.pipeline import store
from jobrec.pipeline.joining.join import join, on_threads
from jobrec.tasks.runtime.cluster import connect
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    timeline, crawlers = (store.load(context.upstream["Plan"] / name) for name in ("timeline", "crawlers"))
    join_with = partial(join, context.ingested(), timeline, crawlers, context.layout, context.settings, context.folder)
    if not context.dask_address:
        return join_with(on_threads(context.threads))
    with connect(context.dask_address) as cluster:
        return join_with(cluster.compute)

"""JoinFeatures: the events, joined to their users and jobs."""

from functools import partial

from jobrec.pipeline.joining.join import join, on_threads
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.cluster import connect
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    timeline, crawlers = (store.load(context.upstream["Plan"] / name) for name in ("timeline", "crawlers"))
    id_maps = store.load(context.upstream["MapIds"] / "id_maps")
    join_with = partial(
        join, context.ingested(), id_maps, timeline, crawlers, context.layout, context.settings, context.folder
    )
    if not context.dask_address:
        return join_with(on_threads(context.threads))
    with connect(context.dask_address) as cluster:
        return join_with(cluster.compute)

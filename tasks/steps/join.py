"""JoinFeatures: from ingested tables to the log."""

from functools import partial

from jobrec.pipeline import store
from jobrec.pipeline.join import join, on_threads
from jobrec.tasks.cluster import connect
from jobrec.tasks.work import Work


def run(work: Work) -> int:
    timeline, crawlers = (store.load(work.upstream["Plan"] / name) for name in ("timeline", "crawlers"))
    join_with = partial(join, work.ingested(), timeline, crawlers, work.layout, work.settings, work.folder)
    if not work.dask_address:
        return join_with(on_threads(work.threads))
    with connect(work.dask_address) as cluster:
        return join_with(cluster.compute)

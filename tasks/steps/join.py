"""JoinFeatures: from ingested tables to the log."""

from jobrec.pipeline import store
from jobrec.pipeline.join import join, on_threads
from jobrec.tasks.work import Work


def run(work: Work) -> int:
    timeline = store.load(work.upstream["Plan"] / "timeline")
    return join(work.ingested(), timeline, work.layout, work.settings.sample, work.folder, on_threads(work.threads))

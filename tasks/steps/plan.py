"""Plan: the cutoffs."""

from jobrec.pipeline import store
from jobrec.pipeline.plan import plan
from jobrec.tasks.work import Work


def run(work: Work) -> None:
    timeline = plan(work.ingested()["interactions"], work.settings.folds, work.settings.sample)
    store.save(work.folder / "timeline", timeline)

"""Plan: the clock, the crawlers and the cutoffs."""

import json

from jobrec.pipeline import store
from jobrec.pipeline.plan import plan
from jobrec.tasks.work import Work


def run(work: Work) -> None:
    made = plan(work.ingested(), work.settings, work.now)
    store.save(work.folder / "timeline", made.timeline)
    store.save(work.folder / "crawlers", made.crawlers)
    crawlers = {"accounts": len(made.crawlers), "share": made.crawler_share}
    (work.folder / "plan.json").write_text(json.dumps({"log_end": made.timeline.log_end, "crawlers": crawlers}))
    work.expire_at(made.expires)

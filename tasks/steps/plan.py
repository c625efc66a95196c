"""Plan: the clock, the crawlers and the cutoffs."""

import json

from jobrec.pipeline.joining.plan import plan
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> None:
    made = plan(context.ingested(), store.load(context.upstream["MapIds"] / "id_maps"), context.settings, context.now)
    store.save(context.folder / "timeline", made.timeline)
    store.save(context.folder / "crawlers", made.crawlers)
    crawlers = {"accounts": len(made.crawlers), "share": made.crawler_share}
    (context.folder / "plan.json").write_text(json.dumps({"log_end": made.timeline.log_end, "crawlers": crawlers}))
    context.expire_at(made.expires)

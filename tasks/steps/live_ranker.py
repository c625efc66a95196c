"""LiveRanker: the trees that rank live lists."""

from jobrec.models.live.replay import Replay
from jobrec.models.live.training import train_live_ranker
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts, settings = Artifacts(context), context.settings
    replay = Replay(artifacts.dataset, artifacts.timeline, artifacts.rules)
    rankers = train_live_ranker(
        replay, artifacts.learned, settings.live, settings.seed, context.threads, context.progress
    )
    store.save(context.folder / "rankers", rankers)

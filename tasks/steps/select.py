"""Select: which model to publish for each direction."""

import json

from jobrec.models.ranking.model_selection import select
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts, wanted_ranker = Artifacts(context), context.settings.ranker.enabled
    chosen = {
        direction: select(artifacts.fits(direction), artifacts.recommenders, wanted_ranker)
        for direction in artifacts.directions
    }
    store.save(context.folder / "selection", chosen)
    ndcg = {direction: own.score for direction, own in chosen.items()}
    (context.folder / "validation.json").write_text(json.dumps(ndcg))  # For `jobrec tune`.

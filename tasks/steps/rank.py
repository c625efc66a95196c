"""Ranker: the trees that re-rank what the recommenders retrieve."""

from jobrec.models.ranking.train_ranker import train_rankers
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts, settings, fits = Artifacts(context), context.settings, {}
    for direction in artifacts.directions:
        validation, test = artifacts.training_folds(direction)
        fits[direction] = train_rankers(
            validation, test, settings.ranker, settings.seed, context.threads, context.progress
        )
    store.save(context.folder / "ranker", fits)

"""Ensemble: the ensembles' weights."""

from jobrec.models.ranking.train_ensembles import train_ensembles
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    fits = {
        direction: train_ensembles(*artifacts.training_folds(direction), context.settings, context.threads)
        for direction in artifacts.directions
    }
    store.save(context.folder / "ensembles", fits)

"""Evaluate: every model's scores on the test fold."""

from jobrec.models.ranking.backtest import evaluate
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts, results = Artifacts(context), {}
    for direction in artifacts.directions:
        fold, chosen = artifacts.retrieved(direction, "test"), artifacts.selection(direction)
        fits, cap = artifacts.fits(direction), artifacts.cap(direction)
        results[direction] = evaluate(fold, fits, chosen, cap, artifacts.dataset, context.threads)
    store.save(context.folder / "evaluation", results, packed=True)

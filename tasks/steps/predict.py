"""Predict: the lists to publish, and their reasons."""

import pyarrow as pa
from pyarrow import feather

from jobrec.models.ranking.batch import predict
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    for direction in artifacts.directions:
        fold, cap = artifacts.retrieved(direction, "final"), artifacts.cap(direction)
        published, reasons = predict(fold, artifacts.models(direction, "final"), cap, artifacts.words, context.threads)
        store.save(context.folder / direction, published)
        feather.write_feather(
            pa.table({"reason": reasons}), context.folder / f"{direction}.arrow", compression="uncompressed"
        )

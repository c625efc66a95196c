"""Predict: the lists to publish, and their reasons."""

import pyarrow as pa
from pyarrow import feather

from jobrec.models.ranking.batch import predict
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts
from jobrec.tasks.steps.digests import without_sent


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    for direction in artifacts.directions:
        fold, cap = artifacts.retrieved(direction, "final"), artifacts.cap(direction)
        models = artifacts.models(direction, "final")
        fold = without_sent(artifacts, fold, models)
        published, reasons = predict(fold, models, cap, artifacts.words, context.threads)
        store.save(context.folder / direction, published)
        feather.write_feather(pa.table({"reason": reasons}), context.folder / f"{direction}.arrow", compression="lz4")

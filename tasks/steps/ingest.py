"""Ingest: one export file to typed Parquet."""

import json

from jobrec.pipeline.ingest.writer import ingest
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    counts = ingest(
        context.exports[context.subject], context.layout, context.settings, context.folder, context.progress
    )
    (context.folder / "counts.json").write_text(json.dumps(counts))
    return counts["rows"]

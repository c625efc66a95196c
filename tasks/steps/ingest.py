"""Ingest: one export file to typed Parquet."""

import json

from jobrec.pipeline.reading.ingest import ingest
from jobrec.tasks.work import Work


def run(work: Work) -> int:
    counts = ingest(work.exports[work.subject], work.layout, work.settings, work.folder, work.progress)
    (work.folder / "counts.json").write_text(json.dumps(counts))
    return counts["rows"]

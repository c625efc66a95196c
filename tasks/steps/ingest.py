"""Ingest: one export file to typed Parquet."""

import json

from jobrec.pipeline.reading.ingest import ingest
from jobrec.tasks.work import Work


def run(work: Work) -> int:
    table, path = next((t, p) for t, paths in work.files.items() for p in paths if work.file_name(p) == work.subject)
    counts = ingest(path, table, work.layout, work.settings.data, work.folder, work.progress)
    (work.folder / "counts.json").write_text(json.dumps(counts))
    return counts["rows"]

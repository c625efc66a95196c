"""What a task hands to the step that does its work."""

import json
from dataclasses import dataclass
from pathlib import Path

from jobrec.pipeline.names import Layout, Progress, Table
from jobrec.pipeline.remote.mirror import FOLDER, TABLES
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.files import ExportFile

EXPIRY, VERDICT = "expiry.json", "verdict.json"


@dataclass(frozen=True)
class StepContext:
    subject: str  # The model or the file that the task is about, if any.
    data: Path
    layout: Layout
    exports: dict[str, ExportFile]  # By the subject of their Ingest task.
    generated: str | None  # The note of `jobrec synth`, if it wrote the exports.
    settings: Settings  # Only the sections that are in the task's key can be read.
    upstream: dict[str, Path]  # The folder of every task that this one depends on, by task name.
    folder: Path  # Where to write. Anything that a killed attempt left in `folder / "resume"` is still there.
    now: int  # The real clock when the run began.
    threads: int
    progress: Progress
    dask_address: str = ""  # The scheduler of a cluster that shares the folders. In no key: lists do not depend on it.
    release: Path | None = None  # The published release, for an update's tasks and while it is replaced.

    def ingested(self) -> dict[Table, list[Path]]:
        """The ingest folders upstream of this task, by table and oldest first."""
        folders: dict[Table, list[Path]] = {}
        for subject, export in self.exports.items():
            if folder := self.upstream.get(f"Ingest:{subject}"):
                folders.setdefault(export.table, []).append(folder)
        return folders

    def expire_at(self, moment: int | None) -> None:
        """Says when this task's result expires, if ever. For the tasks with `reads_clock`."""
        (self.folder / EXPIRY).write_text(json.dumps({"expires": moment}))


def input_name(path: Path, data: Path) -> str:
    for parent in path.parents[:2]:
        if parent.parts[-3:] == ("cache", FOLDER, TABLES):  # A query's rows.
            return str(path.relative_to(parent.parent))
    return str(path.relative_to(data) if path.is_relative_to(data) else path)

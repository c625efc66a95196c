"""What a task hands to the step that does its work."""

from dataclasses import dataclass
from pathlib import Path

from jobrec.pipeline.names import Layout, Progress, Table
from jobrec.pipeline.settings.schema import Settings


@dataclass(frozen=True)
class Work:
    subject: str  # The model or the file that the task is about, if any.
    data: Path
    layout: Layout
    files: dict[Table, list[Path]]
    settings: Settings  # Holds only the sections that are in the task's key.
    upstream: dict[str, Path]  # The folder of every task that this one rests on, by task name.
    folder: Path  # Where to write. Anything that a killed attempt left in `folder / "resume"` is still there.
    threads: int
    progress: Progress
    dask_address: str = ""  # The scheduler of a cluster that shares the folders. In no key: lists do not depend on it.

    def file_name(self, path: Path) -> str:
        return input_name(path, self.data)

    def ingested(self) -> dict[Table, list[Path]]:
        """The ingest folders upstream of this task, by table."""
        names = {table: [f"Ingest:{self.file_name(path)}" for path in paths] for table, paths in self.files.items()}
        return {table: [self.upstream[name] for name in own] for table, own in names.items() if own[0] in self.upstream}


def input_name(path: Path, data: Path) -> str:
    return str(path.relative_to(data) if path.is_relative_to(data) else path)

"""Whether a folder holds generated data. Part of a task's key, so it imports nothing heavy."""

from pathlib import Path

from jobrec.pipeline.synth.folder import MARKER


def generated_note(data: Path) -> str | None:
    """The first line of the generator's marker file, if there is one."""
    marker = data / MARKER
    return marker.read_text(encoding="utf-8", errors="replace").partition("\n")[0] if marker.is_file() else None

"""The published release that an update starts from, and whether it may. This needs only its small JSON files."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from jobrec.models import registry
from jobrec.pipeline.names import DAY, FULL_RUN_DAYS
from jobrec.pipeline.settings.schema import Settings
from jobrec.tasks.runtime.cache import Entry, read_table
from jobrec.tasks.runtime.fingerprints import differences, digest, installed_code
from jobrec.tasks.runtime.release import RUN_RECORD


@dataclass(frozen=True)
class LastRelease:
    folder: Path  # Resolved, so that a later release does not take its place.
    checksum: str  # Of its model, and the other files that an update reads.
    run: dict[str, Any]
    recommenders: list[str]  # Those that its model needs.

    @classmethod
    def of(cls, out: Path) -> LastRelease:
        folder = (out / "current").resolve()
        checksums = {name: own[0] for name, own in Entry(folder).record().get("checksums", {}).items()}
        manifest = read_table(folder / "model" / "manifest.json")
        return cls(folder, digest(checksums), read_table(folder / RUN_RECORD), manifest.get("recommenders", []))

    def why_full_run(self, settings: Settings, now: int) -> str | None:
        if not self.folder.exists():
            return "the folder had no model"
        if self.run and self.run.get("full_run", {}).get("code") != installed_code():
            return "the code of jobrec, or of a library that it uses, has changed"
        if not Entry(self.folder).exists():
            return "the published model or another output is damaged"
        # These change what is listed, or how fast, but not what was learned.
        free = {"as_of", "jobs.sent_days", *registry.device_settings()}
        if changed := [name for name in self.changed_settings(settings) if name not in free]:
            return f"the setting {changed[0]} has changed"
        if self.run["full_run"]["text_model"] != settings.text.fingerprint():
            return "the text model has changed"
        if settings.classifier.enabled:
            return "only a full run makes the classifier's lists"
        if now - datetime.fromisoformat(self.run["full_run"]["published"]).timestamp() > FULL_RUN_DAYS * DAY:
            return f"the last full run is over {FULL_RUN_DAYS} days old"
        return None

    def changed_settings(self, settings: Settings) -> list[str]:
        return [".".join(path) for path, _, _ in differences(self.run["settings"], settings.model_dump(mode="json"))]

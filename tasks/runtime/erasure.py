"""Erases the forgotten users from an output folder. The caller keeps runs out."""

import shutil
import sqlite3
import tomllib
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w

from jobrec.models.serving.formats.folder import read_folder, refusing_damage
from jobrec.pipeline.errors import ModelError
from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.tasks.runtime import journal_erasure
from jobrec.tasks.runtime.cache import ENTRY_OR_COMPANION
from jobrec.tasks.runtime.disk import sync
from jobrec.tasks.runtime.release_erasure import erase_from_releases
from jobrec.tasks.runtime.replacing import replace_text


@dataclass
class Erased:
    found: set[str] = field(default_factory=set)
    removed: list[Path] = field(default_factory=list)  # Damaged files.
    journal_fault: str | None = None


def erase(out: Path, forgotten: Forgotten) -> Erased:
    """The cache goes first, which makes room for the new copies of the releases."""
    sieve, erased = Sieve(forgotten), Erased()
    if forgotten.is_pending:  # Otherwise all of it was made without them.
        _empty_cache(out / "cache")
    erase_from_releases(out, sieve, erased.found, erased.removed)
    if forgotten.is_pending:
        _prune_embeddings(out / "cache" / "embeddings.sqlite", out / "current" / "model")
    _clear_settings(out / "tuned.toml", forgotten)
    try:
        erased.found.update(journal_erasure.erase_from_file(out / journal_erasure.JOURNAL, sieve))
    except (sqlite3.Error, OSError) as error:
        erased.journal_fault = (
            f"{out / journal_erasure.JOURNAL} could not be cleared: {error}. All else was erased. Run the command "
            "again as the service's user. If the journal is damaged, delete its folder."
        )
    return erased


def _empty_cache(cache: Path) -> None:
    """Every entry, whatever its record lists, with its log and checkpoints. No later run would use their keys.

    The tuning journal stays: it holds the values that were tried, and their scores.
    """
    for path in cache.iterdir():
        if ENTRY_OR_COMPANION.fullmatch(path.name):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
    for run in cache.glob("runs/*.json"):
        run.unlink(missing_ok=True)
    sync(cache)


def _prune_embeddings(path: Path, model: Path) -> None:
    """Keeps the vectors that the published model still has, since encoding all texts again can take hours."""
    if not path.exists():
        return
    try:
        with refusing_damage(model):
            parts = read_folder(model, mapped=True)
        tables = [own["table"] for side in ("users", "items") for own in parts[side].get("embeddings", {}).values()]
        in_use = {hash(vector.tobytes()) for table in tables for vector in table}
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.create_function("is_used", 1, lambda vector: hash(vector) in in_use)
            database.executescript("PRAGMA secure_delete = ON; DELETE FROM vectors WHERE NOT is_used(vector); VACUUM")
    except (ModelError, sqlite3.Error):
        for own in (path.with_name(f"{path.name}-journal"), path):
            own.unlink(missing_ok=True)


def _clear_settings(path: Path, forgotten: Forgotten) -> None:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):  # Then it is not as `jobrec tune` wrote it.
        return
    if (cleared := forgotten.cleared_table(settings)) != settings:
        replace_text(path, tomli_w.dumps(cleared), like=path)

"""One run as the user asked for it, resolved to inputs, settings and hashes."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from jobrec.models import registry
from jobrec.models.ensembles.wiring import wiring
from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.remote import buckets
from jobrec.pipeline.remote.mirror import Mirror
from jobrec.pipeline.report.origin import generated_note
from jobrec.pipeline.secrets import Address, is_url
from jobrec.pipeline.settings import loading
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.files import ExportFile, PackedFrame, assembled, find_files
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.pipeline.sources.layout import detect_layout, layout_of
from jobrec.pipeline.sources.unread import unread_files
from jobrec.tasks.runtime.addresses import local_path
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.context import input_name
from jobrec.tasks.runtime.device import automatic_device
from jobrec.tasks.runtime.disk import private_bits
from jobrec.tasks.runtime.fingerprints import Memo, file_digests, stamp
from jobrec.tasks.runtime.last_release import LastRelease
from jobrec.tasks.runtime.remote import Remote

HASHES = "cache/hashes.json"
Frames = dict[Table, PackedFrame]


@dataclass(frozen=True)
class Request:
    data: Path  # DATA. For a run on data frames, the current folder, for block lists. For a URL, its copy.
    out: Path
    layout: Layout
    exports: dict[str, ExportFile]  # By the subject of their Ingest task. An outline has none.
    unread: list[str]  # The other data files in DATA.
    settings: Settings
    now: int  # The real clock, read once.
    private: int  # Umask bits that keep the outputs as private as the exports.
    stamps: dict[Path, list[int]]
    digests: dict[Path, str]
    memo: Memo
    forgotten: Forgotten
    remote: Remote
    layers: Sequence[loading.Layer] = ()  # The user's settings, in an outline.
    base: LastRelease | None = None  # In an update, the release that it starts from.

    @property
    def cache(self) -> Path:
        return self.out / "cache"

    @property
    def from_frames(self) -> bool:
        return self.remote.has_frames

    @property
    def users_from_events(self) -> bool:
        return any(export.table == "users" and export.events for export in self.exports.values())

    @property
    def generated(self) -> str | None:
        return None if self.from_frames else generated_note(self.data)

    def has_changed(self, path: Path) -> bool:
        """A frame has no stamp: it was copied, so it cannot change."""
        return path in self.stamps and (not path.exists() or stamp(path) != self.stamps[path])

    @contextmanager
    def unchanged(self, paths: Sequence[Path]) -> Iterator[None]:
        """Fail if a file changed after it was hashed. This replaces any error that a half-written file caused."""
        try:
            yield
        finally:
            if changed := [path for path in paths if self.has_changed(path)]:
                raise InputError(f"{changed[0]} changed during the run. Run again once it is complete.")

    def remember_hashes(self) -> None:
        # Not atomic: if the file is left half-written, the next run just hashes the inputs again.
        if self.exports and read_table(self.out / HASHES) != self.memo:
            (self.out / HASHES).write_text(json.dumps(self.memo))


def outline(
    data: str, out: Path, config: str | None, overrides: Sequence[str], frames: Frames | None = None
) -> Request:
    """The request as far as it is known before any export is looked at. That is enough to fetch, and to send."""
    out, bucket = local_path(out), Address("DATA", data) if is_url(data) else None
    folder = Mirror(out / "cache").objects if bucket else local_path(data)
    if not bucket and not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    layers = loading.user_layers(None if frames or bucket else folder, config, overrides)
    # Never copied, since it may hold passwords and forgotten users' ids.
    if bucket and (own := buckets.read_bytes(bucket, "jobrec.toml")):
        layers = [loading.parse(own, f"jobrec.toml in {bucket.target}"), *loading.user_layers(None, config, overrides)]
    settings, forgotten = loading.combine([loading.preset("default"), *layers]), Forgotten.read(out)
    if frames and settings.data.sql.url:
        raise InputError("The setting data.sql cannot be used with data frames.")
    remote = Remote.of(bucket, Path.cwd() if bucket else folder, config, settings, forgotten, bool(frames))
    now = int(time.time())
    return Request(folder, out, "plain", {}, [], settings, now, 0, {}, {}, {}, forgotten, remote, layers)


def resolve(request: Request, frames: Frames | None = None) -> Request:
    """Adds the exports to an outline. Those of a database or a bucket are the copies from the last fetch."""
    data, out, remote, mirror = request.data, request.out, request.remote, Mirror(request.cache)
    default, layers = loading.preset("default"), request.layers
    fetched = mirror.manifest().get("files")
    if remote.source and not mirror.holds(remote.source):
        raise InputError(f"{out} has no whole copy of this data. Run again, or run the task Fetch first.")
    reading = request.settings.data.with_copies(mirror.table)
    if frames:
        files, named, layout = {}, {}, layout_of(lambda table: frames[table].header, reading)
    else:
        with remote.naming(mirror):
            named = find_files(data, reading)
            files = {table: [mirror.serving(table, path) for path in paths] for table, paths in named.items()}
            layout = detect_layout(files, reading)
    layers = [default, {} if layout == "plain" else loading.preset(layout), *layers]
    settings = loading.combine(layers)
    for name in (*settings.use, *settings.models):
        registry.kind_of(settings, name)
    wiring(settings)
    if automatic := [name for name in registry.device_settings() if attrgetter(name)(settings) == "auto"]:
        devices = loading.as_overrides(dict.fromkeys(automatic, automatic_device()))
        settings = loading.combine([*layers, *loading.user_layers(None, None, devices)])
    block_lists = settings.rules.block.files(data)
    paths = [path for own in files.values() for path in own] + block_lists
    with refusing_os_errors(data), remote.naming(mirror):
        unread = [] if frames else unread_files(data, named, [*block_lists, *remote.own_files()], out, reading)
        stamps = {path: stamp(path) for path in paths}
        digests, memo = file_digests(paths, read_table(out / HASHES))
        private = private_bits((path for path in paths if not path.is_relative_to(mirror.folder)), out)
    if remote.source and mirror.manifest().get("files") != fetched:
        raise InputError(f"Another run in {out} has just fetched newer data. Run again.")
    exports = _exports(files, data)
    for table, frame in (frames or {}).items():
        name = f"the {table} frame"
        exports[table] = ExportFile(data / name, table, name, frame=frame)
        digests[data / name] = hashlib.sha256(json.dumps(frame.header).encode() + frame.parquet).hexdigest()
    forgotten, now = Forgotten.read(out), int(time.time())
    exports = {subject: replace(export, forgotten=forgotten) for subject, export in exports.items()}
    exports = assembled(exports, reading, data)
    settings = forgotten.cleared(settings)
    return Request(data, out, layout, exports, unread, settings, now, private, stamps, digests, memo, forgotten, remote)


def _exports(files: dict[Table, list[Path]], data: Path) -> dict[str, ExportFile]:
    """By file name. A file that serves a second table has that table's name after its own."""
    exports: dict[str, ExportFile] = {}
    for table, paths in files.items():
        for path in paths:
            name = input_name(path, data)
            exports[f"{name} as {table}" if name in exports else name] = ExportFile(path, table, name, len(paths) > 1)
    return exports

"""One run as the user asked for it, resolved to files, settings and hashes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jobrec.models.ensembles.wiring import wiring
from jobrec.models.registry import kind_of
from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.reading.files import find_files
from jobrec.pipeline.reading.layout import detect_layout
from jobrec.pipeline.settings import loading
from jobrec.pipeline.settings.schema import Settings
from jobrec.tasks.cache import read_table
from jobrec.tasks.fingerprints import Memo, file_digests, stamp

HASHES = "cache/hashes.json"


@dataclass(frozen=True)
class Request:
    data: Path
    out: Path
    layout: Layout
    files: dict[Table, list[Path]]
    settings: Settings
    stamps: dict[Path, list[int]]
    digests: dict[Path, str]
    memo: Memo

    @property
    def cache(self) -> Path:
        return self.out / "cache"

    def has_changed(self, path: Path) -> bool:
        return not path.exists() or stamp(path) != self.stamps[path]

    @contextmanager
    def unchanged(self, paths: Sequence[Path]) -> Iterator[None]:
        """What was read must be what was hashed. A change also explains any error that a half-written file gave."""
        try:
            yield
        finally:
            for path in filter(self.has_changed, paths):
                raise InputError(f"{path} changed during the run. Run again once it is complete.")

    def remember_hashes(self) -> None:
        # Written in place: a torn file only costs hashing again.
        if read_table(self.out / HASHES) != self.memo:
            (self.out / HASHES).write_text(json.dumps(self.memo))


def resolve(data: Path, out: Path, config: str | None, overrides: Sequence[str]) -> Request:
    data, out = data.absolute(), out.absolute()
    if not data.is_dir():
        raise InputError(f"{data}: no such folder.")
    default, layers = loading.preset("default"), loading.user_layers(data, config, overrides)
    reading = loading.combine([default, *layers]).data
    files = find_files(data, reading)
    layout = detect_layout(files, reading)
    settings = loading.combine([default, {} if layout == "plain" else loading.preset(layout), *layers])
    for name in (*settings.use, *settings.models):
        kind_of(settings, name)
    wiring(settings)
    paths = [path for own in files.values() for path in own] + settings.rules.block.files(data)
    with refusing_os_errors(data):
        stamps = {path: stamp(path) for path in paths}
        return Request(data, out, layout, files, settings, stamps, *file_digests(paths, read_table(out / HASHES)))

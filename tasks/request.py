"""One run as the user asked for it, resolved to files, settings and hashes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jobrec.models.ensembles.wiring import wiring
from jobrec.models.registry import kind_of
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.reading.files import find_files
from jobrec.pipeline.reading.layout import detect_layout
from jobrec.pipeline.settings import loading
from jobrec.pipeline.settings.schema import Settings
from jobrec.tasks.fingerprints import file_digests, stamp


@dataclass(frozen=True)
class Request:
    data: Path
    out: Path
    layout: Layout
    files: dict[Table, list[Path]]
    settings: Settings
    stamps: dict[Path, list[int]]
    digests: dict[Path, str]

    @property
    def cache(self) -> Path:
        return self.out / "cache"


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
    try:
        (out / "cache").mkdir(parents=True, exist_ok=True)
        stamps = {path: stamp(path) for path in paths}
        return Request(data, out, layout, files, settings, stamps, file_digests(paths, out / "cache" / "hashes.json"))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None

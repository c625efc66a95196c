"""The databases and buckets of one run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.remote.mirror import TABLES, Mirror
from jobrec.pipeline.secrets import Address, sqlite_file
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.tasks.runtime.fingerprints import digest


@dataclass(frozen=True)
class Remote:
    bucket: Address | None  # DATA, if it is a URL.
    database: Address | None
    destinations: list[Address]
    folder: Path  # Where a relative SQLite path starts.
    config: str | None
    source: str  # A hash of what is to be fetched. Empty if nothing is.
    has_frames: bool

    @classmethod
    def of(
        cls,
        bucket: Address | None,
        folder: Path,
        config: str | None,
        settings: Settings,
        forgotten: Forgotten,
        has_frames: bool,
    ) -> Remote:
        sql = settings.data.sql
        destinations = [Address.of(f"publish.{name}", url) for name, url in settings.publish if url]
        source: list[object] = [bucket and bucket.shown, sql.model_dump(), sql.url and str(folder), forgotten.digest]
        if bucket:  # They decide which objects are copied.
            source += [settings.data.files, settings.data.unused, list(map(str, settings.rules.block.files(Path())))]
        database = Address.of("data.sql.url", sql.url) if sql.url else None
        return cls(
            bucket, database, destinations, folder, config, digest(source) if bucket or database else "", has_frames
        )

    @property
    def data_name(self) -> str:
        return self.bucket.shown if self.bucket else str(self.folder)

    def own_files(self) -> Iterator[Path]:
        """SQLite files, which may lie in DATA."""
        for address in filter(None, [self.database, *self.destinations]):
            with suppress(InputError):  # Its variable is needed only for connecting.
                yield from filter(None, [sqlite_file(address, self.folder)])

    def renamed(self, message: str, mirror: Mirror) -> str:
        """Names the object or the query in place of its copy."""
        if self.bucket:
            message = message.replace(str(mirror.objects), self.bucket.shown.rstrip("/"))
        copy = re.escape(f"{mirror.folder / TABLES}/") + r"([\w /-]+)\.parquet"
        return re.sub(copy, lambda found: f"data.sql.{found[1].replace('/', '.')}", message)

    @contextmanager
    def naming(self, mirror: Mirror) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.renamed(str(error), mirror)) from None

"""Which files in DATA hold which table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from glob import glob
from pathlib import Path

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted, suggestion
from jobrec.pipeline.names import DETAILS, SideName, Table
from jobrec.pipeline.schema.columns import squeezed
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources import series
from jobrec.pipeline.sources.forgotten import Forgotten

REQUIRED_TABLES: tuple[Table, ...] = ("users", "items", "interactions")
STEMS: dict[Table, tuple[str, ...]] = {
    "users": ("users",),
    "items": ("items", "jobs", "postings"),
    "interactions": ("interactions", "events"),
    "impressions": ("impressions",),
    "target_users": ("targetusers",),
    "target_items": ("targetitems", "targetjobs"),
    "blocked": ("blocked",),
    "sent": ("sent",),
    "user_details": ("userdetails",),
    "item_details": ("itemdetails", "jobdetails"),
}
_WIDE = "If the interactions hold the postings' columns, list those in the setting data.from_events.items"
# In these tables a repeated row counts once, so no file replaces another.
_LOGS = (*STEMS["interactions"], *STEMS["impressions"], *STEMS["sent"])
_EXTENSION = re.compile(r"(\.(csv|tsv|txt|jsonl|ndjson)(\.gz|\.zip)?|\.gz|\.zip|\.parquet|\.xlsx)$", re.IGNORECASE)
# Formats that jobrec does not read, compressed or not. The last group is rotated logs and unfinished downloads.
OTHER_FORMS = re.compile(
    r"\.(json|xls[mb]?|xlsx(?=\.)|ods|xml|avro|orc|feather|arrow|pq|tab|psv|dat|db|sqlite3?|bz2|xz|zstd?|lz4|snappy|7z"
    r"|rar|tar|tgz|gpg|pgp|(csv|tsv|jsonl)\.(\d+|part|crdownload))(\.gz|\.zip)?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class PackedFrame:
    """A copy of a data frame. It stays in memory, so that its personal columns never reach the disk."""

    header: list[str]
    parquet: bytes = field(repr=False)  # A text column for each name in the header.


@dataclass(frozen=True)
class ExportFile:
    """An input file and the table that it holds, or a data frame in place of that file."""

    path: Path
    table: Table
    name: str  # Relative to DATA.
    in_series: bool = False
    frame: PackedFrame | None = None  # If set, `path` is only a name: there is no such file.
    forgotten: Forgotten = field(default_factory=Forgotten, repr=False)  # Their rows are not read.
    events: tuple["ExportFile", ...] = ()  # If set, the rows come from these, and `path` is only a name.
    details: tuple["ExportFile", ...] = ()  # Their rows are folded into further columns.

    @property
    def paths(self) -> list[Path]:
        """All that the rows depend on."""
        return [own.path for own in (*(self.events or [self]), *self.details)]


def assembled(exports: dict[str, ExportFile], settings: DataSettings, data: Path) -> dict[str, ExportFile]:
    """What there is to ingest. Users and postings with no file come from the events, and both get their details."""

    result = {subject: export for subject, export in exports.items() if export.table not in DETAILS.values()}
    return result | assembled_side("users", exports, settings, data) | assembled_side("items", exports, settings, data)


def assembled_side(
    side: SideName, exports: dict[str, ExportFile], settings: DataSettings, data: Path
) -> dict[str, ExportFile]:
    def of(table: Table) -> tuple[ExportFile, ...]:
        return tuple(export for export in exports.values() if export.table == table)

    files = {subject: export for subject, export in exports.items() if export.table == side}
    if files and side in settings.from_events:
        raise InputError(f"{of(side)[0].name} and the setting data.from_events.{side} both give the {side}.")
    if not files:
        if side == "items" and side not in settings.from_events:
            raise InputError(f"The items frame is missing. {_WIDE}.")
        name, events = f"the {side} in the events", of("interactions")
        files[name] = ExportFile(data / name, side, name, forgotten=events[0].forgotten, events=events)
    return {subject: replace(export, details=of(DETAILS[side])) for subject, export in files.items()}


def find_files(data: Path, settings: DataSettings) -> dict[Table, list[Path]]:
    """The files of each table that is present, oldest first."""
    named = {table: _named_files(data, table, patterns) for table, patterns in settings.files.items()}
    taken = {path for paths in named.values() for path in paths}
    files = {}
    for table in STEMS:
        paths = named.get(table) or usual_files(data, table, taken, settings.unused)
        is_required = table == "interactions" or (table == "items" and table not in settings.from_events)
        if not paths and (
            is_required or (table == "users" and table not in settings.from_events)
        ):  # One file may serve two tables.
            paths = usual_files(data, table, set(), settings.unused)
        if paths:
            files[table] = series.in_order(
                paths, data, settings.date_order, matters=table in (*DETAILS, *DETAILS.values())
            )
        elif is_required:
            present = listed(sorted(path.name for path in entries_of(data))) or "nothing"
            raise InputError(
                f"{data / table}.csv: no such file (CSV, TSV, JSON Lines, xlsx or Parquet). "
                f"The folder holds {present}. Name yours in the setting data.files.{table}, or run `jobrec init`."
                + (f" {_WIDE}." if table == "items" else "")
            )
    return files


def usual_files(data: Path, table: Table, taken: set[Path], unused: Sequence[str] = ()) -> list[Path]:
    """The table's files by their usual names: one file, one folder or one series."""
    options = [files_of(entries) for name, entries in exports(data) if squeezed(name) in STEMS[table]]
    options = [[path for path in paths if not is_unused(path, data, unused)] for paths in options]
    options = [paths for paths in options if paths and taken.isdisjoint(paths)]
    if len(options) > 1:
        names = listed(str(paths[0].relative_to(data)) for paths in options)
        raise InputError(f"{data}: {names} could each be the {table}. Choose in the setting data.files.{table}.")
    paths = options[0] if options else []
    _check_distinct(paths)
    return paths


def exports(data: Path) -> list[tuple[str, list[Path]]]:
    """Each single file, folder and dated or numbered series in DATA, with its bare name."""
    found = []
    numbered = defaultdict(list)
    for path in entries_of(data):
        if path.is_dir():
            found.append((path.name, [path]))
        elif is_readable(path):
            name = series.SUFFIX.sub("", _stem(path))
            # An undated events file joins the dated ones as a series, since repeated events count once.
            # An undated users or items file stays separate, since a dated one may be its replacement.
            if name == _stem(path) and squeezed(name) not in _LOGS:
                found.append((name, [path]))
            else:
                numbered[name].append(path)
    return [*found, *numbered.items()]


def files_of(entries: Iterable[Path]) -> list[Path]:
    """The given files, and the exports inside the given folders."""
    return [path for entry in entries for path in (_files_under(entry) if entry.is_dir() else [entry])]


def bare_name(path: Path) -> str:
    """Without its ending, date or number. A part such as `skills/part-0001.parquet` has its folder's name."""
    names = (series.SUFFIX.sub("", name) for name in (_stem(path), *reversed(path.parent.parts)))
    return next((name for name in names if name and not re.match(r"part\b|\d+(\W|$)|.*=", name)), _stem(path))


def is_readable(path: Path) -> bool:
    return bool(_EXTENSION.search(path.name)) and not OTHER_FORMS.search(path.name)


def is_unused(path: Path, data: Path, patterns: Sequence[str]) -> bool:
    name = path.relative_to(data)
    return any(
        str(own) == pattern or fnmatch(str(own), pattern) for own in (name, *name.parents) for pattern in patterns
    )


def visible_files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if not any(map(_hidden, path.relative_to(folder).parts)))
    return sorted(path for path in found if path.is_file())


def _check_distinct(paths: list[Path]) -> None:
    """Refuse a file beside its own compressed or converted copy, whose rows would count twice."""
    seen: dict[Path, Path] = {}
    for path in paths:
        if (first := seen.setdefault(path.parent / _stem(path), path)) != path:
            raise InputError(f"{path}: looks like a copy of {first.name}. Remove one, or list the files in data.files.")


def _named_files(data: Path, table: Table, patterns: str | list[str]) -> list[Path]:
    paths: set[Path] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        # Path.glob refuses absolute patterns, and a literal name may hold brackets.
        names = [pattern] if (data / pattern).exists() else glob(pattern, root_dir=data, recursive=True)  # noqa: PTH207
        found = files_of(data / name for name in names)
        if not found:
            raise InputError(
                f"{data}: no file matches {quoted(pattern)}, which the setting data.files.{table} names."
                + suggestion(pattern, (path.name for path in entries_of(data)))
            )
        paths.update(found)
    return sorted(paths)


def entries_of(data: Path) -> list[Path]:
    try:
        return sorted(path for path in data.iterdir() if not _hidden(path.name))
    except OSError as error:
        raise InputError(f"{data}: cannot read this folder: {error.strerror}.") from None


def _files_under(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if is_readable(path)]


def _hidden(name: str) -> bool:
    return name.startswith((".", "_", "~"))


def _stem(path: Path) -> str:
    return _EXTENSION.sub("", path.name)

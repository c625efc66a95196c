"""Data files in DATA that no table reads. One that looks like part of a table stops the run; the others are named."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Table
from jobrec.pipeline.schema.columns import match_columns, missing_columns, squeezed
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.files import OTHER_FORMS, STEMS, entries_of, is_readable, is_unused, visible_files
from jobrec.pipeline.sources.header import read_header
from jobrec.pipeline.sources.text import is_json, is_workbook

_MOST_FAULTS = 10
# Spark and Hive name their parts without an extension.
_PART = re.compile(r"(part-)?\d[\w-]*")
_NOT_DATA = re.compile(
    r"(readme|licen[sc]e|generated|requirements|notes|checksums?|manifest|forgotten)(\.txt|\.json)?", re.IGNORECASE
)
_BACKUP = re.compile(
    r"(^|[\W_])(backups?|bak|old|orig|original|copy|tmp|temp|sample|example|schema)([\W\d_]|$)", re.IGNORECASE
)


def unread_files(
    data: Path, files: Mapping[Table, list[Path]], others: Collection[Path], out: Path, settings: DataSettings
) -> list[str]:
    """The unread files' names. A wholly unread folder is named once. `others` are files read as block lists."""
    read = {*others, *(path for paths in files.values() for path in paths)}
    names: list[str] = []
    faults: list[str] = []
    for entry, paths in _data_files(data, out):
        unread = [path for path in paths if path not in read and not is_unused(path, data, settings.unused)]
        for path in unread:
            if len(faults) < _MOST_FAULTS and (table := _table_of(path, data, files, settings)):
                advice = (
                    f"List the table's files in data.files.{table}"
                    if _has_header(path)
                    else "Save it as CSV, JSON Lines, xlsx or Parquet"
                )
                faults.append(
                    f"{path}: looks like part of the {table} table, but would not be read. "
                    f"{advice}, or list this one in the setting data.unused."
                )
        whole_folder = entry.is_dir() and len(unread) == len(paths) > 0
        names += [f"{entry.name}/"] if whole_folder else [str(path.relative_to(data)) for path in unread]
    if faults:
        raise InputError("\n".join(faults))
    return names


def _data_files(data: Path, out: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each entry of DATA with the data files in it. jobrec's own outputs are skipped."""
    # No table reads a name that starts with an underscore. Inside a folder that is Spark metadata; here it may be data.
    for entry in (*entries_of(data), *filter(Path.is_file, sorted(data.glob("_*")))):
        if entry.is_dir():
            is_output = out.is_relative_to(entry) or any((entry / name).is_dir() for name in ("cache/runs", "runs"))
            if not is_output and not (data == out and entry.name in ("current", "model", "releases")):
                yield entry, [path for path in visible_files(entry) if _is_data(path) or _PART.fullmatch(path.name)]
        elif _is_data(entry) and not (data == out and entry.is_symlink()):
            yield entry, [entry]


def _is_data(path: Path) -> bool:
    return (_has_header(path) or bool(OTHER_FORMS.search(path.name))) and not _NOT_DATA.fullmatch(path.name)


def _has_header(path: Path) -> bool:
    """Whether its first lines can tell what it is. A `.log` may hold events, or a program's messages."""
    return is_readable(path) or path.suffix.lower() == ".log"


def _table_of(path: Path, data: Path, files: Mapping[Table, list[Path]], settings: DataSettings) -> Table | None:
    """The table that a file seems to belong to. A table whose files are listed in data.files is never chosen."""
    name = str(path.relative_to(data))
    if _BACKUP.search(name):
        return None
    words = re.findall("[a-z]+", name.lower())
    words += [one + two for one, two in pairwise(words)]
    for table in reversed(STEMS):  # `target_users` and `job_events` before `users` and `jobs`.
        is_named = any(word in STEMS[table] for word in words)
        if table in settings.files:
            if is_named:
                return None
        elif not _has_header(path):
            if is_named:
                return table
        elif _fits(path, table, is_named, files.get(table), settings):
            return table
    return None


def _may_be_users(path: Path, header: list[str], settings: DataSettings) -> bool:
    """Without this check, a users file under another name would be passed over, and closed accounts get lists."""
    from jobrec.pipeline.schema.guesses import guess_table  # Too slow an import for a cached run.

    return guess_table(path.stem) == "users" or match_columns(header, "blocked", settings).keys() == {"user_id"}


def _fits(path: Path, table: Table, is_named: bool, known: list[Path] | None, settings: DataSettings) -> bool:
    """Whether a file's header fits the table. It must have the required columns.

    For users and items it must also have over half of the table's columns if named like the table, or else the same.
    """
    try:
        names = read_header(path, table, settings).names
    except InputError:  # A damaged or empty workbook or JSON file has only its name to go by.
        return is_named and (is_workbook(path) or is_json(path))
    if table == "users" and not known and table not in settings.from_events:
        return _may_be_users(path, names, settings)
    with suppress(InputError):
        if missing_columns(match_columns(names, table, settings), table):
            return False
        if table == "interactions" or (is_named and table not in ("users", "items")):
            return True
        if known and table in ("users", "items"):
            own, theirs = (
                {*map(squeezed, header)} for header in (names, read_header(known[-1], table, settings).names)
            )
            return 2 * len(own & theirs) > len(theirs) if is_named else len(own) > 1 and own == theirs
    return False

"""Writes a commented jobrec.toml that shows how each export is understood."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

import pyarrow as pa
import tomli_w

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.names import SIDES, Event, Layout, SideName, Table
from jobrec.pipeline.schema import marks
from jobrec.pipeline.schema.cells import trimmed
from jobrec.pipeline.schema.columns import OPTIONAL, REQUIRED, id_column, match_columns, missing_columns
from jobrec.pipeline.schema.events import event_codes, event_key
from jobrec.pipeline.schema.fields import infer_fields
from jobrec.pipeline.schema.guesses import guess_column, guess_event, guess_table
from jobrec.pipeline.settings.inputs import DataSettings, FeatureSettings
from jobrec.pipeline.sources.files import REQUIRED_TABLES, exports, files_of, usual_files
from jobrec.pipeline.sources.layout import detect_layout
from jobrec.pipeline.sources.reader import file_source, open_file

_INTRODUCTION = """\
# How jobrec reads this folder. Written by `jobrec init`.
# Commented settings show what was detected; remove the # to change one.
# Check each line marked GUESS, and settle each one marked UNDECIDED.
"""
_RULES = """
# Example rules. To use one, put in your own column names and remove the # from it and from its [heading].
# [rules]
# max_age_days = 60
# exclude = ["click", "bookmark", "apply", "delete"]  # seen jobs do not come back

# [rules.match]
# country = {}  # the same on both sides
# commute = { within_km = 50 }
# level = { users = "seniority", items = "grade", within = 1, levels = ["junior", "mid", "senior"] }

# [rules.block]
# users.user_id = "opted-out.csv"
# items.company = ["Acme"]

# [caps]
# lists_per_job = 500
# lists_per_user = 1
"""


def write_config(data: Path) -> Path:
    path = data / "jobrec.toml"
    if path.exists():
        raise InputError(f"{path}: already exists, and is left as it is. Move it away to write a new one.")
    text = _Survey(data).toml()
    try:
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    return path


class _Survey:
    """Works through files, columns, events and features, each step using the guesses of those before it."""

    def __init__(self, data: Path) -> None:
        self.data = data
        self.sections: dict[str, list[str]] = {"data": []}
        self.files: dict[Table, list[Path]] = {}
        self.settings = DataSettings(files={}, columns={}, events={})
        self.ids: dict[str, pa.Array] = {}
        self.layout: Layout = "plain"
        self.section: list[str] = []

    def toml(self) -> str:
        with self._section("data.files"):
            self._files()
        with suppress(InputError, KeyError):  # A missing or unreadable file is reported in its own section.
            self.layout = detect_layout(self.files, self.settings)
        readable = [table for table in self.files if self._has_columns(table)]
        if "interactions" in readable:
            with self._section("data.events"):
                self._events()
        with self._section("data"):
            self._show("layout", self.layout)
            self._show("encoding", "utf-8", "detected for each file unless set")
            self._show("date_order", "day_first", 'or "month_first"; for columns with only dates such as 03/04/2026')
        for table in readable:
            with self._section("data"):
                next(self._converter(self.files[table][0], table).tables())
        for side in SIDES:
            with self._section(f"features.{side}"):
                if side in readable:
                    self._features(side)
        sections = (f"\n[{name}]\n" + "".join(lines) for name, lines in self.sections.items())
        return _INTRODUCTION + "".join(sections) + _RULES

    def _files(self) -> None:
        found = exports(self.data)
        for table in get_args(Table):
            options = [(name, entries) for name, entries in found if guess_table(name) == table and files_of(entries)]
            try:
                usual = usual_files(self.data, table, set())
            except InputError as error:
                self._undecided(str(error))
                continue
            if usual:
                self.files[table] = usual
                name, entries = next(export for export in found if files_of(export[1]) == usual)
                self._show(table, _pattern(name, entries))
            elif len(options) == 1:
                self.files[table] = files_of(options[0][1])
                self._guess(table, _pattern(*options[0]))
            elif table in REQUIRED_TABLES:
                self._show(table, "", "UNDECIDED: which file is it?")
        for name, entries in found:
            if (paths := files_of(entries)) and paths not in self.files.values():
                self._note(f"Not used: {_pattern(name, entries)}")

    def _has_columns(self, table: Table) -> bool:
        with self._section(f"data.columns.{table}"):
            return self._columns(table)
        return False

    def _columns(self, table: Table) -> bool:
        header, batches = open_file(self.files[table][0], table, self.layout, self.settings)
        batch = next(batches(), None)
        cells = batch.cells if batch else [pa.array([], pa.string())] * len(header.names)
        values = [trimmed(column).drop_null() for column in cells]
        found = match_columns(header.names, table, self.settings)
        for ours, position in found.items():
            self._show(ours, header.names[position])
        wanted = [*missing_columns(found, table), *(name for name in OPTIONAL.get(table, ()) if name not in found)]
        for ours in wanted:
            free = {name: values[n] for n, name in enumerate(header.names) if name and n not in found.values()}
            if theirs := guess_column(ours, table, free, self.ids.get(ours)):
                found[ours] = header.names.index(theirs)
                self.settings.columns.setdefault(table, {})[ours] = theirs
                self._guess(ours, theirs)
            elif ours in REQUIRED[table]:
                self._show(ours, "", f"UNDECIDED: one of {', '.join(free)}")
            else:
                effect = ", so all are clicks" if ours == "interaction_type" else ""
                self._show(ours, "", f"optional; not found{effect}")
        if table in SIDES and (key := id_column(table)) in found:
            self.ids[key] = values[found[key]]
        elif unused := [name for n, name in enumerate(header.names) if name and n not in found.values()]:
            self._note(f"Not used: {', '.join(unused)}")
        return not missing_columns(found, table)

    def _events(self) -> None:
        codes = event_codes(self.settings)
        converters = (self._converter(path, "interactions") for path in self.files["interactions"])
        for name in sorted({name for converter in converters for name in converter.event_names()}):
            if event_key(name) in codes:
                self._show(name, Event(codes[event_key(name)]).name)
            elif event := guess_event(name):
                self.settings.events[name] = event
                self._guess(name, event)
            else:
                self.settings.events[name] = "click"  # A placeholder, so that the later checks can run.
                self._show(name, "", f"UNDECIDED: {', '.join(Event.__members__)} or ignore")

    def _features(self, side: SideName) -> None:
        self._note("Kinds: category, list, number, coordinates, text, vector, ignore.")
        # The order of dates makes no difference to the features.
        settings = self.settings.model_copy(update={"date_order": "day_first"})
        tables = [read_file(path, side, self.layout, settings) for path in self.files[side]]
        table = marks.stacked(tables)
        fields, left_out = infer_fields(table, side, self.layout, FeatureSettings.model_validate({}))
        for field in fields:
            for column in field.columns:
                self._show(column, field.kind)
        for column, reason in left_out.items():
            self._show(column, "ignore", f"left out: {reason}")

    def _converter(self, path: Path, table: Table) -> Converter:
        return Converter(file_source(path, table, self.layout, self.settings), table, self.layout, self.settings)

    @contextmanager
    def _section(self, name: str) -> Iterator[None]:
        """Write to this TOML table, and turn a failure into a note there."""
        self.section = self.sections.setdefault(name, [])
        try:
            yield
        except InputError as error:
            if not self.data.is_dir():
                raise
            self._undecided(str(error))

    def _guess(self, key: str, value: str) -> None:
        self.section.append(f"{_assignment(key, value)}  # GUESS\n")

    def _show(self, key: str, value: str, remark: str = "") -> None:
        self._note(_assignment(key, value) + (f"  # {remark}" if remark else ""))

    def _undecided(self, problem: str) -> None:
        self._note("UNDECIDED: " + problem.removeprefix(f"{self.data}/").removeprefix(f"{self.data}: "))

    def _note(self, text: str) -> None:
        self.section.append("# " + re.sub(r"[\x00-\x1f\x7f]", " ", text) + "\n")


def _assignment(key: str, value: str) -> str:
    return tomli_w.dumps({key: value}).strip()


def _pattern(name: str, entries: list[Path]) -> str:
    """A series gets a pattern, which tomorrow's file will match too."""
    first = entries[0].name
    if len(entries) == 1:
        return first
    return glob.escape(name + re.split(r"\d", first.removeprefix(name))[0]) + "[0-9]*"

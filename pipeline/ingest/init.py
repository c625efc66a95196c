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
from jobrec.pipeline.ingest.matching import Candidate, Matching, event_time, wide_columns
from jobrec.pipeline.ingest.samples import Sample
from jobrec.pipeline.ingest.writer import converter_of
from jobrec.pipeline.messages import listed
from jobrec.pipeline.names import DETAILS, SIDES, Event, Layout, SideName, Table
from jobrec.pipeline.schema import marks
from jobrec.pipeline.schema.cells import without_nulls
from jobrec.pipeline.schema.columns import OPTIONAL, REQUIRED, TARGETS, match_columns, missing_columns, normalise
from jobrec.pipeline.schema.events import event_codes, event_key
from jobrec.pipeline.schema.fields import infer_fields
from jobrec.pipeline.schema.guesses import guess_column, guess_event, is_set_aside
from jobrec.pipeline.schema.status import may_end
from jobrec.pipeline.settings.inputs import DataSettings, FeatureSettings
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.files import ExportFile, assembled_side, exports, files_of, usual_files
from jobrec.pipeline.sources.header import read_header
from jobrec.pipeline.sources.layout import detect_layout
from jobrec.pipeline.sources.reader import file_source
from jobrec.pipeline.sources.series import batch_of, in_order
from jobrec.pipeline.sources.text import is_workbook
from jobrec.pipeline.sources.unread import unread_files
from jobrec.pipeline.sources.workbook import filled_sheets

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
        self.settings = DataSettings(files={}, columns={}, events={}, from_events={}, sheets={})
        self.matching = Matching({}, [])
        self.samples: dict[Table, Sample] = {}
        self.layout: Layout = "plain"
        self.section: list[str] = []

    def toml(self) -> str:
        with self._section("data.files"):
            self._files()
        with suppress(InputError):  # An unreadable file is reported in its own section.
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
            if table not in (*SIDES, *DETAILS.values()):
                with self._section("data"):
                    next(self._converter(self.files[table][0], table).tables())
        for side in SIDES:
            is_derived = side in self.settings.from_events or (side == "users" and side not in self.matching.tables)
            if side in readable or (is_derived and "interactions" in readable):
                with self._section(f"features.{side}"):
                    self._features(
                        side, [table for table in readable if table in (side, DETAILS[side], "interactions")]
                    )
        with self._section("data.files"):
            unread_files(self.data, self.files, [], self.data / "out", self.settings)
        sections = (f"\n[{name}]\n" + "".join(lines) for name, lines in self.sections.items() if lines)
        return _INTRODUCTION + "".join(sections) + _RULES

    def _files(self) -> None:
        found = [own for name, entries in exports(self.data) for own in self._candidates(name, entries)]
        usual, unclear = dict[Table, list[Candidate]](), set[Table]()
        for table in get_args(Table):
            try:
                paths = usual_files(self.data, table, set())
            except InputError as error:
                self._undecided(str(error))
                unclear.add(table)
                continue
            options = [own for own in found if own.paths == paths]
            if paths and not options:  # A series whose columns have changed.
                name, entries = next(own for own in exports(self.data) if files_of(own[1]) == paths)
                options = [Candidate(name, _pattern(name, entries), paths, self._sample(paths))]
                found = [own for own in found if own.paths[0] not in paths] + options
            if len(options) == 1:
                usual[table] = options
        taken = [own for options in usual.values() for own in options]
        free = [own for own in found if own not in taken and not is_set_aside(own.name)]
        self.matching = Matching({table: [] for table in unclear} | usual, free)
        self.matching.complete()
        if self.matching.known:
            self._note(f"These look like {self.matching.known.name}.")
        for table in get_args(Table):
            if chosen := self.matching.tables.get(table):
                self._choose(table, chosen, is_usual=table in usual)
            elif table == "interactions" and table not in unclear:
                self._show(table, "", "UNDECIDED: which file is it?")
        logs = [own for own in self.matching.unused_logs() if all(map(own.named_id, SIDES))]
        for own in found:
            if own in logs:
                self._undecided(
                    f"{own.pattern} seems to hold events. To use them, list it under interactions. "
                    "Unless they are clicks, it needs a column that names the event."
                )
            elif not any(own in chosen for chosen in self.matching.tables.values()):
                self._note(f"Not used: {own.pattern}" + (f", sheet {own.sheet}" if own.sheet else ""))
        if "interactions" not in self.files and "items" not in self.files:
            self._show("items", "", "UNDECIDED: which file is it?")

    def _candidates(self, name: str, entries: list[Path]) -> list[Candidate]:
        """One for each sheet of a workbook that has several, and else one."""
        pattern, paths, sheets = _pattern(name, entries), files_of(entries), []
        if len(paths) == 1 and is_workbook(paths[0]):
            with suppress(InputError):
                sheets = [own.cells.name for own in filled_sheets(paths[0], None, self.settings)]
        if len(sheets) > 1:
            return [Candidate(own, pattern, paths, self._sample(paths, own), own) for own in sheets]
        if len(entries) > 1 and not self._are_alike(paths):  # Such as export1.csv and export2.csv.
            return [own for path in paths for own in self._candidates(path.stem, [path])]
        return [Candidate(name, pattern, paths, self._sample(paths))] if paths else []

    def _are_alike(self, paths: list[Path]) -> bool:
        with suppress(InputError):
            first, last = (set(read_header(path, None, self.settings).names) for path in (paths[0], paths[-1]))
            return 2 * len(first & last) > min(len(first), len(last))
        return True

    def _sample(self, paths: list[Path], sheet: str | None = None) -> Sample:
        """Of the largest file. It is empty if that cannot be read, which is reported if the file is needed."""
        # Its table and layout are not known yet. Any table can name a sheet, and XING's layout accepts the most rows.
        settings = self.settings.model_copy(update={"sheets": {"sent": sheet} if sheet else {}})
        try:
            path = max(paths, key=lambda own: own.stat().st_size if own.exists() else 0)
            return Sample.of(path, "sent" if sheet else None, "xing2016", settings)
        except InputError as error:
            if "data.backslash_escapes" in str(error):
                with suppress(InputError):
                    sample = Sample.of(path, None, "plain", settings.model_copy(update={"backslash_escapes": True}))
                    self._switch("backslash_escapes", True, f"{path.name} has quotes escaped as MySQL does")
                    return sample
        return Sample([], {})

    def _choose(self, table: Table, chosen: list[Candidate], is_usual: bool) -> None:
        paths = [path for own in chosen for path in own.paths]
        patterns = [own.pattern for own in chosen] if table in DETAILS.values() else chosen[0].pattern
        if is_usual:
            self._show(table, patterns)
        else:
            self.settings.files[table] = patterns
            self._guess(table, patterns)
        if sheet := next((own.sheet for own in chosen if own.sheet), None):
            self.settings.sheets[table] = sheet
            with self._section("data.sheets"):
                self._guess(table, sheet)
        self.files[table] = in_order(paths, self.data, None, matters=False)
        self.samples[table] = chosen[0].sample

    def _has_columns(self, table: Table) -> bool:
        with self._section(f"data.columns.{table}"):
            return self._columns(table)
        return False

    def _columns(self, table: Table) -> bool:
        path, sample = self.files[table][0], self.samples[table]
        if (
            not sample.header
            or (table in TARGETS and len(sample.header) == 1)
            or table in DETAILS.values()
            or set(read_header(path, table, self.settings).names).isdisjoint(sample.header)
        ):
            sample = Sample.of(path, table, self.layout, self.settings)
        header, stated = sample.header, self._stated_columns(table, sample)
        found = match_columns(header, table, self.settings)
        guessed = {ours: own for ours, own in stated.items() if ours not in found or header[found[ours]] != own}
        for pair in guessed.items():
            self._map(table, *pair)
        if table == "interactions":
            self._from_events(sample)
        found = match_columns(header, table, self.settings)
        for ours, position in found.items():
            if ours not in self.settings.columns.get(table, {}):
                self._show(ours, header[position])
        taken = {name for names in self.settings.from_events.values() for name in names if table == "interactions"}
        wanted = [*missing_columns(found, table), *(name for name in OPTIONAL.get(table, ()) if name not in found)]
        for ours in wanted:
            taken |= {header[n] for n in found.values()}
            free = {name: values for name, values in sample.values.items() if name not in taken}
            if theirs := guess_column(ours, table, free):
                found[ours] = header.index(theirs)
                self._map(table, ours, theirs)
            elif ours in REQUIRED[table]:
                self._show(ours, "", f"UNDECIDED: one of {', '.join(free)}")
            else:
                effect = ", so all are clicks" if ours == "interaction_type" else ""
                self._show(ours, "", f"optional; not found{effect}")
        unused = [name for n, name in enumerate(header) if name and n not in found.values() and name not in taken]
        if unused and table not in (*SIDES, *DETAILS.values()):
            self._note(f"Not used: {listed(unused, 30)}")
        return not missing_columns(found, table)

    def _stated_columns(self, table: Table, sample: Sample) -> dict[str, str]:
        """What the other files' ids, a known layout and the dates say."""
        known = self.matching.known.columns.get(table, {}) if self.matching.known else {}
        stated = {ours: names[0] for ours, names in known.items()} | self.matching.ids.get(table, {})
        stated = {
            ours: theirs for ours, theirs in stated.items() if theirs in sample.columns or table in DETAILS.values()
        }
        if "created_at" in REQUIRED[table] and "created_at" not in stated and (time := event_time(sample, stated)):
            stated["created_at"] = time
        return stated

    def _map(self, table: Table, ours: str, theirs: str) -> None:
        self.settings.columns.setdefault(table, {})[ours] = theirs
        self._guess(ours, theirs)

    def _from_events(self, sample: Sample) -> None:
        """For users or postings with no file: the log's columns that describe them."""
        found = match_columns(sample.header, "interactions", self.settings)
        sides = [side for side in SIDES if side not in self.matching.tables]
        columns = wide_columns(sample, {ours: sample.header[n] for ours, n in found.items()}, self.matching.known)
        for side in sides:
            reason = f"no file of {side} was found, so they come from the events"
            with self._section("data.from_events"):
                if columns[side] or (side == "items" and self.matching.known):
                    self.settings.from_events[side] = columns[side]
                    self._guess(side, columns[side], reason)
                elif side == "users":
                    self._show(side, [], reason)
                else:
                    self._show(side, [], "UNDECIDED: name their file in data.files, or use this for ids alone")
        if "items" in self.settings.from_events:
            free = {name: sample.values[name] for name in columns["items"]}
            present = match_columns(list(free), "items", self.settings)
            with self._section("data.columns.items"):
                for ours, names in (
                    self.matching.known.columns.get("items", {}) if self.matching.known else {}
                ).items():
                    if theirs := next((name for name in names if name in free), None):
                        self._map("items", ours, theirs)
                for ours in ("created_at", "closes_at"):
                    is_settled = ours in present or ours in self.settings.columns.get("items", {})
                    if not is_settled and (theirs := guess_column(ours, "items", free)):
                        self._map("items", ours, theirs)
                if not any(may_end(name, "items") for name in free):
                    self._note("No column says which postings have closed. See rules.max_age_days below.")

    def _events(self) -> None:
        codes, known = event_codes(self.settings), self.matching.known.events if self.matching.known else {}
        converters = (self._converter(path, "interactions") for path in self.files["interactions"])
        idle = self._events_without_postings()
        for name in sorted({name for converter in converters for name in converter.event_names()}):
            if name in idle:
                self.settings.events[name] = "ignore"
                self._guess(name, "ignore", "it names no posting")
            elif event_key(name) in codes:
                self._show(name, Event(codes[event_key(name)]).name)
            elif event := known.get(event_key(name)) or guess_event(name):
                self.settings.events[name] = event
                self._guess(name, event)
            else:
                self.settings.events[name] = "click"  # A placeholder, so that the later checks can run.
                self._show(name, "", f"UNDECIDED: {', '.join(Event.__members__)} or ignore")

    def _events_without_postings(self) -> set[str]:
        sample = self.samples["interactions"]
        found = match_columns(sample.header, "interactions", self.settings)
        if not found.keys() >= {"interaction_type", "item_id"}:
            return set()
        names, ids = (sample.columns[sample.header[found[ours]]] for ours in ("interaction_type", "item_id"))
        return set(names.unique().to_pylist()) - set(names.filter(without_nulls(ids).is_valid()).unique().to_pylist())

    def _features(self, side: SideName, tables: list[Table]) -> None:
        self._note("Kinds: category, list, number, coordinates, text, vector, ignore.")
        try:
            table = self._profiles(side, tables)
        except InputError as error:
            if "date_order" in str(error):  # The order of dates makes no difference to the features.
                with self._section("data"):
                    self._undecided(str(error))
                self.settings = self.settings.model_copy(update={"date_order": "day_first"})
            elif "data.unreadable_dates" in str(error) and self._mostly_dates(str(error)):
                self._switch("unreadable_dates", "blank", self._problem(str(error)).partition(" Write it")[0])
            else:
                raise
            self.section.pop()
            self._features(side, tables)
            return
        fields, left_out = infer_fields(table, side, self.layout, FeatureSettings.model_validate({}))
        for field in fields:
            for column in field.columns:
                self._show(column, field.kind)
        for column, reason in left_out.items():
            self._show(column, "ignore", f"left out: {reason}")

    def _profiles(self, side: SideName, tables: list[Table]) -> pa.Table:
        """As a run reads them."""
        files = {
            f"{table} {path}": ExportFile(path, table, str(path.relative_to(self.data)), len(self.files[table]) > 1)
            for table in tables
            for path in self.files[table]
        }
        own = assembled_side(side, files, self.settings, self.data).values()
        settings = Settings.model_validate({"data": self.settings.model_dump()})
        return marks.stacked([converter_of(export, self.layout, settings).read() for export in own])

    def _mostly_dates(self, problem: str) -> bool:
        """Whether the postings' dates are readable on the whole. If not, blanking them would hide a wrong format."""
        sample = self.samples.get("items") or self.samples["interactions"]
        mapped = self.settings.columns.get("items", {})
        names = {normalise(name): name for name in sample.header} | mapped
        column = next((theirs for ours, theirs in names.items() if f": {ours} '" in problem), None)
        return column in sample.dates

    def _switch(self, key: str, value: object, reason: str) -> None:
        self.settings = self.settings.model_copy(update={key: value})
        with self._section("data"):
            self._guess(key, value, reason)

    def _converter(self, path: Path, table: Table) -> Converter:
        return Converter(file_source(path, table, self.layout, self.settings), table, self.layout, self.settings)

    @contextmanager
    def _section(self, name: str) -> Iterator[None]:
        """Write to this TOML table, and turn a failure into a note there."""
        outer, self.section = self.section, self.sections.setdefault(name, [])
        try:
            yield
        except InputError as error:
            if not self.data.is_dir():
                raise
            self._undecided(str(error))
        finally:
            self.section = outer

    def _guess(self, key: str, value: object, reason: str = "") -> None:
        self.section.append(f"{_assignment(key, value)}  " + _comment(f"GUESS: {reason}" if reason else "GUESS"))

    def _show(self, key: str, value: object, remark: str = "") -> None:
        self._note(_assignment(key, value) + (f"  # {remark}" if remark else ""))

    def _undecided(self, problem: str) -> None:
        self._note(f"UNDECIDED: {self._problem(problem)}")

    def _problem(self, message: str) -> str:
        return message.replace(f"{self.data}/", "").removeprefix(f"{self.data}: ")

    def _note(self, text: str) -> None:
        self.section.append(_comment(text))


def _comment(text: str) -> str:
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text) + "\n"


def _assignment(key: str, value: object) -> str:
    """On one line, so that one # hides it."""
    return re.sub(r",?\n]", "]", tomli_w.dumps({key: value}, indent=0).strip()).replace("[\n", "[").replace("\n", " ")


def _pattern(name: str, entries: list[Path]) -> str:
    """A series gets a pattern, which tomorrow's file will match too."""
    first = entries[0].name
    if len(entries) == 1 and not (batch_of(first) and batch_of(name) == ""):
        return first
    if not all(re.search(r"\d", path.name.removeprefix(name)) for path in entries):
        return glob.escape(name) + "*"
    return glob.escape(name + re.split(r"\d", first.removeprefix(name))[0]) + "[0-9]*"

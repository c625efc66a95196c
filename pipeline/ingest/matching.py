"""Guesses from their content which export is which table, and which columns hold the ids that join them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from jobrec.pipeline.ingest.samples import Sample
from jobrec.pipeline.names import DETAILS, SIDES, SideName, Table
from jobrec.pipeline.schema import guesses, kinds
from jobrec.pipeline.schema.columns import REQUIRED, squeezed
from jobrec.pipeline.schema.known_exports import KnownExport, known_export
from jobrec.pipeline.schema.status import may_end

OTHER: dict[SideName, SideName] = {"users": "items", "items": "users"}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A file, a series, a folder or a sheet. One that cannot be read has no columns."""

    name: str
    pattern: str  # For data.files.
    paths: list[Path]
    sample: Sample
    sheet: str | None = None

    def named_id(self, side: SideName) -> str | None:
        return guesses.guess_id(REQUIRED[side][0], self.sample.columns)

    def side(self) -> Table | None:
        """What its columns, or else its name, say that it is about."""
        named = [side for side in SIDES if self.named_id(side)]
        return named[0] if len(named) == 1 else guesses.guess_table(self.name) or guesses.guess_side(self.sample.header)


@dataclass
class Matching:
    tables: dict[Table, list[Candidate]]  # At first, those that have their usual names.
    free: list[Candidate]
    ids: dict[Table, dict[str, str]] = field(default_factory=dict)  # As in data.columns.
    known: KnownExport | None = None

    def complete(self) -> None:
        self._take("impressions", [own for own in self.free if guesses.guess_table(own.name) == "impressions"])
        self._take("interactions", self._logs())
        log = next(iter(self.tables.get("interactions", [])), None)
        if log and (known := known_export(log.sample.header)):
            self.known, self.free = known, [own for own in self.free if not known.is_unused(own.name)]
        for side in SIDES:
            if log and (name := self._stated_id(log, side)):
                self.ids.setdefault("interactions", {})[REQUIRED[side][0]] = name
        for side in ("items", "users"):
            self._profiles(side, log)
        for side in SIDES:
            self._details(side, log)

    def _take(self, table: Table, options: list[Candidate]) -> None:
        if table not in self.tables and len(options) == 1:
            self.tables[table] = options
            self.free.remove(options[0])

    def _logs(self) -> list[Candidate]:
        """Those with a time and two ids. Of several, the one that is named like a log."""
        found = [own for own in self.free if known_export(own.sample.header)]
        found = found or self.unused_logs()
        named = [own for own in found or self.free if guesses.guess_table(own.name) == "interactions"]
        return found if len(found) == 1 else named

    def unused_logs(self) -> list[Candidate]:
        return [own for own in self.free if own.sample.dates and self._count_ids(own) >= 2]

    def _count_ids(self, log: Candidate) -> int:
        """Columns whose values repeat, and that are named like an id or hold those of another file."""
        others = [own for own in (*self.free, *_flat(self.tables.values())) if own is not log]
        keys = [own.sample.ids[name] for own in others for name in own.sample.ids if own.sample.is_key(name)]
        named = {log.named_id(side) for side in SIDES}
        return sum(
            not log.sample.is_key(name) and (name in named or any(log.sample.overlap(name, key) for key in keys))
            for name in log.sample.ids
        )

    def _stated_id(self, log: Candidate, side: SideName) -> str | None:
        """By its name. Of a known layout's options, the first that the table's ids match, or else the fullest."""
        options = self.known.columns["interactions"].get(REQUIRED[side][0], ()) if self.known else ()
        options = tuple(name for name in options if name in log.sample.columns)
        if len(options) < 2:
            return options[0] if options else log.named_id(side)
        tables = self.tables.get(side, self.free)
        keys = [own.sample.ids[name] for own in tables for name in own.sample.ids if own.sample.is_key(name)]
        matched = (name for name in options if any(log.sample.overlap(name, key) for key in keys))
        return next(matched, max(options, key=lambda name: round(log.sample.filled(name), 1)))

    def _profiles(self, side: SideName, log: Candidate | None) -> None:
        """The table with a row for each of the log's ids, and the two columns that hold them."""
        key, of_log = REQUIRED[side][0], self.ids.setdefault("interactions", {})
        options = self.tables.get(side) or [own for own in self.free if own.side() in (side, None)]
        theirs = [of_log[key]] if key in of_log else [*(log.sample.ids.keys() - of_log.values())] if log else []
        # Where ids are row numbers, several pairs match. Names then decide, and after them the closest match.
        matches = [
            (
                (own.side() == side, name == own.named_id(side), guesses.guess_table(own.name) == side, share),
                own,
                name,
                to,
            )
            for own in options
            for name in own.sample.ids
            if own.sample.is_key(name) and name != own.named_id(OTHER[side])
            for to in sorted(theirs)
            if log and to in log.sample.ids and (share := own.sample.overlap(name, log.sample.ids[to]))
            if key in of_log or own.side() == side or side in self.tables
        ]
        if matches:
            _, best, name, of_log[key] = max(matches, key=lambda match: match[0])
            self._take(side, [best])
            self.ids[side] = {key: name}
        else:
            named = (own for own in options if guesses.guess_table(own.name) == side)
            self._take(side, [own for own in named if not (stated := own.named_id(side)) or own.sample.is_key(stated)])

    def _details(self, side: SideName, log: Candidate | None) -> None:
        """Files with this side's ids and not the other's. One setting names their id column, so they must agree."""
        key, table = REQUIRED[side][0], DETAILS[side]
        if table in self.tables:
            options = self.tables[table]
        else:
            options = [own for own in self.free if not guesses.is_history(own.name)]
        known = self._values(side, log)
        if known is None:
            return
        usual = {squeezed(key), *(squeezed(own[key]) for own in self.ids.values() if key in own)}
        headers = [own.sample.header for own in self.tables.get(side, [])]
        for own in options:
            sample = own.sample
            if own.named_id(OTHER[side]) or len(sample.columns) < 2 or sample.header in headers:
                continue
            names = (
                [named] if (named := own.named_id(side)) else [name for name in sample.ids if not sample.is_key(name)]
            )
            rival = None if named else self._values(OTHER[side], log)
            shares = {name: sample.overlap(name, known) for name in names}
            best = max(shares, key=shares.__getitem__, default=None)
            if best is None or shares[best] <= (0 if rival is None else sample.overlap(best, rival)):
                continue
            # Any column of small numbers lies among numbered ids, so with no telling name it must have nearly all.
            if not named and shares[best] < 0.9 and kinds.share(sample.values[best], r"^\d{1,6}$") > 0.5:
                continue
            is_usual = squeezed(best) in usual and squeezed(best) != "id"
            if (is_usual or self.ids.setdefault(table, {key: best})[key] == best) and own in self.free:
                self.tables.setdefault(table, []).append(own)
                self.free.remove(own)

    def _values(self, side: SideName, log: Candidate | None) -> pa.Array | None:
        key = REQUIRED[side][0]
        if key in self.ids.get(side, {}):
            return self.tables[side][0].sample.ids.get(self.ids[side][key])
        return log.sample.ids.get(self.ids["interactions"].get(key, "")) if log else None


def event_time(log: Sample, ids: Mapping[str, str]) -> str | None:
    """Of the dates that are not the posting's or the user's: `created_at`, or the first full and precise one."""
    options = [name for name in log.dates if name not in ids.values()]
    options = [name for name in options if not any(log.describes(name, key) for key in ids.values())] or options
    if usual := [name for name in options if squeezed(name) in ("createdat", "sentat")]:
        return usual[-1]
    variety = {name: len(log.values[name].unique()) * log.filled(name) for name in options}
    options = [name for name in options if variety[name] >= 0.8 * max(variety.values())]
    return max(options, key=log.filled, default=None)


def wide_columns(log: Sample, found: Mapping[str, str], known: KnownExport | None) -> dict[SideName, list[str]]:
    """The log's columns that have one value for each posting, or for each user. `found` has the events' own."""
    columns: dict[SideName, list[str]] = {"users": [], "items": []}
    if not found.keys() >= {"user_id", "item_id"}:
        return columns
    if known and known.postings:  # Its other columns are about the device and the campaign.
        named = (name for name in log.columns if name.rpartition(".")[2] in known.postings)
        return columns | {"items": [name for name in named if len(log.values[name])]}
    own = {found.get(ours) for ours in REQUIRED["interactions"]}
    for name in (name for name in log.columns if name not in own):
        if name == found.get("interaction_type") and guesses.are_event_names(log.values[name]):
            continue
        surety: dict[SideName, float] = {
            side: log.describes(name, found[REQUIRED[side][0]]) for side in reversed(SIDES)
        }
        if any(surety.values()):
            columns[max(surety, key=surety.__getitem__)].append(name)
        elif may_end(name, "items") and guesses.is_posting_status(name, log.values[name]):  # It changes as jobs close.
            columns["items"].append(name)
    return columns


def _flat(groups: Iterable[list[Candidate]]) -> list[Candidate]:
    return [own for group in groups for own in group]

"""Scores a submission file of either challenge against a file of events.

Broken rules are reported but never stop the scoring, because a test fold's queries differ from the target files' ids.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.ingest.tables import flags, latest_versions
from jobrec.pipeline.messages import quoted
from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.settings import loading
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.files import find_files
from jobrec.pipeline.sources.layout import detect_layout

LINES_NAMED_PER_RULE = 10


@dataclass(frozen=True)
class ChallengeRules:
    target: str  # The events' column for the query: the id that starts a line.
    entry: str
    longest: int
    target_file: Table
    entry_file: Table | None


RULES = {
    2016: ChallengeRules("user_id", "item_id", 30, "target_users", None),
    2017: ChallengeRules("item_id", "user_id", 100, "target_items", "target_users"),
}


@dataclass
class Submission:
    lists: dict[str, list[str]] = field(default_factory=dict)  # As scored: cut to length, and one per query.
    breaches: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # By rule.

    def messages(self) -> list[str]:
        messages = []
        for rule, found in self.breaches.items():
            messages += found[:LINES_NAMED_PER_RULE]
            if len(found) > LINES_NAMED_PER_RULE:
                messages.append(f"... and {len(found) - LINES_NAMED_PER_RULE:,} more: {rule}.")
        return messages


@dataclass(frozen=True)
class Score:
    total: float
    messages: list[str]


def score(submission: Path, truth: Path, year: int, data: Path | None = None) -> Score:
    for path in (submission, truth):
        if not path.is_file():
            raise InputError(f"{path}: no such file.")
    rules, exports = RULES[year], _Exports(data, year)
    targets, entries = exports.listed(rules.target_file), exports.listed(rules.entry_file)
    read = read_submission(submission, rules, targets, entries)
    events = read_file(truth, "interactions", exports.layout, exports.settings)
    premium, paid = (
        (exports.flagged("users", "premium"), exports.flagged("items", "is_paid")) if year == 2017 else ([], [])
    )
    total, messages = _total(read.lists, events, year, premium, paid), read.messages()
    if data is None:
        unknown = ", no user counts as premium and no job as paid" if year == 2017 else ""
        messages.append(f"Without --data, the target files are not checked{unknown}.")
    if "not in the target files" in read.breaches:
        kept = {
            target: [entry for entry in own if entries is None or entry in entries]
            for target, own in read.lists.items()
            if targets is None or target in targets
        }
        messages.append(
            "The total includes the ids that are not in the target files, as a test fold's lists need. "
            f"Without them it would be {_total(kept, events, year, premium, paid):.4f}."
        )
    return Score(total, messages)


def read_submission(
    path: Path, rules: ChallengeRules, targets: set[str] | None, entries: set[str] | None
) -> Submission:
    """`targets` and `entries` are the ids that may appear, or None for any."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read as UTF-8 text: {error}") from None
    read = Submission()
    for number, line in enumerate(lines, 1):
        is_header = number == 1 and line.partition("\t")[0].strip() == rules.target
        if line.strip() and not is_header:
            for rule, detail in _add_line(read.lists, line, rules, targets, entries):
                read.breaches[rule].append(f"Line {number}: {rule}: {detail}.")
    return read


def _add_line(
    lists: dict[str, list[str]], line: str, rules: ChallengeRules, targets: set[str] | None, entries: set[str] | None
) -> list[tuple[str, str]]:
    """Returns the rules that the line breaks, each with what is wrong and how it is counted."""
    target, *rest = (cell.strip() for cell in line.split("\t"))
    own = [entry.strip() for entry in rest[0].split(",")] if rest and rest[0] else []
    if len(rest) != 1 or not target or not all(own):
        return [("malformed", "expected an id, a tab, and ids with commas between; the line is skipped")]
    if target in lists:
        return [("repeated list", f"{quoted(target)} has an earlier line; this one is skipped")]
    lists[target], breaches = own[: rules.longest], []
    if len(own) > rules.longest:
        breaches.append(("too long", f"{len(own):,} entries; the first {rules.longest} count"))
    if len(set(own)) < len(own):
        repeated = Counter(own).most_common(1)[0][0]
        breaches.append(("repeated entry", f"{quoted(repeated)} counts only the first time"))
    strays = [f"{rules.target} {quoted(target)}"] if targets is not None and target not in targets else []
    if entries is not None and (outside := [entry for entry in own if entry not in entries]):
        more = f" and {len(outside) - 1} more" if len(outside) > 1 else ""
        strays.append(f"{rules.entry} {quoted(outside[0])}{more}")
    return breaches + ([("not in the target files", ", ".join(strays))] if strays else [])


def _total(lists: dict[str, list[str]], events: pa.Table, year: int, premium: list[str], paid: list[str]) -> float:
    rules = RULES[year]
    targets, listed = _ids(list(lists)), _ids([entry for own in lists.values() for entry in own])
    rows = IdMap.of(targets).rows(events[rules.target])
    events, rows = events.filter(rows >= 0), rows[rows >= 0]
    # Ground-truth entries that are in no list need a column too, since they count in recall's denominator.
    pool = pa.chunked_array([pa.chunked_array(listed.chunks + events[rules.entry].cast(pa.string()).chunks).unique()])
    pool_ids = IdMap.of(pool.drop_null())
    best = np.full((len(lists), rules.longest), -1, np.int32)
    sizes = np.array([len(own) for own in lists.values()], int)
    best[np.arange(rules.longest) < sizes[:, None]] = pool_ids.rows(listed)
    columns, kinds = pool_ids.rows(events[rules.entry]), events["kind"].to_numpy()
    truth = metrics.outcomes(rows, columns, kinds, (len(targets), len(pool)))
    return float(metrics.per_query(best, truth, _among(pool, premium), _among(targets, paid))[f"score_{year}"].sum())


def _ids(ids: list[str]) -> pa.ChunkedArray:
    return pa.chunked_array([ids], pa.string())


def _among(ids: pa.ChunkedArray, chosen: list[str]) -> Array:
    return np.asarray(pc.is_in(ids, pa.array(chosen, pa.string())).to_numpy())


class _Exports:
    """The tables in DATA; without DATA, none."""

    def __init__(self, data: Path | None, year: int) -> None:
        self.settings, self.files = DataSettings(), dict[Table, list[Path]]()
        self.layout: Layout = "xing2016" if year == 2016 else "xing2017"
        if data is not None:
            self.settings = loading.combine([loading.preset("default"), *loading.user_layers(data, None, [])]).data
            self.files = find_files(data, self.settings)
            self.layout = detect_layout(self.files, self.settings)

    def listed(self, table: Table | None) -> set[str] | None:
        return set(self._read(table)["id"].to_pylist()) if table is not None and table in self.files else None

    def flagged(self, table: Table, column: str) -> list[str]:
        if table not in self.files or column not in (rows := self._read(table)).column_names:
            return []
        return list(rows["id"].filter(latest_versions(rows["id"]) & flags(rows, column)).to_pylist())

    def _read(self, table: Table) -> pa.Table:
        parts = [read_file(path, table, self.layout, self.settings) for path in self.files[table]]
        return pa.concat_tables(parts, promote_options="default")

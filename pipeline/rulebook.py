"""The user's rules, applied alike to the rows of the exports and to rows that arrive after training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.pipeline.arrays import F64, Array, F64x2, Sparse, from_pairs
from jobrec.pipeline.catalogue import item_rows, read_rows, user_rows
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.losses import Lookup
from jobrec.pipeline.matching import NOWHERE, Match, find_column, fingerprints, folded, text_of
from jobrec.pipeline.names import DAY, SIDES, Event, Layout, SideName, Table
from jobrec.pipeline.reading import cells
from jobrec.pipeline.reading.messages import listed, shown
from jobrec.pipeline.reading.names import REQUIRED, match_columns, names_the_id, squeezed
from jobrec.pipeline.reading.sources import open_file
from jobrec.pipeline.rules import Barred
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.store import storable


@storable
@dataclass(frozen=True)
class Standing:
    """What the rules need to know of some users, or of some postings."""

    points: F64x2
    blocked: Array  # These get no list and are in none.
    named: Array  # Each one's row or column in `Rulebook.pairs`.

    def take(self, rows: Array) -> Standing:
        return Standing(self.points[rows], self.blocked[rows], self.named[rows])


@storable
@dataclass(frozen=True)
class Rulebook:
    """Holds values and ids as fingerprints, and nothing by row number."""

    max_age_days: float | None
    matches: list[Match]
    blocked: dict[SideName, dict[str, F64]]  # By column.
    pairs: Sparse  # Blocked pairs, by place in `pair_ids`. The last row and column, for all other ids, are empty.
    pair_ids: dict[SideName, F64]

    def standing(self, side: SideName, table: pa.Table) -> Standing:
        """From an ingested users or items table, which may lack any column."""
        blocked = np.zeros(len(table), bool)
        for column, unwanted in self.blocked[side].items():
            blocked |= np.isin(_block_keys(text_of(table, column), column), unwanted)
        points = [np.zeros((len(table), 0)), *(match.points(side, table) for match in self.matches)]
        if self._blocks_rows:
            points.append(np.where(blocked, NOWHERE[side], 0)[:, None])
        named = np.full(len(table), -1)
        if self.pairs.nnz:
            named = pd.Index(self.pair_ids[side]).get_indexer(pd.Index(fingerprints(text_of(table, "id"))))
        named = (named % (len(self.pair_ids[side]) + 1)).astype(np.int32)
        return Standing(np.ascontiguousarray(np.hstack(points)), blocked, named)

    def barred(self, users: Standing, jobs: Standing, seen: Sparse) -> Barred:
        """Users x jobs. `seen` has the pairs that their own events rule out (see `fold.excluded_pairs`)."""
        pairs = seen + self.pairs[users.named][:, jobs.named] if self.pairs.nnz else seen
        limits = [limit for match in self.matches for limit in match.limits] + [0.0] * self._blocks_rows
        return Barred(pairs.sorted_indices(), users.points, jobs.points, np.array(limits, np.float64))

    def axes(self) -> Iterator[tuple[Match, slice]]:
        """Each pair rule, and its coordinates in a `Standing`."""
        end = 0
        for match in self.matches:
            yield match, slice(end, end := end + len(match.limits))

    def live(self, jobs: Standing, posted: Array, closes: Array, moment: int) -> Array:
        """Which postings are neither blocked, closed nor too old. An unknown date rules nothing out."""
        oldest = -np.inf if self.max_age_days is None else moment - self.max_age_days * DAY
        return np.asarray(~(jobs.blocked | (closes < moment) | (posted < oldest)))

    def next_change(self, posted: Array, closes: Array, moment: int) -> int | None:
        """The first second after `moment` at which one of these postings goes up, closes or is too old."""
        too_old = posted + (self.max_age_days or np.inf) * DAY
        changes = np.concatenate([posted, np.floor(np.fmin(closes, too_old)) + 1])
        later = changes[np.isfinite(changes) & (changes > moment)]
        return int(later.min()) if len(later) else None

    @property
    def _blocks_rows(self) -> bool:
        return any(self.blocked.values())


@storable
@dataclass(frozen=True)
class Rules:
    """The rulebook, and the standing of every user and posting of a run, by row number."""

    book: Rulebook
    users: Standing
    jobs: Standing


def read_rules(
    ingested: Mapping[Table, Sequence[Path]], set_aside: pa.Table, data: Path, layout: Layout, settings: Settings
) -> Rules:
    """The events that are `set_aside` teach nothing, but an application among them still rules its pair out."""
    rules = settings.rules
    wanted = None if rules.match or rules.block.users or rules.block.items else ["id"]
    targets = read_rows(ingested["target_users"]) if "target_users" in ingested else None
    tables: dict[SideName, pa.Table] = {
        "users": user_rows(read_rows(ingested["users"], wanted), targets, settings.sample),
        "items": item_rows(read_rows(ingested["items"], wanted)),
    }
    matches = [Match.of(name, rule, tables, settings.features.decimal) for name, rule in rules.match.items()]
    blocked: dict[SideName, dict[str, F64]] = {side: {} for side in SIDES}
    for side in SIDES:
        for name, given in getattr(rules.block, side).items():
            is_id = names_the_id(name, side, settings.data)
            column = "id" if is_id else find_column(name, tables[side], side, f"rules.block.{side}")
            if isinstance(given, str):
                given = _read_column(data / given, name, column, side, layout, settings)
            values = cells.trimmed(pa.array(given, pa.string())).drop_null()
            if column == "id":
                _check_spelling(pa.chunked_array([values]), tables[side], f"Setting rules.block.{side}.{name}")
            blocked[side][column] = np.union1d(_block_keys(values, column), blocked[side].get(column, []))
    excluded = set_aside.filter(np.isin(set_aside["kind"].to_numpy(), [Event[name] for name in rules.exclude]))
    pairs = [excluded]
    if "blocked" in ingested:
        pairs.append(read_rows(ingested["blocked"]))
        for side in SIDES:
            _check_spelling(pairs[-1][REQUIRED[side][0]], tables[side], "The blocked pairs")
    book = Rulebook(rules.max_age_days, matches, blocked, *_pairs(pairs, rules.block.pairs))
    users, jobs = (book.standing(side, tables[side]) for side in SIDES)
    for match, axes in book.axes():
        if match.within_km is not None:
            _check_coordinates(match, {"users": users.points[:, axes], "items": jobs.points[:, axes]}, tables)
        elif match.within is None:
            _check_overlap(match, users.points[:, axes], jobs.points[:, axes], tables)
    return Rules(book, users, jobs)


def _check_spelling(ids: pa.ChunkedArray, table: pa.Table, source: str) -> None:
    """Refuse a block list that would block hardly anyone, since its ids are written in another way."""
    lookup = Lookup.of(ids.drop_null(), table["id"])
    if 2 * (lookup.rows < 0).sum() > len(lookup.rows) and (difference := lookup.respelling(lookup.rows < 0, "they")):
        raise InputError(f"{source}: the ids seem to differ from the exports' in {difference}.")


def _check_coordinates(match: Match, points: dict[SideName, Array], tables: dict[SideName, pa.Table]) -> None:
    """Refuse a distance rule on a column that has values, none of which is a place."""
    for side in SIDES:
        column = match.columns[side][0]
        filled = len(cells.without_placeholders(text_of(tables[side], column)).drop_null())
        if filled and not np.isfinite(points[side]).any():
            raise InputError(f"Setting {match.setting}: column {shown(column)} of the {side} holds no coordinates.")


def _check_overlap(match: Match, users: Array, jobs: Array, tables: dict[SideName, pa.Table]) -> None:
    """Refuse a rule that no pair can meet, as with DE on one side and Germany on the other."""
    users, jobs = users[np.isfinite(users)], jobs[np.isfinite(jobs)]
    if len(users) and len(jobs) and not np.isin(users, jobs).any():
        some = [text_of(tables[side], match.columns[side][0]).drop_null().unique()[:3].to_pylist() for side in SIDES]
        raise InputError(
            f"Setting {match.setting}: no user and no posting have the same value. "
            f"Users have such as {listed(some[0])}, and postings {listed(some[1])}."
        )


def _block_keys(text: pa.Array, column: str) -> Array:
    """Ids are exact; other values match whatever their case and spacing."""
    return fingerprints(text if column == "id" else folded(text))


def _read_column(path: Path, name: str, column: str, side: SideName, layout: Layout, settings: Settings) -> list[str]:
    header, batches = open_file(path, side if column == "id" else None, layout, settings.data)
    places = [at for at, found in enumerate(header.names) if squeezed(found) == squeezed(name)]
    if column == "id":
        places += [at for ours, at in match_columns(header.names, side, settings.data).items() if ours.endswith("_id")]
    if not places:
        raise InputError(f"{header.place(path)}: no column {shown(name)} among {listed(header.names)}.")
    return [value for batch in batches() for value in batch.cells[places[0]].to_pylist()]


def _pairs(tables: Sequence[pa.Table], inline: list[tuple[str, str]]) -> tuple[Sparse, dict[SideName, F64]]:
    ids, places = {}, []
    for at, (side, column) in enumerate(zip(SIDES, ("user_id", "item_id"), strict=True)):
        text = pa.concat_arrays(
            [*(text_of(table, column) for table in tables), pa.array([pair[at] for pair in inline], pa.string())]
        )
        if text.null_count:
            raise InputError(f"A blocked pair has no {column}. List whole users and postings in rules.block.")
        ids[side], place = np.unique(fingerprints(text), return_inverse=True)
        places.append(place)
    return from_pairs(places[0], places[1], (len(ids["users"]) + 1, len(ids["items"]) + 1)), ids

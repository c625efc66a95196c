"""Builds the rulebook from the settings and block lists, and refuses rules that cannot be what was meant."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.ingest.tables import Ingested, part_files, read_rows
from jobrec.pipeline.joining.dropped_events import Lookup
from jobrec.pipeline.messages import listed, quoted
from jobrec.pipeline.names import SIDES, Event, Layout, SideName
from jobrec.pipeline.numeric.arrays import F64, Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs
from jobrec.pipeline.rules.hashing import HashName, fingerprints
from jobrec.pipeline.rules.matching import Match, find_column, folded, text_of
from jobrec.pipeline.rules.rulebook import Rulebook, Rules, block_keys
from jobrec.pipeline.rules.variety import Reposts, Variety
from jobrec.pipeline.schema import cells, marks
from jobrec.pipeline.schema.columns import OPTIONAL, REQUIRED, match_columns, names_the_id, squeezed
from jobrec.pipeline.schema.fields import DATES, READ_AS, coordinate_pairs
from jobrec.pipeline.schema.roles import Roles, is_place, is_town
from jobrec.pipeline.settings.rules import RuleSettings, VarietySettings
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.pipeline.sources.reader import open_file

HASH: HashName = "blake2b"
JOB_TITLE = r"((job|position|posting|vacancy|stellen)[_.]?)?(title|titel|name)|job|position|role|headline|vacancy"
REGION_CODE = 3  # Letters, at most.


def read_rules(
    ingested: Ingested,
    id_maps: IdMaps,
    set_aside: pa.Table,
    data: Path,
    layout: Layout,
    settings: Settings,
    forgotten: Forgotten | None = None,
) -> Rules:
    """`set_aside` has the events that no model learns from. An application among them still excludes its pair."""
    rules = settings.rules
    tables = {side: _read_table(ingested, id_maps, side, rules) for side in SIDES}
    matches = [Match.of(name, rule, tables, settings.features.decimal) for name, rule in rules.match.items()]
    matches += [region for match in matches for region in _region_rule(match, tables)]
    blocked: dict[SideName, dict[str, F64]] = {side: {} for side in SIDES}
    for side in SIDES:
        for name, given in getattr(rules.block, side).items():
            is_id = names_the_id(name, side, settings.data)
            column = "id" if is_id else find_column(name, tables[side], side, f"rules.block.{side}")
            if isinstance(given, str):
                given = _read_column(data / given, name, column, side, layout, settings)
            values = cells.trimmed(pa.array(given, pa.string())).drop_null()
            if forgotten and (side, column) == ("users", "id"):  # The model would keep their hashes.
                values = values.filter(~Sieve(forgotten).mask(values))
            if column == "id":
                check_spelling(pa.chunked_array([values]), id_maps.ids[side], f"Setting rules.block.{side}.{name}")
            blocked[side][column] = np.union1d(block_keys(values, column, HASH), blocked[side].get(column, []))
    excluded = set_aside.filter(np.isin(set_aside["kind"].to_numpy(), [Event[name] for name in rules.exclude]))
    variety = _variety(rules.variety, tables["items"])
    pairs = [excluded, _reposted(excluded, variety, tables["items"], id_maps.ids["items"])]
    if "blocked" in ingested:
        pairs.append(read_rows(ingested["blocked"]))
        for side in SIDES:
            check_spelling(pairs[-1][REQUIRED[side][0]], id_maps.ids[side], "The blocked pairs")
    book = Rulebook(matches, blocked, *_pairs(pairs, rules.block.pairs), HASH, variety)
    users, jobs = (book.attributes(side, tables[side]) for side in SIDES)
    for match, every_axis in book.axes():
        axes = slice(every_axis.start, every_axis.start + match.value_axes)
        if match.within_km is not None:
            _check_coordinates(match, {"users": users.points[:, axes], "items": jobs.points[:, axes]}, tables)
        elif match.within is None:
            _check_overlap(match, users.points[:, axes], jobs.points[:, axes], tables)
    return Rules(book, users, jobs, rules.exclude, rules.max_age_days)


def _read_table(ingested: Ingested, id_maps: IdMaps, side: SideName, rules: RuleSettings) -> pa.Table:
    """Without the dates and statuses that no setting names: a `state` of open or closed is no region."""
    named = {squeezed(name) for name in rules.columns(side)}
    table = id_maps.read(ingested, side, None if side == "items" or named else [])
    schemas = (pq.read_schema(path) for path in part_files(ingested[side], "rows"))
    notes = {name: note for schema in schemas for name, note in marks.left_out(schema).items()}
    unused = [name for name, note in notes.items() if note.startswith((READ_AS, DATES)) and squeezed(name) not in named]
    return table.drop_columns([name for name in unused if name in table.column_names])


def _variety(settings: VarietySettings, table: pa.Table) -> Variety:
    per_ten = {
        find_column(name, table, "items", "rules.variety.per_ten"): limit for name, limit in settings.per_ten.items()
    }
    filled = [name for name in table.column_names if table[name].null_count < len(table)]
    employer = Roles.of(filled).employer
    if settings.employer is not None:
        employer = find_column(settings.employer, table, "items", "rules.variety.employer")
    if employer is None:
        return Variety([], per_ten)
    # On one employer's own site the limit could never hold, and every list would search all jobs for another.
    has_others = pc.count_distinct(text_of(table, employer)).as_py() + bool(table[employer].null_count) > 1
    limits = ({employer: settings.per_employer} if has_others else {}) | per_ten
    return Variety(_same_job(filled, employer) if settings.merge_reposts else [], limits)


def _reposted(events: pa.Table, variety: Variety, postings: pa.Table, ids: IdMap) -> pa.Table:
    """Each event's user, with each repost of its job."""
    jobs = ids.rows(events["item_id"])
    events, jobs = events.filter(jobs >= 0), jobs[jobs >= 0]
    if not len(jobs):
        return events
    reposts = Reposts(variety.groups(postings, HASH))
    found = reposts.matching(reposts.keys[jobs])
    return pa.table({"user_id": events["user_id"].take(entry_rows(found)), "item_id": ids.ids.take(found.indices)})


def _same_job(names: list[str], employer: str) -> list[str]:
    """The title, the employer and the place. If no column is known to give the town, any might, so all must agree."""
    titles = [name for name in names if re.fullmatch(JOB_TITLE, name)]
    title = min(titles, key=lambda name: "tit" not in name, default=None)
    place = [name for name in names if is_place(name)]
    if not any(map(is_town, place)):
        place += coordinate_pairs(names) or [name for name in names if name not in ("id", *OPTIONAL["items"])]
    return [] if title is None else list(dict.fromkeys([title, employer, *place]))


def _region_rule(match: Match, tables: dict[SideName, pa.Table]) -> list[Match]:
    """A city is its name with its region. So a rule on cities has a twin, for the pairs that both state a region."""
    users, jobs = (Roles.of(tables[side].column_names) for side in SIDES)
    is_on_cities = match.columns["items"] == [jobs.city] and match.within is None and match.within_km is None
    if not is_on_cities or jobs.region is None or not (users.region or match.learned):
        return []
    columns: dict[SideName, list[str]] = {"users": [users.region or jobs.region], "items": [jobs.region]}
    stated, posted = (
        folded(text_of(tables[side], columns[side][0])).drop_null().unique().to_pylist() for side in SIDES
    )
    # "Kansas" cannot be compared with "KS", so a region in a form that no posting has counts as missing.
    forms = {len(name) <= REGION_CODE for name in posted}
    unknown = [name for name in stated if (len(name) <= REGION_CODE) not in forms]
    return [replace(match, columns=columns, missing="allow", unknown=match.unknown + unknown)]


def check_spelling(ids: pa.ChunkedArray, known: IdMap, source: str) -> None:
    """Refuse a list of ids that would match hardly anyone, since its ids are written in another way."""
    lookup = Lookup.of(ids.drop_null(), known)
    if 2 * (lookup.rows < 0).sum() > len(lookup.rows) and (
        difference := lookup.spelling_difference(lookup.rows < 0, "they")
    ):
        raise InputError(f"{source}: the ids seem to differ from the exports' in {difference}.")


def _check_coordinates(match: Match, points: dict[SideName, Array], tables: dict[SideName, pa.Table]) -> None:
    """Refuse a distance rule on a column that has values, none of which is a place."""
    for side in SIDES:
        column = match.columns[side][0]
        filled = len(cells.without_placeholders(text_of(tables[side], column)).drop_null())
        if filled and not np.isfinite(points[side]).any():
            raise InputError(f"Setting {match.setting}: column {quoted(column)} of the {side} holds no coordinates.")


def _check_overlap(match: Match, users: Array, jobs: Array, tables: dict[SideName, pa.Table]) -> None:
    """Refuse a rule that no pair can meet, as with DE on one side and Germany on the other."""
    users, jobs = users[np.isfinite(users)], jobs[np.isfinite(jobs)]
    if len(users) and len(jobs) and not np.isin(users, jobs).any():
        some = [text_of(tables[side], match.columns[side][0]).drop_null().unique()[:3].to_pylist() for side in SIDES]
        raise InputError(
            f"Setting {match.setting}: no user and no posting have the same value. "
            f"Users have values such as {listed(some[0])}; postings have values such as {listed(some[1])}."
        )


def _read_column(path: Path, name: str, column: str, side: SideName, layout: Layout, settings: Settings) -> list[str]:
    header, batches = open_file(path, side if column == "id" else None, layout, settings.data)
    positions = [at for at, found in enumerate(header.names) if squeezed(found) == squeezed(name)]
    if column == "id":
        positions += [
            at for ours, at in match_columns(header.names, side, settings.data).items() if ours.endswith("_id")
        ]
    if not positions:
        raise InputError(f"{header.place(path)}: no column {quoted(name)} among {listed(header.names)}.")
    return [value for batch in batches() for value in batch.cells[positions[0]].to_pylist()]


def _pairs(tables: Sequence[pa.Table], inline: list[tuple[str, str]]) -> tuple[Sparse, dict[SideName, F64]]:
    ids, positions = {}, []
    for at, (side, column) in enumerate(zip(SIDES, ("user_id", "item_id"), strict=True)):
        text = pa.concat_arrays(
            [*(text_of(table, column) for table in tables), pa.array([pair[at] for pair in inline], pa.string())]
        )
        if text.null_count:
            raise InputError(f"A blocked pair has no {column}. List whole users and postings in rules.block.")
        ids[side], place = np.unique(fingerprints(text, HASH), return_inverse=True)
        positions.append(place)
    return from_pairs(positions[0], positions[1], (len(ids["users"]) + 1, len(ids["items"]) + 1)), ids

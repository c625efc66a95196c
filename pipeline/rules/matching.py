"""Pair rules. Each turns a row into a point using that row alone, so a row that arrives later is treated the same."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.features import unit_vectors
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted, suggestion
from jobrec.pipeline.names import SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.hashing import HashName, fingerprints
from jobrec.pipeline.rules.pair_filter import CONTINUED
from jobrec.pipeline.schema import cells, values
from jobrec.pipeline.schema.columns import REQUIRED, squeezed
from jobrec.pipeline.schema.fields import Field, coordinate_pairs
from jobrec.pipeline.schema.numerals import decide_decimal
from jobrec.pipeline.schema.roles import Roles, holds_codes, is_place, means_remote
from jobrec.pipeline.settings.rules import MatchSettings

EARTH_KM = 6371.0088
# Slack for floating-point error: 0.4 - 0.3 is a little more than 0.1.
ROUNDING = 1 + 1e-9
# With `missing = "bar"`, a row without a value gets this point, which fails the rule against every other.
NOWHERE: dict[SideName, float] = {"users": np.inf, "items": -np.inf}


@storable
@dataclass(frozen=True)
class Match:
    setting: str
    columns: dict[SideName, list[str]]
    decimals: dict[SideName, str]
    within: float | None
    within_km: float | None
    levels: list[str]
    unknown: list[str]
    missing: str
    learned: bool
    remote: list[str]  # For a rule on the place: the postings' columns that can say that a job is near everyone.

    @classmethod
    def of(cls, name: str, rule: MatchSettings, tables: dict[SideName, pa.Table], decimal: str | None) -> Match:
        setting, columns, decimals = f"rules.match.{name}", dict[SideName, list[str]](), {}
        for side, table in tables.items():
            if side == "users" and rule.learned and rule.users is None and not _has_columns(name, rule, table):
                columns[side] = [name]  # Profiles need not have it, then.
            elif rule.within_km is None:
                columns[side] = [find_column(getattr(rule, side) or name, table, side, setting)]
            else:
                columns[side] = _place_columns(getattr(rule, side), name, table, side, setting)
            numeric = rule.within is not None and not rule.levels
            mark = (decide_decimal(text_of(table, columns[side][0])) or decimal) if numeric else "."
            if mark is None:
                raise InputError(
                    f'Setting {setting}: 1,234 can be read in two ways; set features.decimal to "." or ",".'
                )
            decimals[side] = mark
        levels, unknown = (folded(pa.array(names, pa.string())).to_pylist() for names in (rule.levels, rule.unknown))
        roles = Roles.of(tables["items"].column_names)
        is_local = rule.within_km is not None or (is_place(column := columns["items"][0]) and column != roles.country)
        flag = None if roles.remote and holds_codes(text_of(tables["items"], roles.remote)) else roles.remote
        remote = [column for column in (roles.city, flag) if column and is_local and rule.missing == "allow"]
        limits = rule.within, rule.within_km
        return cls(setting, columns, decimals, *limits, levels, unknown, rule.missing, rule.learned, remote)

    @property
    def value_axes(self) -> int:
        """A point has these coordinates, and then one for each of `remote`: NaN for a remote job, and else 0."""
        return 1 if self.within_km is None else 3

    def sources(self, side: SideName) -> list[str]:
        """The column that each coordinate comes from."""
        return [self.columns[side][0]] * self.value_axes + (
            self.remote if side == "items" else ["id"] * len(self.remote)
        )

    @property
    def limits(self) -> list[float]:
        most = (self.within or 0) if self.within_km is None else 2 * np.sin(min(self.within_km / EARTH_KM, np.pi) / 2)
        return [*[CONTINUED] * (self.value_axes + len(self.remote) - 1), most**2 * ROUNDING]

    def points(self, side: SideName, table: pa.Table, hash_name: HashName) -> Array:
        """A row of coordinates for each row of the table. A column that the table lacks is missing throughout."""
        texts = {column: self._known(text_of(table, column), column) for column in self.columns[side]}
        column, text = next(iter(texts.items()))
        if self.within_km is not None:
            degrees = values.coordinates(pa.table(texts), Field(column, "coordinates", column, tuple(texts)))
            points = unit_vectors(degrees)
        else:
            points = (fingerprints(text, hash_name) if self.within is None else self._numbers(text, side))[:, None]
        if self.missing == "bar":
            points[np.isnan(points)] = NOWHERE[side]
        flag = Roles.of(self.remote).remote
        are_remote = [means_remote(text_of(table, own), own == flag) & (side == "items") for own in self.remote]
        return np.column_stack([points, *(np.where(own, np.nan, 0) for own in are_remote)])

    def _known(self, text: pa.Array, column: str) -> pa.Array:
        """Folded, and null where missing. A level may be called "none"."""
        text = folded(text)
        is_level = pc.is_in(text, pa.array(self.levels, pa.string()))
        text = pc.if_else(is_level, text, cells.without_placeholders(text, column))
        return cells.null_where(pc.is_in(text, pa.array(self.unknown, pa.string())), text)

    def _numbers(self, text: pa.Array, side: SideName) -> Array:
        if self.levels:
            numbers = pc.index_in(text, pa.array(self.levels)).cast(pa.float64()).to_numpy(zero_copy_only=False).copy()
        else:
            field = Field(self.setting, "number", "", (), decimal=self.decimals[side])
            numbers = values.numbers(text, field)
        if len(unread := text.filter(np.isnan(numbers)).drop_null().unique()):
            raise InputError(
                f"Setting {self.setting}: column {quoted(self.columns[side][0])} of the {side} holds "
                f"{listed(unread.to_pylist(), 8)}, which {'is not in `levels`' if self.levels else 'is not a number'}. "
                "Name the levels in order in `levels`, and values that mean nothing in `unknown`."
            )
        return np.asarray(numbers)


def find_column(name: str, table: pa.Table, side: SideName, setting: str) -> str:
    """The ingested column that a setting names."""
    known = {squeezed(column): column for column in table.column_names} | {squeezed(REQUIRED[side][0]): "id"}
    if squeezed(name) not in known:
        hint = suggestion(name, table.column_names) or f" They have {listed(table.column_names)}."
        raise InputError(f"Setting {setting}: the {side} have no column {quoted(name)}.{hint}")
    return known[squeezed(name)]


def text_of(table: pa.Table, column: str) -> pa.Array:
    return cells.whole(table[column]) if column in table.column_names else pa.nulls(len(table), pa.string())


def folded(text: pa.Array) -> pa.Array:
    """One spelling whatever the case and the spacing."""
    return cells.map_distinct(text, values.folded, pa.string())


def _has_columns(name: str, rule: MatchSettings, table: pa.Table) -> bool:
    has_coordinates = rule.within_km is not None and bool(coordinate_pairs(table.column_names))
    return has_coordinates or squeezed(name) in map(squeezed, table.column_names)


def _place_columns(given: str | None, name: str, table: pa.Table, side: SideName, setting: str) -> list[str]:
    """A latitude and a longitude, or one column that holds both."""
    pairs = coordinate_pairs(table.column_names)
    found = {field.columns for field in pairs.values()}
    if given is None and len(found) == 1:
        return list(found.pop())
    if given is None and squeezed(name) not in map(squeezed, table.column_names):
        have = "several pairs of coordinates" if found else "no latitude and longitude"
        raise InputError(f"Setting {setting}: the {side} have {have}. Name the column in {setting}.{side}.")
    column = find_column(given or name, table, side, setting)
    return list(pairs[column].columns) if column in pairs else [column]

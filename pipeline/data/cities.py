"""A city is its name with its region, such as "manhattan, ks", so that it is never taken for its namesake."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.schema.cells import map_distinct, whole, without_placeholders
from jobrec.pipeline.schema.fields import Field

_JOINT = "\x1f"  # Between a name and its region, so that each distinct pair is handled once.


@storable
@dataclass(frozen=True)
class Gazetteer:
    """The postings' cities. A profile has the token of each one that it may mean, beside its own."""

    space: str  # Of the postings' city field; blank if neither side's cities have regions.
    regions: dict[str, list[str]]  # By the city's name. A blank stands for postings that state none.

    @cached_property
    def _stated(self) -> set[str]:
        return {region for regions in self.regions.values() for region in regions if region}

    def add(self, table: pa.Table, field: Field) -> list[tuple[str, str]]:
        """Takes in these postings' cities. Returns the name and the token of each new one."""
        added = []
        for name, region in map(_parts, sorted(_pairs(table, field).drop_null().unique().to_pylist())):
            if region not in (known := self.regions.get(name, [])):
                self.regions[name] = [*known, region]
                self._stated.update(filter(None, [region]))
                added.append((name, _token(name, region)))
        return added

    def profile_tokens(self, table: pa.Table, field: Field) -> tuple[Array, pa.Array]:
        lists = map_distinct(_pairs(table, field), lambda pair: self._meant(*_parts(pair)), pa.list_(pa.string()))
        return pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists)

    def _meant(self, name: str, region: str) -> list[str]:
        """A region that no posting has says nothing: it may be "Kansas" where they write "KS"."""
        fitting = [own for own in self.regions.get(name, ()) if not own or region not in self._stated]
        return [_token(name, own) for own in dict.fromkeys([region, *fitting])]


def city_tokens(table: pa.Table, field: Field) -> tuple[Array, pa.Array]:
    tokens = map_distinct(_pairs(table, field), lambda pair: _token(*_parts(pair)), pa.string())
    return np.flatnonzero(tokens.is_valid().to_numpy(zero_copy_only=False)), tokens.drop_null()


def completed(table: pa.Table, fields: Sequence[Field], known: Callable[[str], Mapping[int, list[str]]]) -> pa.Table:
    """An update may give a city without its region, or the reverse. The other stays as it was.

    `known` gives a field's present tokens, by row of the table.
    """
    for field in fields:
        if field.region and (field.name in table.column_names) != (field.region in table.column_names):
            regions, rows = {row: own[0] for row, own in known(field.region).items()}, range(len(table))
            if field.name in table.column_names:
                return table.append_column(field.region, pa.array(map(regions.get, rows), pa.string()))
            names = {
                row: min((_name(token, regions.get(row, "")) for token in own), key=len)
                for row, own in known(field.name).items()
            }
            return table.append_column(field.name, pa.array(map(names.get, rows), pa.string()))
    return table


def _pairs(table: pa.Table, field: Field) -> pa.Array:
    """Null where the city is missing."""
    names, regions = (
        without_placeholders(pc.utf8_lower(whole(table[name])), name) if name in table.column_names else None
        for name in (field.name, field.region)
    )
    return pc.binary_join_element_wise(names, "" if regions is None else regions.fill_null(""), _JOINT)


def _parts(pair: str) -> tuple[str, str]:
    city, _, region = pair.rpartition(_JOINT)
    return _name(city, region), region


def _name(city: str, region: str) -> str:
    """The column may already say "Boston, MA"."""
    return city.removesuffix(f", {region}") if region else city


def _token(name: str, region: str) -> str:
    return f"{name}, {region}" if region else name

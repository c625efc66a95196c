"""Which columns name the employer and the place, judged by their names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.numeric.arrays import Mask

_PREFIX = r"((job|posting|work|home|current|location|address)[_.]?)*"
_NAME = r"([_.]?(display_?)?name)?"
# For each role, patterns from the surest to the least sure.
_PATTERNS = {
    "employer": [
        rf"{_PREFIX}(hiring_?)?(company|employer|organi[sz]ation){_NAME}",
        "firma|unternehmen|arbeitgeber|empresa|entreprise",
        r"(hiring_?)?(company|employer|organi[sz]ation|org)[_.]?(id|slug|ref|code)",
        rf"(advertiser|business|firm|org){_NAME}",
    ],
    "city": [
        rf"{_PREFIX}(city|town|locality|municipality|stadt|ort|ville|ciudad){_NAME}",
        rf"{_PREFIX}(locations?|standort|arbeitsort)({_NAME}|[_.]?(raw|text))|(job_?)?place",
        rf"{_PREFIX}(city|town|location)[_.]?(id|code)",
    ],
    "region": [
        rf"{_PREFIX}(state|province|bundesland|canton|prefecture)({_NAME}|[_.]?code)",
        rf"{_PREFIX}(region|county)({_NAME}|[_.]?code)",
    ],
    "country": [rf"{_PREFIX}(country|land|pays)({_NAME}|[_.]?code)"],
    "remote": [
        r"(is_?|job_?)?(fully_?)?(remote|home_?office|telecommute|work_?from_?home)(_?(ok|allowed|work|job|flag|type))?",
        r"(formatted_?)?(work_?place|work_?(mode|model|arrangement|setting)|(job_?)?location)_?type|work_?(place|mode|model)",
    ],
}
_FINER_PLACE = rf"{_PREFIX}(coordinates|geo|(zip|post(al)?)([_.]?code)?|plz|address|office|district|metro(_area)?)"
_REMOTE = (
    r"(fully[ _-]|100% ?)?remote([ _-](only|work|job))?"
    r"|anywhere|worldwide|work[ _-]from[ _-]home|home[ _-]?office|telecommute"
)
# Two postings with such a value need not have the same employer, industry or place.
WITHHELD = (
    r"^(company |employer )?(confidential|confidentiel|confidencial|vertraulich|anonym(e|ous)?|undisclosed|withheld"
    r"|not disclosed|private|various|multiple|others?|misc|sonstiges?|autres?|otros?)( company| employer| locations)?$"
)


class Roles(NamedTuple):
    """A column's name for each role, or None."""

    employer: str | None
    city: str | None
    region: str | None
    country: str | None
    remote: str | None

    @classmethod
    def of(cls, columns: Iterable[str]) -> "Roles":
        names = list(columns)

        def find(patterns: list[str]) -> str | None:
            return next((name for pattern in patterns for name in names if re.fullmatch(pattern, name)), None)

        return cls(**{role: find(patterns) for role, patterns in _PATTERNS.items()})

    @property
    def place(self) -> list[str]:
        """The columns that say where, from the narrowest to the widest."""
        return [name for name in (self.city, self.region, self.country) if name]


def is_place(column: str) -> bool:
    """Whether a column says where, at any precision. A table can have several, such as a city and a postcode."""
    return is_town(column) or any(re.fullmatch(own, column) for own in (*_PATTERNS["region"], *_PATTERNS["country"]))


def is_town(column: str) -> bool:
    """Whether a column gives the place at least as exactly as a city does."""
    return any(re.fullmatch(pattern, column) for pattern in (*_PATTERNS["city"], _FINER_PLACE))


def holds_codes(values: pa.Array) -> bool:
    """A remote column that holds 2 or 3 is no flag, and boards differ on what its 1 means."""
    return bool(pc.any(pc.match_substring_regex(values, r"^[2-9](\.0+)?$")).as_py())


def means_remote(values: pa.Array, is_flag: bool) -> Mask:
    """For the cells of the remote column (`is_flag`), or of the city column, where "Remote, US" is common."""
    pattern = rf"^({_REMOTE}|true|t|yes|y|ja|(1|100)(\.0+)?)$" if is_flag else rf"^({_REMOTE})\b|\bremote\)?$"
    found = pc.match_substring_regex(values, pattern, ignore_case=True)
    return np.asarray(found.fill_null(False).to_numpy(zero_copy_only=False))

"""Which columns name the employer and the place, judged by their names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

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
        rf"{_PREFIX}(location|place|standort|arbeitsort){_NAME}",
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

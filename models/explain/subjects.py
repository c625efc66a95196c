"""How a reason speaks of each column of the postings, if at all."""

import re
from typing import Literal, NamedTuple

import numpy as np

from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.roles import Roles

Style = Literal["same", "similar", "flag", "words", "silent"]

YES = (
    "1",
    "1.0",
    "true",
    "t",
    "yes",
    "y",
    "ja",
    "j",
    "oui",
    "si",
    "sí",
    "sì",
    "sim",
    "tak",
    "wahr",
    "vrai",
    "да",
    "是",
)
NO = ("0", "0.0", "false", "f", "no", "n", "nein", "non", "não", "nie", "nee", "nej", "falsch", "faux", "нет", "否")
_PLACE = r"(^| )(city|town|state|region|country|location|zip|zipcode|postcode|postal|plz)( |$)"
# What the board keeps for itself, and what a seeker would not choose a job by.
_INTERNAL = (
    r"\d|^.{,2}$|(^| )(source|site|feed|ats|url|link|logo|image|photo|uuid|guid|hash|key|ref|external|internal|legacy"
    r"|batch|version|status|currency|interval|period|unit|paid|premium|sponsored|featured|promoted|boosted|views|clicks"
    r"|applies|count|score|rank|priority|weight|headquarters|hq|revenue|founded|original|id|flag|col|column|field)( |$)"
)
_SYNONYMS = {
    r"(^| )(employees|headcount)( |$)": "company size",
    r"^(zip|zipcode|postal|plz)$": "postcode",
    r"^(is |job )?remote( ok| allowed)?$": "remote policy",
}
_PAY = r"(^| )(pay|wage|amount|compensation|rate|gehalt|salaire|salario)( |$)"
# The names that a column keeps in each role, starting with the one for all others.
_ROLE_NAMES = {
    "employer": ("employer", "company"),
    "city": ("city", "town", "location"),
    "region": ("region", "state", "province", "county", "canton", "prefecture"),
    "country": ("country",),
}


class Subject(NamedTuple):
    name: str
    style: Style
    is_place: bool = False

    @classmethod
    def of(cls, field: Field, roles: Roles, is_title: bool, values: set[str], numbers: Array | None) -> "Subject":
        """`values` are some of a category's, and `numbers` all of a number's."""
        name = re.sub(r"[\W_]+", " ", field.name).strip()
        name = re.sub(r"^(formatted|normali[sz]ed) | (ids?|codes?|name|slug|label|text)$", "", name)
        if field.kind == "coordinates":
            return cls("area", "same", is_place=True)
        if is_title:
            return cls("title", "words")
        for role, names in _ROLE_NAMES.items():
            if field.name == getattr(roles, role) and field.kind == "category":
                return cls(name if name in names else names[0], "same", is_place=role != "employer")
        if field.kind in ("text", "list"):
            return cls(name, "words")
        known = np.zeros(0) if numbers is None else numbers[~np.isnan(numbers)]
        is_flag = np.isin(known, (0, 1)).all() if field.kind == "number" else values <= {*YES, *NO}
        if is_flag and field.name == roles.remote:
            return cls("remote", "flag", is_place=True)
        name = next((own for pattern, own in _SYNONYMS.items() if re.search(pattern, name)), name)
        are_years = len(known) > 0 and known.min() >= 1800 and known.max() <= 2100
        if field.kind not in ("category", "number") or are_years or re.search(_INTERNAL, name):
            return cls(name, "silent")
        if is_flag:
            return cls(f"marked '{re.sub('^(is|has) ', '', name)}'", "flag")
        is_place = bool(re.search(_PLACE, name))
        if field.kind == "category":
            return cls(name, "same", is_place)
        if is_place:  # Two postcodes that are nearly the same number need not be near each other.
            return cls(name, "silent")
        name = "salary" if "salary" in name else "pay" if re.search(_PAY, name) else name
        return cls(re.sub(r"^(min|max|avg) | (min|max|avg)$", "", name), "similar")

    def as_job(self, job: str) -> str:
        """Such as "same city as a job you viewed"."""
        return f"{self.name}, like {job}" if self.style == "flag" else self._as(job)

    def as_profile(self, whose: str) -> str:
        return f"{self.name}, as in {whose} profile" if self.style == "flag" else self._as(f"{whose} profile")

    def shared(self, flag_opening: str) -> str:
        """Where it is clear which two jobs are meant: "same city", or "also remote"."""
        return f"{flag_opening if self.style == 'flag' else self.style} {self.name}"

    def _as(self, other: str) -> str:
        return f"{self.style} {self.name} {'to' if self.style == 'similar' else 'as'} {other}"

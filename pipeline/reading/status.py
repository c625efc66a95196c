"""Columns that say whether a posting or a user is live: flags, status words, and the dates of going up and closing."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.names import SideName
from jobrec.pipeline.reading import cells
from jobrec.pipeline.reading.messages import BadValue, listed, shown
from jobrec.pipeline.reading.names import squeezed

# Names are matched without their underscores.
_SUBJECT = "(job|post|posting|listing|vacancy|position|ad|advert|item|user|account|profile|member|candidate)?"
_ON = "active|aktiv|enabled|published|open|live|visible|listed|approved"
_OFF = (
    "inactive|deleted|removed|closed|filled|expired|archived|draft|hidden|paused|cancell?ed|withdrawn|unpublished"
    "|suspended|banned|blocked|deactivated"
)
_OWN_ON = {"items": f"{_ON}|online|available", "users": "active|aktiv|enabled"}
_OWN_OFF = {
    "items": f"{_OFF}|disabled",
    "users": "inactive|deleted|removed|closed|archived|suspended|banned|blocked|deactivated|(?<=account)disabled",
}
_STATUS = rf"{_SUBJECT}(publication|publish|publishing|moderation|lifecycle)?(status|state|statut|estado|stato)"
_WHEN = "(at|on|date|time|ts|timestamp)"
_GOES_UP = (
    rf"(published|publish|posted|posting|publication|golive|live|scheduled){_WHEN}"
    "|date(posted|published)|validfrom|published|scheduledfor"
)
_DEADLINE = (
    rf"(expires?|expiry|expiration|closes?|closing){_WHEN}?|valid(through|until|to)|(application)?deadline|applyby"
)

_YES, _NO = ("true", "t", "yes", "y", "ja", "oui", "wahr"), ("false", "f", "no", "n", "nein", "non", "falsch")
_DIGITS = {"1": True, "1.0": True, "0": False, "0.0": False}
_LIVE = re.compile(
    f"{_ON}|publish|opened|reopened|posted|current|available|hiring|verified|confirmed|offen|acti[fv][oa]?|ouverte?|abiert[oa]"
)
_GONE = re.compile(
    f"{_OFF}|disabled|notactive|inaktiv|inacti[fv][oa]?|geschlossen|besetzt|entwurf|abgelaufen|gelöscht|gesperrt|fermée?|cerrad[oa]"
)
# For a person these can mean other things: being online just now, or having applied.
_POSTING_LIVE = re.compile("online")
_POSTING_GONE = re.compile(
    "offline|onhold|scheduled|pending(review|approval)?|(in|under)review|rejected|ended|trash|spam|private|positionfilled"
)


def is_opening_date(name: str) -> bool:
    return bool(re.fullmatch(_GOES_UP, squeezed(name)))


def is_deadline(name: str) -> bool:
    return bool(re.fullmatch(_DEADLINE, squeezed(name)))


def is_ending_date(name: str, side: SideName) -> bool:
    """Such as `deleted_at` or `filled_on`, which are blank while the row is live."""
    return bool(re.fullmatch(rf"{_SUBJECT}(date)?({_OWN_OFF[side]}){_WHEN}?", squeezed(name)))


def may_be_status(name: str, side: SideName) -> bool:
    return bool(re.fullmatch(_STATUS, squeezed(name))) or _polarity(name, side) is not None


def live_by_values(text: pa.Array, live: Sequence[str]) -> pa.Array:
    """Whether each cell is one of the values that the settings list; null for a missing one."""
    wanted = {squeezed(value) for value in live}
    named = cells.map_distinct(text, lambda value: squeezed(value) in wanted, pa.bool_())
    return pc.if_else(pc.or_(named, cells.without_placeholders(text).is_valid()), named, None)


def live_by_name(text: pa.Array, name: str, side: SideName, lenient: bool) -> pa.Array | None:
    """Whether each row is live, and null where its cell is missing. None if the column turns out to say something else.

    An unknown value is an error, unless `lenient`.
    """
    polarity, text = _polarity(name, side), cells.without_placeholders(text)
    live = cells.map_distinct(text, lambda value: _meaning(squeezed(value), polarity, side), pa.bool_())
    if squeezed(name) in ("state", "estado", "stato", "jobstate", "userstate", "candidatestate"):  # Usually a place.
        words = text.filter(pc.and_(live.is_valid(), pc.greater(pc.utf8_length(text), 3)))
        if 2 * len(words) <= len(text) - text.null_count:
            return None
    unclear = pc.and_(live.is_null(), text.is_valid())
    if unclear.true_count and not lenient:
        row, setting = pc.index(unclear, True).as_py(), f"data.live.{side}.{name}"
        raise BadValue(
            row,
            f"{name} {shown(text[row].as_py())} does not say whether the row may be listed. "
            f"Values found: {listed(sorted(text.drop_null().unique().to_pylist()), 12)}. In the setting {setting}, "
            'list those that may, as in ["open"], or write "any" if the column is about something else.',
        )
    return live


def _polarity(name: str, side: SideName) -> bool | None:
    """What "yes" means in a flag such as `is_active` or `deleted`. None if the name is no flag's."""
    for words, means in ((_OWN_ON[side], True), (_OWN_OFF[side], False)):
        if re.fullmatch(rf"(is)?{_SUBJECT}(is)?({words})(flag|yn)?\??", squeezed(name)):
            return means
    return None


def _meaning(value: str, polarity: bool | None, side: SideName) -> bool | None:
    # In a status column a number is a code, and 0 is the live one as often as 1 is.
    flag = True if value in _YES else False if value in _NO else None if polarity is None else _DIGITS.get(value)
    if flag is not None:
        return flag == (polarity is not False)
    if _LIVE.fullmatch(value) or (side == "items" and _POSTING_LIVE.fullmatch(value)):
        return True
    return False if _GONE.fullmatch(value) or (side == "items" and _POSTING_GONE.fullmatch(value)) else None

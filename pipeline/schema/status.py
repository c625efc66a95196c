"""Columns that say whether a posting or a user is live: flags, status words, and posting and closing dates."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import BadValue, listed, quoted, suggestion
from jobrec.pipeline.names import SideName
from jobrec.pipeline.schema import cells
from jobrec.pipeline.schema.columns import squeezed
from jobrec.pipeline.settings.inputs import DataSettings

# Names and values are matched by their letters and digits alone.
_SUBJECT = (
    "(job|post|posting|listing|vacancy|position|opening|offer|req|requisition|ad|advert|item"
    "|user|account|profile|member|candidate)?"
)
_ACTIVE = "active|aktiv|acti[fv][oa]?|enabled"
_REMOVED = "inactive|del|deleted|removed|discarded|closed|archived|suspended|banned|blocked|deactivated"
# Column names that are yes/no flags. Users have fewer: for a person, words such as "online" mean something else.
_ON: dict[SideName, str] = {
    "users": _ACTIVE,
    "items": f"{_ACTIVE}|published|open|live|visible|listed|approved|public|online|available|acceptingapplications",
}
_OFF: dict[SideName, str] = {
    "users": f"{_REMOVED}|(?<=account)disabled",
    "items": f"{_REMOVED}|disabled|filled|expired|draft|hidden|paused|cancell?ed|withdrawn|unpublished",
}
_STATUS = (
    rf"{_SUBJECT}(current|publication|publish|publishing|moderation|approval|workflow|lifecycle|aasm)?"
    "(status|statut|state|estado|stato)(name|code|id|label|text|c)?"
)
_PLACE = rf"{_SUBJECT}(current)?(state|estado|stato)(name|code|id|label|text|c)?"
_WHEN = "(at|on|date|time|datetime|ts|timestamp)(utc|gmt)?"
_GOES_UP = (
    rf"{_SUBJECT}((published|publish|posted|posting|publication|golive|live|scheduled){_WHEN}"
    "|date(posted|published)|(valid|publish|visible|active)from|published|scheduledfor)"
)
_DEADLINE = (
    rf"{_SUBJECT}((date)?(expires?|expiry|expiration|closes?|closing|(application)?deadline)({_WHEN})?|ends?{_WHEN}"
    "|(valid|publish|visible|active|open)(through|thru|until|till|to)|applyby)"
)

YES, NO = ("true", "t", "yes", "y", "ja", "oui", "wahr"), ("false", "f", "no", "n", "nein", "non", "falsch")
_DIGITS = {"1": True, "1.0": True, "0": False, "0.0": False}
_LIVE_WORDS = "open|live|published|visible|public|approved|available|verified|confirmed"
_LIVE: dict[SideName, str] = {
    "users": f"{_ACTIVE}|{_LIVE_WORDS}",
    "items": f"{_ON['items']}|{_LIVE_WORDS}|publish|(re)?opened|posted|current|hiring|offen|ouverte?|abiert[oa]",
}
_GONE_WORDS = f"{_REMOVED}|disabled|notactive|inaktiv|inacti[fv][oa]?|gelöscht|gesperrt"
_GONE: dict[SideName, str] = {
    "users": _GONE_WORDS,
    "items": f"{_OFF['items']}|{_GONE_WORDS}|offline|onhold|scheduled|pending(review|approval)?|(in|under)review"
    "|rejected|ended|trash|spam|private|positionfilled|(not|un)available"
    "|geschlossen|besetzt|entwurf|abgelaufen|fermée?|cerrad[oa]",
}


def is_opening_date(name: str) -> bool:
    return _is(_GOES_UP, name)


def is_deadline(name: str) -> bool:
    return _is(_DEADLINE, name)


def is_ending_date(name: str, side: SideName) -> bool:
    """Such as `deleted_at` or `filled_on`, which are blank while the row is live."""
    return _is(rf"{_SUBJECT}(date)?({_OFF[side]})({_WHEN})?", name)


def flag_meaning(name: str, side: SideName) -> bool | None:
    """What "yes" means in a flag such as `is_active` or `deleted`. None if the column is not such a flag."""
    for words, means in ((_ON[side], True), (_OFF[side], False)):
        if _is(rf"(is|has)?(soft|fivetran)?{_SUBJECT}(is|has)?({words})(flag|flg|ind|yn|c)?", name):
            return means
    return None


def may_end(name: str, side: SideName) -> bool:
    """Whether a column of this name may say that a row is no longer live."""
    is_date = is_ending_date(name, side) or (side == "items" and is_deadline(name))
    return is_date or flag_meaning(name, side) is not None or _is(_STATUS, name)


def check_live_columns(names: Sequence[str], side: SideName, settings: DataSettings) -> None:
    """Refuse a setting for a column that is not there: after a typo, the rows that it rules out would be listed."""
    for name in settings.live.get(side, {}):
        if squeezed(name) not in map(squeezed, names):
            raise InputError(
                f"The setting data.live.{side} lists {quoted(name)}, but the {side} have no such column."
                + suggestion(name, names)
            )


def live_by_values(text: pa.Array, live: Sequence[str]) -> pa.Array:
    """Whether each cell is one of the values that the settings list; null for a missing one."""
    wanted = {squeezed(value) for value in live}
    named = cells.map_distinct(text, lambda value: squeezed(value) in wanted, pa.bool_())
    return pc.if_else(pc.or_(named, cells.without_nulls(text).is_valid()), named, None)


def live_by_name(text: pa.Array, name: str, side: SideName, lenient: bool) -> pa.Array | None:
    """Whether each row is live, and null where its cell is missing. None for a column that is about something else.

    A value that could mean either is an error, unless `lenient`.
    """
    yes_means = flag_meaning(name, side)
    is_status = yes_means is not None or _is(_STATUS, name)
    # `boost_status` may be about a part of a posting, and a person's `is_disabled` about a disability.
    is_doubtful = not is_status and (_is(".*(status|state).*", name) if side == "items" else _is("isdisabled", name))
    if not (is_status or is_doubtful):
        return None
    if is_doubtful and side == "users":
        yes_means = False
    text = cells.without_nulls(text)
    live = cells.map_distinct(text, lambda value: _meaning(value, yes_means, side), pa.bool_())
    is_word = pc.greater(pc.utf8_length(text), 3)  # `NO` and `DEL` are places.
    if _is(_PLACE, name) and not pc.and_(live.is_valid(), is_word).true_count:
        return None
    unclear = pc.and_(live.is_null(), text.is_valid())
    if is_doubtful:
        unclear = pc.invert(live) if side == "users" else pc.and_not(is_word, live)
    if unclear.true_count and not lenient:
        row = pc.index(unclear, True).as_py()
        raise BadValue(
            row,
            f"{name} {quoted(text[row].as_py())} does not show whether the row may be listed. Values found: "
            f"{listed(sorted(text.drop_null().unique().to_pylist()), 12)}. In the setting data.live.{side}.{name}, "
            'list the values that allow it, as in ["open"], or write "any" if the column is not a status.',
        )
    return live if is_status else None


def _meaning(value: str, yes_means: bool | None, side: SideName) -> bool | None:
    # Digits count only in a yes/no flag. In a status column they are codes, and 0 means live as often as 1 does.
    flag = None if yes_means is None else _DIGITS.get(value)
    if value.lower() in (*YES, *NO):
        flag = value.lower() in YES
    if flag is not None:
        return flag == (yes_means is not False)
    if _is(_LIVE[side], value):
        return True
    return False if _is(_GONE[side], value) else None


def _is(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"\W", "", squeezed(text))))

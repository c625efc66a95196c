"""What unfamiliar names probably mean. `jobrec init` writes each guess down for review; a run never applies one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from jobrec.pipeline.messages import BadValue
from jobrec.pipeline.names import EventName, Table
from jobrec.pipeline.schema import kinds
from jobrec.pipeline.schema.columns import id_column, normalise, squeezed
from jobrec.pipeline.schema.status import live_by_name

_USER = "user|candidate|member|seeker|applicant|profile|person|people|talent"
_ITEM = "item|job(?!seeker)|vacanc(?:y|ies)|posting|position|listing|opening|advert"
_EVENT = "interaction|event|activit|action|click|histor|tracking|(^|_)views?(_|$)|(^|_)logs?(_|$)"
_KEY = "(id|ref|reference|no|nr|num|number|key|code|uuid|#)"

# In order: `job_clicks` holds events and `job_seekers` users, though both mention jobs.
_FILES: dict[Table, str] = {"impressions": "impression", "interactions": _EVENT, "users": _USER, "items": _ITEM}
_HAS: dict[Table, str] = {
    "users": "e?mail|firstname|lastname|resume|^cv$|headline|desired|experience|education|signup|registered",
    "items": "title|description|company|employer|salary|posted|deadline|employment",
}
_COLUMNS = {
    "user_id": rf"^(job)?({_USER}){_KEY}?\.?$|^uid$",
    "item_id": rf"^({_ITEM}|ad){_KEY}?\.?$",
    "created_at": "^(date|first)?(created|posted|published|listed|opened)(at|on|date|time)?$|^(post|posting)date$",
    "closes_at": "clos(es|ed|ing|edate)|expir|deadline|valid(until|through|to)|applyby",
    "interaction_type": "^(event|action|activity|interaction)?(type|kind|name)?$|^what$|^verb$",
}
_EVENTS: dict[EventName, str] = {
    "impression": "impress|shown|display|served",
    "click": "click|view|open|visit",
    "bookmark": "bookmark|sav(e|ing)|favou?rit|star(red)?$|like",
    "apply": "appl(y|ied|ication)|repl(y|ied)",
    "delete": "delet|dismiss|hid(e|den)|not_interested|dislike",
    "recruiter": "recruiter",
}
_NOT_DONE = r"(^|_)(un|remov|withdr|cancel|start|abandon|fail|reject)"


def is_set_aside(name: str) -> bool:
    """Whether a file's name says that it is a copy, or a list of whom to include or leave out."""
    return bool(re.search("backup|copy|old$|target|block|opt(ed)?_?out|unsubscr|suppress|banned", normalise(name)))


def is_history(name: str) -> bool:
    """Whether a file's name says that it records what people did on the board. As features, that would leak."""
    is_career = re.search("(work|employment|career|education|job)_?histor", normalise(name))
    return not is_career and bool(re.search(f"{_EVENT}|session|search|login|visit|message", normalise(name)))


def guess_side(header: Sequence[str]) -> Table | None:
    """By the columns that profiles or postings tend to have."""
    counts = {table: sum(bool(re.search(words, squeezed(name))) for name in header) for table, words in _HAS.items()}
    return _only([table for table, count in counts.items() if count == max(counts.values())])


def guess_id(ours: str, names: Iterable[str]) -> str | None:
    """The one column whose name says that it holds the user's or the posting's id, such as `Applicant.ID`."""
    fits = [
        name for name in names if re.search(_COLUMNS[ours], _letters(name)) and re.search(f"{_KEY}$", _letters(name))
    ]
    return _only([name for name in fits if squeezed(name) == squeezed(ours)] or fits)


def guess_table(name: str) -> Table | None:
    if is_set_aside(name):
        return None
    return next((table for table, pattern in _FILES.items() if re.search(pattern, normalise(name))), None)


def guess_column(ours: str, table: Table, columns: Mapping[str, pa.Array]) -> str | None:
    """The one column that fits by name, else by content."""
    fits = [name for name in columns if ours in _COLUMNS and re.search(_COLUMNS[ours], _letters(name))]
    if ours in ("closes_at", "created_at"):
        fits = [name for name in fits if kinds.is_date("date", columns[name])]
    elif ours == id_column(table):
        # Beside `Advert ID`, a column called `Position` is the title.
        keyed = [name for name in fits if re.search(rf"{_KEY}\.?$", squeezed(name))]
        distinct = [name for name in fits if len(columns[name].unique()) == len(columns[name])]
        fits = keyed or distinct or [name for name in columns if re.fullmatch(_KEY, squeezed(name))]
    elif ours == "interaction_type" and not fits:
        fits = [name for name, values in columns.items() if are_event_names(values)]
    return _only(fits)


def is_posting_status(name: str, values: pa.Array) -> bool:
    """Whether a column of a log holds closing dates, or flags or words that say if a posting is open."""
    with suppress(BadValue):
        return kinds.is_date("date", values) or live_by_name(values, normalise(name), "items", False) is not None
    return False


def guess_event(name: str) -> EventName | None:
    if re.search(_NOT_DONE, normalise(name)):
        return None
    return _only([event for event, pattern in _EVENTS.items() if re.search(f"(^|_)({pattern})", normalise(name))])


def are_event_names(values: pa.Array) -> bool:
    names = values.unique()[:21].to_pylist()
    return 0 < len(names) <= 20 and 2 * sum(guess_event(name) is not None for name in names) >= len(names)


def _letters(name: str) -> str:
    """R writes `Job ID` as `Job.ID`."""
    return squeezed(name).replace(".", "")


def _only[T](options: list[T]) -> T | None:
    return options[0] if len(options) == 1 else None

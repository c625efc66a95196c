"""Maps the column names in a header to jobrec's own."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted, suggestion
from jobrec.pipeline.names import DETAILS, Table
from jobrec.pipeline.schema.limits import MAX_COLUMNS
from jobrec.pipeline.settings.inputs import DataSettings

REQUIRED: dict[Table, tuple[str, ...]] = {
    "users": ("user_id",),
    "items": ("item_id",),
    "interactions": ("user_id", "item_id", "created_at"),
    "impressions": ("user_id", "item_id", "created_at"),
    "target_users": ("user_id",),
    "target_items": ("item_id",),
    "blocked": ("user_id", "item_id"),
    "sent": ("user_id", "item_id", "created_at"),
    "user_details": ("user_id",),
    "item_details": ("item_id",),
}
OPTIONAL: dict[Table, tuple[str, ...]] = {
    "users": ("active",),
    "items": ("created_at", "closes_at", "active"),
    "interactions": ("interaction_type", "rating"),
}
WEEKLY = ("user_id", "year", "week", "items")
TARGETS: tuple[Table, ...] = ("target_users", "target_items")

# An overlooked event column would turn every delete into a click, so its usual names need no setting.
_ALIASES = {
    "interaction_type": ("event_type", "event", "event_name", "action", "interaction", "type"),
    "active": ("active_during_test",),
}


def normalise(header: str) -> str:
    """The name under which a column is stored, and by which settings find it."""
    name = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", header).lower())
    name = re.sub(r"[\s-]+", "_", name.replace("\ufeff", "").strip())
    name = re.sub(r"^recsyschallenge_\w*\.", "", name)
    return "is_paid" if name == "is_payed" else name


def squeezed(name: str) -> str:
    """A form in which `user_id`, `User ID` and `userId` are equal."""
    return normalise(name).replace("_", "")


def id_column(table: Table) -> str | None:
    """`user_id` or `item_id`, for a table whose rows are each about one user or one posting."""
    return REQUIRED[table][0] if len(REQUIRED[table]) == 1 else None


def match_columns(header: Sequence[str], table: Table, settings: DataSettings) -> dict[str, int]:
    """The position of each column that has a meaning in this table or a name in the settings."""
    positions = {squeezed(name): position for position, name in reversed(list(enumerate(header)))}
    positions = {name: positions[name] for name in positions.keys() - _of_profiles(header, table, settings)}
    mapped = _mapped(table, settings)
    found = {ours: positions[squeezed(theirs)] for ours, theirs in mapped.items() if squeezed(theirs) in positions}
    weekly = WEEKLY if table == "impressions" else ()
    for ours in (*REQUIRED[table], *OPTIONAL.get(table, ()), *weekly):
        for spelling in _spellings(ours, table, settings):
            position = positions.get(squeezed(spelling))
            if position is not None and position not in found.values():
                found.setdefault(ours, position)
    return found


def names_the_id(name: str, table: Table, settings: DataSettings) -> bool:
    """Whether this is the board's own name for the id column."""
    theirs = _mapped(table, settings).get(REQUIRED[table][0])
    return theirs is not None and squeezed(theirs) == squeezed(name)


def missing_columns(found: dict[str, int], table: Table) -> list[str]:
    if table == "impressions" and all(name in found for name in WEEKLY):
        return []
    return [name for name in REQUIRED[table] if name not in found]


def our_names(header: Sequence[str], table: Table, settings: DataSettings, place: str) -> list[str]:
    """Our name for each column; empty for one with no name, or that belongs to another table."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{place}: {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    names = [normalise(name) for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{place}: more than one column is called {quoted(repeated[0])}. Rename or remove one.")
    found = match_columns(header, table, settings)
    if missing := missing_columns(found, table):
        raise InputError(
            f"{place}: no {missing[0]} column among {listed(header)}. "
            f"Name yours in the setting data.columns.{table}.{missing[0]}. For files, `jobrec init` can suggest it."
        )
    of_profiles = _of_profiles(header, table, settings)
    names = ["" if squeezed(name) in of_profiles else name for name in names]
    ours = {position: "id" if name == id_column(table) else name for name, position in found.items()}
    return [
        ours.get(position, f"original_{name}" if name in ours.values() else name) for position, name in enumerate(names)
    ]


def check_mapped(header: Sequence[str], table: Table, settings: DataSettings, place: str) -> None:
    """Refuse a setting that names a column which is not there: a typo would otherwise lose the column."""
    found = match_columns(header, table, settings)
    wide = {squeezed(name) for own in settings.from_events.values() for name in own if table == "interactions"}
    for ours, theirs in _mapped(table, settings).items():
        if ours not in found or squeezed(header[found[ours]]) in wide:
            raise InputError(
                f"{place}: no column {quoted(theirs)}, which the setting data.columns.{table}.{ours} names."
                + suggestion(theirs, header)
            )
        if id_column(table) is None and ours not in (known := {*REQUIRED[table], *OPTIONAL.get(table, ()), *WEEKLY}):
            raise InputError(f"data.columns.{table}.{ours}: {table} have no such column." + suggestion(ours, known))


def _of_profiles(header: Sequence[str], table: Table, settings: DataSettings) -> set[str]:
    """In a wide file, a posting's `type` or `created_at` is not the event's.

    But a live event may come under our names. Without the export's own column for it, `created_at` is then its time.
    """
    if table != "interactions" or not settings.from_events:
        return set()
    present = set(map(squeezed, header))
    ours = {squeezed(ours) for ours, theirs in _mapped(table, settings).items() if squeezed(theirs) not in present}
    return {squeezed(name) for own in settings.from_events.values() for name in own} - ours


def _mapped(table: Table, settings: DataSettings) -> dict[str, str]:
    same = {"id": id_column(table) or "id", "active_during_test": "active"}
    given = settings.columns.get(table, {})
    return {same.get(normalise(ours), normalise(ours)): theirs for ours, theirs in given.items()}


def _spellings(ours: str, table: Table, settings: DataSettings) -> list[str]:
    spellings = [ours, *_ALIASES.get(ours, ())]
    if ours == id_column(table) and table not in DETAILS.values():  # There, `id` numbers the rows.
        spellings.append("id")
    if (table, ours) == ("sent", "created_at"):
        spellings = ["sent_at", *spellings, "sent", "time", "timestamp", "date"]
    if ours in ("user_id", "item_id"):
        # A board's name for an id is the same in its other files.
        spellings += [theirs for other in settings.columns if (theirs := _mapped(other, settings).get(ours))]
    return spellings

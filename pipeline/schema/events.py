"""Event names."""

import re

from jobrec.pipeline.names import Event
from jobrec.pipeline.schema.columns import normalise
from jobrec.pipeline.settings.inputs import DataSettings

IGNORED = -1
_SYNONYMS = {"view": Event.click, "save": Event.bookmark, "reply": Event.apply, "dismiss": Event.delete}


def event_key(name: str) -> str:
    """The form in which names are compared. A spreadsheet may have turned code 1 into 1.0 or 1E+00."""
    return re.sub(r"^(\d+)([.,]0+)?(e\+?0+)?$", r"\1", normalise(name))


def event_codes(settings: DataSettings) -> dict[str, int]:
    """The `Event` or `IGNORED` for each key."""
    codes: dict[str, int] = {**Event.__members__, **_SYNONYMS, **{str(event.value): event for event in Event}}
    for theirs, ours in settings.events.items():
        codes[event_key(theirs)] = IGNORED if ours == "ignore" else Event[ours]
    return codes

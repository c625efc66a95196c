"""Keeps out of the journal the columns that a run keeps out of its cache for privacy."""

from collections.abc import Sequence

from jobrec.models.serving.catalogue import Catalogue
from jobrec.pipeline.names import SideName
from jobrec.pipeline.schema.columns import match_columns, normalise, squeezed
from jobrec.pipeline.schema.personal import has_personal_name
from jobrec.pipeline.schema.status import flag_meaning
from jobrec.tasks.service.body import Row, by_keys

_PRIVATE_NOTES = ("it looks personal", "says to ignore it")


def without_private(rows: Sequence[Row], side: SideName, catalogue: Catalogue) -> list[Row]:
    """The rows with blanks in the personal and the ignored columns, except those that a rule or a status reads."""
    book, settings, cleared = catalogue.rules.book, catalogue.reading[side], list(rows)
    of_rules = (name for match in book.matches for name in match.columns[side])
    needed = set(map(squeezed, (*of_rules, *book.blocked[side], *catalogue.merged[side], *settings.live.get(side, {}))))

    def is_private(name: str) -> bool:
        if name in ("user_id", "item_id") or squeezed(name) in needed or flag_meaning(name, side) is not None:
            return False
        note = catalogue.vocabulary.notes.get(f"{side}.{name}")
        return has_personal_name(name, side) if note is None else any(words in note for words in _PRIVATE_NOTES)

    for positions in by_keys(rows):
        keys = list(rows[positions[0]])
        ours = {position: name for name, position in match_columns(keys, side, settings).items()}
        blanks = {key: None for position, key in enumerate(keys) if is_private(ours.get(position, normalise(key)))}
        for position in positions:
            cleared[position] = rows[position] | blanks
    return cleared

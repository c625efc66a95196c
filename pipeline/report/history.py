"""history.json: the releases so far, and how each one's lists did. It holds no id of a user or a job."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from jobrec.pipeline.names import DIRECTIONS, MIN_TEST_TARGETS, Direction

FILE = "history.json"
KEPT = 400  # Over a year of nights.
NONE = "-"


@dataclass(frozen=True)
class Result:
    points: float  # The challenge's score.
    in_top_10: int  # Queries with a positive event on one of their first ten entries.


@dataclass(frozen=True)
class Scores:
    """Of published lists, on the events after their log's end."""

    until: str
    acted: int  # Queries that had a list, and then a positive event.
    final: Result
    popular: Result

    @property
    def are_telling(self) -> bool:
        return self.acted >= MIN_TEST_TARGETS


@dataclass(frozen=True)
class Churn:
    """Against the release before."""

    lists: int
    first_changed: float  # The share of the lists with another entry at rank 1.
    new_in_top_10: float  # The share of the top tens' entries that were not in that top ten.


@dataclass(frozen=True)
class Entry:
    release: str
    published: str
    kind: Literal["run", "update"]
    log_end: str
    why_full_run: str | None = None  # If an update fell back to this run.
    sizes: dict[str, int] = field(default_factory=dict)  # Of users, items and events.
    churn: dict[Direction, Churn] = field(default_factory=dict)
    idle_churn: dict[Direction, Churn] = field(default_factory=dict)  # For the queries with no event in between.
    scores: dict[Direction, Scores] = field(default_factory=dict)  # The next release fills these in.
    rolled_back: bool = False


_ENTRIES = TypeAdapter(list[Entry])


def read(path: Path) -> list[Entry]:
    """Oldest first. Empty if the file is missing or damaged."""
    try:
        return _ENTRIES.validate_json(path.read_bytes())
    except (OSError, ValueError):
        return []


def write(path: Path, entries: list[Entry]) -> None:
    path.write_bytes(_ENTRIES.dump_json(entries, indent=2) + b"\n")


def release_rows(entries: Sequence[Entry]) -> list[list[str]]:
    """A table for the terminal and the report alike: the headings, and then the releases from the newest on."""
    rows = [["Published (UTC)", "Kind", "Log ends", "Users", "Postings", "Events"]]
    for own in reversed(entries):
        sizes = (f"{own.sizes[name]:,}" if own.sizes else NONE for name in ("users", "items", "events"))
        kind = own.kind + (", rolled back" if own.rolled_back else "")
        rows.append([_minute(own.published), kind, _minute(own.log_end), *sizes])
    return rows


def list_rows(entries: Sequence[Entry]) -> dict[Direction, list[list[str]]]:
    """Likewise, for each list that has a figure."""
    headings = ["Published (UTC)", "Acted since", "In top ten", "Popular", "Lift", "Rank 1 changed", "If idle"]
    return {
        direction: [headings, *(_figures(own, direction) for own in reversed(entries))]
        for direction in DIRECTIONS
        if any(direction in own.scores or direction in own.churn for own in entries)
    }


def hit_rates(entries: Sequence[Entry], direction: Direction) -> list[tuple[str, float, float]]:
    """The log's end, and the share in the top ten for the lists and for popularity, of each release that has them."""
    scored = ((own.log_end, own.scores[direction]) for own in entries if direction in own.scores)
    return sorted(
        (end, own.final.in_top_10 / own.acted, own.popular.in_top_10 / own.acted)
        for end, own in scored
        if own.are_telling
    )


def _figures(entry: Entry, direction: Direction) -> list[str]:
    cells = [NONE] * 4
    if scores := entry.scores.get(direction):
        cells[0] = f"{scores.acted:,}"
        if scores.are_telling:
            cells[1:3] = (f"{own.in_top_10 / scores.acted:.1%}" for own in (scores.final, scores.popular))
            cells[3] = f"{scores.final.points / scores.popular.points:.2f}" if scores.popular.points > 0 else NONE
    churns = (by_direction.get(direction) for by_direction in (entry.churn, entry.idle_churn))
    return [
        _minute(entry.published),
        *cells,
        *(f"{own.first_changed:.0%}" if own and own.lists else NONE for own in churns),
    ]


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")

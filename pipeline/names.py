"""The words that every layer shares. Imports nothing heavy, because a cached run needs it."""

from collections.abc import Callable
from enum import IntEnum
from typing import Literal, get_args

DAY = 86_400

Layout = Literal["plain", "xing2016", "xing2017"]
Table = Literal[
    "users",
    "items",
    "interactions",
    "impressions",
    "target_users",
    "target_items",
    "blocked",
    "sent",
    "user_details",
    "item_details",
]
SideName = Literal["users", "items"]
SIDES: tuple[SideName, ...] = get_args(SideName)
# The tables with several rows for each user or posting.
DETAILS: dict[SideName, Table] = {"users": "user_details", "items": "item_details"}
FieldKind = Literal["category", "list", "number", "coordinates", "text", "vector"]
EventName = Literal["impression", "click", "bookmark", "apply", "delete", "recruiter"]

HistoryName = Literal["events", "impressions"]
# "jobs" ranks jobs for each target user; "push" ranks users for each target job.
Direction = Literal["jobs", "push"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)

# What gives the time for which lists are made: the log's own end, the real clock, or the setting `as_of`.
Clock = Literal["history", "real", "fixed"]
# A log that ends longer ago than this is history.
RECENT_DAYS = 30

# An update keeps the ranking of a full run for this long.
FULL_RUN_DAYS = 7

# Under a cap, the name of the published model's lists as they would be without it.
UNCAPPED = "final_uncapped"

# A list is tested only if this many targets had a positive event in the test fold.
MIN_TEST_TARGETS = 10

# Called with the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]


class Event(IntEnum):
    """Event types, numbered as XING numbers them."""

    impression = 0
    click = 1
    bookmark = 2
    apply = 3
    delete = 4
    recruiter = 5


POSITIVE = (Event.click, Event.bookmark, Event.apply, Event.recruiter)


def no_progress(share: float) -> None:
    """The `Progress` of a caller that shows none."""

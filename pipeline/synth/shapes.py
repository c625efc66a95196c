"""How large each layout's export is, and which days its log covers."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from jobrec.pipeline.names import Event, Layout

WEEK_DAYS = 7


@dataclass(frozen=True)
class Shape:
    """Counts are for scale 1. Days are numbered from `start`. A reaction is any event but an impression."""

    start: int
    days: int
    users: int
    jobs: int
    reactions: int
    reaction_shares: dict[Event, float]  # the rest are clicks
    impressions: int
    slate: int  # jobs shown in one visit
    strangers: int = 0  # people who are shown jobs but have no profile
    days_posted_ahead: int = WEEK_DAYS
    gap: range = range(0)
    scale: float = 1.0

    def scaled(self, count: float) -> int:
        return round(count * self.scale)

    @property
    def logged_days(self) -> list[int]:
        return [day for day in range(self.days) if day not in self.gap]


def _midnight(year: int, month: int, day: int) -> int:
    return int(datetime(year, month, day, tzinfo=UTC).timestamp())


_XING_2016 = Shape(
    start=_midnight(2015, 8, 17),
    days=12 * WEEK_DAYS,
    users=1_367_057,
    jobs=1_358_000,
    reactions=8_800_000,
    reaction_shares={Event.bookmark: 0.02, Event.apply: 0.05, Event.delete: 0.12},
    impressions=208_000_000,
    slate=10,
    strangers=1_450_000,
)

SHAPES: dict[Layout, Shape] = {
    "xing2016": _XING_2016,
    "xing2017": Shape(
        start=_midnight(2016, 11, 7),
        days=93,
        users=1_500_000,
        jobs=1_310_000,
        reactions=9_700_000,
        reaction_shares={Event.bookmark: 0.03, Event.apply: 0.01, Event.delete: 0.11, Event.recruiter: 0.01},
        impressions=213_300_000,
        slate=10,
        gap=range(WEEK_DAYS, 7 * WEEK_DAYS),
    ),
    "plain": replace(
        _XING_2016, start=_midnight(2025, 3, 3), impressions=12_000_000, slate=4, strangers=0, days_posted_ahead=0
    ),
}

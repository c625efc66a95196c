"""All that the report shows, as plain values."""

from dataclasses import dataclass, field
from typing import Any

from jobrec.pipeline.names import Clock, Direction

CHALLENGE_SCORE: dict[Direction, str] = {"jobs": "score_2016", "push": "score_2017"}
BASELINE = "popular"


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Lift:
    points: Estimate
    share: Estimate | None  # None if the baseline's score may be zero or less.


@dataclass(frozen=True)
class Segment:
    """Some users or jobs. A group of targets is judged by its mean score, and a group in the pool by recall."""

    name: str
    of_targets: bool
    size: int  # Targets, or pairs with a positive event.
    values: dict[str, float]  # By model.


@dataclass(frozen=True)
class Exposure:
    gini: float
    top_share: float  # Of all places in the lists, those taken by the most listed 1% of the pool.
    curve: tuple[list[float], list[float]]  # Shares of the pool, most listed first, and their shares of the places.


@dataclass(frozen=True)
class Spread:
    """How full a set of lists is, and how many different entries it holds."""

    places: int
    full: int
    empty: int
    entries: int  # Distinct ones.
    most: int  # The most lists that any one entry is in.


@dataclass(frozen=True)
class Capping:
    cap: int
    cost: Lift | None  # Of the capped lists over the uncapped, on the test fold.
    spreads: dict[str, Spread]  # Of the published lists without the cap and with it, by caption.
    exposure: dict[str, Exposure]


@dataclass(frozen=True)
class Blend:
    """An ensemble. A member's weight is None if this kind of ensemble has no weights."""

    kind: str
    weights: dict[str, float | None]


@dataclass(frozen=True)
class Example:
    group: str  # Never an id: reports get passed around.
    events: int
    history: list[tuple[str, str, str]]  # Date, event and job, latest first.
    listed: list[tuple[int, str]]  # Rank and job.


@dataclass(frozen=True)
class Outcome:
    """One direction's results."""

    direction: Direction
    chosen: str
    reason: str
    metrics: dict[str, dict[str, float]]
    tested: bool = True
    lift: Lift | None = None
    exported: int = 0  # Targets of the published lists.
    short: int = 0  # Those of them whose list is not full.
    capping: Capping | None = None
    validation: dict[str, float] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    exposure: dict[str, Exposure] = field(default_factory=dict)
    blends: dict[str, Blend] = field(default_factory=dict)
    ranker: dict[str, Any] = field(default_factory=dict)  # "candidates" and "importance", or "skipped".
    examples: list[Example] = field(default_factory=list)

    @property
    def score(self) -> str:
        return CHALLENGE_SCORE[self.direction]


@dataclass(frozen=True)
class Cost:
    task: str
    rows: int | None
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Facts:
    outcomes: list[Outcome]
    cutoffs: dict[str, int]
    horizon_days: float
    clock: Clock = "history"
    as_of: int = 0
    crawlers: dict[str, float] = field(default_factory=dict)  # Their "accounts", and their "share" of the events.
    generated: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    training: dict[str, list[dict[str, float]]] = field(default_factory=dict)  # Losses per epoch, by caption.
    classifier: dict[str, Any] | None = None
    live: dict[str, dict[str, float]] = field(default_factory=dict)  # The scores of live, trending and frozen lists.
    charts: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    dropped: list[tuple[str, str, int]] = field(default_factory=list)  # Source, reason and rows.
    rules: list[tuple[str, str]] = field(default_factory=list)  # Each in words, and its effect.
    costs: list[Cost] = field(default_factory=list)

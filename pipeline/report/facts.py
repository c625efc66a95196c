"""All that the report shows, as plain values."""

from dataclasses import dataclass, field
from typing import Any, Literal

from jobrec.pipeline.names import Clock, Direction, SideName

CHALLENGE_SCORE: dict[Direction, str] = {"jobs": "score_2016", "push": "score_2017"}
FINAL = "final"  # The name of the published model in metrics.json.
BASELINE = "popular"
BASELINES = (BASELINE, "nearby")  # What the plain figures are compared with.

Verdict = Literal["better", "worse", "unclear"]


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
class Hits:
    count: int
    rate: Estimate
    verdict: Verdict | None  # On the published lists against this baseline.


@dataclass(frozen=True)
class HitRate:
    """Of those with an action in the test period, how many had such a match in the top ten."""

    action: str
    group: str  # Blank for all.
    size: int
    by_model: dict[str, Hits]


@dataclass(frozen=True)
class Share:
    """A group's share of all that could be listed, of the places in the top tens, and of all places."""

    eligible: float
    top_places: float
    places: float


@dataclass(frozen=True)
class Makeup:
    """What the published lists hold. It is blank if they are all empty."""

    eligible: int = 0
    reached: int = 0  # Those of them that are in some top ten.
    shares: dict[str, Share] = field(default_factory=dict)
    distinct: dict[str, float] = field(default_factory=dict)  # Employers, titles and cities in a mean top ten.
    crowded: float | None = None  # The share of top tens that one employer crowds.

    def metrics(self) -> dict[str, float]:
        figures = {"coverage_top_10": self.reached / self.eligible} if self.eligible else {}
        for name, own in self.shares.items():
            figures |= {f"{name}_eligible": own.eligible, f"{name}_top_10": own.top_places, name: own.places}
        figures |= {f"{name}_per_top_10": mean for name, mean in self.distinct.items()}
        if self.crowded is not None:
            figures["crowded_top_10"] = self.crowded
        return {f"published_{name}": value for name, value in figures.items()}


@dataclass(frozen=True)
class AuditGroup:
    label: str
    size: int  # Those who got a published list, or who could be in one.
    share: float
    places: float  # Its share of the places in the top tens.
    reached: float  # The share of the group with at least one such place.
    quality: HitRate | None  # None if too few of the group were tested.

    def metrics(self) -> dict[str, Any]:
        quality = self.quality
        return {
            "group": self.label,
            "size": self.size,
            "share": self.share,
            "places_top_10": self.places,
            "coverage_top_10": self.reached,
            "acted": quality and quality.size,
            "acted_in_top_10": quality and {name: hits.count for name, hits in quality.by_model.items()},
        }


@dataclass(frozen=True)
class Audit:
    direction: Direction
    side: SideName
    column: str
    min_group: int
    groups: list[AuditGroup]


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
class Job:
    title: str
    details: str = ""  # Its employer and place.


@dataclass(frozen=True)
class Example:
    group: str  # Never an id: reports get passed around.
    events: int
    history: list[tuple[str, str, Job]]  # Date, event and job, latest first.
    listed: list[tuple[int, Job]]  # Rank and job.


@dataclass(frozen=True)
class Choice:
    """A model that was chosen for some users."""

    model: str
    reason: str
    validation: dict[str, float]


@dataclass(frozen=True)
class Outcome:
    """One direction's results."""

    direction: Direction
    chosen: str
    reason: str
    metrics: dict[str, dict[str, float]]
    returning: Choice | None = None  # If users with a history get another model than `chosen`.
    tested: bool = True
    top: int = 10  # Fewer if the lists are shorter.
    hit_rates: list[HitRate] = field(default_factory=list)
    active_users: int = 0  # Those with a positive event in the test period, tested or not.
    lift: Lift | None = None
    makeup: Makeup = Makeup()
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
    audits: list[Audit] = field(default_factory=list)
    max_targets: int = 10_000  # A test with this many is a sample.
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

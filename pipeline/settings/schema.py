"""All settings, as one typed tree."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field, field_validator, model_validator

from jobrec.pipeline.names import Direction, Event
from jobrec.pipeline.settings.audit import AuditSettings
from jobrec.pipeline.settings.base import Section
from jobrec.pipeline.settings.inputs import FeatureSettings
from jobrec.pipeline.settings.models import (
    ClassifierSettings,
    EnsembleSettings,
    FMSettings,
    LiveSettings,
    ModelSettings,
    RankerSettings,
)
from jobrec.pipeline.settings.remote import PublishSettings, SourceSettings
from jobrec.pipeline.settings.rules import RuleSettings
from jobrec.pipeline.settings.text import TextSettings

MIN_DEPTH = 100


class FoldSettings(Section):
    """How the log is split into validation, test and final folds."""

    horizon_days: float = Field(
        7, ge=0.01, le=366, description="How far ahead lists are judged; the gap between folds."
    )
    cutoffs: list[datetime] = Field([], description="Pinned cutoffs, in UTC unless zoned. The last is the test fold's.")
    max_tune: int = Field(16, ge=0, description="Most validation folds.")
    tune_events: int = Field(
        20_000, ge=1, description="Validation folds are added until they hold this many positive events."
    )
    max_targets: int = Field(
        10_000, ge=1, description="A validation or test fold makes at most this many lists, chosen at random."
    )


class JobsSettings(Section):
    """Jobs for each user."""

    enabled: bool = Field(True, description="Whether this list may be made; the target files decide the rest.")
    per_user: int = Field(30, ge=1, le=1000, description="Jobs in each user's list.")
    sent_days: float = Field(
        14, ge=0, le=36_600, description="How long a job in the [sent table](digests.md) stays out of the user's list."
    )


class PushSettings(Section):
    """Candidates for each job."""

    enabled: bool = Field(True, description="Whether this list may be made; the target files decide the rest.")
    per_job: int = Field(100, ge=1, le=1000, description="Users in each job's list.")
    history_in_reasons: bool = Field(
        False, description="Whether a reason may say what a candidate viewed or applied to."
    )


class EventWeights(Section):
    """What each positive event is worth in training and tuning. A pair with several counts by the largest."""

    click: float = Field(1, ge=0, le=1000, description="A view of a job.")
    bookmark: float = Field(2, ge=0, le=1000, description="A saved job.")
    apply: float = Field(4, ge=0, le=1000, description="An application.")
    recruiter: float = Field(2, ge=0, le=1000, description="A recruiter's interest in a user.")

    @model_validator(mode="after")
    def _some_count(self) -> "EventWeights":
        if not any(self.by_type):
            raise ValueError("at least one weight must be above 0")
        return self

    @property
    def by_type(self) -> list[float]:
        """Indexed by `Event`."""
        return [getattr(self, kind.name, 0) for kind in Event]


class CapSettings(Section):
    """Limits on exposure. The pairs with the best scores are kept first."""

    lists_per_job: int | None = Field(None, ge=1, description="A job is in at most this many users' lists.")
    lists_per_user: int | None = Field(None, ge=1, description="A user is among at most this many jobs' candidates.")

    def limit(self, direction: Direction) -> int | None:
        """The most lists that one entry may be in."""
        return self.lists_per_job if direction == "jobs" else self.lists_per_user


class CheckSettings(Section):
    """Checks that a run must pass before it publishes."""

    max_dropped: float = Field(
        0.2, ge=0, le=1, description="Largest share of the events that may have an unknown id or a stray date."
    )
    allow_absent_postings: bool = Field(
        False, description="For an export of open jobs only: events on other postings do not count as dropped."
    )
    max_empty: float = Field(0.5, ge=0, le=1, description="Largest share of the lists that may be empty, before caps.")
    crawler_ratio: float = Field(
        10, gt=1, description="An account this many times as active as the busiest ordinary users is set aside."
    )


class Settings(Section):
    """Settings of the whole run."""

    seed: int = Field(0, ge=0, lt=2**32, description="Seed of every random choice.")
    sample: float = Field(1.0, gt=0, le=1, description="Share of the users to keep, chosen by a stable hash of the id.")
    as_of: datetime | Literal["now"] | None = Field(
        None,
        description="The time for which lists are made. By default now, or the end of an [old log](time.md#the-clock).",
    )
    use: list[str] = Field([], min_length=1, description="The recommenders to run.")
    data: SourceSettings = SourceSettings()
    features: FeatureSettings = FeatureSettings()
    text: TextSettings = TextSettings()
    checks: CheckSettings = CheckSettings()
    folds: FoldSettings = FoldSettings()
    event_weights: EventWeights = EventWeights()
    jobs: JobsSettings = JobsSettings()
    push: PushSettings = PushSettings()
    rules: RuleSettings = RuleSettings()
    caps: CapSettings = CapSettings()
    models: dict[str, ModelSettings] = Field({})
    fm: FMSettings = FMSettings()
    ensembles: dict[str, EnsembleSettings] = Field({})
    ranker: RankerSettings = RankerSettings()
    live: LiveSettings = LiveSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    audit: AuditSettings = AuditSettings()
    publish: PublishSettings = Field(PublishSettings(), exclude=True)

    @field_validator("as_of", mode="before")
    @classmethod
    def _as_time(cls, value: object) -> object:
        if value in (None, "now"):
            return value
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            raise ValueError("write now, or a time such as 2026-03-04 or 2026-03-04T09:30Z") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)

    @property
    def trains_live_ranker(self) -> bool:
        return self.live.enabled and self.jobs.enabled

    def length(self, direction: Direction) -> int:
        """Entries in a published list."""
        return self.jobs.per_user if direction == "jobs" else self.push.per_job

    def depth(self, direction: Direction) -> int:
        """Entries in a recommender's list: more than a short published list has, so that ensembles have a choice."""
        return max(MIN_DEPTH, self.length(direction))

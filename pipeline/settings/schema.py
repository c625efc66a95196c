"""All settings, as one typed tree."""

from datetime import datetime

from pydantic import Field

from jobrec.pipeline.names import Direction
from jobrec.pipeline.settings.base import Section
from jobrec.pipeline.settings.inputs import DataSettings, FeatureSettings
from jobrec.pipeline.settings.models import (
    ClassifierSettings,
    EnsembleSettings,
    FMSettings,
    ModelSettings,
    RankerSettings,
)
from jobrec.pipeline.settings.rules import RuleSettings

MIN_DEPTH = 100


class FoldSettings(Section):
    """How time is cut."""

    horizon_days: float = Field(
        7, ge=0.01, le=366, description="How far ahead lists are judged; the gap between folds."
    )
    cutoffs: list[datetime] = Field([], description="Pinned cutoffs, in UTC unless zoned. The last is the test fold's.")
    max_tune: int = Field(16, ge=0, description="Most tune folds.")
    tune_events: int = Field(
        20_000, ge=1, description="Tune folds are added until they hold this many positive events."
    )
    max_targets: int = Field(10_000, ge=1, description="Targets of an earlier fold are sampled down to this many.")


class JobsSettings(Section):
    """Jobs for each user."""

    enabled: bool = Field(True, description="Whether this list may be made; the target files decide the rest.")
    per_user: int = Field(30, ge=1, le=1000, description="Jobs in each user's list.")


class PushSettings(Section):
    """Candidates for each job."""

    enabled: bool = Field(True, description="Whether this list may be made; the target files decide the rest.")
    per_job: int = Field(100, ge=1, le=1000, description="Users in each job's list.")


class CapSettings(Section):
    """Limits on exposure. Places go to the best scores first."""

    lists_per_job: int | None = Field(None, ge=1, description="A job is in at most this many users' lists.")
    lists_per_user: int | None = Field(None, ge=1, description="A user is among at most this many jobs' candidates.")


class Settings(Section):
    """Settings of the whole run."""

    seed: int = Field(0, ge=0, lt=2**32, description="Seed of every random choice.")
    sample: float = Field(1.0, gt=0, le=1, description="Share of the users to keep, chosen by a stable hash of the id.")
    use: list[str] = Field([], min_length=1, description="The recommenders to run.")
    data: DataSettings = DataSettings()
    features: FeatureSettings = FeatureSettings()
    folds: FoldSettings = FoldSettings()
    jobs: JobsSettings = JobsSettings()
    push: PushSettings = PushSettings()
    rules: RuleSettings = RuleSettings()
    caps: CapSettings = CapSettings()
    models: dict[str, ModelSettings] = Field({})
    fm: FMSettings = FMSettings()
    ensembles: dict[str, EnsembleSettings] = Field({})
    ranker: RankerSettings = RankerSettings()
    classifier: ClassifierSettings = ClassifierSettings()

    def length(self, direction: Direction) -> int:
        """Entries in an exported list."""
        return self.jobs.per_user if direction == "jobs" else self.push.per_job

    def cap(self, direction: Direction) -> int | None:
        """The most lists that one entry may be in."""
        return self.caps.lists_per_job if direction == "jobs" else self.caps.lists_per_user

    def depth(self, direction: Direction) -> int:
        """Entries in a recommender's list: deeper than a short export, so that ensembles have a choice."""
        return max(MIN_DEPTH, self.length(direction))

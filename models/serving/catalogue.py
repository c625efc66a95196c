"""The users and jobs that a saved model knows, with the rules and the clock that decide which are listed."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.ingest.tables import Ingested
from jobrec.pipeline.ingest.writer import date_order, merged_columns
from jobrec.pipeline.names import SIDES, Clock, Layout, SideName, Table
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.rulebook import RuleAttributes, Rules
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.files import REQUIRED_TABLES


@dataclass(frozen=True)
class Catalogue:
    fold: Fold
    vocabulary: Vocabulary
    rules: Rules
    availability: Availability
    active_users: Array
    clock: Clock
    as_of: int  # Under the real clock, the earliest time that lists are made for.
    # How the exports were read, so that the rows given in a call are read the same way.
    layout: Layout
    reading: dict[Table, DataSettings]
    merged: dict[SideName, dict[str, str]]  # The exports' columns that went into `created_at`, `closes_at` or `active`.

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        timeline: Timeline,
        rules: Rules,
        availability: Availability,
        ingested: Ingested,
        settings: DataSettings,
    ) -> Catalogue:
        names = settings.model_dump(
            include={"columns", "from_events", "events", "live", "encoding", "backslash_escapes", "unreadable_dates"}
        )
        fold = Fold.of(dataset, timeline, "final")
        return cls(
            fold=fold,
            vocabulary=dataset.vocabulary,
            rules=rules,
            availability=availability,
            active_users=np.ones(len(fold.users), bool) if dataset.active_users is None else dataset.active_users,
            clock=timeline.clock,
            as_of=timeline.log_end if timeline.clock == "real" else timeline.as_of,
            layout=dataset.layout,
            reading={
                table: DataSettings.model_validate(
                    names | {"date_order": date_order(ingested[table]) or settings.date_order}
                )
                for table in REQUIRED_TABLES
            },
            merged={side: merged_columns(ingested[side]) for side in SIDES},
        )

    def entities(self, side: SideName) -> Entities:
        return self.fold.users if side == "users" else self.fold.jobs

    def attributes(self, side: SideName) -> RuleAttributes:
        return self.rules.users if side == "users" else self.rules.jobs

    def now(self) -> int:
        """The time for which lists are made, unless a call names another."""
        return max(int(time.time()), self.as_of) if self.clock == "real" else self.as_of

    def stated(self, side: SideName, column: str, rows: Array) -> Array:
        """The known `created_at`, `closes_at` or `active` of these rows, as floats, with NaN for a new row."""
        jobs = self.availability
        of_jobs = {"created_at": jobs.opens, "closes_at": jobs.closes, "active": jobs.active}
        values = of_jobs[column] if side == "items" else self.active_users
        return np.where(rows < len(values), values.take(rows, mode="clip"), np.nan)

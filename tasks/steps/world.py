"""The outputs of upstream tasks, opened when first used."""

from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.models.engine.lists import Lists
from jobrec.pipeline import store
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.encode import Features
from jobrec.pipeline.fold import Fold
from jobrec.pipeline.log import Log
from jobrec.pipeline.names import Direction, SideName
from jobrec.pipeline.quests import Quest
from jobrec.pipeline.rulebook import Rules
from jobrec.pipeline.timeline import Timeline
from jobrec.tasks.work import Work


class World:
    def __init__(self, work: Work) -> None:
        self.work = work

    def load(self, task: str, stem: str) -> Any:
        return store.load(self.work.upstream[task] / stem)

    @cached_property
    def timeline(self) -> Timeline:
        """Split's has the time at which it read the real clock."""
        return self.load("Split" if "Split" in self.work.upstream else "Plan", "timeline")  # type: ignore[no-any-return]

    @cached_property
    def log(self) -> Log:
        return self.load("JoinFeatures", "log")  # type: ignore[no-any-return]

    @cached_property
    def features(self) -> dict[SideName, Features]:
        return dict(self.load("EncodeFeatures", "features"))

    @cached_property
    def quests(self) -> dict[Direction, dict[str, Quest]]:
        return dict(self.load("Split", "quests"))

    @cached_property
    def rules(self) -> Rules:
        return self.load("Split", "rules")  # type: ignore[no-any-return]

    @cached_property
    def priors(self) -> dict[Direction, dict[str, Array]]:
        return dict(self.load("Split", "priors"))

    @property
    def directions(self) -> list[Direction]:
        return list(self.quests)

    def ids(self, side: SideName) -> pa.ChunkedArray:
        return pq.ParquetFile(self.work.upstream["JoinFeatures"] / f"{side}.parquet").read()["id"]

    def fold(self, name: str) -> Fold:
        return Fold.of(self.timeline, name, self.log, self.features)

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The recommenders whose input is absent, and what they lack."""
        lacking = {name: self.load(f"Recommend:{name}", "lacks") for name in self.work.settings.use}
        return {name: lack for name, lack in lacking.items() if lack}

    def recommended(self, direction: Direction, fold: str) -> dict[str, dict[str, Any]]:
        """For each recommender that ran, its "lists" and its "product"."""
        ran = [name for name in self.work.settings.use if name not in self.left_out]
        return {name: self.load(f"Recommend:{name}", f"{direction}-{fold}") for name in ran}

    def lists(self, direction: Direction, fold: str) -> dict[str, Lists]:
        return {name: found["lists"] for name, found in self.recommended(direction, fold).items()}

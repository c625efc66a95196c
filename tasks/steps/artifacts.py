"""The outputs of upstream tasks, opened when first used."""

from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.models.engine.top_k import TopK
from jobrec.pipeline import store
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.names import Direction, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.tasks.runtime.context import StepContext


class Artifacts:
    def __init__(self, context: StepContext) -> None:
        self.context = context

    def load(self, task: str, stem: str) -> Any:
        return store.load(self.context.upstream[task] / stem)

    @cached_property
    def timeline(self) -> Timeline:
        """Split's has the time at which it read the real clock."""
        return self.load("Split" if "Split" in self.context.upstream else "Plan", "timeline")  # type: ignore[no-any-return]

    @cached_property
    def dataset(self) -> Dataset:
        return self.load("JoinFeatures", "log")  # type: ignore[no-any-return]

    @cached_property
    def features(self) -> dict[SideName, Features]:
        return dict(self.load("EncodeFeatures", "features"))

    @cached_property
    def eval_sets(self) -> dict[Direction, dict[str, EvalSet]]:
        return dict(self.load("Split", "eval_sets"))

    @cached_property
    def rules(self) -> Rules:
        return self.load("Split", "rules")  # type: ignore[no-any-return]

    @cached_property
    def priors(self) -> dict[Direction, dict[str, Array]]:
        return dict(self.load("Split", "priors"))

    @property
    def directions(self) -> list[Direction]:
        return list(self.eval_sets)

    def ids(self, side: SideName) -> pa.ChunkedArray:
        return pq.ParquetFile(self.context.upstream["JoinFeatures"] / f"{side}.parquet").read()["id"]

    def fold(self, name: str) -> Fold:
        return Fold.of(self.timeline, name, self.dataset, self.features)

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The recommenders whose input is absent, and what they lack."""
        lacking = {name: self.load(f"Recommend:{name}", "missing_input") for name in self.context.settings.use}
        return {name: lack for name, lack in lacking.items() if lack}

    def recommended(self, direction: Direction, fold: str) -> dict[str, dict[str, Any]]:
        """For each recommender that ran, its "lists" and its "scorer"."""
        ran = [name for name in self.context.settings.use if name not in self.left_out]
        return {name: self.load(f"Recommend:{name}", f"{direction}-{fold}") for name in ran}

    def lists(self, direction: Direction, fold: str) -> dict[str, TopK]:
        return {name: found["lists"] for name, found in self.recommended(direction, fold).items()}

"""The data that benchmarks run on. It is generated and joined once, and kept under output/bench."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric import store
from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import Pipeline, run

KEPT = Path("output/bench")
JOBS_ONLY = ["push.enabled=false"]


@dataclass(frozen=True)
class Export:
    location: Path
    scale: float | None = None  # If generated.

    @classmethod
    def generated(cls, scale: float) -> Export:
        return cls(KEPT / f"plain-{scale:g}", scale)

    @property
    def name(self) -> str:
        return f"generated, scale {self.scale:g}" if self.scale else self.location.resolve().name

    @cached_property
    def folder(self) -> Path:
        if self.scale and not (self.location / "interactions.csv").exists():
            generate(self.location, "plain", self.scale, seed=0)
        return self.location

    def kept(self, purpose: str) -> Path:
        return KEPT / f"{self.location.resolve().name}-{purpose}"

    def load(self, task: str, stem: str) -> Any:
        """A result of one of the pipeline's first tasks."""
        run(self.folder, self.kept("out"), settings=JOBS_ONLY, task=task)
        tasks = Pipeline(data=str(self.folder), out=str(self.kept("out")), overrides=JOBS_ONLY).upstream
        return store.load(tasks[task].output().folder / stem)

    def fold(self, name: str) -> Fold:
        features, log = self.load("EncodeFeatures", "features"), self.load("JoinFeatures", "log")
        timeline = self.load("Plan", "timeline")
        return Fold.of(timeline, name, log, features)

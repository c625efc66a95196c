"""The data that benchmarks run on. It is generated and joined once, and kept under output/bench."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import Pipeline, run
from jobrec.tasks.steps.artifacts import Artifacts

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

    @cached_property
    def artifacts(self) -> Artifacts:
        """The results of the pipeline's first tasks, up to Split."""
        run(self.folder, self.kept("out"), settings=JOBS_ONLY, task="Split")
        tasks = Pipeline(data=str(self.folder), out=str(self.kept("out")), overrides=JOBS_ONLY).upstream
        return Artifacts(tasks["Ensemble"].context(self.kept("out")))

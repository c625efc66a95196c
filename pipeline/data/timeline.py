"""The times that a run goes by: its folds' cutoffs, and its clock."""

from dataclasses import dataclass, replace

from jobrec.pipeline.names import Clock
from jobrec.pipeline.numeric.store import storable


@storable
@dataclass(frozen=True)
class Timeline:
    horizon: int
    cutoffs: dict[str, int]  # By fold name, oldest first: validation-NN, ..., test, final.
    clock: Clock
    as_of: int  # The time for which the published lists are made.

    @property
    def log_end(self) -> int:
        return self.cutoffs["final"]

    @property
    def validation(self) -> list[str]:
        return list(self.cutoffs)[:-2]

    def without_backtest(self) -> "Timeline":
        return replace(self, cutoffs={"final": self.log_end})

    def at(self, now: int) -> "Timeline":
        """When the real clock shows `now`."""
        return replace(self, as_of=max(now, self.log_end)) if self.clock == "real" else self

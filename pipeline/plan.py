"""Where the log ends, and where each fold is cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from jobrec.pipeline.arrays import I64
from jobrec.pipeline.catalogue import in_sample, part_files
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY, POSITIVE
from jobrec.pipeline.settings.schema import FoldSettings
from jobrec.pipeline.store import storable

# A tune fold needs a past to learn from: at least this share of the positive events.
MIN_PAST = 0.1
# Events after a silence this long are stray if they are at most this share of the log.
STRAY_TAILS = ((60 * DAY, 0.002), (365 * DAY, 0.2))


@storable
@dataclass(frozen=True)
class Timeline:
    horizon: int
    cutoffs: dict[str, int]  # By fold name, oldest first: tune-NN, ..., test, final.

    @property
    def now(self) -> int:
        return self.cutoffs["final"]

    @property
    def tune(self) -> list[str]:
        return list(self.cutoffs)[:-2]


def plan(interactions: Sequence[Path], settings: FoldSettings, sample: float) -> Timeline:
    times, wanted = [np.zeros(0, np.int64)], [np.zeros(0, bool)]
    for path in part_files(interactions, "events"):
        events = pq.ParquetFile(path).read(["user_id", "kind", "time"])
        times.append(events["time"].to_numpy())
        wanted.append(np.isin(events["kind"].to_numpy(), POSITIVE) & in_sample(events["user_id"], sample))
    time, positive = np.concatenate(times), np.concatenate(wanted)
    if not positive.any():
        where = "The sampled users have" if sample < 1 else "The interactions have"
        raise InputError(f"{where} no click, bookmark, apply or recruiter event to learn from.")
    now = end_of_log(np.sort(time))
    return cut(np.sort(time[positive & (time < now)]), now, settings)


def end_of_log(times: I64) -> int:
    """One second past the last event that is not a stray far-future date."""
    gaps, share_after = np.diff(times), 1 - np.arange(1, len(times)) / len(times)
    stray = np.any([(gaps > gap) & (share_after <= share) for gap, share in STRAY_TAILS], axis=0)
    return int(times[stray.argmax() if stray.any() else -1]) + 1


def cut(positive_times: I64, now: int, settings: FoldSettings) -> Timeline:
    horizon = round(settings.horizon_days * DAY)
    if settings.cutoffs:
        *tune, test = sorted({int(at.replace(tzinfo=at.tzinfo or UTC).timestamp()) for at in settings.cutoffs})
        if test >= now:
            raise InputError(f"Setting folds.cutoffs: {np.datetime64(test, 's')} is after the last event.")
        if tune and tune[-1] + horizon > test:
            raise InputError("Setting folds.cutoffs: the last two must be a horizon apart, or tuning sees the test.")
    else:
        test, tune, held = now - horizon, [], 0
        cutoff = test - horizon
        while len(tune) < settings.max_tune and held < settings.tune_events:
            past, through = np.searchsorted(positive_times, [cutoff, cutoff + horizon])
            if past <= MIN_PAST * len(positive_times):
                break
            if through > past:
                tune.insert(0, cutoff)
                held += int(through - past)
            cutoff -= horizon
    return Timeline(horizon, {f"tune-{n:02}": at for n, at in enumerate(tune)} | {"test": test, "final": now})

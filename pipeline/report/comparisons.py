"""What the test fold says beyond its totals: the lift's interval, results by group, and exposure."""

from collections.abc import Mapping

import numpy as np

from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.report.facts import Estimate, Exposure, Lift, Segment, Spread

RESAMPLES = 1000
HEAVY_EVENTS = 10
CURVE_POINTS = 60


def lift(ours: Array, baseline: Array, seed: int) -> Lift | None:
    """A paired bootstrap: both models are summed over the same resampled targets."""
    if len(ours) < 2:
        return None
    random, pairs = np.random.default_rng(seed), np.stack([ours - baseline, baseline]).astype(float)
    draws = (random.integers(len(ours), size=len(ours)) for _ in range(RESAMPLES))
    gains, bases = np.transpose([pairs.take(drawn, axis=1).sum(axis=1) for drawn in draws])
    gain, base = pairs.sum(axis=1)
    return Lift(_estimate(gain, gains), _estimate(gain / base, gains / bases) if min(base, bases.min()) > 0 else None)


def _estimate(value: float, resampled: Array) -> Estimate:
    return Estimate(float(value), *np.quantile(resampled, [0.025, 0.975]).tolist())


def user_groups(events: Array) -> dict[str, Array]:
    heavy = events >= HEAVY_EVENTS
    return {
        "Users with no events": events == 0,
        f"Users with 1 to {HEAVY_EVENTS - 1} events": (events > 0) & ~heavy,
        f"Users with {HEAVY_EVENTS} or more events": heavy,
    }


def job_groups(events: Array) -> dict[str, Array]:
    return {"Jobs with no events": events == 0, "Jobs with events": events > 0}


def target_segments(groups: Mapping[str, Array], points: Mapping[str, Array]) -> list[Segment]:
    return [
        Segment(name, True, int(chosen.sum()), {model: float(each[chosen].mean()) for model, each in points.items()})
        for name, chosen in groups.items()
        if chosen.any()
    ]


def pool_segments(groups: Mapping[str, Array], lists: Mapping[str, Array], truth: Sparse) -> list[Segment]:
    wanted = truth.indices[truth.data.astype(int) & metrics.POSITIVE_BITS > 0]
    found = {model: best[metrics.listed_hits(best, truth)] for model, best in lists.items()}
    return [
        Segment(name, False, size, {model: int(chosen[hits].sum()) / size for model, hits in found.items()})
        for name, chosen in groups.items()
        if (size := int(chosen[wanted].sum()))
    ]


def spread(lists: Array) -> Spread:
    listed = lists >= 0
    counts, full, empty = np.bincount(lists[listed]), listed[:, -1].sum(), (~listed[:, 0]).sum()
    return Spread(int(counts.sum()), int(full), int(empty), int(np.count_nonzero(counts)), int(counts.max(initial=0)))


def exposure(lists: Array, pool_size: int) -> Exposure | None:
    """None if the lists are empty."""
    counts = np.bincount(lists[lists >= 0])
    if not len(counts):
        return None
    taken = np.concatenate([[0], np.cumsum(np.sort(counts[counts > 0])[::-1])]) / counts.sum()
    entries = np.arange(len(taken))
    # Entries that are never listed add nothing, so the curve stays at 1 from the last listed one on.
    area = (np.trapezoid(taken) + pool_size - entries[-1]) / pool_size
    marks = np.geomspace(1, pool_size, CURVE_POINTS)
    curve = (marks / pool_size).tolist(), np.interp(marks, entries, taken).tolist()
    return Exposure(max(float(2 * area - 1), 0), float(np.interp(pool_size / 100, entries, taken)), curve)

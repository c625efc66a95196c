"""Timing, and the lines of the table."""

import sys
from collections.abc import Callable, Iterable
from time import perf_counter as clock
from typing import NamedTuple

HEADER = "| work | data | jobrec | peers | ratio | target | check |\n|---|---|---|---|---|---|---|"
# Quick work is repeated until it has taken this long, and its best time counts.
PATIENCE_SECONDS, MOST_REPEATS = 2.0, 5


class Reached(NamedTuple):
    seconds: float
    score: float
    setting: str


def once[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    start = clock()
    result = work()
    return clock() - start, result


def timed[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    times: list[float] = []
    while sum(times) < PATIENCE_SECONDS and len(times) < MOST_REPEATS:
        result = None  # Frees the last repeat's memory.
        seconds, result = once(work)
        times.append(seconds)
    return min(times), result


def noted(name: str, point: Reached) -> Reached:
    print(f"  {name}, {point.setting}: {point.score:.4f} after {point.seconds:.2f} s", file=sys.stderr, flush=True)
    return point


def until_no_gain(name: str, points: Iterable[Reached], patience: int = 2) -> list[Reached]:
    seen: list[Reached] = []
    for point in points:
        seen.append(noted(name, point))
        if max(seen, key=lambda each: each.score) not in seen[-patience:]:
            break
    return seen


def first_to(score: float, points: Iterable[Reached]) -> Reached | None:
    return min((point for point in points if point.score >= score), key=lambda point: point.seconds, default=None)


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def same_work(work: str, data: str, ours: float, peers: dict[str, float], target: int, check: str) -> str:
    """The ratio is against the fastest peer."""
    others = ", ".join(f"{name} {seconds:.3g} s" for name, seconds in peers.items())
    return line(work, data, f"{ours:.3g} s", others, f"{min(peers.values()) / ours:.1f}x", f"{target}x", check)


def race(work: str, data: str, ours: list[Reached], peer: str, theirs: list[Reached], goal: float, target: int) -> str:
    """Each side's time to a score of `goal`."""
    own, other = first_to(goal, ours), first_to(goal, theirs)
    assert other is not None
    ratio = f"{other.seconds / own.seconds:.1f}x" if own else "not reached"
    own = own or max(ours, key=lambda point: point.score)
    times = f"{own.seconds:.3g} s ({own.setting})", f"{peer} {other.seconds:.3g} s ({other.setting})"
    return line(work, data, *times, ratio, f"{target}x", f"{own.score:.4f} against {other.score:.4f}")

"""Checks before publishing: the quality gate (--fail-under), and that an export is neither stale nor partial."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DAY, MIN_TEST_TARGETS, RECENT_DAYS, Direction
from jobrec.pipeline.report.facts import BASELINE, CHALLENGE_SCORE
from jobrec.tasks.errors import GateError
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.request import Request

# Recent events count against a model only once its top tens and popularity's have this many hits together.
MIN_HITS = 20


def check(exported: Path, report: Path, bound: float) -> None:
    """Raise unless the published lists, with caps applied, score `bound` times the popularity baseline in the test."""
    if misses := test_misses(exported, bound):
        raise GateError(
            f"--fail-under {bound:g} is not met: {misses}. The outputs are as they were.\n  Report: {report}"
        )


def test_misses(exported: Path, bound: float) -> str:
    scores, made, misses = read_table(exported / "metrics.json"), read_table(exported / "summary.json")["lists"], []
    for direction, metric in CHALLENGE_SCORE.items():
        if direction in made and made[direction]["targets"]:
            ours, baseline = (scores[direction][model][metric] for model in ("final", BASELINE))
            if ours is None:
                queries = "users" if direction == "jobs" else "jobs"
                few = f"fewer than {MIN_TEST_TARGETS} {queries} had an event in the test fold"
                misses.append(f"{direction} is not tested ({few}; set {direction}.enabled = false to do without it)")
            else:
                misses.append(_miss(direction, ours, baseline, bound))
    return "; ".join(filter(None, misses))


def recent_misses(scores: Mapping[Direction, Any], bound: float) -> str:
    """From the published lists' scores on the events since. A few hits say nothing either way."""
    misses = (
        _miss(direction, own["final"]["points"], own["popular"]["points"], bound)
        for direction, own in scores.items()
        if own["final"]["in_top_10"] + own["popular"]["in_top_10"] >= MIN_HITS
    )
    return "; ".join(filter(None, misses))


def _miss(direction: Direction, ours: float, baseline: float, bound: float) -> str:
    # The 2017 score can be zero or less, and then only beating it means anything.
    if ours >= bound * baseline if baseline > 0 else ours > baseline:
        return ""
    lift = f"a lift of {ours / baseline:.3f}" if baseline > 0 else "no lift"
    return f"{direction} has {lift} ({CHALLENGE_SCORE[direction]} {ours:,.0f}, and {baseline:,.0f} for {BASELINE})"


def check_fresh(request: Request, log_end: int) -> bool:
    """Refuse an old log in a nightly output folder, since the export job has probably broken.

    A folder becomes nightly when it first gets lists for the current time from a recent log. Returns whether it is.
    """
    age, was_nightly = (request.now - log_end) / DAY, _is_nightly(request.out)
    if isinstance(request.settings.as_of, datetime):
        return was_nightly
    if age >= RECENT_DAYS and was_nightly:
        raise InputError(
            f"The export is stale: its events end at {utc(log_end)}, {age:,.0f} days ago, but {request.out} "
            f"has been getting lists from recent logs. Repair the export. To use the old log anyway, "
            f"pass another --out, or --as-of {utc(log_end)}."
        )
    return age < RECENT_DAYS


def check_users(request: Request) -> None:
    """Refuse to take the users from the events where a table used to give them: closed accounts would get lists."""
    run = read_table(request.out / "current" / "run.json")
    had_table = bool(run) and not run.get("users_from_events")
    if had_table and request.users_from_events and "users" not in request.settings.data.from_events:
        raise InputError(
            f"The exports have no users table, but the lists in {request.out} were made with one. Repair the "
            "export. To take the users from the events, set data.from_events.users = []."
        )


def _is_nightly(out: Path) -> bool:
    run, model = read_table(out / "current" / "run.json"), read_table(out / "current" / "model" / "manifest.json")
    if "nightly" in run or not (run and model):
        return bool(run.get("nightly"))
    # Version 0.1 did not record the flag, so infer it from the dates.
    return (datetime.fromisoformat(run["published"]) - datetime.fromisoformat(model["as_of"])).days < RECENT_DAYS

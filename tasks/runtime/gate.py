"""What must hold before outputs are published: the quality gate, and a nightly folder's export being fresh."""

from datetime import datetime
from pathlib import Path

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DAY, MIN_TEST_TARGETS, RECENT_DAYS
from jobrec.pipeline.report.facts import BASELINE, CHALLENGE_SCORE
from jobrec.tasks.errors import GateError
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.request import Request


def check(exported: Path, report: Path, bound: float) -> None:
    """The test score of the lists as they are published, caps and all, as a multiple of recent popularity's."""
    scores, made, misses = read_table(exported / "metrics.json"), read_table(exported / "summary.json")["lists"], []
    for direction, metric in CHALLENGE_SCORE.items():
        if direction in made and made[direction]["targets"]:
            ours, baseline = (scores[direction][model][metric] for model in ("final", BASELINE))
            if ours is None:
                few = f"fewer than {MIN_TEST_TARGETS} of its targets had an event in the test fold"
                misses.append(f"{direction} is not tested ({few}; set {direction}.enabled = false to do without it)")
            # The 2017 score can be zero or less, and then only beating it means anything.
            elif not (ours >= bound * baseline if baseline > 0 else ours > baseline):
                lift = f"a lift of {ours / baseline:.3f}" if baseline > 0 else "no lift"
                misses.append(f"{direction} has {lift} ({metric} {ours:,.0f}, and {baseline:,.0f} for {BASELINE})")
    if misses:
        raise GateError(
            f"--fail-under {bound:g} is not met: {'; '.join(misses)}. The outputs are as they were.\n  Report: {report}"
        )


def check_fresh(request: Request, log_end: int) -> bool:
    """Refuse an old log in a nightly folder: the export has stopped, not the board. Returns whether it is nightly now.

    A folder is nightly from the first time that it gets lists from a recent log by the real clock.
    """
    age, was_nightly = (request.now - log_end) / DAY, _is_nightly(request.out)
    if isinstance(request.settings.as_of, datetime):
        return was_nightly
    if age >= RECENT_DAYS and was_nightly:
        raise InputError(
            f"The export is stale: its events end at {utc(log_end)}, {age:,.0f} days ago, and the lists in "
            f"{request.out} follow the real clock. Repair the export. To run it as history, use another --out, "
            f"or --as-of {utc(log_end)}."
        )
    return age < RECENT_DAYS


def _is_nightly(out: Path) -> bool:
    run, model = read_table(out / "current" / "run.json"), read_table(out / "current" / "model" / "manifest.json")
    if "nightly" in run or not (run and model):
        return bool(run.get("nightly"))
    # Outputs of 0.1 do not say, but their dates do.
    return (datetime.fromisoformat(run["published"]) - datetime.fromisoformat(model["as_of"])).days < RECENT_DAYS

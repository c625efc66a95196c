"""The quality gate: the exported model's test score, as a multiple of recent popularity's."""

import json
from pathlib import Path

from jobrec.pipeline.names import UNCAPPED
from jobrec.pipeline.report.facts import BASELINE, CHALLENGE_SCORE
from jobrec.tasks.errors import GateError


def check(metrics_file: Path, report: Path, bound: float) -> None:
    scores, misses = json.loads(metrics_file.read_text()), []
    for direction, metric in CHALLENGE_SCORE.items():
        if direction in scores:
            # Popularity is never capped, so neither is what it is compared with.
            judged = UNCAPPED if UNCAPPED in scores[direction] else "final"
            ours, baseline = (scores[direction][model][metric] for model in (judged, BASELINE))
            # The 2017 score can be zero or less, and then only beating it means anything.
            if not (ours >= bound * baseline if baseline > 0 else ours > baseline):
                lift = f"a lift of {ours / baseline:.3f}" if baseline > 0 else "no lift"
                misses.append(f"{direction} has {lift} ({metric} {ours:,.0f}, and {baseline:,.0f} for {BASELINE})")
    if misses:
        raise GateError(
            f"Below --fail-under {bound:g}: {'; '.join(misses)}. The outputs are as they were.\n  Report: {report}"
        )

"""Report: gathers the run's facts for report.html."""

import json
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from jobrec.models.ensembles.stack import Node
from jobrec.pipeline.names import DAY, UNCAPPED, Direction
from jobrec.pipeline.report import comparisons
from jobrec.pipeline.report.census import Census
from jobrec.pipeline.report.examples import examples
from jobrec.pipeline.report.facts import BASELINE, CHALLENGE_SCORE, Blend, Capping, Cost, Facts, Outcome, Segment
from jobrec.pipeline.report.origin import generated_note
from jobrec.pipeline.report.render import render
from jobrec.pipeline.report.rule_effects import rule_effects
from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts

WEIGHED_KINDS = ("linear", "evaluation_score", "weighted")


def run(context: StepContext) -> None:
    (context.folder / "report.html").write_text(render(gather(context)), encoding="utf-8")


def gather(context: StepContext) -> Facts:
    artifacts, columns = Artifacts(context), _json(context.upstream["EncodeFeatures"] / "kinds.json")
    census = Census(context.ingested(), columns, context.settings.sample)
    records = {task: Entry(folder).record() for task, folder in context.upstream.items()}
    return Facts(
        outcomes=[_outcome(artifacts, direction, census) for direction in artifacts.directions],
        cutoffs=artifacts.timeline.cutoffs,
        horizon_days=artifacts.timeline.horizon / DAY,
        clock=artifacts.timeline.clock,
        as_of=artifacts.timeline.as_of,
        crawlers=_json(context.upstream["Plan"] / "plan.json")["crawlers"],
        generated=generated_note(context.data),
        left_out=artifacts.left_out,
        training=_training(artifacts),
        classifier=_json(context.upstream["Classify"] / "curves.json") if "Classify" in context.upstream else None,
        charts=census.charts(artifacts.dataset),
        columns=columns,
        dropped=_dropped(context),
        rules=rule_effects(artifacts.rules, context.settings.rules, artifacts.dataset, artifacts.timeline),
        costs=[Cost(task, own["rows"], own["seconds"], own["peak_bytes"]) for task, own in records.items()],
    )


def _outcome(artifacts: Artifacts, direction: Direction, census: Census) -> Outcome:
    result, eval_sets = artifacts.load("Evaluate", "evaluation")[direction], artifacts.eval_sets[direction]
    points = {name: each[CHALLENGE_SCORE[direction]] for name, each in result["per_target"].items()}
    lists, seed = {name: own.best for name, own in result["test"].items()}, artifacts.context.settings.seed
    exposures = {name: comparisons.exposure(best, len(eval_sets["test"].pool)) for name, best in lists.items()}
    tested = result["tested"]
    return Outcome(
        direction=direction,
        chosen=result["chosen"],
        reason=result["reason"],
        metrics=result["metrics"],
        tested=tested,
        lift=comparisons.lift(points["final"], points[BASELINE], seed) if tested and BASELINE in points else None,
        exported=len(eval_sets["final"].queries),
        short=int((result["final"].best[:, -1] < 0).sum()),
        capping=_capping(artifacts, direction, result, points),
        validation=result["validation"],
        segments=_segments(artifacts, direction, points, lists) if tested else [],
        exposure={name: exposure for name, exposure in exposures.items() if exposure},
        blends={
            name: _blend(node) for name, node in artifacts.load("Ensemble", "ensembles")[direction]["nodes"].items()
        },
        ranker=_ranker(artifacts, direction),
        examples=examples(direction, eval_sets["final"], result["final"].best, artifacts.dataset.by_user, census, seed),
    )


def _capping(
    artifacts: Artifacts, direction: Direction, result: dict[str, Any], points: dict[str, Any]
) -> Capping | None:
    settings, pool = artifacts.context.settings, len(artifacts.eval_sets[direction]["final"].pool)
    if (cap := settings.cap(direction)) is None:
        return None
    lists = {"Without the cap": result[UNCAPPED].best, "With it": result["final"].best}
    return Capping(
        cap=cap,
        cost=comparisons.lift(points["final"], points[UNCAPPED], settings.seed) if result["tested"] else None,
        spreads={caption: comparisons.spread(best) for caption, best in lists.items()},
        exposure={caption: found for caption, best in lists.items() if (found := comparisons.exposure(best, pool))},
    )


def _segments(
    artifacts: Artifacts, direction: Direction, points: dict[str, Any], lists: dict[str, Any]
) -> list[Segment]:
    eval_set, cutoff = artifacts.eval_sets[direction]["test"], artifacts.timeline.cutoffs["test"]
    user_rows, job_rows = (
        (eval_set.queries, eval_set.pool) if direction == "jobs" else (eval_set.pool, eval_set.queries)
    )
    users = comparisons.user_groups(artifacts.dataset.by_user.take(user_rows).before(cutoff).sizes)
    jobs = comparisons.job_groups(artifacts.dataset.by_job.take(job_rows).before(cutoff).sizes)
    queries, pool = (users, jobs) if direction == "jobs" else (jobs, users)
    return comparisons.target_segments(queries, points) + comparisons.pool_segments(pool, lists, eval_set.ground_truth)


def _blend(node: Node) -> Blend:
    weights = node.weights.tolist() if node.kind in WEIGHED_KINDS else [None] * len(node.members)
    return Blend(node.kind, dict(zip(node.members, weights, strict=True)))


def _ranker(artifacts: Artifacts, direction: Direction) -> dict[str, Any]:
    if "Ranker" not in artifacts.context.upstream:
        return {"skipped": "ranker.enabled is false"}
    ranker = artifacts.load("Ranker", "ranker")[direction]
    if "skipped" in ranker:
        return {"skipped": ranker["skipped"]}
    total = sum(ranker["importance"].values()) or 1
    shares = {feature: gain / total for feature, gain in ranker["importance"].items()}
    return {"candidates": ranker["candidates"], "importance": shares}


def _training(artifacts: Artifacts) -> dict[str, list[dict[str, float]]]:
    """Of each factorised model, the latest fit that held events out: later folds may only top it up."""
    curves = {}
    for task in artifacts.context.upstream:
        if task.startswith("TrainFM:"):
            for fold in reversed(artifacts.timeline.cutoffs):
                if curve := artifacts.load(task, fold).get("curve"):
                    curves[f"Loss of {task.partition(':')[2]}"] = curve
                    break
    return curves


def _dropped(context: StepContext) -> list[tuple[str, str, int]]:
    unread = [
        (task.partition(":")[2], reason, rows)
        for task, folder in context.upstream.items()
        if task.startswith("Ingest:")
        for reason, rows in _json(folder / "counts.json").items()
        if reason != "rows"
    ]
    rejects = pq.ParquetFile(context.upstream["JoinFeatures"] / "rejects.parquet").read(["table", "reason", "rows"])
    unjoined = rejects.to_pandas().groupby(["table", "reason"])["rows"].sum()
    return unread + [(table, reason, int(rows)) for (table, reason), rows in unjoined.items()]


def _json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))

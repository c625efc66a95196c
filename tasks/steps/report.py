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
from jobrec.pipeline.report.rulings import rulings
from jobrec.tasks.cache import Entry
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work

WEIGHED_KINDS = ("linear", "evaluation_score", "weighted")


def run(work: Work) -> None:
    (work.folder / "report.html").write_text(render(gather(work)), encoding="utf-8")


def gather(work: Work) -> Facts:
    world, columns = World(work), _json(work.upstream["EncodeFeatures"] / "kinds.json")
    census = Census(work.ingested(), columns, work.settings.sample)
    records = {task: Entry(folder).record() for task, folder in work.upstream.items()}
    return Facts(
        outcomes=[_outcome(world, direction, census) for direction in world.directions],
        cutoffs=world.timeline.cutoffs,
        horizon_days=world.timeline.horizon / DAY,
        clock=world.timeline.clock,
        as_of=world.timeline.as_of,
        crawlers=_json(work.upstream["Plan"] / "plan.json")["crawlers"],
        generated=generated_note(work.data),
        left_out=world.left_out,
        training=_training(world),
        classifier=_json(work.upstream["Classify"] / "curves.json") if "Classify" in work.upstream else None,
        charts=census.charts(world.log),
        columns=columns,
        dropped=_dropped(work),
        rules=rulings(world.rules, work.settings.rules, world.log, world.timeline),
        costs=[Cost(task, own["rows"], own["seconds"], own["peak_bytes"]) for task, own in records.items()],
    )


def _outcome(world: World, direction: Direction, census: Census) -> Outcome:
    result, quests = world.load("Evaluate", "evaluation")[direction], world.quests[direction]
    points = {name: each[CHALLENGE_SCORE[direction]] for name, each in result["per_target"].items()}
    lists, seed = {name: own.best for name, own in result["test"].items()}, world.work.settings.seed
    exposures = {name: comparisons.exposure(best, len(quests["test"].pool)) for name, best in lists.items()}
    tested = result["tested"]
    return Outcome(
        direction=direction,
        chosen=result["chosen"],
        reason=result["reason"],
        metrics=result["metrics"],
        tested=tested,
        lift=comparisons.lift(points["final"], points[BASELINE], seed) if tested and BASELINE in points else None,
        exported=len(quests["final"].targets),
        short=int((result["final"].best[:, -1] < 0).sum()),
        capping=_capping(world, direction, result, points),
        validation=result["validation"],
        segments=_segments(world, direction, points, lists) if tested else [],
        exposure={name: exposure for name, exposure in exposures.items() if exposure},
        blends={name: _blend(node) for name, node in world.load("Ensemble", "ensembles")[direction]["nodes"].items()},
        ranker=_ranker(world, direction),
        examples=examples(direction, quests["final"], result["final"].best, world.log.by_user, census, seed),
    )


def _capping(world: World, direction: Direction, result: dict[str, Any], points: dict[str, Any]) -> Capping | None:
    settings, pool = world.work.settings, len(world.quests[direction]["final"].pool)
    if (cap := settings.cap(direction)) is None:
        return None
    lists = {"Without the cap": result[UNCAPPED].best, "With it": result["final"].best}
    return Capping(
        cap=cap,
        cost=comparisons.lift(points["final"], points[UNCAPPED], settings.seed) if result["tested"] else None,
        spreads={caption: comparisons.spread(best) for caption, best in lists.items()},
        exposure={caption: found for caption, best in lists.items() if (found := comparisons.exposure(best, pool))},
    )


def _segments(world: World, direction: Direction, points: dict[str, Any], lists: dict[str, Any]) -> list[Segment]:
    quest, cutoff = world.quests[direction]["test"], world.timeline.cutoffs["test"]
    user_rows, job_rows = (quest.targets, quest.pool) if direction == "jobs" else (quest.pool, quest.targets)
    users = comparisons.user_groups(world.log.by_user.take(user_rows).before(cutoff).sizes)
    jobs = comparisons.job_groups(world.log.by_job.take(job_rows).before(cutoff).sizes)
    targets, pool = (users, jobs) if direction == "jobs" else (jobs, users)
    return comparisons.target_segments(targets, points) + comparisons.pool_segments(pool, lists, quest.truth)


def _blend(node: Node) -> Blend:
    weights = node.weights.tolist() if node.kind in WEIGHED_KINDS else [None] * len(node.members)
    return Blend(node.kind, dict(zip(node.members, weights, strict=True)))


def _ranker(world: World, direction: Direction) -> dict[str, Any]:
    if "Ranker" not in world.work.upstream:
        return {"skipped": "ranker.enabled is false"}
    ranker = world.load("Ranker", "ranker")[direction]
    if "skipped" in ranker:
        return {"skipped": ranker["skipped"]}
    total = sum(ranker["importance"].values()) or 1
    shares = {feature: gain / total for feature, gain in ranker["importance"].items()}
    return {"candidates": ranker["candidates"], "importance": shares}


def _training(world: World) -> dict[str, list[dict[str, float]]]:
    """Of each factorised model, the latest fit that held events out: later folds may only top it up."""
    curves = {}
    for task in world.work.upstream:
        if task.startswith("TrainFM:"):
            for fold in reversed(world.timeline.cutoffs):
                if curve := world.load(task, fold).get("curve"):
                    curves[f"Loss of {task.partition(':')[2]}"] = curve
                    break
    return curves


def _dropped(work: Work) -> list[tuple[str, str, int]]:
    unread = [
        (task.partition(":")[2], reason, rows)
        for task, folder in work.upstream.items()
        if task.startswith("Ingest:")
        for reason, rows in _json(folder / "counts.json").items()
        if reason != "rows"
    ]
    rejects = pq.ParquetFile(work.upstream["JoinFeatures"] / "rejects.parquet").read(["table", "reason", "rows"])
    unjoined = rejects.to_pandas().groupby(["table", "reason"])["rows"].sum()
    return unread + [(table, reason, int(rows)) for (table, reason), rows in unjoined.items()]


def _json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))

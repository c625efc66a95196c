"""Export: the files that users get."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.models.engine.lists import Lists
from jobrec.models.reasons.explainer import Explainer
from jobrec.models.serving.route import Found
from jobrec.pipeline import outputs
from jobrec.pipeline.arrays import entry_rows
from jobrec.pipeline.empty_lists import check_lists
from jobrec.pipeline.names import UNCAPPED, Direction, Event
from jobrec.pipeline.reading.messages import utc
from jobrec.tasks.steps import saved_model
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work

PAIRS_PER_BLOCK = 50_000
# For each challenge, the direction that it scored and its longest list.
SUBMISSIONS: dict[str, tuple[Direction, int]] = {"xing2016": ("jobs", 30), "xing2017": ("push", 100)}


def run(work: Work) -> None:
    world = World(work)
    evaluation = world.load("Evaluate", "evaluation")
    _check_filled(world, {direction: result.get(UNCAPPED, result["final"]) for direction, result in evaluation.items()})
    chosen = {direction: result["chosen"] for direction, result in evaluation.items()}
    explainers = saved_model.write(world, chosen, work.folder / "model")
    for direction, result in evaluation.items():
        final, stem = result["final"], outputs.FILE_STEMS[direction]
        table = outputs.lists_table(direction, *_ids(world, direction, "final"), final.best, final.scores)
        table = table.append_column("reason", _reasons(world, explainers[direction], final))
        outputs.write_parquet(table, work.folder / f"{stem}.parquet")
        outputs.write_csv(table, work.folder / f"{stem}.csv")
    if work.layout in SUBMISSIONS and SUBMISSIONS[work.layout][0] in evaluation:
        direction, longest = SUBMISSIONS[work.layout]
        for fold, name, lists in (
            ("final", "submission.tsv", evaluation[direction]["final"]),
            ("test", "test_submission.tsv", evaluation[direction]["test"]["final"]),
        ):
            outputs.write_submission(*_ids(world, direction, fold), lists.best[:, :longest], work.folder / name)
        _write_truth(world, direction, work.folder / "test_truth.csv")
    scores = json.loads((work.upstream["Evaluate"] / "metrics.json").read_text())
    if classified := work.upstream.get("Classify"):
        scores["classifier"] = json.loads((classified / "metrics.json").read_text())
        shutil.copy(classified / "classifier_recommendations.csv", work.folder)
    (work.folder / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n")
    rejects = pq.ParquetFile(work.upstream["JoinFeatures"] / "rejects.parquet").read()
    outputs.write_csv(rejects, work.folder / "rejects.csv")
    active = {"users": world.log.active_users, "items": world.log.active}
    summary = {
        "clock": world.timeline.clock,
        "log_end": utc(world.timeline.log_end),
        "as_of": utc(world.timeline.as_of),
        "crawlers": json.loads((work.upstream["Plan"] / "plan.json").read_text())["crawlers"],
        "inactive": {side: 0 if live is None else int((~live).sum()) for side, live in active.items()},
        "exported": chosen,
        "lists": {d: _counts(result["final"]) for d, result in evaluation.items()},
        "left_out": world.left_out,
        "columns": json.loads((work.upstream["EncodeFeatures"] / "kinds.json").read_text()),
        "rejected": {
            f"{t}: {why}": int(n)
            for (t, why), n in rejects.to_pandas().groupby(["table", "reason"])["rows"].sum().items()
        },
    }
    (work.folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")


def _check_filled(world: World, uncapped: dict[Direction, Lists]) -> None:
    counts = {direction: _counts(lists) for direction, lists in uncapped.items()}
    check_lists(counts, world.log, world.timeline, world.rules, world.work.settings.checks.max_empty)


def _counts(lists: Lists) -> dict[str, int]:
    return {"targets": len(lists.best), "empty": int((lists.best < 0).all(axis=1).sum())}


def _reasons(world: World, explainer: Explainer, lists: Lists) -> pa.ChunkedArray:
    route = explainer.route
    made = {name: world.load(f"Recommend:{name}", f"{route.direction}-final") for name in route.members}
    products = {name: each["product"] for name, each in made.items()}
    side, targets = world.fold("final").sides(route.direction)[0], world.quests[route.direction]["final"].targets
    size = max(PAIRS_PER_BLOCK // route.length, 1)

    def explain(first: int) -> pa.Array:
        rows = slice(first, first + size)
        members = {name: each["lists"].take(rows) for name, each in made.items()}
        return explainer.reasons(Found(side.take(targets[rows]), members, products, first), lists.take(rows))

    with ThreadPoolExecutor(world.work.threads) as executor:
        return pa.chunked_array(executor.map(explain, range(0, len(lists), size)), pa.string())


def _ids(world: World, direction: Direction, fold: str) -> tuple[pa.Array, pa.Array]:
    """The ids of a fold's targets and of its pool."""
    users, jobs, quest = world.ids("users"), world.ids("items"), world.quests[direction][fold]
    targeted, ranked = (users, jobs) if direction == "jobs" else (jobs, users)
    return targeted.take(quest.targets).combine_chunks(), ranked.take(quest.pool).combine_chunks()


def _write_truth(world: World, direction: Direction, path: Path) -> None:
    """The test fold's truth as an events file, which `jobrec score` takes."""
    truth, (targets, pool) = world.quests[direction]["test"].truth, _ids(world, direction, "test")
    pairs, kinds = np.nonzero(truth.data.astype(int)[:, None] >> np.arange(len(Event)) & 1)
    ids = targets.take(entry_rows(truth)[pairs]), pool.take(truth.indices[pairs])
    columns = dict(zip(outputs.ID_COLUMNS[direction], ids, strict=True))
    times = np.full(len(kinds), world.timeline.cutoffs["test"])
    outputs.write_csv(pa.table(columns | {"interaction_type": kinds, "created_at": times}), path)

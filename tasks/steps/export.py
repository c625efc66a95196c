"""Export: the files that users get."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.models.engine.top_k import TopK
from jobrec.models.explain.explainer import Explainer
from jobrec.models.serving.route import Retrieved
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import UNCAPPED, Direction, Event
from jobrec.pipeline.numeric.sparse import entry_rows
from jobrec.pipeline.outputs import writers
from jobrec.pipeline.outputs.empty_lists import check_lists
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps import saved_model
from jobrec.tasks.steps.artifacts import Artifacts

PAIRS_PER_BLOCK = 50_000
# For each challenge, the direction that it scored and its longest list.
SUBMISSIONS: dict[str, tuple[Direction, int]] = {"xing2016": ("jobs", 30), "xing2017": ("push", 100)}


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    evaluation = artifacts.load("Evaluate", "evaluation")
    _check_filled(
        artifacts, {direction: result.get(UNCAPPED, result["final"]) for direction, result in evaluation.items()}
    )
    chosen = {direction: result["chosen"] for direction, result in evaluation.items()}
    explainers = saved_model.write(artifacts, chosen, context.folder / "model")
    for direction, result in evaluation.items():
        final, stem = result["final"], writers.FILE_STEMS[direction]
        table = writers.lists_table(direction, *_ids(artifacts, direction, "final"), final.best, final.scores)
        table = table.append_column("reason", _reasons(artifacts, explainers[direction], final))
        writers.write_parquet(table, context.folder / f"{stem}.parquet")
        writers.write_csv(table, context.folder / f"{stem}.csv")
    if context.layout in SUBMISSIONS and SUBMISSIONS[context.layout][0] in evaluation:
        direction, longest = SUBMISSIONS[context.layout]
        for fold, name, lists in (
            ("final", "submission.tsv", evaluation[direction]["final"]),
            ("test", "test_submission.tsv", evaluation[direction]["test"]["final"]),
        ):
            writers.write_submission(*_ids(artifacts, direction, fold), lists.best[:, :longest], context.folder / name)
        _write_truth(artifacts, direction, context.folder / "test_truth.csv")
    scores = json.loads((context.upstream["Evaluate"] / "metrics.json").read_text())
    if classified := context.upstream.get("Classify"):
        scores["classifier"] = json.loads((classified / "metrics.json").read_text())
        shutil.copy(classified / "classifier_recommendations.csv", context.folder)
    (context.folder / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n")
    rejects = pq.ParquetFile(context.upstream["JoinFeatures"] / "rejects.parquet").read()
    writers.write_csv(rejects, context.folder / "rejects.csv")
    active = {"users": artifacts.dataset.active_users, "items": artifacts.dataset.active}
    summary = {
        "clock": artifacts.timeline.clock,
        "log_end": utc(artifacts.timeline.log_end),
        "as_of": utc(artifacts.timeline.as_of),
        "crawlers": json.loads((context.upstream["Plan"] / "plan.json").read_text())["crawlers"],
        "inactive": {side: 0 if live is None else int((~live).sum()) for side, live in active.items()},
        "exported": chosen,
        "lists": {d: _counts(result["final"]) for d, result in evaluation.items()},
        "left_out": artifacts.left_out,
        "columns": json.loads((context.upstream["EncodeFeatures"] / "kinds.json").read_text()),
        "rejected": {
            f"{t}: {why}": int(n)
            for (t, why), n in rejects.to_pandas().groupby(["table", "reason"])["rows"].sum().items()
        },
    }
    (context.folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")


def _check_filled(artifacts: Artifacts, uncapped: dict[Direction, TopK]) -> None:
    counts = {direction: _counts(lists) for direction, lists in uncapped.items()}
    check_lists(
        counts, artifacts.dataset, artifacts.timeline, artifacts.rules, artifacts.context.settings.checks.max_empty
    )


def _counts(lists: TopK) -> dict[str, int]:
    return {"targets": len(lists.best), "empty": int((lists.best < 0).all(axis=1).sum())}


def _reasons(artifacts: Artifacts, explainer: Explainer, lists: TopK) -> pa.ChunkedArray:
    route = explainer.route
    made = {name: artifacts.load(f"Recommend:{name}", f"{route.direction}-final") for name in route.members}
    scorers = {name: each["scorer"] for name, each in made.items()}
    side, queries = (
        artifacts.fold("final").sides(route.direction)[0],
        artifacts.eval_sets[route.direction]["final"].queries,
    )
    size = max(PAIRS_PER_BLOCK // route.length, 1)

    def explain(first: int) -> pa.Array:
        rows = slice(first, first + size)
        members = {name: each["lists"].take(rows) for name, each in made.items()}
        return explainer.reasons(Retrieved(side.take(queries[rows]), members, scorers, first), lists.take(rows))

    with ThreadPoolExecutor(artifacts.context.threads) as executor:
        return pa.chunked_array(executor.map(explain, range(0, len(lists), size)), pa.string())


def _ids(artifacts: Artifacts, direction: Direction, fold: str) -> tuple[pa.Array, pa.Array]:
    """The ids of a fold's targets and of its pool."""
    users, jobs, eval_set = artifacts.ids("users"), artifacts.ids("items"), artifacts.eval_sets[direction][fold]
    querying, ranked = (users, jobs) if direction == "jobs" else (jobs, users)
    return querying.take(eval_set.queries).combine_chunks(), ranked.take(eval_set.pool).combine_chunks()


def _write_truth(artifacts: Artifacts, direction: Direction, path: Path) -> None:
    """The test fold's truth as an events file, which `jobrec score` takes."""
    truth, (queries, pool) = artifacts.eval_sets[direction]["test"].ground_truth, _ids(artifacts, direction, "test")
    pairs, kinds = np.nonzero(truth.data.astype(int)[:, None] >> np.arange(len(Event)) & 1)
    ids = queries.take(entry_rows(truth)[pairs]), pool.take(truth.indices[pairs])
    columns = dict(zip(writers.ID_COLUMNS[direction], ids, strict=True))
    times = np.full(len(kinds), artifacts.timeline.cutoffs["test"])
    writers.write_csv(pa.table(columns | {"interaction_type": kinds, "created_at": times}), path)

"""Export: the files that users get."""

import json
import shutil
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from jobrec.models import registry
from jobrec.models.engine.top_k import TopK
from jobrec.models.live.columns import PostingColumns
from jobrec.models.ranking.backtest import Evaluation
from jobrec.models.ranking.batch import Published
from jobrec.models.serving.catalogue import Catalogue
from jobrec.models.serving.formats.writer import write_model
from jobrec.models.serving.saved import SavedList, SavedModel
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DIRECTIONS, Direction
from jobrec.pipeline.outputs import challenge, writers
from jobrec.pipeline.outputs.empty_lists import check_lists
from jobrec.pipeline.report.facts import FINAL
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts
from jobrec.tasks.steps.list_figures import add_to_metrics


def run(context: StepContext) -> None:
    artifacts, folder = Artifacts(context), context.folder
    published: dict[Direction, Published] = {own: artifacts.load("Predict", own) for own in artifacts.directions}
    evaluations: dict[Direction, Evaluation] = artifacts.load("Evaluate", "evaluation")
    counts = {
        direction: _counts(own.lists if own.uncapped is None else own.uncapped) for direction, own in published.items()
    }
    check_lists(
        counts, artifacts.dataset, artifacts.timeline, artifacts.availability, context.settings.checks.max_empty
    )

    write_model(folder / "model", _saved_model(artifacts))
    for direction, own in published.items():
        _write_lists(artifacts, direction, own.lists, evaluations[direction].lists[FINAL])
    scores: dict[str, Any] = {direction: own.published_metrics() for direction, own in evaluations.items()}
    add_to_metrics(scores, artifacts)
    if "EvaluateLive" in context.upstream and (live := artifacts.read_json("EvaluateLive", "metrics.json")):
        scores["live"] = live
    if classified := context.upstream.get("Classify"):
        scores["classifier"] = artifacts.read_json("Classify", "metrics.json")
        shutil.copy(classified / "classifier_recommendations.csv", folder)
    rejects = pq.ParquetFile(context.upstream["JoinFeatures"] / "rejects.parquet").read()
    writers.write_csv(rejects, folder / "rejects.csv")
    for name, content in (("metrics.json", scores), ("summary.json", _summary(artifacts, published, rejects))):
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _saved_model(artifacts: Artifacts) -> SavedModel:
    settings, lists = artifacts.settings, {}
    folds = {direction: artifacts.retrieved(direction, "final") for direction in artifacts.directions}
    for direction in DIRECTIONS:
        if direction in folds:
            lists[direction] = SavedList.of(folds[direction], artifacts.models(direction, "final"))
        else:
            (other,) = folds.values()
            nodes, pool = (
                artifacts.fits(other.pool.direction).ensembles.final,
                artifacts.pool(direction, "final", other.pool.fold),
            )
            lists[direction] = SavedList.borrowed(
                other, nodes, pool, settings.length(direction), settings.depth(direction)
            )
    ingested = artifacts.context.ingested()
    catalogue = Catalogue.of(
        artifacts.dataset, artifacts.timeline, artifacts.rules, artifacts.availability, ingested, settings.data
    )
    postings, reading = artifacts.id_maps.read(ingested, "items"), catalogue.reading["items"]
    columns = PostingColumns.of(
        postings, catalogue.fold.jobs.ids, catalogue.vocabulary, reading, catalogue.merged["items"]
    )
    live = artifacts.load("LiveRanker", "rankers")["final"] if settings.trains_live_ranker else None
    dense = None if live is None else artifacts.learned("final")[1]
    dense_name = None if dense is None else registry.first_trained(settings)
    return SavedModel(catalogue, artifacts.words, lists, columns, live, dense_name, dense)


def _write_lists(artifacts: Artifacts, direction: Direction, final: TopK, test: TopK) -> None:
    context, eval_sets = artifacts.context, artifacts.eval_sets[direction]
    folder, ids = context.folder, eval_sets["final"].ids(artifacts.dataset, direction)
    reasons = feather.read_table(context.upstream["Predict"] / f"{direction}.arrow", memory_map=True)["reason"]
    table = writers.lists_table(direction, *ids, final.best, final.scores).append_column("reason", reasons)
    writers.write_parquet(table, folder / f"{writers.FILE_STEMS[direction]}.parquet")
    writers.write_csv(table, folder / f"{writers.FILE_STEMS[direction]}.csv")
    scored, longest = challenge.SUBMISSIONS.get(context.layout, (None, 0))
    if direction == scored:
        test_ids, truth = eval_sets["test"].ids(artifacts.dataset, direction), eval_sets["test"].ground_truth
        challenge.write_submission(*ids, final.best[:, :longest], folder / "submission.tsv")
        challenge.write_submission(*test_ids, test.best[:, :longest], folder / "test_submission.tsv")
        challenge.write_truth(
            direction, *test_ids, truth, artifacts.timeline.cutoffs["test"], folder / "test_truth.csv"
        )


def _summary(artifacts: Artifacts, published: dict[Direction, Published], rejects: pa.Table) -> dict[str, Any]:
    dataset, timeline = artifacts.dataset, artifacts.timeline
    active = {"users": dataset.active_users, "items": dataset.active}
    rejected = rejects.to_pandas().groupby(["table", "reason"])["rows"].sum()
    return {
        "clock": timeline.clock,
        "log_end": utc(timeline.log_end),
        "as_of": utc(timeline.as_of),
        "crawlers": artifacts.read_json("Plan", "plan.json")["crawlers"],
        "inactive": {side: 0 if flags is None else int((~flags).sum()) for side, flags in active.items()},
        "exported": {direction: artifacts.selection(direction).model for direction in published},
        "exported_for_returning": {
            direction: own.model for direction in published if (own := artifacts.selection(direction).returning)
        },
        "lists": {direction: _counts(own.lists) for direction, own in published.items()},
        "left_out": artifacts.left_out,
        "columns": dataset.vocabulary.notes,
        "rejected": {f"{table}: {why}": int(rows) for (table, why), rows in rejected.items()},
    }


def _counts(lists: TopK) -> dict[str, int]:
    return {"targets": len(lists), "empty": int((lists.best < 0).all(axis=1).sum())}

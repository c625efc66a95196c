"""Export: the files that users get."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from jobrec.models import registry
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles.stack import Node, Stack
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
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts
from jobrec.tasks.steps.digests import used_up
from jobrec.tasks.steps.list_figures import add_to_metrics


def run(context: StepContext) -> None:
    artifacts, folder = Artifacts(context), context.folder
    published: dict[Direction, Published] = {own: artifacts.load("Predict", own) for own in artifacts.directions}
    counts = {
        direction: _counts(own.lists if own.uncapped is None else own.uncapped) for direction, own in published.items()
    }
    if jobs := published.get("jobs"):
        counts["jobs"]["empty"] -= used_up(artifacts, jobs.uncapped or jobs.lists)
    check_lists(
        counts, artifacts.dataset, artifacts.timeline, artifacts.availability, context.settings.checks.max_empty
    )

    write_model(folder / "model", _saved_model(artifacts))
    for direction, own in published.items():
        _write_lists(artifacts, direction, own.lists)
    if artifacts.is_update:
        shutil.copytree(context.upstream["ReadRelease"] / "carried", folder, dirs_exist_ok=True)
        choices = read_table(folder / "summary.json")
    else:
        _write_test(artifacts)
        choices = _choices(artifacts)
    rejects = pq.ParquetFile(context.upstream["JoinFeatures"] / "rejects.parquet").read()
    writers.write_csv(rejects, folder / "rejects.csv")
    _write_json(choices | _summary(artifacts, published, rejects), folder / "summary.json")


def _write_json(content: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def _saved_model(artifacts: Artifacts) -> SavedModel:
    settings, lists = artifacts.settings, {}
    folds = {direction: artifacts.retrieved(direction, "final", with_lists=False) for direction in artifacts.directions}
    for direction in DIRECTIONS:
        if direction in folds:
            lists[direction] = SavedList.of(folds[direction], artifacts.models(direction, "final"))
        else:
            (other,) = folds.values()
            nodes, pool = _nodes(artifacts, direction), artifacts.pool(direction, "final", other.pool.fold)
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
    if artifacts.is_update:
        live = artifacts.kept("live")
    else:
        live = artifacts.load("LiveRanker", "rankers")["final"] if settings.trains_live_ranker else None
    dense = None if live is None else artifacts.learned("final")[1]
    dense_name = None if dense is None else registry.first_trained(settings)
    return SavedModel(catalogue, artifacts.words, lists, columns, live, dense_name, dense)


def _nodes(artifacts: Artifacts, unmade: Direction) -> Mapping[str, Node]:
    """The ensembles that a direction borrows if the run did not make it."""
    if artifacts.is_update:
        return cast(Stack, artifacts.models(unmade, "final").default).nodes
    return artifacts.fits(artifacts.directions[0]).ensembles.final


def _write_lists(artifacts: Artifacts, direction: Direction, final: TopK) -> None:
    context, eval_sets = artifacts.context, artifacts.eval_sets[direction]
    folder, ids = context.folder, eval_sets["final"].ids(artifacts.dataset, direction)
    reasons = feather.read_table(context.upstream["Predict"] / f"{direction}.arrow", memory_map=True)["reason"]
    table = writers.lists_table(direction, *ids, final.best, final.scores).append_column("reason", reasons)
    writers.write_parquet(table, folder / f"{writers.FILE_STEMS[direction]}.parquet")
    writers.write_csv(table, folder / f"{writers.FILE_STEMS[direction]}.csv")
    scored, longest = challenge.SUBMISSIONS.get(context.layout, (None, 0))
    if direction == scored:
        challenge.write_submission(*ids, final.best[:, :longest], folder / "submission.tsv")


def _write_test(artifacts: Artifacts) -> None:
    """The files on the test fold. An update has no such fold, and carries them over."""
    context, folder = artifacts.context, artifacts.context.folder
    evaluations: dict[Direction, Evaluation] = artifacts.load("Evaluate", "evaluation")
    scored, longest = challenge.SUBMISSIONS.get(context.layout, (None, 0))
    if scored in evaluations:
        test, lists = artifacts.eval_sets[scored]["test"], evaluations[scored].lists[FINAL]
        ids, cutoff = test.ids(artifacts.dataset, scored), artifacts.timeline.cutoffs["test"]
        challenge.write_submission(*ids, lists.best[:, :longest], folder / "test_submission.tsv")
        challenge.write_truth(scored, *ids, test.ground_truth, cutoff, folder / "test_truth.csv")
    scores: dict[str, Any] = {direction: own.published_metrics() for direction, own in evaluations.items()}
    add_to_metrics(scores, artifacts)
    if "EvaluateLive" in context.upstream and (live := artifacts.read_json("EvaluateLive", "metrics.json")):
        scores["live"] = live
    if classified := context.upstream.get("Classify"):
        scores["classifier"] = artifacts.read_json("Classify", "metrics.json")
        shutil.copy(classified / "classifier_recommendations.csv", folder)
    _write_json(scores, folder / "metrics.json")


def _choices(artifacts: Artifacts) -> dict[str, Any]:
    """The part of summary.json that only a full run decides."""
    selections = {direction: artifacts.selection(direction) for direction in artifacts.directions}
    return {
        "exported": {direction: own.model for direction, own in selections.items()},
        "exported_for_returning": {
            direction: own.returning.model for direction, own in selections.items() if own.returning
        },
        "left_out": artifacts.left_out,
    }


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
        "lists": {direction: _counts(own.lists) for direction, own in published.items()},
        "columns": dataset.vocabulary.notes,
        "rejected": {f"{table}: {why}": int(rows) for (table, why), rows in rejected.items()},
    }


def _counts(lists: TopK) -> dict[str, int]:
    return {"targets": len(lists), "empty": int((lists.best < 0).all(axis=1).sum())}

"""Classify: the thesis experiment. The FM and XGBoost on both splits, the sweep, and the FM's lists."""

import json
from typing import Any

import numpy as np
import torch
import xgboost as xgb
from scipy.special import expit

from jobrec.models.engine.gpu import choose_device
from jobrec.models.thesis import classification
from jobrec.models.thesis.classifier import Classifier
from jobrec.models.thesis.table import Labelled, labelled
from jobrec.pipeline.evaluation.eval_sets import build_eval_set
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.outputs import writers
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> int:
    torch.set_num_threads(1)  # Sums vary with the number of threads.
    artifacts, settings, device = (
        Artifacts(context),
        context.settings.classifier,
        choose_device(context.settings.fm.device),
    )
    table = labelled(artifacts.dataset, artifacts.features, settings, context.threads)
    splits = table.splits(settings.test_share, settings.seed)
    epochs, done = len(splits) * settings.epochs + len(settings.sweep) * settings.sweep_epochs, 0

    def fit(rows: Array, **changes: float) -> tuple[Classifier, list[float]]:
        nonlocal done
        model = Classifier(table.x.shape[1], settings.model_copy(update=changes), device)
        losses = model.fit(table.x[rows], table.labels[rows])
        done += len(losses)
        context.progress(done / epochs)
        return model, losses

    scores: dict[str, dict[str, float]] = {}
    curves: dict[str, dict[str, Any]] = {"splits": {split: {} for split in splits}, "sweep": {}}
    for split, (train, test) in splits.items():
        fm, labels = fit(train)[0], table.labels[test]
        trees = xgb.XGBClassifier(n_estimators=settings.trees, random_state=settings.seed, n_jobs=1)
        trees.fit(table.x[train], table.labels[train])
        probabilities = {"fm": fm.probabilities(table.x[test]), "xgboost": trees.predict_proba(table.x[test])[:, 1]}
        sizes = {"training_rows": len(train), "test_rows": len(test), "positive_share": float(labels.mean())}
        sizes["targets_only"] = int(table.targets_only)
        for name, own in probabilities.items():
            scores[name if split == "random" else f"{name}_by_time"] = classification.scores(labels, own) | sizes
            curves["splits"][split][name] = classification.curves(labels, own)
        if split == "random":
            _write_recommendations(context, artifacts, table, fm)
    for rate in settings.sweep:
        curves["sweep"][str(rate)] = fit(splits["random"][0], learning_rate=rate, epochs=settings.sweep_epochs)[1]
    (context.folder / "metrics.json").write_text(json.dumps(scores))
    (context.folder / "curves.json").write_text(json.dumps(curves))
    return len(table.labels)


def _write_recommendations(context: StepContext, artifacts: Artifacts, table: Labelled, fm: Classifier) -> None:
    """For the table's target users, the eligible jobs with the highest chance of a positive event."""
    final = build_eval_set(artifacts.dataset, artifacts.timeline, "final", "jobs", context.settings, artifacts.rules)
    places = np.flatnonzero(np.isin(final.queries, table.users))
    users = final.queries[places]
    scorer = fm.scorer(table.profiles["user"][users], table.profiles["job"][final.pool])
    lists = scorer.top(context.settings.jobs.per_user, final.pair_filter.take(places), context.threads)
    ids = artifacts.ids("users").take(users).combine_chunks(), artifacts.ids("items").take(final.pool).combine_chunks()
    listed = writers.lists_table("jobs", *ids, lists.best, expit(lists.scores.astype(np.float64)))
    writers.write_csv(listed, context.folder / "classifier_recommendations.csv")

"""Classify: the thesis experiment. The FM and XGBoost on both splits, the sweep, and the FM's lists."""

import json
from typing import Any

import numpy as np
import torch
import xgboost as xgb
from scipy.special import expit

from jobrec.models.fm.classifier import Classifier
from jobrec.models.fm.network import choose_device
from jobrec.pipeline import classification, outputs
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.labelled import Labelled, labelled
from jobrec.pipeline.quests import quest
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work


def run(work: Work) -> int:
    torch.set_num_threads(1)  # Sums vary with the number of threads.
    world, settings, device = World(work), work.settings.classifier, choose_device(work.settings.fm.device)
    table = labelled(world.log, world.features, settings, work.threads)
    splits = table.splits(settings.test_share, settings.seed)
    epochs, done = len(splits) * settings.epochs + len(settings.sweep) * settings.sweep_epochs, 0

    def fit(rows: Array, **changes: float) -> tuple[Classifier, list[float]]:
        nonlocal done
        model = Classifier(table.x.shape[1], settings.model_copy(update=changes), device)
        losses = model.fit(table.x[rows], table.labels[rows])
        done += len(losses)
        work.progress(done / epochs)
        return model, losses

    scores: dict[str, dict[str, float]] = {}
    curves: dict[str, dict[str, Any]] = {"splits": {split: {} for split in splits}, "sweep": {}}
    for split, (train, test) in splits.items():
        fm, labels = fit(train)[0], table.labels[test]
        trees = xgb.XGBClassifier(n_estimators=settings.trees, random_state=settings.seed, n_jobs=1)
        trees.fit(table.x[train], table.labels[train])
        chances = {"fm": fm.chances(table.x[test]), "xgboost": trees.predict_proba(table.x[test])[:, 1]}
        sizes = {"training_rows": len(train), "test_rows": len(test), "positive_share": float(labels.mean())}
        sizes["targets_only"] = int(table.targets_only)
        for name, own in chances.items():
            scores[name if split == "random" else f"{name}_by_time"] = classification.scores(labels, own) | sizes
            curves["splits"][split][name] = classification.curves(labels, own)
        if split == "random":
            _write_recommendations(work, world, table, fm)
    for rate in settings.sweep:
        curves["sweep"][str(rate)] = fit(splits["random"][0], learning_rate=rate, epochs=settings.sweep_epochs)[1]
    (work.folder / "metrics.json").write_text(json.dumps(scores))
    (work.folder / "curves.json").write_text(json.dumps(curves))
    return len(table.labels)


def _write_recommendations(work: Work, world: World, table: Labelled, fm: Classifier) -> None:
    """For the table's target users, the eligible jobs with the highest chance of a positive event."""
    final = quest(world.log, world.timeline, "final", "jobs", work.settings, world.rules)
    places = np.flatnonzero(np.isin(final.targets, table.users))
    users = final.targets[places]
    product = fm.product(table.profiles["user"][users], table.profiles["job"][final.pool])
    lists = product.top(work.settings.jobs.per_user, final.barred.take(places), work.threads)
    ids = world.ids("users").take(users).combine_chunks(), world.ids("items").take(final.pool).combine_chunks()
    listed = outputs.lists_table("jobs", *ids, lists.best, expit(lists.scores.astype(np.float64)))
    outputs.write_csv(listed, work.folder / "classifier_recommendations.csv")

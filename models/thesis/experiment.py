"""The experiment itself: the FM and XGBoost on both splits, a sweep of learning rates, and the FM's lists."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import xgboost as xgb
from scipy.special import expit

from jobrec.models.engine.gpu import choose_device
from jobrec.models.thesis import classification
from jobrec.models.thesis.classifier import Classifier
from jobrec.models.thesis.table import Labelled, labelled
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.names import Progress
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.outputs.writers import lists_table
from jobrec.pipeline.settings.models import ClassifierSettings


@dataclass(frozen=True)
class Findings:
    table: Labelled
    scores: dict[str, dict[str, float]]  # For metrics.json.
    curves: dict[str, dict[str, Any]]  # For the report.
    fm: Classifier  # Trained on the random split.


def run_experiment(
    dataset: Dataset, settings: ClassifierSettings, device_name: str, threads: int, progress: Progress
) -> Findings:
    torch.set_num_threads(1)  # Sums vary with the number of threads.
    device, table = choose_device(device_name), labelled(dataset, settings, threads)
    splits = table.splits(settings.test_share, settings.seed)
    epochs, done = len(splits) * settings.epochs + len(settings.sweep) * settings.sweep_epochs, 0

    def fit(rows: Array, **changes: float) -> tuple[Classifier, list[float]]:
        nonlocal done
        model = Classifier(table.x.shape[1], settings.model_copy(update=changes), device)
        losses = model.fit(table.x[rows], table.labels[rows])
        done += len(losses)
        progress(done / epochs)
        return model, losses

    models, scores = {}, {}
    curves: dict[str, dict[str, Any]] = {"splits": {split: {} for split in splits}, "sweep": {}}
    for split, (train, test) in splits.items():
        models[split], labels = fit(train)[0], table.labels[test]
        trees = xgb.XGBClassifier(n_estimators=settings.trees, random_state=settings.seed, n_jobs=1)
        trees.fit(table.x[train], table.labels[train])
        predicted = {
            "fm": models[split].probabilities(table.x[test]),
            "xgboost": trees.predict_proba(table.x[test])[:, 1],
        }
        sizes = {"training_rows": len(train), "test_rows": len(test), "positive_share": float(labels.mean())}
        sizes["targets_only"] = int(table.targets_only)
        for name, own in predicted.items():
            scores[name if split == "random" else f"{name}_by_time"] = classification.scores(labels, own) | sizes
            curves["splits"][split][name] = classification.curves(labels, own)
    for rate in settings.sweep:
        curves["sweep"][str(rate)] = fit(splits["random"][0], learning_rate=rate, epochs=settings.sweep_epochs)[1]
    return Findings(table, scores, curves, models["random"])


def recommendations(findings: Findings, dataset: Dataset, final: EvalSet, length: int, threads: int) -> pa.Table:
    """For the target users in the table, the allowed jobs with the highest probability of a positive event."""
    table, positions = findings.table, np.flatnonzero(np.isin(final.queries, findings.table.users))
    users = final.queries[positions]
    scorer = findings.fm.scorer(table.profiles["user"][users], table.profiles["job"][final.pool])
    lists = scorer.top(length, final.pair_filter.take(positions), threads)
    user_ids, job_ids = dataset.ids["users"].ids.take(users), dataset.ids["items"].ids.take(final.pool)
    return lists_table("jobs", user_ids, job_ids, lists.best, expit(lists.scores.astype(np.float64)))

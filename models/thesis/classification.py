"""How well predicted probabilities tell positive events from deletes."""

from typing import Any

import numpy as np
from sklearn import metrics

from jobrec.pipeline.numeric.arrays import Array

THRESHOLD = 0.5
CURVE_POINTS = 200


def scores(labels: Array, probabilities: Array) -> dict[str, float]:
    guesses = probabilities >= THRESHOLD
    found = {
        "accuracy": metrics.accuracy_score(labels, guesses),
        "auc": metrics.roc_auc_score(labels, probabilities),
        "average_precision": metrics.average_precision_score(labels, probabilities),
        "log_loss": metrics.log_loss(labels, probabilities),
    }
    for average in ("micro", "macro", "weighted"):
        values = metrics.precision_recall_fscore_support(labels, guesses, average=average, zero_division=0)
        found |= {
            f"{name}_{average}": value for name, value in zip(("precision", "recall", "f1"), values, strict=False)
        }
    return {name: float(value) for name, value in found.items()}


def curves(labels: Array, probabilities: Array) -> dict[str, Any]:
    false_rate, true_rate, _ = metrics.roc_curve(labels, probabilities)
    precision, recall, _ = metrics.precision_recall_curve(labels, probabilities)
    return {
        "roc": _thinned(false_rate, true_rate),
        "precision_recall": _thinned(recall, precision),
        "confusion": metrics.confusion_matrix(labels, probabilities >= THRESHOLD).tolist(),
        "auc": float(metrics.roc_auc_score(labels, probabilities)),
    }


def _thinned(x: Array, y: Array) -> list[list[float]]:
    kept = np.linspace(0, len(x) - 1, min(len(x), CURVE_POINTS)).round().astype(int)
    return [axis[kept].round(5).tolist() for axis in (x, y)]

"""The plain figures: how many of those who clicked, or applied, had that job in their top ten."""

import numpy as np

from jobrec.pipeline.evaluation.metrics import POSITIVE_BITS, listed_outcomes
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows

TOP = 10
# The event types that count for each figure, as the bits of a ground truth.
ACTIONS = {"clicked": 1 << Event.click, "applied": 1 << Event.apply, "acted": POSITIVE_BITS}


def acted(truth: Sparse, action: str) -> Array:
    """Which queries have a pair with this action."""
    rows = entry_rows(truth)[truth.data.astype(int) & ACTIONS[action] > 0]
    return np.bincount(rows, minlength=truth.shape[0]) > 0


def found(lists: Array, truth: Sparse, action: str) -> Array:
    """For each of the lists' first ten entries, whether its pair has this action."""
    return np.asarray(listed_outcomes(lists[:, :TOP], truth) & ACTIONS[action] > 0)


def counts(lists: Array, truth: Sparse) -> dict[str, float]:
    """For metrics.json: the queries with each action, and those of them that had such a pair in their top ten."""
    figures: dict[str, float] = {}
    for action in ACTIONS:
        figures[action] = int(acted(truth, action).sum())
        figures[f"{action}_in_top_{TOP}"] = int(found(lists, truth, action).any(axis=1).sum())
    return figures

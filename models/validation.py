"""Cross-validation over the tune folds, which ensembles and the ranker share so that they compare fairly."""

from collections.abc import Sequence

import numpy as np

from jobrec.pipeline.numeric.arrays import Array

HALVES = (0, 1)


def halves(queries: Sequence[int]) -> list[Array]:
    """The half that each target of each tune fold is in: alternate weeks, or with one week, alternate targets."""
    if len(queries) == 1:
        return [np.arange(queries[0]) % 2]
    return [np.full(count, number % 2) for number, count in enumerate(queries)]

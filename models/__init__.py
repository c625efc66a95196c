"""Recommenders, the top-k engine, ensembles, the ranker, and the saved model."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobrec.models.serving.model import Model


def load(path: str | PathLike[str]) -> Model:
    """Open a saved model. It is read into memory and checked, so its folder may change afterwards.

    Args:
        path: The `model` folder that a run wrote, by this release or an earlier one.

    Returns:
        A `Model`, which makes lists for known and new users and postings.

    Raises:
        ModelError: The folder is no model, is damaged, or was written by a newer jobrec.
    """
    from jobrec.models.serving.model import Model  # A cached run imports this package, and must not wait for numba.

    return Model(path)

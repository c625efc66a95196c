"""Recommenders, the top-k engine, ensembles, the ranker, and the saved model."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobrec.models.serving.model import Model


def load(path: str | PathLike[str]) -> Model:
    """Open the `model` folder that a run wrote."""
    from jobrec.models.serving.model import Model  # A cached run imports this package, and must not wait for numba.

    return Model(path)

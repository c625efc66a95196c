"""What training leaves for selection, evaluation and prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from jobrec.models.ensembles.stack import Node, Stack
from jobrec.models.ranker.features import Feature
from jobrec.models.ranker.tree_ranker import Trees
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.store import storable

RANKER = "ranker"


@storable
@dataclass(frozen=True)
class EnsembleFit:
    test: dict[str, Node]  # Fitted on the validation folds.
    final: dict[str, Node]  # Fitted on those and the test fold.
    ndcg: dict[str, Array]  # Of each ensemble, for every validation query.


@storable
@dataclass(frozen=True)
class RankerFit:
    test: Trees  # The two forests of the cross-validation.
    final: Trees
    ndcg: Array
    gains: list[tuple[Feature, float]]  # In the final trees.


@dataclass(frozen=True)
class Fits:
    """Of one direction."""

    ensembles: EnsembleFit
    ranker: RankerFit | str  # Or why there is none.

    def model(self, name: str, fold: Literal["test", "final"]) -> Stack | Trees:
        """The ranker, an ensemble or a recommender, as fitted for that fold."""
        if name == RANKER:
            assert isinstance(self.ranker, RankerFit)
            return self.ranker.test if fold == "test" else self.ranker.final
        return Stack.of(name, self.ensembles.test if fold == "test" else self.ensembles.final)

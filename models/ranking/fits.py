"""What training leaves for selection, evaluation and prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from jobrec.models.ensembles.stack import Node, Stack
from jobrec.models.ranker.features import Feature
from jobrec.models.ranker.tree_ranker import Trees
from jobrec.models.ranking.pipeline import Models
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.store import storable

RANKER = "ranker"
# A ranker that learns only from users with a history, for their lists.
PERSONAL = "personal"


@storable
@dataclass(frozen=True)
class EnsembleFit:
    test: dict[str, Node]  # Fitted on the validation folds.
    final: dict[str, Node]  # Fitted on those and the test fold.
    ndcg: dict[str, Array]  # Of each ensemble, for every validation query.
    is_returning: Array  # For each of those.


@storable
@dataclass(frozen=True)
class RankerFit:
    test: Trees  # The two fits of the cross-validation.
    final: Trees
    ndcg: Array
    gains: list[tuple[Feature, float]]  # In the final trees.


@storable
class Rankers(NamedTuple):
    ranker: RankerFit | str  # Or why there is none.
    personal: RankerFit | None


@storable
@dataclass(frozen=True)
class Selection:
    model: str
    reason: str
    ndcg: dict[str, float]  # Of each model that was compared.
    returning: Selection | None = None  # If users with a history get another model. The above is then for the others.
    score: float | None = None  # The cross-validated nDCG of the published lists, over all queries.


@dataclass(frozen=True)
class Fits:
    """Of one direction."""

    ensembles: EnsembleFit
    ranker: RankerFit | str  # Or why there is none.
    personal: RankerFit | None = None

    def chosen(self, selection: Selection, fold: Literal["test", "final"]) -> Models:
        returning = None if selection.returning is None else self.model(selection.returning.model, fold)
        return Models(self.model(selection.model, fold), returning)

    def model(self, name: str, fold: Literal["test", "final"]) -> Stack | Trees:
        """A ranker, an ensemble or a recommender, as fitted for that fold."""
        if name in (RANKER, PERSONAL):
            fit = self.ranker if name == RANKER else self.personal
            assert isinstance(fit, RankerFit)
            return fit.test if fold == "test" else fit.final
        return Stack.of(name, self.ensembles.test if fold == "test" else self.ensembles.final)

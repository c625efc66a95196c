"""Chooses the model to publish, by cross-validated nDCG. The test fold plays no part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobrec.models.ensembles import stack
from jobrec.models.ranking.fits import RANKER, Fits, RankerFit
from jobrec.pipeline.numeric.store import storable

# The ranker must lose by this many standard errors to be passed over: in cross-validation it had half the examples.
RANKER_MARGIN = 0.5


@storable
@dataclass(frozen=True)
class Selection:
    model: str
    reason: str
    ndcg: dict[str, float]  # Of each ensemble and the ranker.


def select(fits: Fits, recommenders: Sequence[str], wanted_ranker: bool) -> Selection:
    by_query = dict(fits.ensembles.ndcg)
    if isinstance(fits.ranker, RankerFit):
        by_query[RANKER] = fits.ranker.ndcg
    means = {name: float(values.mean()) for name, values in by_query.items()}
    # Data that is too little for a ranker is also too little to choose among ensembles.
    if isinstance(fits.ranker, str) and (wanted_ranker or not means):
        return Selection(
            stack.default(fits.ensembles.final, recommenders), f"There is no ranker: {fits.ranker}.", means
        )
    best = max(means, key=lambda name: means[name])
    if RANKER in means and best != RANKER:
        lead = by_query[best] - by_query[RANKER]
        if lead.mean() < RANKER_MARGIN * lead.std() / np.sqrt(len(lead)):
            return Selection(RANKER, "In cross-validation, no other model was clearly better.", means)
    return Selection(best, "It had the best nDCG in cross-validation on earlier weeks.", means)

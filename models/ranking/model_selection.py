"""Chooses the models to publish, by cross-validated nDCG. The test fold plays no part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from jobrec.models.ensembles import stack
from jobrec.models.ranking.fits import PERSONAL, RANKER, Fits, RankerFit, Selection
from jobrec.pipeline.numeric.arrays import Array

# The ranker must lose by this many standard errors to be passed over: in cross-validation it had half the examples.
RANKER_MARGIN = 1.5
# The other models were fitted mostly on new users, so for returning ones they must win by more.
PERSONAL_MARGIN = 2.0
# Fewer validation lists than this say nothing of a segment.
MIN_LISTS = 30


def select(fits: Fits, recommenders: Sequence[str], wanted_ranker: bool) -> Selection:
    """Lists of jobs for users with a history are judged apart, since new users often outnumber them ten to one."""
    by_query, is_returning = dict(fits.ensembles.ndcg), fits.ensembles.is_returning
    if isinstance(fits.ranker, RankerFit):
        by_query[RANKER] = fits.ranker.ndcg
    # Data that is too little for a ranker is also too little to choose among ensembles.
    if isinstance(fits.ranker, str) and (wanted_ranker or not by_query):
        default = stack.default(fits.ensembles.final, recommenders)
        new = returning = Selection(default, f"There is no ranker: {fits.ranker}.", _means(by_query))
    else:
        overall = _best(by_query, RANKER, RANKER_MARGIN)
        new, returning = (
            _best(_of(by_query, rows), RANKER, RANKER_MARGIN) if rows.sum() >= MIN_LISTS else overall
            for rows in (~is_returning, is_returning)
        )
    if fits.personal is not None:
        scores = _of(by_query, is_returning) | {PERSONAL: fits.personal.ndcg[is_returning]}
        too_few = Selection(PERSONAL, "Too few validation lists are of such users to choose by.", _means(scores))
        returning = _best(scores, PERSONAL, PERSONAL_MARGIN) if is_returning.sum() >= MIN_LISTS else too_few
    score = _score(by_query.get(new.model), (by_query | _personal(fits)).get(returning.model), is_returning)
    if new.model == returning.model:
        return replace(new, ndcg=_means(by_query), score=score)
    return replace(new, returning=returning, score=score)


def _score(new: Array | None, returning: Array | None, is_returning: Array) -> float | None:
    if new is None or returning is None or not len(is_returning):
        return None
    return float(np.where(is_returning, returning, new).mean())


def _personal(fits: Fits) -> dict[str, Array]:
    return {} if fits.personal is None else {PERSONAL: fits.personal.ndcg}


def _best(by_query: Mapping[str, Array], favourite: str, margin: float) -> Selection:
    means = _means(by_query)
    best = max(means, key=lambda name: means[name])
    if favourite in means and best != favourite:
        lead = by_query[best] - by_query[favourite]
        if lead.mean() <= margin * lead.std() / np.sqrt(len(lead)):
            return Selection(favourite, "In cross-validation, no other model was clearly better.", means)
    return Selection(best, "It had the best nDCG in cross-validation on earlier weeks.", means)


def _of(by_query: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in by_query.items()}


def _means(by_query: Mapping[str, Array]) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in by_query.items() if len(values)}

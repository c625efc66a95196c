"""What every fold asks of the recommenders: its evaluation sets, and its pools with their priors."""

from dataclasses import dataclass

import numpy as np

from jobrec.models.recommenders import priors
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.eval_sets import EvalSet, EvalSets, directions, final_jobs
from jobrec.pipeline.names import DIRECTIONS, Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.pipeline.settings.schema import Settings


@storable
@dataclass(frozen=True)
class PoolPrior:
    rows: Array
    weights: Array  # The coefficients of `priors.fit`.
    prior: Array  # For each of the rows.


@dataclass(frozen=True)
class Splits:
    eval_sets: dict[Direction, dict[str, EvalSet]]  # For the directions that the run makes, by fold.
    pools: dict[Direction, dict[str, PoolPrior]]  # The final fold has both directions, since a saved model serves both.
    availability: Availability  # In the final fold.
    expires: int | None  # When the real clock changes which jobs are open.


def split(dataset: Dataset, timeline: Timeline, rules: Rules, settings: Settings) -> Splits:
    if not dataset.by_user.totals(dataset.event_weights).any():
        raise InputError("Setting event_weights gives 0 to every type of event in the log, so nothing can be learned.")
    eval_sets: dict[Direction, dict[str, EvalSet]] = {direction: {} for direction in directions(dataset, settings)}
    pools: dict[Direction, dict[str, PoolPrior]] = {direction: {} for direction in DIRECTIONS}

    def add(name: str) -> EvalSets:
        builder, fold = EvalSets(name, dataset, timeline, rules, settings), Fold.of(dataset, timeline, name)
        for direction in DIRECTIONS:
            if direction in eval_sets:
                eval_sets[direction][name] = builder.build(direction)
                pools[direction][name] = _with_prior(fold, direction, eval_sets[direction][name].pool)
            elif name == "final":
                pools[direction][name] = _with_prior(fold, direction, builder.final_rows(direction)[1].astype(np.int32))
        return builder

    for name in list(timeline.cutoffs)[:-1]:
        add(name)
    availability, expires = add("final").availability, None
    if timeline.clock == "real":
        expires = availability.take(final_jobs(dataset, availability, timeline.as_of)).next_change(timeline.as_of)
    return Splits(eval_sets, pools, availability, expires)


def _with_prior(fold: Fold, direction: Direction, rows: Array) -> PoolPrior:
    weights, ranked = priors.fit(fold, direction), fold.sides(direction)[1]
    return PoolPrior(rows, weights, priors.rates(weights, ranked.take(rows), fold.cutoff, fold.horizon))

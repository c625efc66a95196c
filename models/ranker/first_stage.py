"""The batch ranker's linear stage. It starts as the prior times the lifts, so even untrained it is personal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from jobrec.models.ranker.boosting import Examples
from jobrec.models.ranker.builder import PAIR_EVENTS, PRIOR, RANK, SCORE, UNLISTED_RANK
from jobrec.models.ranker.features import Feature
from jobrec.models.ranker.linear import Linear, zero_if_missing
from jobrec.models.ranker.linear_fit import Guess, fit_linear
from jobrec.models.ranker.screen import Screen, rank_values
from jobrec.models.recommenders.base import Recommender
from jobrec.pipeline.names import Event

# With fewer positive pairs than this, every feature gets a term. With more, the trees make better use of them.
FEW_POSITIVES, L2 = 2000, 300
SCREEN_L2, SCREEN_ROWS = 20, 60_000
# asinh(x / scale) is log(x) plus a constant for a tiny scale, near log(1 + x) for 2, and x / scale for a large one.
BY_PRIOR, BY_LIFT, BY_LOG_ODDS, BY_CLICKS = Guess(1e-9, 0.5), Guess(2, 0.8), Guess(20, 0), Guess(0.5, 0.3)
# The other personal recommenders' scores have no common unit, so their ranks count.
BY_RANK, PERSONAL_KINDS = Guess(10, -0.1), ("past jobs", "neighbours", "concepts", "profile terms", "meaning")


def guesses_for(recommenders: Mapping[str, Recommender]) -> dict[Feature, Guess]:
    guesses = {PRIOR: BY_PRIOR, PAIR_EVENTS[Event.click]: BY_CLICKS}
    for name, model in recommenders.items():
        if model.score_kind == "lift":
            guesses[SCORE.of(name)] = BY_LIFT
        elif model.score_kind == "log_odds":
            guesses[SCORE.of(name)] = BY_LOG_ODDS
        elif model.explanation_kind in PERSONAL_KINDS:
            guesses[RANK.of(name)] = BY_RANK
    return guesses


def fit_first_stage(examples: Examples, features: Sequence[Feature], guesses: Mapping[Feature, Guess]) -> Linear:
    """With a weight for each of `features`, most of them 0 on a large log."""
    is_small = np.count_nonzero(examples.gains) < FEW_POSITIVES
    columns = [column for column, feature in enumerate(features) if is_small or feature in guesses]
    guessed = {at: guesses[features[column]] for at, column in enumerate(columns) if features[column] in guesses}
    # Few choices cannot overturn what is known: a user wants jobs like their own more than others.
    are_rising = [at in guessed and guessed[at].weight >= 0 for at in range(len(columns))]
    fitted = fit_linear(
        replace(examples, features=zero_if_missing(examples.features[:, columns])), L2, are_rising, guessed
    )
    linear = Linear.zero(len(features))
    linear.scales[columns], linear.centres[columns], linear.weights[columns] = (
        fitted.scales,
        fitted.centres,
        fitted.weights,
    )
    return linear


def fit_screen(examples: Examples, features: Sequence[Feature], side: str, kept: int) -> Screen:
    """`side` is that of the pool. It learns from the last examples, which are the latest."""
    first = examples.groups[-SCREEN_ROWS:][:1]
    examples = examples.take(examples.groups >= first.min(initial=2**62))
    ranks = {own.subject: column for column, own in enumerate(features) if own == RANK.of(own.subject)}
    others = {own.name: column for column, own in enumerate(features) if own.side == side or own == PRIOR}
    values = [rank_values(own * (own != UNLISTED_RANK)) for own in examples.features[:, list(ranks.values())].T]
    inputs = np.hstack([*values, zero_if_missing(examples.features[:, list(others.values())])])
    linear = fit_linear(replace(examples, features=inputs), SCREEN_L2, [False] * inputs.shape[1])
    return Screen(kept, list(ranks), list(others), linear)

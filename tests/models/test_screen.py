from types import SimpleNamespace

import numpy as np

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.ranker.boosting import Examples
from jobrec.models.ranker.builder import PRIOR, RANK, SCORE, UNLISTED_RANK
from jobrec.models.ranker.entity_features import AGE
from jobrec.models.ranker.features import FeatureMatrix
from jobrec.models.ranker.first_stage import fit_screen
from jobrec.models.ranker.linear import zero_if_missing
from jobrec.models.ranker.screen import rank_values

QUERIES, PAIRS, JOBS, KEPT = 300, 40, 500, 8


class Pool(SimpleNamespace):
    def __len__(self):
        return JOBS


def test_the_screen_keeps_its_best_pairs_which_hold_most_choices():
    """Users choose young jobs that `good` ranks high. The ranks of `noise` say nothing."""
    random = np.random.default_rng(0)
    rows, jobs = np.repeat(np.arange(QUERIES), PAIRS), random.integers(JOBS, size=QUERIES * PAIRS, dtype=np.int32)
    ranks = (random.integers(1, 100, (len(rows), 2)) * (random.random((len(rows), 2)) < 0.5)).astype(np.int32)
    age, prior = random.uniform(1, 60, (2, JOBS)).astype(np.float32)
    stated = np.where(ranks > 0, ranks, UNLISTED_RANK)
    chosen = (stated[:, 1] * age[jobs]).reshape(QUERIES, PAIRS).argmin(axis=1) + PAIRS * np.arange(QUERIES)
    gains = np.isin(np.arange(len(rows)), chosen).astype(np.float32)
    features = [RANK.of("noise"), RANK.of("good"), SCORE.of("good"), PRIOR, AGE]
    values = np.column_stack([stated, gains, prior[jobs], age[jobs]]).astype(np.float32)
    screen = fit_screen(Examples(values, rows, gains, 0 * gains), features, "job", KEPT)
    assert screen.features == [PRIOR.name, AGE.name]

    builder = SimpleNamespace(pool=Pool(prior=prior), pool_features=SimpleNamespace(own=FeatureMatrix.of({AGE: age})))
    pairs = CandidateSet(QUERIES, rows.astype(np.int32), jobs, ranks[:, ::-1].copy())
    kept = screen.thinned(pairs, ["good", "noise"], screen.pool_scores(builder))
    inputs = np.hstack([*map(rank_values, ranks.T), zero_if_missing(values[:, 3:])])
    scores = screen.linear.terms(inputs).sum(axis=1).reshape(QUERIES, PAIRS)
    best = (np.sort(np.argsort(-scores, kind="stable")[:, :KEPT]) + PAIRS * np.arange(QUERIES)[:, None]).ravel()
    np.testing.assert_array_equal(kept.columns, jobs[best])
    np.testing.assert_array_equal(kept.ranks, pairs.ranks[best])
    assert gains[best].sum() > 0.95 * QUERIES

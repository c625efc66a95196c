from types import SimpleNamespace

import numpy as np
import pytest
import torch
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.models import listwise
from jobrec.models.ranker import affinity, boosting
from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import csr_arrays

USERS, JOBS, TOKENS, NOW = 4, 7, 6, 1_700_000_000
FIELD_OF = np.array([0, 0, 0, 0, 1, 1], np.int32)
seeded = settings(max_examples=25, deadline=None, derandomize=True)
seeds = given(st.integers(0, 10**6))


def random_events(random):
    """As tuples in time order, as a history, and every pair in a random order."""
    size = int(random.integers(25))
    users, jobs = random.integers(USERS, size=size), random.integers(JOBS, size=size, dtype=np.int32)
    kinds, times = random.integers(1, 6, size, np.int8), np.sort(NOW - random.integers(1, 90 * DAY, size))
    history = History.of(users, jobs, kinds, times, (USERS, JOBS), NOW)
    pairs = [np.ascontiguousarray(side, np.int32) for side in np.divmod(random.permutation(USERS * JOBS), JOBS)]
    return list(zip(users, jobs, kinds, (NOW - times) / DAY, strict=True)), history, pairs


@seeded
@seeds
def test_pair_counts_equal_a_plain_count(seed):
    events, history, pairs = random_events(np.random.default_rng(seed))
    for user, job, found in zip(*pairs, affinity.by_pair(history, affinity.UserJobPairs.of(*pairs)), strict=True):
        own = [(kind, days) for u, j, kind, days in events if (u, j) == (user, job)]
        expected = [*(sum(kind == wanted for kind, _ in own) for wanted in Event), own[-1][1] if own else np.nan]
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert not scratch(1).any()


def plain_affinity(history, job, tokens, idf, usual):
    """One field's features, from a user's (job, kind, days) events, oldest first."""
    liked = {past: days for past, kind, days in history if kind != Event.delete}
    weights = np.zeros((4, JOBS))
    for past, days in liked.items():
        weights[:2, past] = max(0.5 ** (days / affinity.LONG_DAYS), 0.02), 0.5 ** (days / affinity.SHORT_DAYS)
    weights[2, [past for past, kind, _ in history if kind != Event.delete][-1:]] = 1
    np.add.at(weights[3], [past for past, kind, _ in history if kind == Event.delete], 1)
    weights[:, job] = 0
    taste, total, mine = weights @ tokens, weights.sum(axis=1), idf * tokens[job]
    shares = taste @ mine / (max(mine.sum(), 1e-6) * (total + 0.1))
    lift = np.log((taste[0] / usual + affinity.SMOOTHING) / (total[0] + affinity.SMOOTHING))[mine > 0].sum()
    return [*shares, (mine * taste[0]).max() / (total[0] + 1), lift]


@seeded
@seeds
def test_field_affinity_equals_a_plain_reference(seed):
    random = np.random.default_rng(seed)
    events, log, pairs = random_events(random)
    tokens = (random.random((JOBS, TOKENS)) < 0.5).astype(np.float32)
    idf, usual = random.integers(0, 4, TOKENS).astype(np.float32), random.uniform(0.1, 1, TOKENS).astype(np.float32)
    matrix = csr_arrays(Sparse(tokens))
    stats = SimpleNamespace(tokens=matrix, field_of=FIELD_OF, fields="ab", idf=idf, event_share=usual)
    rows = affinity.by_field(log, stats, affinity.UserJobPairs.of(*pairs), matrix, pairs[1])
    assert not scratch(1).any()
    for user, job, found in zip(*pairs, rows, strict=True):
        history = [event[1:] for event in events if event[0] == user]
        expected = np.ravel(
            [plain_affinity(history, job, tokens, idf * (field == FIELD_OF), usual) for field in (0, 1)]
        )
        np.testing.assert_allclose(found, expected if history else np.nan, atol=1e-4)


@pytest.mark.parametrize("depth", [1, 5])
def test_a_forest_gives_xgboosts_scores_and_path_contributions(depth):
    random, columns = np.random.default_rng(0), np.array([0, 2, 3])
    features = random.integers(6, size=(150, 4)).astype(np.float32)
    data = xgb.DMatrix(features[:, columns], features[:, 0] * (features[:, 2] > 2) + random.random(150), nthread=1)
    booster = xgb.train({"max_depth": depth, "min_child_weight": 8, "base_score": 0, "nthread": 1}, data, 12)
    forest = boosting.as_forest(booster, columns, depth)
    np.testing.assert_allclose(forest.predict(features), booster.predict(data), atol=1e-6)
    expected = booster.predict(data, pred_contribs=True, approx_contribs=True)
    found = forest.contributions(features, np.array([0, 2, 1, 1], np.int32), 3)
    np.testing.assert_allclose(found, expected @ [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]], atol=1e-5)
    assert forest.base == pytest.approx(expected[0, -1], abs=1e-5)
    gains = {columns[int(name[1:])]: gain for name, gain in booster.get_score(importance_type="total_gain").items()}
    assert forest.gains(4) == pytest.approx([gains.get(feature, 0) for feature in range(4)], rel=1e-4)


@seeded
@seeds
def test_the_listwise_loss_and_gradient_equal_autograd(seed):
    random = np.random.default_rng(seed)
    groups, hits, offsets = np.sort(random.integers(5, size=30)), random.random(30) < 0.3, random.random(30)
    scores = torch.tensor(random.normal(size=30), requires_grad=True)
    expected = sum(
        -(scores + torch.tensor(offsets))[own].log_softmax(0)[hits[own]].sum() / max(hits[own].sum(), 1) ** 0.5
        for own in (groups == group for group in np.unique(groups))
    )
    expected.backward()
    loss, gradient, _ = listwise.Listwise.of(groups, hits, offsets)(scores.detach().numpy())
    assert loss == pytest.approx(expected.item(), abs=1e-4)
    np.testing.assert_allclose(gradient, scores.grad, atol=1e-5)


def test_sampled_negatives_stand_for_all_the_candidates_of_queries_with_a_hit():
    rows = np.repeat(np.arange(400), 200)
    hits = (np.arange(len(rows)) % 200 == 150) & (rows % 2 == 0)
    kept, offsets = listwise.sample(rows, hits, 30, np.random.default_rng(0))
    assert hits[kept].sum() == hits.sum()
    assert set(rows[kept]) == set(rows[hits])
    assert np.exp(offsets).sum() == pytest.approx(200 * 200, rel=0.05)

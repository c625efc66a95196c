"""Exposure caps against a plain reference, and pair rules inside the engine's kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.ranking import caps
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.rules.pair_filter import CONTINUED, PairFilter
from tests.models.test_engine import assert_same, integers, plain_top, quick, randoms

sizes, lengths = st.integers(0, 12), st.integers(1, 5)


def random_rules(random, queries, pool):
    """Listed pairs, excluded rows, and two pair rules with some values missing; and what they allow."""
    named = random.random((queries, pool)) < 0.15
    points = [random.choice([0, 1, 2, np.nan], (size, 3)) for size in (queries, pool)]
    gaps = (points[0][:, None] - points[1][None]) ** 2
    allowed = ~named & ~(gaps[..., 0] > 1) & ~(gaps[..., 1] + gaps[..., 2] > 2)
    rows, columns = random.random(queries) < 0.1, random.random(pool) < 0.1
    pair_filter = PairFilter(Sparse(named.astype(np.float32)), *points, np.array([1, CONTINUED, 2]), rows, columns)
    return pair_filter, allowed & ~rows[:, None] & ~columns


def plain_capped(ranked, length, capacity, allowed, order):
    lists, capacity = [[] for _ in ranked.best], capacity.copy()

    def offer(row, column):
        if taken := capacity[column] and len(lists[row]) < length and allowed[row, column] and column not in lists[row]:
            lists[row].append(column)
            capacity[column] -= 1
        return taken

    for _, rank, row in sorted((-ranked.scores[r, k], k, r) for r, k in np.argwhere(ranked.best >= 0)):
        offer(row, ranked.best[row, rank])
    for size in range(length):
        for row in [row for row, own in enumerate(lists) if len(own) == size]:
            next((column for column in order if offer(row, column)), None)
    return [own + [-1] * (length - len(own)) for own in lists]


@quick
@given(randoms, sizes, st.integers(0, 150), lengths, st.sampled_from(["sparse", "dense", "one order"]))
def test_every_search_applies_pair_rules_before_the_cut(random, queries, pool, length, kind):
    left, right = integers(random, (queries, 4)), integers(random, (pool, 4))
    left, right = (np.abs(left[:, :1]) + 1, right[:, :1]) if kind == "one order" else (left, right)
    (pair_filter, allowed), scores = random_rules(random, queries, pool), left @ right.T
    np.testing.assert_array_equal(pair_filter.excludes(*np.indices(allowed.shape).reshape(2, -1)), ~allowed.ravel())
    scorer = DotScorer.dot(Sparse(left), Sparse(right)) if kind == "sparse" else DotScorer.dot(left, right)
    listable = allowed & (scores > 0) if kind == "sparse" else allowed
    assert_same(scorer.top(length, pair_filter), plain_top(scores, listable, length))


@quick
@given(randoms, sizes, sizes, lengths, lengths)
def test_places_go_by_score_and_then_to_the_shortest_lists(random, queries, pool, length, depth):
    pair_filter, allowed = random_rules(random, queries, pool)
    ranked, capacity = plain_top(integers(random, allowed.shape), allowed, depth), random.integers(0, 4, pool)
    order = random.permutation(pool)
    found = caps.capped(ranked, length, capacity, pair_filter, order)
    assert found.best.tolist() == plain_capped(ranked, length, capacity, allowed, order)


@quick
@given(randoms, sizes, sizes, lengths, st.integers(1, 6))
def test_a_list_is_short_only_if_all_that_it_could_hold_is_used_up(random, queries, pool, length, cap):
    pair_filter, allowed = random_rules(random, queries, pool)
    spare = DotScorer.dot(integers(random, (queries, 3)), integers(random, (pool, 3)))
    ranked = plain_top(integers(random, allowed.shape), allowed, 2)
    found = caps.capped(ranked, length, np.full(pool, cap), pair_filter, np.arange(pool), spare)
    held = found.best[:, :, None] == np.arange(pool)
    listed, uses = held.sum(axis=1), held.sum(axis=(0, 1))
    assert (listed <= allowed).all() and (uses <= cap).all()
    assert not (allowed & (listed == 0) & (uses < cap))[found.best[:, -1] < 0].any()
    assert (np.isfinite(found.scores) == (found.best >= 0)).all()
    assert (found.scores[:, 1:] <= found.scores[:, :-1]).all()


def test_a_user_goes_to_the_job_that_scores_them_highest():
    ranked = plain_top(np.array([[0.9, 0.5, 0.1], [0.8, 0.7, 0.2]]), np.ones((2, 3), bool), 3)
    found = caps.capped(ranked, 2, np.ones(3), PairFilter.nothing(2, 3), np.arange(3))
    assert_same(found, TopK(np.array([[0, -1], [1, 2]]), np.array([[0.9, -np.inf], [0.7, 0.2]])))


@pytest.mark.parametrize("length", [1, 3])
def test_what_is_left_is_matched_by_the_spare_product_and_not_by_the_order(length):
    spare = DotScorer.dot(np.array([[0, 1], [1, 0]]), np.eye(2))
    found = caps.capped(TopK.empty(2, 1), length, np.ones(2), PairFilter.nothing(2, 2), np.arange(2), spare)
    assert found.best[:, 0].tolist() == [1, 0]


def test_a_sample_of_the_queries_gets_its_share_of_the_room():
    random = np.random.default_rng(0)
    assert set(caps.share_of(5, 1, 1000, random)) == set(caps.share_of(5, 3, 1000, random)) == {5}
    assert caps.share_of(5, 0.25, 10_000, random).mean() == pytest.approx(1.25, abs=0.02)

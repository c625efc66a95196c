"""Exposure caps against a plain reference, and pair rules inside the engine's kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrec.models import caps
from jobrec.models.engine.lists import Lists
from jobrec.models.engine.product import Product
from jobrec.pipeline.arrays import Sparse
from jobrec.pipeline.rules import CONTINUED, Barred
from tests.models.test_engine import assert_same, integers, plain_top, quick, randoms

sizes, lengths = st.integers(0, 12), st.integers(1, 5)


def random_rules(random, targets, pool):
    """Named pairs, a rule on one coordinate and one on two, with some values missing; and what they allow."""
    named = random.random((targets, pool)) < 0.15
    points = [random.choice([0, 1, 2, np.nan], (size, 3)) for size in (targets, pool)]
    gaps = (points[0][:, None] - points[1][None]) ** 2
    allowed = ~named & ~(gaps[..., 0] > 1) & ~(gaps[..., 1] + gaps[..., 2] > 2)
    return Barred(Sparse(named.astype(np.float32)), *points, np.array([1, CONTINUED, 2])), allowed


def plain_capped(ranked, length, room, allowed, order):
    lists, room = [[] for _ in ranked.best], room.copy()

    def offer(row, column):
        if taken := room[column] and len(lists[row]) < length and allowed[row, column] and column not in lists[row]:
            lists[row].append(column)
            room[column] -= 1
        return taken

    for _, rank, row in sorted((-ranked.scores[r, k], k, r) for r, k in np.argwhere(ranked.best >= 0)):
        offer(row, ranked.best[row, rank])
    for size in range(length):
        for row in [row for row, own in enumerate(lists) if len(own) == size]:
            next((column for column in order if offer(row, column)), None)
    return [own + [-1] * (length - len(own)) for own in lists]


@quick
@given(randoms, sizes, st.integers(0, 150), lengths, st.sampled_from(["sparse", "dense", "one order"]))
def test_every_search_applies_pair_rules_before_the_cut(random, targets, pool, length, kind):
    left, right = integers(random, (targets, 4)), integers(random, (pool, 4))
    left, right = (np.abs(left[:, :1]) + 1, right[:, :1]) if kind == "one order" else (left, right)
    (barred, allowed), scores = random_rules(random, targets, pool), left @ right.T
    np.testing.assert_array_equal(barred.holds(*np.indices(allowed.shape).reshape(2, -1)), ~allowed.ravel())
    product = Product.dot(Sparse(left), Sparse(right)) if kind == "sparse" else Product.dot(left, right)
    listable = allowed & (scores > 0) if kind == "sparse" else allowed
    assert_same(product.top(length, barred), plain_top(scores, listable, length))


@quick
@given(randoms, sizes, sizes, lengths, lengths)
def test_places_go_by_score_and_then_to_the_shortest_lists(random, targets, pool, length, depth):
    barred, allowed = random_rules(random, targets, pool)
    ranked, room = plain_top(integers(random, allowed.shape), allowed, depth), random.integers(0, 4, pool)
    order = random.permutation(pool)
    found = caps.capped(ranked, length, room, barred, order)
    assert found.best.tolist() == plain_capped(ranked, length, room, allowed, order)


@quick
@given(randoms, sizes, sizes, lengths, st.integers(1, 6))
def test_a_list_is_short_only_if_all_that_it_could_hold_is_used_up(random, targets, pool, length, cap):
    barred, allowed = random_rules(random, targets, pool)
    spare = Product.dot(integers(random, (targets, 3)), integers(random, (pool, 3)))
    ranked = plain_top(integers(random, allowed.shape), allowed, 2)
    found = caps.capped(ranked, length, np.full(pool, cap), barred, np.arange(pool), spare)
    held = found.best[:, :, None] == np.arange(pool)
    listed, uses = held.sum(axis=1), held.sum(axis=(0, 1))
    assert (listed <= allowed).all() and (uses <= cap).all()
    assert not (allowed & (listed == 0) & (uses < cap))[found.best[:, -1] < 0].any()
    assert (np.isfinite(found.scores) == (found.best >= 0)).all()
    assert (found.scores[:, 1:] <= found.scores[:, :-1]).all()


def test_a_user_goes_to_the_job_that_scores_them_highest():
    ranked = plain_top(np.array([[0.9, 0.5, 0.1], [0.8, 0.7, 0.2]]), np.ones((2, 3), bool), 3)
    found = caps.capped(ranked, 2, np.ones(3), Barred.nothing(2, 3), np.arange(3))
    assert_same(found, Lists(np.array([[0, -1], [1, 2]]), np.array([[0.9, -np.inf], [0.7, 0.2]])))


@pytest.mark.parametrize("length", [1, 3])
def test_what_is_left_is_matched_by_the_spare_product_and_not_by_the_order(length):
    spare = Product.dot(np.array([[0, 1], [1, 0]]), np.eye(2))
    found = caps.capped(Lists.empty(2, 1), length, np.ones(2), Barred.nothing(2, 2), np.arange(2), spare)
    assert found.best[:, 0].tolist() == [1, 0]


def test_a_sample_of_the_targets_gets_its_share_of_the_room():
    random = np.random.default_rng(0)
    assert set(caps.share_of(5, 1, 1000, random)) == set(caps.share_of(5, 3, 1000, random)) == {5}
    assert caps.share_of(5, 0.25, 10_000, random).mean() == pytest.approx(1.25, abs=0.02)

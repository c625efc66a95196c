"""Each kernel against a plain reference. Small integers make sums exact and ties common."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.models import listwise
from jobrec.models.engine import scorer as scorers
from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.scorer import DotScorer, SparseScorer
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.jit import _borrowed_files
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.pair_filter import PairFilter

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
randoms = st.integers(0, 2**32).map(np.random.default_rng)
rows, columns, lengths = st.integers(0, 9), st.integers(0, 700), st.integers(1, 12)
shares = st.sampled_from([0.0, 0.3, 0.9, 1.0])


def integers(random, shape, density=0.5):
    return (random.integers(-2, 4, shape) * (random.random(shape) < density)).astype(np.float32)


def mask(allowed):
    return PairFilter.of(Sparse((~allowed).astype(np.float32)))


def plain_top(scores, allowed, length):
    lists = TopK.empty(len(scores), length)
    for row, line in enumerate(scores):
        best = sorted(np.flatnonzero(allowed[row]), key=lambda column: (-line[column], column))[:length]
        lists.best[row, : len(best)], lists.scores[row, : len(best)] = best, line[best]
    return lists


def assert_same(found, expected):
    np.testing.assert_array_equal(found.best, expected.best)
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-6)


def random_lists(random, queries, pool, length):
    return plain_top(integers(random, (queries, pool)), random.random((queries, pool)) < random.random(), length)


@quick
@given(randoms, rows, columns, lengths, shares)
def test_sparse_lists_hold_the_best_allowed_scores_above_zero(random, queries, pool, length, excluded):
    left, right = integers(random, (queries, 6)), integers(random, (pool, 6))
    allowed, prior = random.random((queries, pool)) >= excluded, random.choice([0.25, 0.5, 1], pool)
    with patch.object(scorers, "SPARSE_BLOCK", 4):
        found = DotScorer.dot(Sparse(left), Sparse(right)).weighted(prior).top(length, mask(allowed))
    scores = left @ right.T * prior
    assert_same(found, plain_top(scores, allowed & (scores > 0), length))


@quick
@given(randoms, rows, columns, lengths, st.sampled_from([0.0, 2.0]))
def test_the_shrunk_cosine_divides_by_the_norms_plus_the_shrinkage(random, queries, pool, length, shrink):
    left, right = integers(random, (queries, 6)), integers(random, (pool, 6))
    allowed, dots = random.random((queries, pool)) > 0.2, left @ right.T
    divisor = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1)) + np.float32(shrink)
    scores = np.divide(dots, divisor, out=np.zeros_like(dots), where=divisor > 0)
    scorer = SparseScorer.cosine(Sparse(left), Sparse(right), shrink)
    assert_same(scorer.top(length, mask(allowed)), plain_top(scores, allowed & (scores > 0), length))
    np.testing.assert_allclose(scorer.pairs(*np.indices(dots.shape, np.int32).reshape(2, -1)), scores.ravel(), 1e-6)


@quick
@given(randoms, rows, columns, lengths, shares, st.sampled_from([1, 4]))
def test_dense_lists_hold_the_best_allowed_scores(random, queries, pool, length, excluded, factors):
    left, right = integers(random, (queries, factors)), integers(random, (pool, factors))
    allowed = random.random((queries, pool)) >= excluded
    with patch.object(scorers, "DENSE_BLOCK", 7):
        found = DotScorer.dot(left, right).top(length, mask(allowed))
    assert_same(found, plain_top(left @ right.T, allowed, length))


@quick
@given(randoms, rows, columns, lengths, shares)
def test_one_order_for_every_target_gives_the_same_lists(random, queries, pool, length, excluded):
    left, right = random.integers(1, 5, (queries, 1)), integers(random, (pool, 1))
    allowed = random.random((queries, pool)) >= excluded
    assert_same(DotScorer.dot(left, right).top(length, mask(allowed)), plain_top(left @ right.T, allowed, length))


def test_odds_add_their_log_to_dense_scores():
    scorer = DotScorer.dot(np.array([[1, 1]]), np.array([[1, 1], [1, 0]])).with_odds(np.array([0.1, 1]))
    assert_same(scorer.top(2, PairFilter.nothing(1, 2)), TopK(np.array([[1, 0]]), np.array([[1, 2 + np.log(0.1)]])))


@quick
@given(randoms, st.sampled_from([0.02, 0.9]), st.sampled_from([0.02, 0.9]), st.integers(0, 40), st.booleans())
def test_pair_scores_are_the_entries_of_the_product(random, left_density, right_density, pairs, sparse):
    left, right = integers(random, (7, 80), left_density), integers(random, (9, 80), right_density)
    # Rows of very unequal length take the kernel's bisection path.
    left[0], right[0] = integers(random, 80, 0.02), integers(random, 80, 1)
    queries, pool = random.integers(7, size=pairs, dtype=np.int32), random.integers(9, size=pairs, dtype=np.int32)
    scorer = DotScorer.dot(Sparse(left), Sparse(right)) if sparse else DotScorer.dot(left, right)
    np.testing.assert_array_equal(scorer.pairs(queries, pool), (left @ right.T)[queries, pool])


@quick
@given(randoms, rows, st.integers(0, 20), lengths, shares)
def test_filling_appends_the_first_allowed_entries_that_a_list_lacks(random, queries, pool, length, excluded):
    allowed, order = random.random((queries, pool)) >= excluded, random.permutation(pool)
    short = plain_top(integers(random, allowed.shape), allowed & (random.random(allowed.shape) < 0.3), length)
    filled = short.filled(order, mask(allowed))
    for row in range(queries):
        own = [column for column in short.best[row] if column >= 0]
        expected = (own + [column for column in order if allowed[row, column] and column not in own])[:length]
        scores = list(short.scores[row, : len(own)])
        assert filled.best[row].tolist() == expected + [-1] * (length - len(expected))
        assert list(filled.scores[row, : len(expected)]) == scores + [min(scores, default=0)] * (
            len(expected) - len(own)
        )


@quick
@given(randoms, rows, columns, lengths, shares)
def test_lists_of_scored_pairs_keep_the_earlier_of_equals(random, queries, pool, length, missing):
    scores, present = integers(random, (queries, pool)), random.random((queries, pool)) >= missing
    assert_same(
        TopK.of_pairs(*np.nonzero(present), scores[present], queries, length), plain_top(scores, present, length)
    )


@quick
@given(randoms, rows, st.integers(0, 15), st.integers(1, 3), st.none() | st.integers(1, 5))
def test_a_union_has_each_pair_once_with_every_members_rank(random, queries, pool, models, limit):
    members, expected = [random_lists(random, queries, pool, 5) for _ in range(models)], []
    for row in range(queries):
        lists = [member.best[row].tolist() for member in members]
        for column in [*dict.fromkeys(own[rank] for rank in range(5) for own in lists if own[rank] >= 0)][:limit]:
            expected.append([row, column, *(own.index(column) + 1 if column in own else 0 for own in lists)])
    candidates = CandidateSet.of(members, limit)
    assert np.column_stack([candidates.rows, candidates.columns, candidates.ranks]).tolist() == expected


@quick
@given(randoms, st.integers(1, 30))
def test_the_listwise_loss_is_a_softmax_within_each_group(random, pairs):
    groups, hits = np.sort(random.integers(5, size=pairs)), random.random(pairs) < 0.4
    scores, offsets = random.normal(size=(2, pairs))
    expected, slopes = 0.0, np.zeros(pairs)
    for own in (groups == group for group in np.unique(groups)):
        probabilities = np.exp((scores + offsets)[own]) / np.exp((scores + offsets)[own]).sum()
        wanted = hits[own] / max(hits[own].sum(), 1) ** 0.5
        expected, slopes[own] = expected - wanted @ np.log(probabilities), wanted.sum() * probabilities - wanted
    loss, gradient, _ = listwise.Listwise.of(groups, hits, offsets)(scores)
    assert loss == pytest.approx(expected, abs=1e-4)
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


@pytest.mark.parametrize("form", [Sparse, np.asarray])
def test_lists_do_not_depend_on_threads(form):
    random = np.random.default_rng(0)
    left, right = (random.random((size, 8), np.float32) * (random.random((size, 8)) < 0.4) for size in (5000, 1100))
    scorer, excluded = DotScorer.dot(form(left), form(right)), mask(random.random((5000, 1100)) > 0.01)
    one, three = scorer.top(10, excluded, threads=1), scorer.top(10, excluded, threads=3)
    assert (one.best[-100:] >= 0).any()
    np.testing.assert_array_equal(one.best, three.best)
    np.testing.assert_array_equal(one.scores, three.scores)


@pytest.mark.parametrize("form", [Sparse, np.asarray])
def test_barring_the_best_two_of_ten_still_gives_three(form):
    jobs = np.column_stack([np.arange(10, 0, -1), np.zeros(10)]).astype(np.float32)
    excluded = PairFilter.of(from_pairs(np.array([0, 0]), np.array([0, 1]), (1, 10)))
    assert DotScorer.dot(form(np.ones((1, 2), np.float32)), form(jobs)).top(3, excluded).best.tolist() == [[2, 3, 4]]


def test_a_pair_at_69999_is_scored():
    last = np.array([69_999], np.int32)
    matrix = from_pairs(last, last, (70_000, 70_000))
    scorer = DotScorer.dot(matrix, matrix)
    assert scorer.top(1, PairFilter.nothing(*matrix.shape)).matrix(70_000).nonzero() == ([69_999], [69_999])
    assert scorer.pairs(last, last).tolist() == [1]
    assert (scorer.top(1, PairFilter.of(matrix)).best == -1).all()


@quick
@given(randoms, st.sampled_from([1, 7, 34]), st.sampled_from([1, 30, 300]), st.sampled_from([1e-12, 1, 1e12]))
def test_rounding_never_loses_a_dense_entry(random, factors, length, size):
    """Scores that differ by less than the 16-bit screen can see, factors of very unequal size, and an outlier."""
    left = random.normal(size=(8, factors)) * random.choice([0, 1e-3, 1], (8, factors))
    right = size * (random.normal(size=factors) + random.normal(size=(3000, factors)) * 10 ** random.uniform(-5, 0))
    right[random.integers(3000)] *= random.choice([1, 1000])
    scorer = DotScorer.dot(left, right).with_odds(random.choice([1, random.choice([0.5, 1])], 3000))
    scores = scorer.pairs(*np.indices((8, 3000), np.int32).reshape(2, -1)).reshape(8, 3000)
    np.testing.assert_allclose(scores, left @ right.T + scorer.bias, 1e-5, 1e-5 * np.abs(right).max())
    assert_same(scorer.top(length, PairFilter.nothing(8, 3000)), plain_top(scores, np.isfinite(scores), length))


@quick
@given(randoms, st.sampled_from([1, 30, 300]), st.sampled_from([0.02, 0.1, 0.5]), st.booleans())
def test_long_sparse_rows_give_the_same_lists_in_any_order_of_the_pool(random, length, density, rising):
    left, right = integers(random, (4, 30), 0.4), integers(random, (3000, 30), density)
    right = right[np.argsort(right @ left[0])] if rising else right
    scores, allowed = left @ right.T, random.random((4, 3000)) > 0.1
    found = DotScorer.dot(Sparse(left), Sparse(right)).top(length, mask(allowed))
    assert_same(found, plain_top(scores, allowed & (scores > 0), length))


@pytest.mark.parametrize(("form", "build"), [(Sparse, SparseScorer.cosine), (np.asarray, DotScorer.dot)])
def test_a_query_against_a_standing_pool_gets_its_list_of_the_batch(form, build):
    random = np.random.default_rng(0)
    left, right = (form(random.random((size, 12), np.float32)) for size in (9, 400))
    prior = random.random(400) + 0.1
    batch, no_queries = (build(queries, right).weighted(prior) for queries in (left, left[:0]))
    expected = batch.top(10, PairFilter.nothing(9, 400))
    for row in range(9):
        found = no_queries.indexed().with_queries_of(build(left[[row]], right[:0])).top(10, PairFilter.nothing(1, 400))
        np.testing.assert_array_equal(found.best[0], expected.best[row])
        np.testing.assert_array_equal(found.scores[0], expected.scores[row])


def test_a_compiled_kernel_is_keyed_by_the_files_that_its_pieces_import_too():
    assert {Path(file).stem for file in _borrowed_files(TopK.filled)} == {
        "selection",
        "jit",
        "intrinsics",
        "pair_filter",
    }


@pytest.mark.parametrize("form", [Sparse, np.asarray])
def test_shapes_that_do_not_fit_are_refused_before_a_kernel_runs(form):
    with pytest.raises(ValueError, match="columns"):
        DotScorer.dot(form(np.ones((2, 3), np.float32)), form(np.ones((5, 4), np.float32)))
    with pytest.raises(ValueError, match="filter"):
        DotScorer.dot(form(np.ones((2, 3), np.float32)), form(np.ones((5, 3), np.float32))).top(
            1, PairFilter.nothing(2, 9)
        )

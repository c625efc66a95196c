"""The retrieval kernels, against plain NumPy."""

import numpy as np
import pytest

from jobrec.models.live import shortlist
from jobrec.models.live.request import ANY_JOB, JobFilter
from tests.live.conftest import END, later, postings


@pytest.mark.parametrize("seed", range(5))
def test_best_is_a_stable_sort_of_the_allowed_jobs(live, seed):
    random = np.random.default_rng(seed)
    jobs, scores = random.permutation(80), random.integers(-1, 9, (80, 4)).astype(np.float32)
    rules = JobFilter.of(live._board, int(END.timestamp()), None, jobs[::7], random.random(80) < 0.8)
    counts, expected = np.array([5, 0, 200, 1]), []
    for column, count in zip(scores.T, counts, strict=True):
        order = np.argsort(-column, kind="stable")
        expected += jobs[order][(column[order] > 0) & rules.allows(jobs[order])][:count].tolist()
    assert shortlist.best(jobs, scores, rules, counts).tolist() == expected


def test_the_dense_column_is_the_odds_times_the_prior():
    random = np.random.default_rng(0)
    vectors, scores = random.normal(size=(50, 6)).astype(np.float32), random.random((37, 2), np.float32)
    jobs, prior = random.permutation(50)[:37], random.random(37, np.float32)
    odds = np.exp(vectors[jobs] @ vectors[0])
    found = shortlist._with_vectors(jobs, scores, prior, vectors, vectors[0])
    np.testing.assert_allclose(found, np.column_stack([scores, odds / odds.max() * prior]), rtol=1e-4)


def test_a_search_sums_the_terms_of_open_jobs_only(live):
    live.add_postings(
        postings(("a", "Falconer", "Zell", 1), ("b", "Falconer", "Ashby", 2), ("c", "Falconer", "Zell", 9))
    )
    board = live._board
    tokens = board.jobs.tokens.row(board.jobs.ids.row("a"))
    terms = board.lexicon.term_of["items"][tokens[~board.lexicon.is_fragment[tokens]]]
    rules = JobFilter.of(board, int(later(5).timestamp()), None, np.zeros(0, np.int64), ANY_JOB)
    jobs, sums = shortlist.search(board, terms, np.ones((2, 1), np.float32), rules)
    rarest = np.log(81) + 1
    assert dict(zip(board.jobs.ids.names(jobs), sums[:, 0], strict=True)) == pytest.approx(
        {"a": 2 * rarest, "b": rarest}
    )

"""The prior recovers the rates that a log was drawn with."""

import numpy as np
import pytest

from jobrec.models.recommenders import priors
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Sparse
from tests.folds import fold_of_clicks

WEEK, NOW, ROWS = 7 * DAY, 140 * DAY, 3000


def fold_of(user, job, time, posted):
    no_tokens = Sparse((ROWS, 0), dtype=np.float32)
    return fold_of_clicks(user, job, time, no_tokens, no_tokens, posted, NOW)


@pytest.fixture(scope="module")
def fold():
    """Postings draw people for about ten days. Even rows of either side have five times the events of odd ones."""
    random, weight = np.random.default_rng(0), np.tile([5, 1], ROWS // 2) / (3 * ROWS)
    posted, (user, job) = random.integers(NOW, size=ROWS), random.choice(ROWS, (2, 60_000), p=weight)
    time = posted[job] + random.exponential(10 * DAY, len(job)).astype(int)
    return fold_of(user[time < NOW], job[time < NOW], time[time < NOW], posted.astype(float))


def rates(fold, direction):
    return priors.rates(priors.fit(fold, direction), fold.sides(direction)[1], NOW, WEEK)


def test_postings_count_by_their_age_and_by_what_they_have_drawn(fold):
    age, found = fold.jobs.age_days(), rates(fold, "jobs")
    true = np.tile([5, 1], ROWS // 2) * np.exp(-age / 10)
    judged = (age > 3) & (age < 40)
    assert np.corrcoef(np.log(true[judged]), np.log(found[judged]))[0, 1] > 0.9


def test_users_count_by_their_activity(fold):
    found = rates(fold, "push")
    assert 3.5 < found[::2].mean() / found[1::2].mean() < 5.5


@pytest.mark.parametrize("direction", ["jobs", "push"])
def test_a_log_of_one_event_favours_the_row_that_has_it(direction):
    found = rates(fold_of(np.array([7]), np.array([7]), np.array([NOW - 1]), np.zeros(ROWS)), direction)
    assert found.argmax() == 7
    assert np.isfinite(np.log(found)).all()

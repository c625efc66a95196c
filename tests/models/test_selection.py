"""Which models are published, and what event weights change."""

import numpy as np
import pytest

from jobrec.models.listwise import Listwise
from jobrec.models.ranking.fits import EnsembleFit, Fits, RankerFit
from jobrec.models.ranking.model_selection import select
from jobrec.models.recommenders import priors
from jobrec.models.recommenders.fm.batches import Periods
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.names import Event
from jobrec.pipeline.settings.loading import combine, preset
from tests.worlds import EVENTS, build, csv, day

WEIGHTS = np.array(combine([preset("default")]).event_weights.by_type)


def selected(returning, **ndcg):
    """Each model has a mean nDCG for 300 new users, and one for the returning ones."""
    is_returning, noise = np.arange(300 + returning) >= 300, np.random.default_rng(0)
    scores = {name: np.take(own, is_returning) + noise.normal(0, 0.1, len(is_returning)) for name, own in ndcg.items()}
    ranker, personal = (
        RankerFit(None, None, scores.pop(name), []) if name in ndcg else None for name in ("ranker", "personal")
    )
    found = select(Fits(EnsembleFit({}, {}, scores, is_returning), ranker, personal), [], wanted_ranker=True)
    return found.model, found.returning and found.returning.model


def test_returning_users_are_judged_apart():
    assert selected(40, ranker=(0.5, 0.1), stack=(0.3, 0.4)) == ("ranker", "stack")
    assert selected(40, ranker=(0.5, 0.5), stack=(0.3, 0.4)) == ("ranker", None)


def test_the_personal_ranker_is_kept_unless_enough_lists_show_a_better_model():
    assert selected(0, ranker=(0.5, 0.5), personal=(0, 0.1)) == ("ranker", "personal")
    assert selected(5, ranker=(0.5, 0.5), personal=(0, 0.1)) == ("ranker", "personal")
    assert selected(40, ranker=(0.5, 0.5), personal=(0, 0.1)) == ("ranker", None)


def test_ndcg_counts_each_pair_by_its_heaviest_event():
    kinds = np.array([Event.click, Event.apply, Event.click, Event.delete])
    gains = metrics.gains(metrics.outcomes(np.zeros(4), np.array([0, 0, 1, 2]), kinds, (2, 3)), WEIGHTS)
    assert gains.toarray().tolist() == [[4, 1, 0], [0, 0, 0]]
    second = 1 / np.log2(3)
    found = metrics.graded_ndcg(np.array([[1, 0, -1], [0, 1, 2]]), gains)
    np.testing.assert_allclose(found, [(1 + 4 * second) / (4 + second), 0])


def test_the_rankers_loss_pulls_by_the_gains_whatever_their_unit():
    for unit in (1, 100):
        loss = Listwise.of(np.zeros(3), unit * np.array([4.0, 1, 0]), np.zeros(3))
        np.testing.assert_allclose(loss.wanted, np.array([1.6, 0.4, 0]) / np.sqrt(2), rtol=1e-6)


@pytest.mark.parametrize(("weights", "expected"), [({}, {"a": 4 / 3, "b": 2 / 3}), ({"click": 0}, {"a": 1})])
def test_the_fm_weighs_its_pairs(weights, expected):
    events = [("u", "a", "apply", day(1)), ("u", "a", "click", day(2)), ("u", "b", "click", day(2))]
    tables = {"users": csv("user_id", "u"), "items": csv("item_id", "ab"), "interactions": csv(EVENTS, events)}
    world = build(tables, event_weights=weights)
    fold = world.fold()
    periods = Periods(fold, {"jobs": priors.fit(fold, "jobs")}, world.dataset.closes, 0)
    (pairs,) = periods.pairs(periods.times >= 0, periods.starts(fold.cutoff))
    jobs = np.take(world.items, pairs.rows[pairs.positives])
    assert dict(zip(jobs, pairs.weights, strict=True)) == pytest.approx(expected)


def test_some_event_must_count():
    with pytest.raises(InputError, match="at least one weight"):
        combine([preset("default"), {"event_weights": dict.fromkeys(["click", "bookmark", "apply", "recruiter"], 0)}])

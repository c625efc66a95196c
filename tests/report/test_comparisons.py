import numpy as np
import pytest

from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.names import Event
from jobrec.pipeline.report import comparisons


def test_bootstrap_is_paired() -> None:
    baseline = np.random.default_rng(0).exponential(100, 500)
    lift = comparisons.lift(1.25 * baseline, baseline, seed=0)
    assert lift is not None and lift.share is not None
    assert (lift.share.low, lift.share.value, lift.share.high) == pytest.approx((0.25, 0.25, 0.25))


def test_interval_is_as_wide_as_the_standard_error_says() -> None:
    gains = np.random.default_rng(1).normal(1, 5, 2000)
    lift = comparisons.lift(10 + gains, np.full(2000, 10), seed=0)
    margin = 1.96 * gains.std() * np.sqrt(2000)
    assert lift is not None and lift == comparisons.lift(10 + gains, np.full(2000, 10), seed=0)
    assert lift.points.value == pytest.approx(gains.sum())
    assert (gains.sum() - lift.points.low, lift.points.high - gains.sum()) == pytest.approx((margin, margin), rel=0.1)


@pytest.mark.parametrize("baseline", [[0, 0, 0], [-10, -10, 5], [0, 0, 26]])
def test_no_percentage_of_a_baseline_that_may_not_be_positive(baseline: list[int]) -> None:
    lift = comparisons.lift(np.full(3, 30), np.array(baseline), seed=0)
    assert lift is not None and lift.share is None and lift.points.value == 90 - sum(baseline)


@pytest.mark.parametrize("targets", [0, 1])
def test_no_lift_from_too_few_targets(targets: int) -> None:
    assert comparisons.lift(np.ones(targets), np.ones(targets), seed=0) is None


def test_exposure_from_even_to_one_entry() -> None:
    even = comparisons.exposure(np.arange(100).reshape(20, 5), 100)
    single = comparisons.exposure(np.tile([7, -1], (20, 1)), 100)
    assert even is not None and (even.gini, even.top_share) == pytest.approx((0, 0.01))
    assert single is not None and (single.gini, single.top_share) == pytest.approx((0.99, 1))
    assert comparisons.exposure(np.full((3, 5), -1), 100) is None


def test_recall_by_group_ignores_deletes() -> None:
    kinds = np.array([Event.click, Event.click, Event.delete, Event.apply])
    truth = metrics.outcomes(np.array([0, 0, 1, 1]), np.array([0, 2, 0, 2]), kinds, (2, 3))
    groups = comparisons.job_groups(np.array([0, 0, 4]))
    segments = comparisons.pool_segments(groups, {"model": np.array([[0, 1], [0, 2]])}, truth)
    assert [(s.name, s.size, s.values["model"]) for s in segments] == [
        ("Jobs with no events", 1, 1),
        ("Jobs with events", 2, 0.5),
    ]

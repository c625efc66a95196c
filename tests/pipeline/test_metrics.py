import numpy as np
import pytest

from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.names import Event

THIRTY = range(1, 31)
# Users A to F of the 2017 worked example.
PREMIUM = np.array([True, False, False, True, False, True])
REACTIONS = ["click bookmark", "delete", "click delete", "recruiter", "impression", "delete"]


def truth_of(events, shape):
    rows, columns, kinds = zip(*events, strict=True)
    return metrics.outcomes(np.array(rows), np.array(columns), np.array([Event[kind] for kind in kinds]), shape)


def figures(lists, events, pool=100):
    lists = np.array(lists)
    each = metrics.per_query(lists, truth_of(events, (len(lists), pool)), np.zeros(pool, bool), np.zeros(len(lists)))
    return metrics.summarise(each, lists, pool)


@pytest.mark.parametrize(
    ("listed", "relevant", "points"),
    [
        ([1], [1], 57.1667),
        (THIRTY, [3], 47.1667),
        (THIRTY, [5], 42.1667),
        (THIRTY, [20], 40.5),
        (THIRTY, [21], 40),
        (range(1, 32), [31], 0),
        (range(1, 6), [2, 5, 99], 52.6667),
        (THIRTY, [1, 4, 6, 20, 30, 98, 99], 61.2857),
        (THIRTY, THIRTY, 100),
        (THIRTY, range(1, 41), 95),
        ([1, 1, 1, 1], [1], 57.1667),
    ],
)
def test_the_2016_score(listed, relevant, points):
    assert figures([listed], [(0, job, "click") for job in relevant])["score_2016"] == pytest.approx(points, abs=1e-4)


@pytest.mark.parametrize(
    ("pushed", "paid", "points"),
    [
        ("ABCDEF", True, 73),
        ("ABCDEF", False, 48),
        ("BF", True, -30),
        ("BF", False, -30),
        ("BCF", False, -4),
        ("C", False, 26),
        ("C", True, 51),
        ("CC", False, 26),
        ("", True, 0),
    ],
)
def test_the_2017_score(pushed, paid, points):
    truth = truth_of([(0, user, kind) for user, kinds in enumerate(REACTIONS) for kind in kinds.split()], (1, 6))
    lists = np.array([["ABCDEF".index(user) for user in pushed] + [-1]])
    assert metrics.per_query(lists, truth, PREMIUM, np.array([paid]))["score_2017"].tolist() == [points]


def test_a_bookmark_and_a_reply_earn_their_points_once():
    assert figures([[0]], [(0, 0, "bookmark"), (0, 0, "apply")])["score_2017"] == 5 + 25


def test_only_the_first_hundred_users_earn_points():
    assert figures([range(101)], [(0, 100, "click")], pool=101)["score_2017"] == 0


def test_ranking_metrics_of_one_list():
    found = figures([[7, 1, 8, 2]], [(0, 1, "click"), (0, 2, "apply"), (0, 3, "recruiter"), (0, 7, "delete")])
    ndcg = (1 / np.log2(3) + 1 / np.log2(5)) / (1 + 1 / np.log2(3) + 1 / 2)
    expected = {"precision": 1 / 2, "recall": 2 / 3, "ndcg": ndcg, "map": (1 / 2 + 2 / 4) / 3, "coverage": 4 / 100}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_target_with_no_list_stays_in_every_mean():
    found = figures([[1], [-1]], [(0, 1, "click"), (1, 99, "click")])
    assert [found[name] for name in ("recall", "precision", "ndcg", "map")] == [0.5] * 4


def test_an_event_listed_twice_changes_nothing():
    events = [(0, 1, "click"), (0, 5, "click"), (0, 2, "delete")]
    assert figures([[1, 2, 3]], events * 2) == figures([[1, 2, 3]], events)


def test_a_pair_at_69999_is_a_hit():
    lists = np.full((70_000, 1), 69_999, np.int32)
    hits = metrics.listed_hits(lists, truth_of([(69_999, 69_999, "click")], (70_000, 70_000)))
    assert np.flatnonzero(hits).tolist() == [69_999]

import numpy as np
import pytest

from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import stack, votes
from jobrec.models.ensembles.fitting import fit_ensembles
from jobrec.models.ensembles.wiring import wiring
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.names import Event
from jobrec.pipeline.settings.loading import combine


def lists_of(*rows, depth=8):
    lists = TopK.empty(len(rows), depth)
    for number, row in enumerate(rows):
        lists.best[number, : len(row)], lists.scores[number, : len(row)] = row, -np.arange(len(row))
    return lists


def combined(kind, a, b, weights=(1, 1), decays=(0, 0), min_entries=1):
    """One target's entries, best first, with their scores."""
    node = stack.Node(kind, ["a", "b"], np.array(weights), np.array(decays), min_entries)
    lists = node.combine({"a": lists_of(a), "b": lists_of(b)})
    return {int(column): score for column, score in zip(lists.best[0], lists.scores[0], strict=True) if column >= 0}


def clicks(columns, pool):
    return metrics.outcomes(np.arange(len(columns)), columns, np.full(len(columns), Event.click), (len(columns), pool))


def settings_of(**ensembles):
    return combine([{"use": ["popular", "newest"], "ensembles": ensembles}])


def test_the_linear_ensembles_worked_example():
    red, pink, yellow, blue, green, orange, purple = range(7)
    found = combined("linear", [red, pink, yellow, blue], [green, orange, purple, red], (2, 2), (0.001, 0.0015))
    expected = {red: 3.993, green: 1.9985, pink: 1.998, orange: 1.997, yellow: 1.997, blue: 1.996, purple: 1.9955}
    assert found == pytest.approx(expected, abs=1e-6)
    assert list(found) == list(expected)


def test_the_evaluation_score_ensembles_worked_example():
    found = combined("evaluation_score", [3, 2, 1, 0], [7, 6, 5, 4], (200_000 / 1_000_000, 200_000 / 800_000))
    assert list(found) == [7, 6, 3, 2, 5, 4, 1, 0], "within a band, the better rank wins"
    assert list(found.values()) == pytest.approx([9.4575, 9.4575, 7.566, 7.566, 6.9575, 6.9575, 5.566, 5.566])


def test_a_ranks_worth_is_the_2016_score_of_one_hit_among_thirty():
    worth = votes.evaluation_score(np.arange(32)[:, None], np.ones(1))
    assert worth.tolist() == pytest.approx([0] + [37.83] * 2 + [27.83] * 2 + [22.83] * 2 + [21.17] * 14 + [20.67] * 11)
    assert worth[1:31] == pytest.approx(metrics.score_2016(np.eye(30, dtype=bool), np.full(30, 30)), abs=0.005)


def test_an_evaluation_score_weight_is_the_members_points_per_listed_entry():
    lists = {"popular": lists_of([0, 1, 2, 3]), "newest": lists_of([1, 2, 0])}
    node = fit_ensembles(settings_of(both={"kind": "evaluation_score"}), lists, clicks(np.array([0]), 4))["both"]
    assert node.weights == pytest.approx([57.1667 / 4, 47.1667 / 3], abs=1e-4)


def test_switching_takes_the_first_member_with_enough_entries():
    assert list(combined("switching", [0, 1], [2, 3, 4], min_entries=2)) == [0, 1]
    assert list(combined("switching", [0, 1], [2, 3, 4], min_entries=3)) == [2, 3, 4]


def test_mixed_lists_take_turns():
    assert list(combined("mixed", [0, 1, 2], [3, 0, 4])) == [0, 3, 1, 2, 4]


def test_a_cascade_reorders_the_first_members_entries_only():
    assert list(combined("cascade", [0, 1, 2, 3], [7, 2, 1])) == [2, 1, 0, 3]


@pytest.fixture
def good_and_bad():
    """`newest` puts each target's true entry first, and `popular` is random."""
    random = np.random.default_rng(0)
    good, bad = ([random.permutation(20)[:8] for _ in range(200)] for _ in range(2))
    return {"popular": lists_of(*bad), "newest": lists_of(*good)}, np.array(good)[:, 0]


@pytest.mark.parametrize("kind", ["linear", "evaluation_score", "weighted"])
def test_fitted_weights_favour_the_better_member(kind, good_and_bad):
    lists, true = good_and_bad
    nodes = fit_ensembles(settings_of(both={"kind": kind}), lists, clicks(true, 20))
    assert nodes["both"].weights[1] > 2 * nodes["both"].weights[0]
    assert (stack.apply(nodes, lists)["both"].best[:, :4] == true[:, None]).any(axis=1).mean() > 0.9


@pytest.mark.parametrize("kind", ["linear", "evaluation_score", "weighted"])
def test_a_fixed_weight_is_kept(kind, good_and_bad):
    lists, true = good_and_bad
    nodes = fit_ensembles(settings_of(both={"kind": kind, "weights": {"popular": 7}}), lists, clicks(true, 20))
    assert nodes["both"].weights[0] == 7


@pytest.mark.parametrize("kind", ["linear", "evaluation_score", "weighted"])
def test_without_tune_queries_the_members_weigh_the_same(kind):
    lists = {"popular": lists_of(), "newest": lists_of()}
    first, second = fit_ensembles(settings_of(both={"kind": kind}), lists, clicks(np.zeros(0, int), 5))["both"].weights
    assert first == second > 0


def test_ensembles_nest_and_absent_members_are_left_out(good_and_bad):
    lists, true = good_and_bad
    settings = settings_of(
        top={"members": ["low", "none"]}, low={"members": ["newest", "fm"]}, none={"members": ["fm"]}
    )
    made = stack.apply(fit_ensembles(settings, lists, clicks(true, 20)), lists)
    assert list(made) == ["low", "top"]
    np.testing.assert_array_equal(made["top"].best, lists["newest"].best)


@pytest.mark.parametrize(
    ("ensembles", "message"),
    [
        ({"a": {"members": ["b"]}, "b": {"members": ["a"]}}, "cycle: a -> b -> a"),
        ({"a": {"members": ["populr"]}}, "unknown member populr. Did you mean popular"),
        ({"a": {"weights": {"fm": 1}}}, "a weight for fm, which is not a member"),
        ({"final": {}}, "final is taken"),
        ({"popular": {}}, "popular is taken"),
    ],
)
def test_bad_wiring_is_named(ensembles, message):
    with pytest.raises(InputError, match=message):
        wiring(settings_of(**ensembles))

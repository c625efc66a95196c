"""The FM classifier and the thesis's table."""

import copy
import itertools

import numpy as np
import pytest
import torch

from jobrec.models.thesis import classification
from jobrec.models.thesis.classifier import Classifier
from jobrec.models.thesis.table import labelled
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.settings.models import ClassifierSettings
from tests.worlds import EVENTS, build, csv, day

CPU = torch.device("cpu")
USERS, JOBS = 20, 30


def world(negative="delete", **tables):
    """Users keep the jobs of their own colour, which no model without pairwise terms can learn."""
    pairs = np.random.default_rng(0).permutation(list(itertools.product(range(USERS), range(JOBS))))
    events = [(f"u{u}", f"j{j}", negative if (u + j) % 2 else "click", day(n / 20)) for n, (u, j) in enumerate(pairs)]
    return build(
        {
            "users": csv("user_id,colour", [(f"u{n}", ("red", "blue")[n % 2]) for n in range(USERS)]),
            "items": csv("item_id,colour", [(f"j{n}", ("red", "blue")[n % 2]) for n in range(JOBS)]),
            "interactions": csv(EVENTS, events),
        }
        | tables
    )


def table_of(made, **settings):
    return labelled(made.dataset, ClassifierSettings(**settings))


def test_loss_and_gradient_match_the_formula_under_autograd():
    random = np.random.default_rng(0)
    x = torch.tensor(random.random((12, 7)) * (random.random((12, 7)) < 0.5), dtype=torch.float32)
    labels = torch.tensor(random.integers(2, size=12), dtype=torch.float32)
    fm = Classifier(7, ClassifierSettings(initial_deviation=0.5), CPU)
    fm.tower.weights[:, -1], fm.bias[0] = torch.linspace(-1, 1, 7), 0.3
    weights, bias = fm.tower.weights.clone().requires_grad_(), fm.bias.clone().requires_grad_()
    pairs = sum(weights[i, :-1] @ weights[j, :-1] * x[:, i] * x[:, j] for i, j in itertools.combinations(range(7), 2))
    loss = torch.nn.functional.binary_cross_entropy_with_logits(bias + x @ weights[:, -1] + pairs, labels)
    loss.backward()
    torch.testing.assert_close(fm.backward(fm.forward(Sparse(x.numpy())), labels), loss.detach())
    torch.testing.assert_close(fm.tower.weights.grad, weights.grad)
    torch.testing.assert_close(fm.bias.grad, bias.grad)


@pytest.mark.parametrize("factors", [3, 19])
def test_adagrad_steps_row_by_row_along_autograds_gradient(factors):
    random = np.random.default_rng(0)
    x, labels = (random.random((20, 7)) * (random.random((20, 7)) < 0.5)).astype("f4"), random.integers(2, size=20)
    settings = ClassifierSettings(
        optimizer="adagrad", factors=factors, initial_deviation=0.3, learning_rate=0.2, l2=0.1
    )
    fm = Classifier(7, settings, CPU)
    weights, squares, total = fm.tower.weights.clone().requires_grad_(), torch.ones(7), 0
    order, mean_loss = copy.deepcopy(fm.random).permutation(20), next(fm.epochs(Sparse(x), labels))
    for row, label in zip(torch.tensor(x[order]), torch.tensor(labels[order]).float(), strict=True):
        terms = weights[:, :-1] * row[:, None]
        logit = fm.bias[0] + row @ weights[:, -1] + (terms @ terms.T).triu(1).sum()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logit, label)
        (gradient,) = torch.autograd.grad(loss + 0.1 / 2 * weights[row > 0, :-1].square().sum(), weights)
        squares, total = squares + gradient[:, -1] ** 2, total + loss.item()
        weights.data -= 0.2 * gradient / squares.sqrt()[:, None]
    torch.testing.assert_close(fm.tower.weights, weights.data)
    assert mean_loss == pytest.approx(total / 20, rel=1e-5)


def test_a_huge_learning_rate_is_a_clear_failure():
    table = table_of(world())
    fm = Classifier(table.x.shape[1], ClassifierSettings(optimizer="adagrad", learning_rate=1e30), CPU)
    with pytest.raises(InputError, match="diverged"):
        fm.fit(table.x, table.labels)


def test_it_learns_an_interaction_and_lists_by_the_same_scores():
    made = world()
    table, settings = table_of(made), ClassifierSettings(batch=128, epochs=15)
    train, test = table.splits(0.2, 42)["random"]
    fm = Classifier(table.x.shape[1], settings, CPU)
    losses = fm.fit(table.x[train], table.labels[train])
    assert losses[0] == pytest.approx(np.log(2), abs=0.01)
    assert classification.scores(table.labels[test], fm.probabilities(table.x[test]))["accuracy"] == 1
    users, jobs = np.arange(USERS, dtype=np.int32), np.arange(USERS, dtype=np.int32)[::-1].copy()
    odds = fm.scorer(table.profiles["user"], table.profiles["job"]).pairs(users, jobs)
    whole = fm.probabilities(table.profiles["user"][users] + table.profiles["job"][jobs])
    assert 1 / (1 + np.exp(-odds)) == pytest.approx(whole, abs=1e-5)


def test_a_row_is_two_ids_and_two_profiles():
    table = table_of(world())
    assert table.x.shape == (USERS * JOBS, USERS + JOBS + 4)
    assert (table.x.sum(axis=1) == 4).all()
    assert (table.x.multiply(table.profiles["user"][table.users]).sum(axis=1) == 2).all()
    assert table.labels.mean() == 0.5


def test_splits_are_80_20_and_the_one_by_time_holds_out_the_end():
    made = world()
    table = table_of(made)
    splits = table.splits(0.2, 42)
    for train, test in splits.values():
        assert (len(train), len(test), len(np.union1d(train, test))) == (480, 120, 600)
    latest = made.dataset.by_user.since(day(480 / 20)).sizes
    assert (np.bincount(table.users[splits["time"][1]], minlength=USERS) == latest).all()


def test_the_table_keeps_queries_and_is_capped_by_whole_users():
    made = world(target_users=csv("user_id", ["u1", "u2", "u3"]))
    assert {made.users[user] for user in table_of(made, min_target_rows=90).users} == {"u1", "u2", "u3"}
    widened = table_of(made, min_target_rows=91)
    assert (len(widened.labels), widened.targets_only) == (USERS * JOBS, False)
    capped = table_of(made, targets_only=False, max_rows=5 * JOBS)
    assert np.unique(capped.users, return_counts=True)[1].tolist() == [JOBS] * 5


def test_unusable_input_is_explained():
    with pytest.raises(InputError, match="no deletes"):
        table_of(world(negative="bookmark"))
    with pytest.raises(InputError, match="Did you mean colour"):
        table_of(world(), job_fields=["color"])
    with pytest.raises(InputError, match="too few"):
        table_of(world(), max_rows=10).splits(0.1, 42)


def test_metrics_of_a_small_example():
    labels, probabilities = np.array([0, 0, 1, 1, 1]), np.array([0.1, 0.6, 0.4, 0.7, 0.9])
    scores, curves = classification.scores(labels, probabilities), classification.curves(labels, probabilities)
    assert curves["confusion"] == [[1, 1], [1, 2]]
    assert [scores[name] for name in ("accuracy", "auc", "f1_macro")] == pytest.approx([3 / 5, 5 / 6, 7 / 12])
    assert [axis[-1] for axis in curves["roc"]] == [1, 1]


def test_constant_scores_have_an_auc_of_one_half():
    assert classification.scores(np.array([0, 0, 0, 1, 1]), np.full(5, 0.7))["auc"] == 0.5

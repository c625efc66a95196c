"""Each recommender's formula, on a log small enough to work out by hand."""

from dataclasses import replace
from math import log, sqrt

import numpy as np
import pytest

from jobrec.models import registry
from jobrec.models.recommenders import priors
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.loading import combine
from jobrec.pipeline.settings.models import ModelSettings
from tests.worlds import EVENTS, build, csv, day, fitted, generated, pool_of, retrieve


@pytest.fixture(scope="module")
def world():
    jobs = [("a", "sql", day(-3)), ("b", "sql|go", day(-2)), ("c", "go", day(-1)), ("d", "cad", day(0))]
    clicks = [("ann", "a", 1), ("bob", "a", 2), ("bob", "b", 3), ("cy", "b", 4), ("cy", "c", 5), ("di", "b", 6)]
    events = [(user, job, "click", day(when)) for user, job, when in clicks] + [("di", "c", "delete", day(6))]
    tables = {
        "users": csv("user_id,skills", [("ann", "go|cobol"), ("bob", "cobol"), ("cy", "cad"), ("di", "")]),
        "items": csv("item_id,skills,created_at", jobs),
        "interactions": csv(EVENTS, events),
    }
    world = build(tables, features={"users": {"skills": "list"}, "items": {"skills": "list"}})
    features = world.dataset.features  # The examples are worked in whole words.
    features |= {side: replace(own, fragments=None) for side, own in features.items()}
    return world


def model_of(kind, **settings):
    return registry.class_of(kind)(ModelSettings(prior=0, **settings))


def listed(world, kind, user, **settings):
    model, fold, eval_set = model_of(kind, **settings), world.fold(), world.eval_set()
    lists = retrieve(fitted(model, fold), "jobs", eval_set, 4).lists
    row = world.users.index(user)
    return {
        world.items[eval_set.pool[at]]: s for at, s in zip(lists.best[row], lists.scores[row], strict=True) if at >= 0
    }


# The ratings: log(all interactions / the job's), and the IDF of a skill that two of the four jobs have.
A, B, IDF = log(6 / 2), log(6 / 3), log(5 / 2)


def test_popular_and_newest(world):
    assert list(listed(world, "popular", "ann")) == ["b", "a", "c", "d"]
    assert list(listed(world, "newest", "ann")) == ["d", "c", "b", "a"]


def test_past_interactions_fade_with_age(world):
    assert listed(world, "past_interactions", "cy", half_life_days=1) == pytest.approx({"c": 0.5, "b": 0.25}, 1e-4)


def test_user_knn_weighs_neighbours_ratings_by_the_shrunk_cosine(world):
    bob = A * A / (A * sqrt(A * A + B * B) + 2)
    assert listed(world, "user_knn", "ann", shrink=2) == pytest.approx({"a": bob * A, "b": bob * B})


def test_item_knn_weighs_the_users_ratings_by_the_shrunk_cosine(world):
    similarity = A * B / (sqrt(2) * A * sqrt(3) * B + 2)
    assert listed(world, "item_knn", "ann", shrink=2) == pytest.approx({"b": A * similarity})


def test_concept_profile_is_the_shrunk_cosine_of_tf_idf_rows(world):
    # Every user has met sql, so it says nothing; three of four have met go, which half of Bob's jobs carry.
    go = 0.5 * log(4 / 3)
    expected = {"c": go * IDF / (go * IDF + 1), "b": go * IDF / (go * IDF * sqrt(2) + 1)}
    assert listed(world, "concept_profile", "bob", shrink=1) == pytest.approx(expected)


def test_concept_items_subtracts_deleted_jobs(world):
    assert listed(world, "concept_items", "di") == pytest.approx({"a": sqrt(0.5), "b": 1 - sqrt(0.5)})


def test_profile_match_ignores_an_unknown_skill_and_scores_the_known_one(world):
    assert listed(world, "profile_match", "ann") == pytest.approx({"c": 1, "b": sqrt(0.5)})
    assert listed(world, "profile_match", "bob") == {}


def test_a_model_says_what_input_it_lacks(world):
    assert model_of("past_impressions").missing_input(world.fold()) == "no impressions"
    assert model_of("item_knn", jobs_from="impressions").missing_input(world.fold()) == "no impressions"
    assert model_of("item_knn").missing_input(world.fold()) is None


def test_the_priors_favour_young_postings_and_recent_users():
    world = generated()
    fold = world.fold()
    for direction, days in (("jobs", fold.jobs.age_days()), ("push", fold.users.events.days_since())):
        rates = priors.rates(
            world.prior_weights("final", direction), fold.sides(direction)[1], fold.cutoff, fold.horizon
        )
        assert np.isfinite(np.log(rates)).all()
        assert rates[days < 7].mean() > 2 * rates[days > 60].mean()


def test_an_unknown_kind_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean item_knn"):
        registry.kind_of(combine([{"models": {"mine": {"kind": "itemknn"}}}]), "mine")


def test_the_prior_multiplies_a_dense_score_that_is_not_log_odds(world):
    fold, eval_set = world.fold(), world.eval_set()
    plain, weighted = (
        retrieve(fitted(registry.class_of("popular")(ModelSettings(prior=power)), fold), "jobs", eval_set, 4)
        for power in (0, 1)
    )
    rows, columns = weighted.lists.entries()
    expected = plain.scorer.pairs(rows, columns) * pool_of(fold, "jobs", eval_set.pool).prior[columns]
    np.testing.assert_allclose(weighted.lists.scores[weighted.lists.best >= 0], expected, rtol=1e-5)

"""Learned vectors stay with their features when a later export numbers its rows and tokens differently."""

import numpy as np
import pyarrow as pa
import pytest

from jobrec.models.recommenders.base import Training
from jobrec.models.recommenders.fm.embeddings import Embeddings
from jobrec.models.recommenders.fm.recommender import FM
from jobrec.models.recommenders.fm.training import train
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.names import SIDES
from jobrec.pipeline.settings.models import FMSettings, ModelSettings
from tests.worlds import EVENTS, build, csv, day

JOBS = [(f"j{n}", ("cook baker", "nurse carer", "welder fitter")[n % 3], day(0)) for n in range(12)]
USERS = [(f"u{n}", ("cook", "nurse", "welder")[n % 3]) for n in range(9)]
LOG = [(f"u{n % 9}", f"j{n % 12}", "click", day(n / 4)) for n in range(100)]


def world_of(users, jobs, events=LOG):
    tables = {
        "users": csv("user_id,title", users),
        "items": csv("item_id,title,created_at", jobs),
        "interactions": csv(EVENTS, events),
    }
    return build(tables, features={side: {"title": "text"} for side in SIDES})


def trained(world, earlier=None, **settings):
    settings = FMSettings(factors=4, max_epochs=2, negatives=8, device="cpu", **settings)
    return train(world.fold(), Training(settings, 0, {"jobs": world.prior_weights()}, world.dataset.closes, earlier))


def vectors(state, side, entities):
    """By name, as this dataset's own numbering gives it."""
    names, embeddings = (
        [*entities.side.token_ids.ids.to_pylist(), *entities.ids.ids.to_pylist()],
        Embeddings.of(state, side, entities),
    )
    return {names[key]: row.tolist() for key, row in zip(embeddings.keys, embeddings.weights, strict=True)}


@pytest.fixture(scope="module")
def worlds():
    """The later export has a new first posting and user, with a word that sorts first. Every row and token moves."""
    later = world_of([("new", "actor"), *reversed(USERS)], [("new", "actor cook", day(1)), *JOBS])
    return world_of(USERS, JOBS), later


def test_after_adding_a_word_and_a_posting_every_vector_belongs_to_the_same_feature(worlds):
    state, (before, after) = trained(worlds[0]), (world.fold() for world in worlds)
    assert after.jobs.side.token_ids.ids[1:].equals(before.jobs.side.token_ids.ids)
    assert len(vectors(state, "job", before.jobs)) == 6 + len(JOBS)
    assert vectors(state, "job", after.jobs) == vectors(state, "job", before.jobs)
    assert vectors(state, "user", after.users) == vectors(state, "user", before.users)

    def scores(fold):
        model, users, jobs = (
            FM(ModelSettings()),
            fold.users.ids.rows(before.users.ids.ids),
            fold.jobs.ids.rows(before.jobs.ids.ids),
        )
        prepared = model.prepare(state, fold)
        return model.user_rows(prepared, fold.users.take(users)) @ model.job_rows(prepared, fold.jobs.take(jobs)).T

    np.testing.assert_array_equal(scores(after), scores(before))


def test_a_fit_continues_from_the_same_features_vectors(worlds):
    earlier, later = trained(worlds[0]), worlds[1].fold()
    continued = trained(worlds[1], earlier)  # No new event, so no step is taken.
    assert vectors(continued, "job", later.jobs) == vectors(earlier, "job", worlds[0].fold().jobs)


def test_vectors_of_rows_that_are_gone_are_left_out(worlds):
    state, fewer = trained(worlds[0]), world_of(USERS, JOBS[1:]).fold()
    expected = vectors(state, "job", worlds[0].fold().jobs)
    del expected["j0"]
    assert vectors(state, "job", fewer.jobs) == expected


def test_new_ids_get_numbers_of_their_own():
    assert IdMap.of(pa.array(["a", "b"])).rows_or_new(pa.array(["x", "b", "y"])).tolist() == [2, 1, 3]

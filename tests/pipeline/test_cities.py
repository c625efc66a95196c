import numpy as np
import pandas as pd
import pytest

from jobrec.models.live.growing import TokenRows
from jobrec.models.live.lexicon import Lexicon
from tests.reading.exports import read_frame
from tests.worlds import EVENTS, build, csv, day

JOBS = [("ks", "Manhattan", "KS"), ("ny", "Manhattan", "NY"), ("ny2", '"Manhattan, NY"', "NY"), ("bare", "Olney", "")]


def world_of(header, profiles):
    events = csv(EVENTS, [(profiles[0][0], "ks", "click", day(0))])
    return build({"users": csv(header, profiles), "items": csv("item_id,city,state", JOBS), "interactions": events})


@pytest.fixture(scope="module")
def world():
    profiles = [("ks", "Manhattan", "KS"), ("blank", "Manhattan", ""), ("spelled", "Manhattan", "Kansas")]
    return world_of("user_id,city,state", [*profiles, ("ks_olney", "Olney", "KS"), ("waiting", "Boulder", "")])


def cities(features):
    own = features.tokens_of("city")
    return [sorted(features.token_ids.ids.take(row).to_pylist()) for row in np.split(own.indices, own.indptr[1:-1])]


def matches(world):
    users, jobs = (own.by_term(own.tokens_of("city")) for own in world.dataset.features.values())
    return (users @ jobs.T).toarray().tolist()


def test_namesakes_in_two_regions_are_two_cities(world):
    expected = [["city=manhattan, ks"], ["city=manhattan, ny"], ["city=manhattan, ny"], ["city=olney"]]
    assert cities(world.dataset.features["items"]) == expected


def test_a_profile_matches_every_city_that_it_may_mean(world):
    assert matches(world) == [[1, 0, 0, 0], [1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
    assert matches(world_of("user_id,city", [("u", "manhattan")])) == [[1, 1, 1, 0]]


@pytest.mark.parametrize(
    ("given", "expected"), [({"city": "Manhattan"}, "manhattan, ks"), ({"state": "NY"}, "manhattan, ny")]
)
def test_an_update_of_the_city_or_the_region_keeps_the_other(world, given, expected):
    known, vocabulary = world.dataset.features["items"], world.dataset.vocabulary
    table, rows = read_frame(pd.DataFrame([{"item_id": "ks"} | given]), "items"), np.array([0])
    assert cities(vocabulary.updated(table, "items", known, rows)) == [[f"city={expected}"]]
    lexicon, sides = (
        Lexicon(world.fold(), vocabulary),
        [TokenRows(own.tokens) for own in world.dataset.features.values()],
    )
    lexicon.apply("items", rows, lexicon.tokenize("items", table), *sides)
    assert f"city={expected}" in lexicon.tokens["items"].names(sides[1].row(0))


def test_a_live_posting_in_a_new_city_matches_a_profile_that_gave_only_its_name(world):
    lexicon = Lexicon(world.fold(), world.dataset.vocabulary)
    users, jobs = (TokenRows(own.tokens) for own in world.dataset.features.values())
    table = read_frame(pd.DataFrame({"item_id": ["ks"], "city": "Boulder", "state": "CO"}), "items")
    lexicon.apply("items", np.array([0]), lexicon.tokenize("items", table), users, jobs)
    posting = set(lexicon.term_of["items"][jobs.row(0)])
    assert [bool(posting & {*lexicon.term_of["users"][users.row(row)]}) for row in range(5)] == [False] * 4 + [True]
    assert "boulder" not in world.dataset.vocabulary.cities.regions

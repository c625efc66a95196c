import numpy as np
import pytest

from jobrec.models.fm.inputs import design, vocabulary
from jobrec.pipeline.errors import InputError
from tests.worlds import EVENTS, build, csv, day


def world_of(kind, values, posted=None, profile=""):
    """Jobs 0, 1, ... with these values in one column, and a user with `profile` in the same."""
    jobs = [(n, value, day(posted[n] if posted else -1)) for n, value in enumerate(values)]
    tables = {
        "users": csv("user_id,value", [("u", profile), ("blank", "")]),
        "items": csv("item_id,value,created_at", jobs),
        "interactions": csv(EVENTS, [("u", 0, "click", day(n)) for n in (0, 20)]),
    }
    return build(tables, features={side: {"value": kind} for side in ("users", "items")})


def shared(world):
    """The number of tokens that each two jobs share."""
    tokens = world.features["items"].tokens
    return (tokens @ tokens.T).toarray().tolist()


def test_categories_ignore_case_and_keep_na_as_text():
    assert shared(world_of("category", ["NA", "na", "DE", ""])) == [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0] * 4]


def test_text_keeps_c_plus_plus_and_c_sharp_apart_and_counts_a_word_once():
    assert shared(world_of("text", ["C++ Köchin köchin", "C# (Köchin)", "C"])) == [[2, 1, 0], [1, 2, 0], [0, 0, 1]]


def test_a_phrase_in_a_list_matches_its_words_across_sides():
    features = world_of("list", ["cook|baker", "driver"], profile="Line cook|waiter").features
    users, jobs = (features[side].by_term(features[side].tokens) for side in ("users", "items"))
    assert (users @ jobs.T).toarray().tolist() == [[1, 0], [0, 0]]


def test_extreme_and_blank_salaries_stay_finite_and_move_no_other_row():
    world = world_of("number", [50_000, 50_100, "1e12", "1e300", ""])
    assert shared(world) == [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0], [0] * 5]
    numbers = world.features["items"].numbers[:, 0]
    assert np.isfinite(numbers[:4]).all() and np.isnan(numbers[4])


@pytest.mark.parametrize("salary", ["inf", "-inf", "1e999"])
def test_an_infinite_salary_is_missing_or_a_clear_error(salary):
    try:
        world = world_of("number", [50_000, 60_000, salary])
    except InputError as error:
        assert salary in str(error)
    else:
        assert np.isnan(world.features["items"].numbers[2, 0])
        assert shared(world)[2] == [0, 0, 0]


def test_a_skill_first_seen_after_the_cutoff_is_unknown_and_known_skills_still_count():
    fold = world_of("list", ["go|sql", "go|sql", "ada|sql", "ada", "sql"], posted=[-1, -1, 18, 18, 18]).fold("test")
    assert (fold.job_idf > 0).tolist() == [False, True, True]
    rows = design(fold.jobs, vocabulary(fold.jobs.take(fold.known_jobs))).toarray()
    assert rows[2].tolist() == rows[4].tolist() == [0, 1, 0]
    assert not rows[3].any()


def test_sides_with_no_features_have_empty_rows():
    tables = {"users": "user_id\nu\nv\n", "items": "item_id\na\n", "interactions": csv(EVENTS, [("u", "a", 1, day(0))])}
    assert [side.tokens.shape for side in build(tables).features.values()] == [(2, 0), (1, 0)]

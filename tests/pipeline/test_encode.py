import io

import numpy as np
import pandas as pd
import pytest

from jobrec.models.recommenders.fm.inputs import design, vocabulary
from jobrec.pipeline.errors import InputError
from tests.reading.exports import read_frame
from tests.worlds import EVENTS, build, csv, day, generated, generated_tables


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
    tokens = world.dataset.features["items"].tokens
    return (tokens @ tokens.T).toarray().tolist()


def test_categories_ignore_case():
    assert shared(world_of("category", ["NL", "nl", "DE", ""])) == [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0] * 4]


@pytest.mark.parametrize("kind", ["category", "list", "text"])
def test_stand_ins_for_a_missing_value_match_nothing(kind):
    assert np.sum(shared(world_of(kind, ["\\N", "\\N", "NULL", "n/a", "None", "-", "NA", "Unknown", "x"]))) == 1


def test_na_is_a_country():
    tables = {"users": "user_id\nu\n", "items": "item_id,country\na,NA\nb,na\n"}
    assert shared(build(tables | {"interactions": csv(EVENTS, [("u", "a", 1, day(0))])})) == [[1, 1], [1, 1]]


def test_text_keeps_c_plus_plus_and_c_sharp_apart_and_counts_a_word_once():
    assert shared(world_of("text", ["C++ Köchin köchin", "C# (Köchin)", "C"])) == [[2, 1, 0], [1, 2, 0], [0, 0, 1]]


def test_a_phrase_in_a_list_matches_its_words_across_sides():
    features = world_of("list", ["cook|baker", "driver"], profile="Line cook|waiter").dataset.features
    users, jobs = (features[side].by_term(features[side].tokens) for side in ("users", "items"))
    assert (users @ jobs.T).toarray().tolist() == [[1, 0], [0, 0]]


def test_extreme_and_blank_salaries_stay_finite_and_move_no_other_row():
    world = world_of("number", [50_000, 50_100, "1e12", "1e300", ""])
    assert shared(world) == [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0], [0] * 5]
    numbers = world.dataset.features["items"].numbers[:, 0]
    assert np.isfinite(numbers[:4]).all() and np.isnan(numbers[4])


@pytest.mark.parametrize("salary", ["inf", "-inf", "1e999"])
def test_an_infinite_salary_is_missing_or_a_clear_error(salary):
    try:
        world = world_of("number", [50_000, 60_000, salary])
    except InputError as error:
        assert salary in str(error)
    else:
        assert np.isnan(world.dataset.features["items"].numbers[2, 0])
        assert shared(world)[2] == [0, 0, 0]


def test_a_skill_first_seen_after_the_cutoff_is_unknown_and_known_skills_still_count():
    fold = world_of("list", ["go|sql", "go|sql", "ada|sql", "ada", "sql"], posted=[-1, -1, 18, 18, 18]).fold("test")
    assert (fold.job_idf > 0).tolist() == [False, True, True]
    rows = design(fold.jobs, vocabulary(fold.jobs.take(fold.known_jobs))).toarray()
    assert rows[2].tolist() == rows[4].tolist() == [0, 1, 0]
    assert not rows[3].any()


def test_sides_with_no_features_have_empty_rows():
    tables = {"users": "user_id\nu\nv\n", "items": "item_id\na\n", "interactions": csv(EVENTS, [("u", "a", 1, day(0))])}
    assert [side.tokens.shape for side in build(tables).dataset.features.values()] == [(2, 0), (1, 0)]


def encode_later(world, side, frame):
    table = read_frame(frame, side, world.dataset.layout, world.settings.data)
    return world.dataset.vocabulary.encode(table, side, world.dataset.features[side])


@pytest.mark.parametrize("side", ["users", "items"])
@pytest.mark.parametrize(("layout", "separator"), [("plain", ","), ("xing2016", "\t")])
def test_a_row_that_arrives_later_is_encoded_as_it_was_in_training(side, layout, separator):
    world = generated(layout=layout)
    frame = pd.read_csv(io.StringIO(generated_tables(layout=layout)[side]), sep=separator, dtype=str)
    frame = frame.drop_duplicates(frame.columns[0], keep="last")[:200]
    later = encode_later(world, side, frame)
    trained = world.dataset.features[side].take([getattr(world, side).index(name) for name in frame.iloc[:, 0]])
    assert trained.tokens.nnz and (later.tokens != trained.tokens).nnz == 0
    assert later.number_fields == trained.number_fields and (later.all_tokens != trained.all_tokens).nnz == 0
    np.testing.assert_array_equal(later.numbers, trained.numbers)
    np.testing.assert_array_equal(later.places, trained.places)


def test_an_unseen_token_is_unknown_and_known_ones_still_count():
    world = world_of("list", ["go|sql", "ada"])
    later = encode_later(world, "items", pd.DataFrame({"item_id": ["x", "y"], "value": ["gp|SQL|zig", "aaa"]}))
    assert later.tokens.toarray().tolist() == [[0, 0, 1], [0, 0, 0]]


def test_a_new_profile_matches_a_word_that_only_postings_had():
    world = world_of("list", ["welder|cook", "driver|cook"], profile="waiter|cook")
    later, jobs = (
        encode_later(world, "users", pd.DataFrame({"id": [1], "value": ["Welder"]})),
        world.dataset.features["items"],
    )
    assert (later.by_term(later.tokens) @ jobs.by_term(jobs.tokens).T).toarray().tolist() == [[1, 0]]

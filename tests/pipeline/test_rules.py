"""Worked examples of each rule. The log ends just before day 28, so the test fold is cut at day 21."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.report.rule_effects import rule_effects
from jobrec.pipeline.rules.hashing import fingerprints
from tests.reading.exports import read_frame
from tests.worlds import EVENTS, build, csv, day

USERS = [
    ("ann", "DE", "junior", 1, 52.52, 13.405),  # Berlin
    ("bob", "NA", "lead", 3, -22.56, 17.08),  # Windhoek
    ("cy", "", "", "", "", ""),
]
JOBS = [
    ("007", " de", "Senior", 2, "Acme", 52.39, 13.065, day(25)),  # Potsdam, 27 km from Berlin
    ("7", "DE", "lead", 3, "Globex", 53.55, 9.99, day(10)),  # Hamburg, 255 km
    ("far", "NA", "junior", 1, "ACME", -22.57, 17.09, day(26)),
    ("any", "", "n/a", "", "", "", "", day(-1)),
]
LOG = [("ann", "any", "click", day(0)), ("ann", "7", "click", day(23)), ("bob", "any", "click", day(28) - 1)]
ALL = {"007", "7", "far", "any"}


def world_of(tables=None, files=None, **rules):
    given = {
        "users": csv("user_id,Home Country,level,grade,lat,lon", USERS),
        "items": csv("item_id,country,level,grade,company,latitude,longitude,created_at", JOBS),
        "interactions": csv(EVENTS, LOG),
    }
    return build(given | (tables or {}), files=files, rules=rules)


def allowed(world, direction="jobs"):
    """For each user, the jobs that `final` may pair them with."""
    eval_set = world.eval_set("final", direction)
    rows, columns = np.indices(eval_set.ground_truth.shape).reshape(2, -1)
    free = ~eval_set.pair_filter.excludes(rows, columns)
    sides = eval_set.queries[rows[free]], eval_set.pool[columns[free]]
    users, jobs = sides if direction == "jobs" else sides[::-1]
    return {world.users[user]: {world.items[job] for job in jobs[users == user]} for user in users}


SAME_COUNTRY = {"country": {"users": "home country"}}
LEVELS = ["junior", "senior", "lead"]


@pytest.mark.parametrize(
    ("match", "ann", "bob"),
    [
        (SAME_COUNTRY, {"007", "7"}, {"far"}),
        ({"near": {"within_km": 28}}, {"007"}, {"far"}),
        ({"near": {"within_km": 26, "users": "lat"}}, set(), {"far"}),
        ({"near": {"within_km": 256}}, {"007", "7"}, {"far"}),
        ({"near": {"within_km": 50_000}}, ALL - {"any"}, ALL - {"any"}),
        ({"grade": {"within": 1}}, {"007", "far"}, {"007", "7"}),
        ({"level": {"within": 1, "levels": LEVELS}}, {"007", "far"}, {"007", "7"}),
        ({"near": {"within_km": 300}, "grade": {"within": 1}}, {"007"}, set()),
    ],
)
def test_a_pair_rule_bars_pairs_and_a_missing_value_passes_unless_told(match, ann, bob):
    world = world_of(match=match)
    expected = {"ann": ann | {"any"}, "bob": bob | {"any"}, "cy": ALL}
    assert allowed(world) == expected
    assert allowed(world, "push") == {user: new for user, jobs in expected.items() if (new := jobs & {"007", "far"})}
    strict = world_of(match={name: rule | {"missing": "bar"} for name, rule in match.items()})
    assert allowed(strict) == {user: jobs for user, jobs in (("ann", ann), ("bob", bob)) if jobs}


@pytest.mark.parametrize("blank", ["\\N", "NULL", "n/a", "None"])
@pytest.mark.parametrize("match", [{"level": {}}, {"near": {"within_km": 50}}])
def test_stand_ins_for_a_missing_value_do_not_match_one_another(blank, match):
    tables = {
        "users": csv("user_id,level,lat,lon", [("ann", blank, 0, 0), ("bob", "lead", 50, 8)]),
        "items": csv("item_id,level,lat,lon", [("any", blank, 0.0, 0), ("7", "lead", 50, 8)]),
    }
    assert allowed(world_of(tables, match=match)) == {"ann": {"any", "7"}, "bob": {"any", "7"}}
    strict = {name: rule | {"missing": "bar"} for name, rule in match.items()}
    assert allowed(world_of(tables, match=strict)) == {"bob": {"7"}}


def test_rules_read_contact_details_as_they_were_written():
    tables = {"users": "user_id,email,note\nann,a@example.org,x\nbob,b@example.org,tel 555-123-4567\ncy,,x\n"}
    block = {"users": {"email": ["a@example.org"], "note": ["tel 555-123-4567"]}}
    assert set(allowed(world_of(tables, block=block))) == {"cy"}


def test_a_level_may_be_called_none():
    tables = {"users": "user_id,level\nann,None\n", "items": "item_id,level\nany,none\n7,much\n"}
    assert allowed(world_of(tables, match={"level": {"within": 0, "levels": ["none", "much"]}})) == {"ann": {"any"}}


def test_a_block_list_may_read_a_status_column_of_the_boards_own_words():
    tables = {"users": "user_id,status\nann,gold\nbob,lapsed\ncy,banned\n"}
    assert set(allowed(world_of(tables, block={"users": {"status": ["lapsed"]}}))) == {"ann"}


def test_a_value_can_be_declared_unknown():
    assert allowed(world_of(match={"grade": {"within": 0, "unknown": [3]}}))["ann"] == {"7", "far", "any"}


def test_a_pair_that_breaks_a_rule_is_no_part_of_the_truth():
    world, free = world_of(match={"near": {"within_km": 50}}), world_of()
    assert [[each.users[row] for row in each.eval_set("test").queries] for each in (free, world)] == [
        ["ann", "bob"],
        ["bob"],
    ]
    assert (
        "It excludes 1 of the 2 pairs"
        in rule_effects(world.rules, world.settings.rules, world.dataset, world.timeline, world.availability)[2][1]
    )


def test_age_is_counted_at_each_folds_own_cutoff():
    world = world_of(max_age_days=15)
    assert allowed(world)["cy"] == {"007", "far"}
    assert [world.items[row] for row in world.eval_set("test").pool] == ["7"]


def test_seen_jobs_come_back_unless_clicks_are_excluded():
    assert allowed(world_of())["ann"] == ALL
    assert allowed(world_of(exclude=["click"]))["ann"] == {"007", "far"}


def test_blocked_ids_are_exact_and_other_values_ignore_case():
    assert allowed(world_of(block={"items": {"item_id": [7]}}))["cy"] == ALL - {"7"}
    world = world_of(block={"users": {"user_id": ["bob", "ANN"]}, "items": {"Company": ["acme"]}, "pairs": [["cy", 7]]})
    assert allowed(world) == {"ann": {"7", "any"}, "cy": {"any"}}
    assert [world.users[row] for row in world.eval_set("test").queries] == ["ann"]
    assert [world.users[row] for row in world.eval_set("final", "push").pool] == ["ann", "cy"]
    assert not len(world.eval_set("test", "push").queries)


@pytest.mark.parametrize("users", ["User ID\nann\nbob\n", "why;id\nx;ann\ny; bob\n"])
def test_block_lists_come_from_files(users):
    files = {"gone.csv": users, "firms.csv": '\ufeffCompany\r\n"Acme, Inc"\r\nGLOBEX\r\n\r\n'}
    world = world_of(files=files, block={"users": {"user_id": "gone.csv"}, "items": {"company": "firms.csv"}})
    assert allowed(world) == {"cy": ALL - {"7"}}


def test_a_block_list_may_use_the_boards_own_name_for_the_id():
    tables = {"users": "Member No\nann\nbob\n", "items": "item_id\nany\n7\n", "interactions": csv(EVENTS, LOG)}
    data, rules = {"columns": {"users": {"user_id": "Member No"}}}, {"block": {"users": {"Member No": ["bob"]}}}
    assert set(allowed(build(tables, data=data, rules=rules))) == {"ann"}


def test_a_saved_rulebook_judges_rows_that_arrive_later(tmp_path):
    block = {"items": {"company": ["Initech"]}, "pairs": [["di", "later"]]}
    world = world_of(match=SAME_COUNTRY, block=block)
    store.save(tmp_path / "book", world.rules.book)
    book = store.load(tmp_path / "book")
    frames = {
        "users": {"user_id": ["di", "ed", "flo"], "Home Country": ["fr", "FR", "DE"]},
        "items": {"item_id": ["later", "bad"], "country": ["Fr", "FR"], "company": [None, "INITECH"]},
    }
    users, jobs = (
        book.attributes(side, read_frame(pd.DataFrame(frame), side, "plain", world.settings.data))
        for side, frame in frames.items()
    )
    pair_filter = book.pair_filter(users, jobs, Sparse((3, 2), dtype=np.float32)).excludes(
        *np.indices((3, 2)).reshape(2, -1)
    )
    assert (~pair_filter).reshape(3, 2).tolist() == [[False, False], [True, False], [False, False]]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"match": {"levle": {}}}, r"rules.match.levle: the users have no column 'levle'. Did you mean 'level'\?"),
        ({"block": {"items": {"compny": ["x"]}}}, r"Did you mean 'company'\?"),
        ({"match": {"level": {"within_kms": 1}}}, r"Did you mean within_km\?"),
        ({"match": {"level": {"within": 1}}}, "holds 'junior', 'lead', which is not a number"),
        (
            {"match": {"level": {"within": 1, "levels": ["junior", "lead"]}}},
            "items holds 'senior', which is not in `levels`",
        ),
        ({"match": {"level": {"levels": LEVELS}}}, "levels needs within"),
        ({"match": {"near": {"within_km": 5, "items": "company"}}}, "'company' of the items holds no coordinates"),
        ({"match": {"level": {"items": "company"}}}, "no user and no posting have the same value"),
        ({"block": {"items": {"company": "firms.csv"}}}, "firms.csv, line 1: no column 'company' among 'Acme'"),
        ({"tables": {"blocked": "user_id,item_id\nANN,7\n"}}, "blocked pairs.*letter case: they have 'ANN' for 'ann'"),
        ({"block": {"users": {"user_id": ["BOB"]}}}, r"rules\.block\.users\.user_id.*letter case"),
        ({"tables": {"blocked": "user_id,item_id\nann,\n"}}, "A blocked pair has no item_id"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rules, message):
    with pytest.raises(InputError, match=message):
        world_of(files={"firms.csv": "Acme\nGlobex\n"}, **rules)


def test_stored_hashes_never_change():
    text = pa.array(["007", None, "Köchin"])
    blake = [
        int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest(), "little") >> 11
        for word in ("007", "Köchin")
    ]
    np.testing.assert_array_equal(fingerprints(text, "blake2b"), [blake[0], np.nan, blake[1]])
    np.testing.assert_array_equal(fingerprints(text, "pandas"), [2038905283597056, np.nan, 5955692735285783])

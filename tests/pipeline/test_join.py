from itertools import chain, groupby

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.tables import in_sample
from jobrec.pipeline.joining.join import MAX_REPEATS
from jobrec.pipeline.names import DAY
from tests.worlds import EVENTS, build, csv, day


def world_of(users, items, events, **settings):
    tables = {"users": csv("user_id", users), "items": csv("item_id", items), "interactions": csv(EVENTS, events)}
    return build(tables, **settings)


def rows_of(history, own, others):
    rows, at = history.entries()
    return [(own[r], others[history.other[e]], history.kind[e], history.time[e]) for r, e in zip(rows, at, strict=True)]


def events_of(world):
    by_user = rows_of(world.dataset.by_user, world.users, world.items)
    by_job = rows_of(world.dataset.by_job, world.items, world.users)
    first = [list(same)[:MAX_REPEATS] for _, same in groupby(sorted(by_user), key=lambda event: event[:3])]
    assert list(chain(*first)) == sorted((user, job, *rest) for job, user, *rest in by_job)
    return by_user


def rejects_of(world):
    return sorted(map(tuple, world.rejects.fillna("").to_numpy()))


def test_ids_that_look_alike_stay_distinct_and_unchanged():
    ids = ["007", "7", "9007199254740992", "9007199254740993", "-1", "null", "NA"]
    events = [(name, name, 1, day(n)) for n, name in enumerate(ids)]
    rows = [(name, "x") for name in [*ids, ""]]
    world = build(
        {"users": csv("user_id,a", rows), "items": csv("item_id,a", rows), "interactions": csv(EVENTS, events)}
    )
    assert world.users == world.items == ids
    assert events_of(world) == events


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("07\0é", max_size=9), unique=True), st.lists(st.none() | st.text("07\0é", max_size=9)))
def test_the_id_index_finds_what_a_dict_finds(known, others):
    asked = pa.array(["cut off", *others, *known], pa.string())
    found = IdMap.of(pa.chunked_array([known], pa.string())).rows(pa.chunked_array([asked[1:3], asked[3:]]))
    rows = {name: row for row, name in enumerate(known)}
    assert found.tolist() == [rows.get(name, -1) for name in (*others, *known)]


def test_long_ids_with_one_hash_stay_distinct():
    """A Thue-Morse word and its complement collide under every polynomial hash modulo 2**64."""
    one, other = ("".join(letters[n.bit_count() % 2] for n in range(2048)) for letters in ("ab", "ba"))
    assert IdMap.of(pa.chunked_array([[one]])).rows(pa.chunked_array([[other, one]])).tolist() == [-1, 0]


def test_repeats_and_unknown_ids_are_counted_in_the_rejects():
    good = ("u", "a", 1, day(1))
    events = [good, good, good, ("ghost", "a", 1, day(0)), ("ghost", "a", 1, day(1)), ("u", "gone", 1, day(1))]
    world = world_of(["u"], ["a", "a"], [*events, ("u", "a", 2, day(1)), ("ghost", "a", 0, day(1))])
    assert events_of(world) == [good, ("u", "a", 2, day(1))]
    assert rejects_of(world) == [
        ("impressions", "unknown user", "ghost", "", 1),
        ("interactions", "exact repeat of another row", "u", "a", 2),
        ("interactions", "unknown job", "", "gone", 1),
        ("interactions", "unknown user", "ghost", "", 2),
        ("items", "blank id, or replaced by a later row with the same id", "", "a", 1),
    ]


def test_the_last_version_of_a_job_stands():
    items = csv("item_id,created_at", [("a", day(-9)), ("b", day(-5)), ("a", day(-1))])
    world = build({"users": "user_id\nu\n", "items": items, "interactions": csv(EVENTS, [("u", "a", 1, day(0))])})
    assert dict(zip(world.items, world.dataset.created, strict=True)) == {"a": day(-1), "b": day(-5)}


def test_ids_that_never_match_are_an_error():
    with pytest.raises(InputError, match="leading zeros"):
        world_of(["7"], ["a"], [("007", "a", 1, day(0))])


def test_the_split_into_partitions_and_the_order_of_rows_change_nothing():
    random = np.random.default_rng(0)
    events = [(f"u{u}", f"j{j}", k, day(d)) for u, j, k, d in random.integers(0, [11, 6, 4, 9], (400, 4))]
    users, items = csv("user_id,a", [(f"u{n}", 1) for n in range(10)] + [("", 1)]), "item_id\nj0\nj1\nj2\nj3\nj4\nj0\n"
    found = []
    for parts in (1, 2, 129):
        files = [csv(EVENTS, [events[n] for n in part]) for part in np.array_split(random.permutation(400), parts)]
        world = build({"users": users, "items": items, "interactions": files})
        found.append(
            (events_of(world), rows_of(world.dataset.impressions, world.users, world.items), rejects_of(world))
        )
    assert found[0] == found[1] == found[2]
    known = {event for event in events if event[0] != "u10" and event[1] != "j5"}
    assert sorted(found[0][0]) == sorted(event for event in known if event[2])
    shown = sorted((user, job, time // DAY) for user, job, _, time in found[0][1])
    assert shown == sorted((user, job, time // DAY) for user, job, kind, time in known if not kind)


def test_a_pair_at_69999_survives():
    world = world_of(range(70_000), range(70_000), [(69_999, 69_999, kind, day(0)) for kind in (0, 3)])
    assert events_of(world) == [("69999", "69999", 3, day(0))]
    assert [row[:2] for row in rows_of(world.dataset.impressions, world.users, world.items)] == [("69999", "69999")]


def test_a_sample_keeps_users_whole_and_inside_every_larger_one():
    users = [f"u{n}" for n in range(400)]
    events = [(user, "a", 1, day(n)) for user in users for n in range(3)]
    small, large = world_of(users, "a", events, sample=0.2), world_of(users[::-1], "a", events, sample=0.5, seed=9)
    assert 55 < len(small.users) < 105
    assert set(small.users) < set(large.users)
    assert events_of(small) == [event for event in events if event[0] in small.users]
    assert small.rejects.empty


def test_the_sampling_hash_is_the_same_in_every_process_and_version():
    assert np.flatnonzero(in_sample(pa.chunked_array([list("abcdefghijkl")]), 0.5)).tolist() == [3, 5, 7]

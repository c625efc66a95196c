"""Switching to a new release, refusing a broken one, and what the journal keeps."""

import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.models.serving.formats.folder import read_folder, write_folder
from jobrec.pipeline.errors import ModelError
from jobrec.pipeline.names import DAY
from jobrec.tasks import run
from jobrec.tasks.runtime import ledger
from jobrec.tasks.service.journal import EVENT_COLUMNS, Change, Erasure, Writes
from jobrec.tasks.service.replica import Replica
from jobrec.tasks.service.retention import Limits, prune
from jobrec.tasks.service.state import Service
from tests.service.servers import Client, command_serving, event, publish, serving
from tests.tasks.helpers import read, wait_until


def test_a_run_is_picked_up_under_load_with_no_error_and_nothing_counted_twice(board, users):
    data, out = board
    end, stop = load(out / "model").as_of, threading.Event()
    times = [f"{end + pd.Timedelta(minutes=n):%Y-%m-%dT%H:%M:%S}" for n in range(1, 21)]
    exported = [event(user, "new", time) for user, time in zip(users, times, strict=True)]
    posting = {"item_id": "new", "title": "Nurse", "city": "Denver", "created_at": times[0]}
    for name, rows in (("interactions", exported), ("items", [posting])):
        table = pd.read_csv(data / f"{name}.csv", dtype=str)
        pd.concat([table, pd.DataFrame(rows)]).to_csv(data / f"{name}.csv", index=False)

    def repeat(request, url):
        with Client(url) as own:
            count = 0
            while not stop.wait(0.05):
                request(own, count := count + 1)
        return count

    def read_list(own, count):
        assert own.job_ids("x", **{"where.city": "Denver"}) == ["new"]

    with command_serving(out) as (process, client), ThreadPoolExecutor() as pool:
        first, closed = client.health["release"], client.job_ids("x")[0]
        client.add("/jobs", posting)
        client.add("/events", *exported, event(users[0], closed, times[0], "bookmark"))
        client.remove("jobs", closed)
        client.remove("users", users[1])
        reader = pool.submit(repeat, read_list, client.url)
        writer = pool.submit(repeat, lambda own, count: own.add("/events", event(f"w{count}", "4")), client.url)
        try:
            run(data, out, config="smoke", settings={"use": ["popular", "item_knn"]})
            ledger.clean(out)
            wait_until(lambda: client.health["release"] != first)
        finally:
            stop.set()
        assert min(reader.result(), writer.result()) > 10
        assert client.health["journal"]["events"] == 1 + writer.result()
        assert closed not in client.job_ids("x", count=1000)
        switched = [client.jobs(user) for user in users]
        process.terminate()
        log = process.stderr.read()
        assert "Switched to the release" in log and log.count("\n") == 1

    with serving(out) as client:
        assert client.service.replica.live.model.as_of > end
        assert [client.jobs(user) for user in users] == switched
        assert [client.history(user).item_id.tolist().count("new") for user in users[:4]] == [1, 0, 1, 1]
        assert {len(client.history(f"w{n + 1}")) for n in range(writer.result())} == {1}


def test_writes_that_arrive_while_a_release_catches_up_are_kept(client, out, first_run, monkeypatch):
    client.add("/jobs", {"item_id": "a", "city": "Denver"}, {"item_id": "b", "city": "Denver"})
    client.add("/events", event("erased", "a"))
    replay = Replica.replay

    def replay_then_write(replica, writes):
        replay(replica, writes)
        monkeypatch.setattr(Replica, "replay", replay)
        client.add("/jobs", {"item_id": "a", "title": "Nurse"}, {"item_id": "c", "city": "Denver"})
        client.remove("jobs", "b")
        client.remove("users", "erased")
        client.add("/events", event("late", "a"))

    monkeypatch.setattr(Replica, "replay", replay_then_write)
    publish(first_run / "out/current", out, "second")
    client.service.refresh()
    assert client.health["release"] == "Outputs-second"
    assert set(client.job_ids("x", **{"where.city": "Denver"})) == {"a", "c"} and client.posting("a").title == "Nurse"
    assert client.history("erased").empty and len(client.history("late")) == 1


def test_a_broken_release_is_refused_once_and_taken_when_repaired(client, out, first_run, caplog):
    before, weights = client.jobs("x"), publish(first_run / "out/current", out, "second") / "model/weights.bin"
    weights.write_bytes(weights.read_bytes()[:-1])
    for _ in range(3):
        client.service.refresh()
    health, metrics = client.health, client.get("/metrics").text
    assert (health["status"], health["release"], client.jobs("x")) == ("degraded", "Outputs-first", before)
    assert health["refused"]["release"] == "Outputs-second" and "weights.bin" in health["refused"]["error"]
    assert "jobrec_release_refused 1.0" in metrics and "jobrec_release_refusals_total 1.0" in metrics
    assert caplog.text.count("Refused the release Outputs-second") == 1
    shutil.copyfile(first_run / "out/model/weights.bin", weights)
    client.service.refresh()
    assert [client.health[name] for name in ("status", "release", "refused")] == ["ok", "Outputs-second", None]


def test_a_start_on_a_broken_release_falls_back_to_the_one_before(out):
    publish(None, out, "second")
    with serving(out) as client:
        client.service.refresh()
        assert (client.health["release"], client.health["refused"]["release"]) == ("Outputs-first", "Outputs-second")
        assert client.service.refusals == 1 and len(client.jobs("x")) == 10
    (out / "releases/Outputs-first/model/users.bin").unlink()
    with pytest.raises(ModelError, match="Outputs-second"):
        Service(out)


def test_a_row_that_the_release_cannot_read_is_skipped_alone_and_kept(client, out, first_run):
    rows = [
        {"item_id": name, "city": "Denver", "closes_at": date}
        for name, date in zip("abc", (None, "?!", None), strict=True)
    ]
    client.service.journal.add_changes(Change(0, 2**40, 0, "items", row["item_id"], False, row) for row in rows)
    publish(first_run / "out/current", out, "second")
    client.service.refresh()
    assert set(client.job_ids("x", **{"where.city": "Denver"})) == {"a", "c"}
    assert (client.health["status"], client.health["journal"]) == ("degraded", {"events": 0, "rows": 3, "skipped": 1})


@pytest.fixture(scope="module")
def catalogue(first_run):
    return load(first_run / "out/model").catalogue


def kept(catalogue, events=(), changes=(), erasures=()):
    frame = pd.DataFrame(list(events), columns=["received", *EVENT_COLUMNS]).rename_axis("seq").reset_index()
    writes = Writes(
        frame.astype({"time": int, "received": int}), list(changes), dict.fromkeys(erasures, Erasure(0, None)), 0
    )
    left = prune(writes, catalogue, Limits(), catalogue.fold.cutoff + DAY).kept
    return left.events.seq.tolist() + [change.seq for change in left.changes]


def test_only_events_that_the_release_has_seen_are_dropped(catalogue, first_run):
    log, end = read(first_run / "data/interactions.csv"), catalogue.fold.cutoff
    user, job, _, time = log[log.interaction_type == "click"].iloc[-50]
    time = int(pd.Timestamp(time, tz="UTC").timestamp())
    events = [
        (end + 9, user, job, 1, time),  # In the log.
        (end - 9, user, job, 1, time + 1),  # The export could have had it.
        (end + 9, user, job, 1, time + 1),
        (end + 9, user, job, 2, time),
        (end - 9, "stranger", job, 1, time),
        (end - 9, user, "unknown", 1, time),
        (end - 9, user, job, 1, end),
    ]
    assert kept(catalogue, events) == [2, 3, 4, 5, 6]
    assert kept(catalogue, events, erasures=[user]) == list(range(7))


@pytest.mark.parametrize(
    ("job", "writes", "left"),
    [
        ("open", "row", []),
        ("open", "row late-row", [1]),
        ("open", "row close", [1]),
        ("open", "close row", [0, 1]),
        ("closed", "row close", []),
        ("closed", "late-close", []),
        ("closed", "close late-row", [0, 1]),
        ("new", "row", [0]),
        ("new", "ancient-row", [0]),
        ("new", "row close", [0, 1]),
        ("new", "ancient-row ancient-close", []),
        ("withdrawn", "row", []),
        ("withdrawn", "late-close", []),
        ("withdrawn", "late-row", [0]),
    ],
)
def test_only_changes_that_the_release_has_seen_are_dropped(catalogue, job, writes, left):
    end, closes, ids = catalogue.fold.cutoff, catalogue.availability.closes, catalogue.fold.jobs.ids.ids
    name = {"open": ids.filter(closes > end + DAY)[0].as_py(), "closed": ids.filter(closes < end)[0].as_py()}.get(
        job, job
    )
    changes = []
    for seq, (when, _, kind) in enumerate(write.rpartition("-") for write in writes.split()):
        received = end + {"": -9, "late": 9, "ancient": -40 * DAY}[when]
        changes.append(Change(seq, received, 0, "items", name, job != "new", {"id": name} if kind == "row" else None))
    assert kept(catalogue, changes=changes) == left


def test_a_profile_is_dropped_once_seen_unless_it_follows_an_erasure(catalogue, users):
    changes = [Change(n, catalogue.fold.cutoff - 9, 0, "users", users[n], True, {"id": users[n]}) for n in range(2)]
    assert kept(catalogue, changes=changes, erasures=[users[1]]) == [1]


def test_a_rollback_gets_back_the_writes_that_only_the_newer_release_had(out, first_run, users):
    def add_to_the_model(folder):
        """As if the exports had caught up: the job is closed, and the log ends after the event arrived."""
        parts = read_folder(folder / "model")
        parts["items"]["active"][parts["items"]["ids"].to_pylist().index(closed)] = False
        parts["setup"]["log_end"] = 2**32
        shutil.rmtree(folder / "model")
        write_folder(folder / "model", parts, {})

    def point_at(name):
        (out / "next").symlink_to(f"releases/Outputs-{name}")
        (out / "next").replace(out / "current")

    def stored():
        with closing(sqlite3.connect(out / "journal/journal.sqlite")) as journal:
            return [journal.execute(f"SELECT count(*) FROM {own}").fetchone()[0] for own in ("events", "changes")]

    with serving(out) as client:
        closed, applied = client.job_ids(users[0])[:2]
        client.remove("jobs", closed)
        client.add("/events", event(users[0], applied, kind="apply"))
        add_to_the_model(publish(first_run / "out/current", out, "second"))
        client.service.refresh()
        assert client.health["journal"] == {"events": 0, "rows": 0, "skipped": 0} and stored() == [1, 1]
    with serving(out) as client:
        point_at("first")
        client.service.refresh()
        assert client.health["release"] == "Outputs-first" and client.health["journal"]["events"] == 1
        assert {closed, applied}.isdisjoint(client.job_ids(users[0], count=1000))
        point_at("second")
        client.service.refresh()
        shutil.rmtree(out / "releases/Outputs-first")
        publish(first_run / "out/current", out, "third")  # It has the job open again, and lacks the event.
        client.service.refresh()
        assert stored() == [0, 0] and {closed, applied} <= set(client.job_ids(users[0]))

"""What survives a restart or a kill, what is erased, and the journal's limits."""

import itertools
import os
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pandas as pd
import requests

from jobrec.models.serving.live import LiveModel
from jobrec.pipeline.names import DAY
from jobrec.tasks.service.journal import Change, Journal
from jobrec.tasks.service.retention import Limits
from tests.service.servers import Client, after, command_serving, event, serving

KILLS = int(os.environ.get("JOBREC_KILLS", 2))


def write_at_random(client, users, steps):
    """Every kind of write, on known and new ids, with few enough of them to meet each other."""
    rng, clock = random.Random(0), 0
    people, jobs = [*users[:4], *(f"u{n}" for n in range(8))], [*client.job_ids("x")[:4], *(f"j{n}" for n in range(12))]
    columns = {"title": ["Nurse", "Sales Manager"], "city": ["Denver", "Vienna", None], "skills": ["java|seo", "care"]}

    def some(choices):
        return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.6}

    for job in rng.sample(jobs, len(jobs)):  # Some are first met in an event, and some as a posting.
        client.add(*rng.choice([("/events", event("early", job)), ("/jobs", {"item_id": job})]))
    for _ in range(steps):
        clock += rng.choice([0, 0, 600])
        action = rng.choices(["events", "jobs", "users", "close", "forget"], [10, 6, 3, 1, 1])[0]
        if action == "events":
            times, kinds = [None, after(client, clock), after(client, clock - 900)], ["click", "click", "apply"]
            client.add("/events", *(event(*map(rng.choice, (people, jobs, times, kinds))) for _ in range(3)))
        elif action == "jobs":
            dated = columns | {"active": [True], "created_at": [after(client, -DAY)]}
            client.add("/jobs", *({"item_id": name} | some(dated) for name in rng.sample(jobs, 2)))
        elif action == "users":
            client.add("/users", {"user_id": rng.choice(people)} | some({"city": columns["city"], "skills": ["care"]}))
        elif action == "close":
            assert client.delete(f"/jobs/{rng.choice(jobs)}").status_code in (204, 404)
        else:
            client.remove("users", rng.choice(people))
    return people, jobs


def all_lists(client, people, jobs):
    paths = [f"/users/{user}/jobs" for user in people]
    paths += [f"/jobs/{job}/{route}" for job in jobs for route in ("similar", "candidates")]
    return {path: client.get(path, params={"count": 30}).json() for path in paths}


def test_the_lists_are_the_same_after_a_restart(out, users):
    with serving(out) as client:
        ids = write_at_random(client, users, 100)
        client.add("/events", event("u0", "j0", "0001-01-01"), event("u0", "j1", 299_999_999_999), event("u0", "j2", 0))
        before, health = all_lists(client, *ids), client.health
    with serving(out) as client:
        assert client.health == health
        assert all_lists(client, *ids) == before


def test_single_writes_are_replayed_in_a_few_calls(out, monkeypatch):
    with serving(out) as client:
        for n in range(30):
            client.add("/events", event(f"u{n}", f"j{n}", after(client, 60 * n)))
            client.add("/jobs", {"item_id": f"j{n}", "city": "Denver"} | ({"title": "Nurse"} if n % 2 else {}))
            client.add("/users", {"user_id": f"u{n}", "city": "Denver"})
        dates = [client.posting(f"j{n}").created_at for n in range(30)]
    calls, prepare = [], LiveModel.prepare
    monkeypatch.setattr(LiveModel, "prepare", lambda *given: calls.append(given[1]) or prepare(*given))
    with serving(out) as client:
        assert sorted(calls) == ["events", "postings", "users"]
        assert len(set(dates)) == 30 and [client.posting(f"j{n}").created_at for n in range(30)] == dates


def test_no_acknowledged_write_is_lost_to_a_kill(out):
    rng, numbers = random.Random(0), itertools.count()
    done = {name: [] for name in ("events", "opened", "closing", "closed", "inactive", "forgetting", "forgotten")}

    def write_events(client):
        name = f"e{next(numbers)}"
        client.add("/events", *(event(name, f"unlisted{n}") for n in range(20)))
        done["events"].append(name)
        if rng.random() < 0.2:
            done["forgetting"].append(name)
            client.remove("users", name)
            done["forgotten"].append(name)

    def write_rows(client):
        name = f"r{next(numbers)}"
        client.add("/jobs", {"item_id": name, "city": "Denver"})
        done["opened"].append(name)
        client.add("/users", {"user_id": name, "active": False})
        done["inactive"].append(name)
        if rng.random() < 0.5:
            done["closing"].append(name)
            client.remove("jobs", name)
            done["closed"].append(name)

    def until_killed(write, url):
        with Client(url) as client, suppress(requests.RequestException):
            while True:
                write(client)

    for _ in range(KILLS):
        with ThreadPoolExecutor() as pool, command_serving(out) as (_, client):
            write_events(client)
            write_rows(client)
            writers = [pool.submit(until_killed, write, client.url) for write in (write_events, write_rows) * 2]
            time.sleep(rng.uniform(0.2, 0.8))
        for writer in writers:
            writer.result()

    with serving(out) as client:
        sizes = {name: len(client.history(name)) for name in (f"e{n}" for n in range(next(numbers)))}
        assert set(sizes.values()) == {0, 20}  # A batch is stored whole or not at all.
        assert all(sizes[name] for name in set(done["events"]) - set(done["forgetting"]))
        assert not any(sizes[name] for name in done["forgotten"])
        pages = ({"where.item_id": done["opened"][first : first + 100]} for first in range(0, len(done["opened"]), 100))
        listed = {job for where in pages for job in client.job_ids("x", count=100, **where)}
        assert listed >= set(done["opened"]) - set(done["closing"]) and listed.isdisjoint(done["closed"])
        assert not any(map(client.jobs, done["inactive"]))
    print({name: len(each) for name, each in done.items()})


def stored_bytes(out):
    return b"".join(path.read_bytes() for path in (out / "journal").glob("journal.sqlite*"))


def test_an_erased_user_is_gone_from_the_files_and_stays_erased(out, users):
    with serving(out) as client:
        early, late = event(users[0], "private-job", after(client, -5)), event(users[0], "4", after(client, 99))
        client.add("/users", {"user_id": users[0], "city": "Privateville"})
        client.add("/events", early, event("other", "public-job"))
        assert b"Privateville" in stored_bytes(out) and b"private-job" in stored_bytes(out)
        client.remove("users", users[0])
        client.add("/events", early, late)
        assert b"rivate" not in stored_bytes(out) and b"public-job" in stored_bytes(out)
        assert not any(path.stat().st_mode & 0o077 for path in (out / "journal", *out.glob("journal/*.sqlite*")))
    with serving(out) as client:
        assert client.history(users[0]).item_id.tolist() == ["4"]


def test_personal_columns_and_an_events_other_columns_are_not_stored(client, out):
    client.add(
        "/users", {"user_id": "a", "E-Mail": "private@example.com", "city": "Publicville", "account_disabled": True}
    )
    client.add("/jobs", {"item_id": "j", "recruiter": {"phone": "private"}})
    client.add("/events", event("a", "j") | {"ip": "private"})
    assert b"private" not in stored_bytes(out) and b"Publicville" in stored_bytes(out)
    assert client.jobs("a") == []


def test_erasures_leave_nothing_behind_when_pages_are_rearranged(tmp_path):
    rng, people = random.Random(0), [f"u{n}" for n in range(60)]
    with closing(Journal(tmp_path)) as journal:
        for _ in range(10):
            users = rng.choices(people, k=500)
            events = {"user_id": users, "item_id": [f"<{user}>" for user in users], "kind": 1, "time": 1}
            journal.add_events(pd.DataFrame(events), 0)
            rows = {user: {"about": f"<{user}>" + "x" * rng.randrange(900)} for user in rng.sample(people, 30)}
            journal.add_changes(Change(0, 0, 0, "users", user, False, row) for user, row in rows.items())
        for user in people:
            assert f"<{user}>".encode() in stored_bytes(tmp_path)
            journal.add_erasure(user, 5)
            journal.wipe()
            assert f"<{user}>".encode() not in stored_bytes(tmp_path)


def test_a_write_that_the_journal_cannot_store_is_refused_and_not_applied(client, out):
    client.service.journal._db.execute("PRAGMA max_page_count = 1")  # As on a full disk.
    rows = [event("a", f"job {n}") for n in range(2000)]
    answer = client.post("/events", json=rows)
    assert answer.status_code == 503 and "full" in answer.json()["detail"]
    assert client.history("a").empty and client.health["journal"]["events"] == 0
    client.service.journal._db.execute("PRAGMA max_page_count = 10000")
    client.add("/events", *rows)


def test_past_their_limit_the_oldest_events_leave_the_journal_and_the_model(out):
    with serving(out, limits=Limits(events=20)) as client:
        client.add("/jobs", {"item_id": "kept", "city": "Denver"})
        client.add("/events", *(event("a", f"j{n}", after(client, n)) for n in range(31)))
        assert client.post("/events", json=[event("a", "4")]).status_code == 507
        client.service.refresh()
        assert client.history("a").item_id.tolist() == [f"j{n}" for n in range(30, 12, -1)]
        assert client.health["journal"] == {"events": 18, "rows": 1, "skipped": 0}
        assert "jobrec_expired_events_total 13.0" in client.get("/metrics").text
        replica = client.service.replica
        client.service.refresh()
        assert client.service.replica is replica


def test_old_events_are_dropped_but_not_old_postings(client, out):
    client.add("/jobs", {"item_id": "kept", "city": "Denver"})
    client.add("/events", event("a", "old"))
    with closing(sqlite3.connect(out / "journal/journal.sqlite")) as journal, journal:
        for table in ("events", "changes"):
            journal.execute(f"UPDATE {table} SET received = received - {31 * DAY}")
    client.add("/events", event("a", "recent"))
    client.service.refresh()
    assert client.history("a").item_id.tolist() == ["recent"]
    assert client.job_ids("x", **{"where.city": "Denver"}) == ["kept"]


def test_a_full_journal_refuses_rows_but_takes_closings_and_erasures(out):
    with serving(out, limits=Limits(changes=3)) as client:
        for salary in range(10):  # Resending takes no more room.
            client.add("/jobs", {"item_id": "a", "salary": salary})
        client.service.refresh()
        assert client.service.replica.live.sizes["postings"] == 2 and client.posting("a").salary == "9"
        client.add("/users", {"user_id": "a"})
        answer = client.post("/jobs", json=[{"item_id": "b", "city": "Denver"}])
        assert answer.status_code == 507 and "publish a release" in answer.json()["detail"]
        assert client.jobs("x", **{"where.city": "Denver"}) == []
        client.remove("jobs", "4")
        client.remove("users", "b")

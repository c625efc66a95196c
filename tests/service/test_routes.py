"""Reading and writing over HTTP."""

import json
from urllib.parse import quote

import pytest
import schemathesis
from hypothesis import HealthCheck, given, seed, settings
from schemathesis import GenerationMode, checks

from jobrec.models import load
from jobrec.tasks.service.query import list_arguments
from tests.service.servers import Client, after, event

ODD_IDS = [
    "a/b",
    "/a//b/",
    "50%",
    "a%2Fb",
    "a?b=c",
    "a#b",
    "a.b",
    "../a",
    "Zoë 求",
    "x/jobs",
    "x/similar",
    "a+b",
    "a\nb",
]
NURSE = {"title": "Night Nurse", "city": "Denver", "salary": 50000}


def test_the_lists_are_those_of_the_python_calls(shared, first_run, users):
    live = load(first_run / "out/model").live()
    jobs = live.jobs_for(users[0], 10)
    assert len(jobs) == 10 and shared.jobs(users[0]) == jobs.drop(columns="user_id").to_dict("records")
    job = jobs.item_id[0]
    for route, frame in (
        ("similar", live.similar_to(job, 3, offset=2)),
        ("candidates", live.candidates_for(job, 3, offset=2)),
    ):
        assert len(frame) == 3 and shared.items(f"/jobs/{job}/{route}", count=3, offset=2) == frame.to_dict("records")
    assert shared.jobs(users[0], count=4, offset=6) == shared.jobs(users[0])[6:]
    assert len(shared.jobs("never seen")) == 10
    assert shared.jobs(users[0], at="2099-01-01") != shared.jobs(users[0])


@pytest.mark.parametrize(
    ("query", "where"),
    [
        ("where.city=Vienna", {"city": "Vienna"}),
        ("where.city=Vienna&where.city=Z%C3%BCrich", {"city": ["Vienna", "Zürich"]}),
        ("where.salary.min=40000&where.salary.max=50000", {"salary": {"min": 40000, "max": 50000}}),
        ("where.location.near=48.2,16.3&where.location.km=50", {"location": {"near": (48.2, 16.3), "km": 50}}),
    ],
)
def test_filters(shared, users, query, where):
    expected = shared.service.replica.live.jobs_for(users[0], where=where).item_id.tolist()
    assert expected and expected != shared.job_ids(users[0])
    assert [item["item_id"] for item in shared.items(f"/users/{users[0]}/jobs?{query}")] == expected


def test_a_column_name_may_hold_dots_and_end_like_an_operator():
    pairs = [("where.place.city", "Graz"), ("where.pay.min", "5"), ("where.pay.max.min", "7"), ("where.min", "1")]
    where = {"place.city": ["Graz"], "pay.min": ["5"], "pay.max": {"min": "7"}, "min": ["1"]}
    assert list_arguments(pairs, {"place.city", "pay.min", "pay.max", "min"}) == {"where": where}


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/users/a/jobs?cuont=3", 422, "Did you mean 'count'"),
        ("/users/a/jobs?count=3&count=4", 422, "twice"),
        ("/users/a/jobs?count=x", 422, "whole number"),
        ("/users/a/jobs?count=0", 422, "1"),
        ("/users/a/jobs?count=500&offset=501", 422, "000"),
        ("/users/a/jobs?at=soon", 422, "'soon'"),
        ("/users/a/jobs?at=", 422, "time"),
        ("/users/a/jobs?where=x", 422, "Unknown parameter"),
        ("/users/a/jobs?where.citty=Graz", 422, "'city'"),
        ("/users/a/jobs?where.salary=1&where.salary.min=1", 422, "not by both"),
        ("/users/a/jobs?where.location.near=1&where.location.km=5", 422, "latitude"),
        ("/users/%20/jobs", 422, "An id must be"),
        ("/jobs/4/candidates?where.city=Graz", 422, "Unknown parameter"),
        ("/jobs/nothing/similar", 404, "'nothing'"),
        ("/jobs/nothing/candidates", 404, "'nothing'"),
        ("/docs", 404, "Not Found"),
    ],
)
def test_a_bad_query_is_refused(shared, path, status, words):
    answer = shared.get(path)
    assert answer.status_code == status and words in answer.json()["detail"]


GOOD = {"/events": event("a", "4"), "/jobs": {"item_id": "new"} | NURSE, "/users": {"user_id": "new", "city": "Graz"}}


@pytest.mark.parametrize(
    ("path", "row", "words"),
    [
        ("/events", event("a", "4", "yesterday"), "'yesterday'"),
        ("/events", event("a", "4", kind="wink"), "'wink'"),
        ("/events", event("a", "4") | {"timestamp": 1750000000}, "created_at"),
        ("/events", {"user_id": "a"}, "no item_id"),
        ("/events", event(" ", "4"), "user_id"),
        ("/events", event(None, "4"), "text or a number"),
        ("/events", event("\ud800", "4"), "Unicode"),
        ("/events", ["a", "4"], "object"),
        ("/jobs", {"item_id": "4", "closes_at": "soonish"}, "'soonish'"),
        ("/jobs", {"item_id": "other", "closes_at": "soonish"}, "'soonish'"),
        ("/jobs", {"item_id": "other", "compnay": "Acme"}, "'company'"),
        ("/jobs", {"item_id": "other", "salary": float("nan")}, "send null"),
        ("/jobs", {"item_id": "4", "latitude": 50}, "longitude"),
        ("/jobs", {"item_id": "new "}, "also in row 1"),
        ("/users", {"user_id": "a", "b": dict.fromkeys(range(1000))}, "1,000 columns"),
        ("/users", {"user_id": ["a"]}, "text or a number"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(shared, path, row, words):
    good = [GOOD[path] | {next(iter(GOOD[path])): name} for name in ("new", "newer", "newest")]
    body = json.dumps([*good[:2], row, good[2]])
    answer = shared.post(path, data=body, headers={"Content-Type": "application/json"})
    assert (answer.status_code, answer.json()["row"]) == (422, 3)
    assert answer.json()["detail"].startswith("Row 3: ") and words in answer.json()["detail"]
    assert not any(shared.health["journal"].values()) and not any(shared.service.replica.live.sizes.values())


@pytest.mark.parametrize(
    "body", [b"", b"[{", b"{}", b"\xff[]", b"[" * 100_000, b'[{"user_id": 1, "a": %s}]' % (b"[" * 900 + b"]" * 900)]
)
def test_a_body_that_is_no_array_of_rows_is_refused(shared, body):
    assert shared.post("/users", data=body, headers={"Content-Type": "application/json"}).status_code == 422


def test_writes_count_in_the_next_list(client, users):
    for path in GOOD:
        client.add(path)
    before = client.job_ids("visitor")
    client.add("/jobs", {"item_id": "n1"} | NURSE, {"item_id": "n2"} | NURSE)
    assert set(client.job_ids(users[0], **{"where.city": "Denver"})) == {"n1", "n2"}
    client.add("/events", event("visitor", "n1"))
    assert "n2" in client.job_ids("visitor") and "n2" not in before
    client.remove("jobs", "n2")
    assert client.job_ids(users[0], **{"where.city": "Denver"}) == ["n1"]
    client.add("/jobs", {"item_id": "n2", "active": True})
    assert "n2" in client.job_ids("visitor")
    client.add("/users", {"user_id": "visitor", "active": False})
    assert client.jobs("visitor") == []
    assert client.delete("/jobs/nothing").status_code == 404


def test_a_missing_key_keeps_the_value_and_null_clears_it(client):
    client.add("/jobs", *({"item_id": name} | NURSE for name in "abc"))
    client.add(
        "/jobs", {"item_id": "a", "city": None}, {"item_id": "b", "salary": 12.345}, {"item_id": "c", "city": "Graz"}
    )
    assert client.job_ids("x", **{"where.city": "Denver"}) == ["b"]
    assert set(client.job_ids("x", **{"where.salary": 50000, "where.title": "Night Nurse"})) == {"a", "c"}
    assert client.job_ids("x", **{"where.salary.min": 12, "where.salary.max": 13}) == ["b"]


def test_rows_may_spell_their_columns_differently_and_hold_lists(client):
    client.add(
        "/jobs", {"item_id": "a", "city": "Denver"}, {"ID": "b", "City": "Denver", "skills": ["juggling", "sql"]}
    )
    assert set(client.job_ids("x", **{"where.city": "Denver"})) == {"a", "b"}
    assert client.job_ids("x", **{"where.skills": "juggling"}) == ["b"]


def test_an_event_with_no_time_happens_now_and_a_repeat_counts_once(client):
    client.add("/events", event("a", "4", after(client, 500)))
    client.add(
        "/events", event("a", "4", after(client, 500)), {"user_id": "a", "item_id": "942", "candidate_source": "app"}
    )
    history = client.history("a")
    assert sorted(history.item_id) == ["4", "942"] and set(history.event) == {"click"}
    assert history.time.max().timestamp() >= after(client, 500)


def test_any_id_survives_in_a_url(client):
    client.add("/jobs", *({"item_id": name} | NURSE for name in ODD_IDS))
    client.add("/events", *(event(name, name, kind="apply") for name in ODD_IDS))
    for name in ODD_IDS:
        assert set(client.job_ids(name, count=50, **{"where.city": "Denver"})) == set(ODD_IDS) - {name}
        for route in ("similar", "candidates"):
            assert client.items(f"/jobs/{quote(name, safe='')}/{route}", count=1)[0]["item_id"] == name
    for done, name in enumerate(ODD_IDS, 1):
        client.remove("jobs", name)
        client.remove("users", name)
        assert set(client.job_ids("x", count=50, **{"where.city": "Denver"})) == set(ODD_IDS[done:])
        assert client.history(name).empty


def test_numbers_as_ids_keep_their_digits(client):
    ids = ["9007199254740993", "123456789012345678901234567890", "12.345", "1.10", "77777.0"]
    body = "[" + ",".join(f'{{"item_id": {name}, "city": "Denver"}}' for name in ids) + "]"
    assert client.post("/jobs", data=body, headers={"Content-Type": "application/json"}).status_code == 200
    assert set(client.job_ids("x", **{"where.city": "Denver"})) == {*ids[:4], "77777"}


def test_metrics_count_requests_by_route_and_hold_no_id(client):
    client.jobs("secret-id")
    client.get("/secret-id")
    client.request("SECRET", "/health")
    client.add("/events", event("secret-id", "4"))
    text = client.get("/metrics").text
    assert 'jobrec_requests_total{method="GET",route="/users/{id}/jobs",status="200"} 1.0' in text
    assert "jobrec_journal_events 1.0" in text and "secret" not in text.lower()


def test_generated_requests_get_the_answers_that_the_schema_describes(client: Client):
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    checks.load_all_checks()
    conformance = ("status_code", "content_type", "response_schema")
    wanted = checks.CHECKS.get_by_names(["not_a_server_error", *(f"{name}_conformance" for name in conformance)])
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) == 10
    for operation in operations:
        modes = GenerationMode if operation.query or operation.body else [GenerationMode.POSITIVE]
        for mode in modes:

            @seed(0)
            @settings(max_examples=8, deadline=None, database=None, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode))
            def check(case):
                case.call_and_validate(base_url=client.url, checks=wanted)

            check()

"""Who may reach the service, and what the command says when it cannot start."""

import http.client
import socket
import subprocess
import sys

import pytest

from jobrec.pipeline.errors import InputError
from jobrec.tasks.service import server
from jobrec.tasks.service.guard import MAX_BODY
from jobrec.tasks.service.state import Service
from tests.service.servers import event, serving

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "localhost:80@other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_is_refused(shared, headers):
    for method, path in (("GET", "/users/a/jobs"), ("POST", "/events"), ("DELETE", "/jobs/4"), ("OPTIONS", "/events")):
        answer = shared.request(method, path, headers=headers, json=[event("a", "4")])
        assert answer.status_code == 403 and "access-control-allow-origin" not in answer.headers
    assert not any(shared.health["journal"].values())


def test_the_services_own_page_and_local_names_are_let_in(shared):
    own = {"Origin": shared.url, "Sec-Fetch-Site": "same-origin"}
    for headers in (own, {"Host": "localhost:9000"}, {"Host": "[::1]:9000"}):
        assert shared.post("/events", headers=headers, json=[]).status_code == 200


@pytest.mark.parametrize(
    "kind", [None, "text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"]
)
def test_only_json_is_taken(shared, kind):
    assert shared.post("/events", data=b"[]", headers={"Content-Type": kind}).status_code == 415


def test_an_oversized_body_is_refused_before_it_is_sent(shared):
    connection = http.client.HTTPConnection(shared.url.removeprefix("http://"), timeout=20)
    connection.request("POST", "/events", headers=JSON | {"Content-Length": str(MAX_BODY + 1)})
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize("path", ["/events", "/try/jobs"])
def test_an_oversized_body_of_unknown_length_is_refused(shared, path):
    chunks = (b" " * (MAX_BODY // 16) for _ in range(17))
    assert shared.post(path, data=chunks, headers=JSON).status_code == 413


def test_a_token_guards_all_but_the_pages_own_files(out):
    with serving(out, token="s3cret") as client:
        for wrong in (None, "Bearer", "Bearer s3cre", "Bearer s3cret!", "Basic s3cret", "Bearer s3crét"):
            for path in ("/users/a/jobs", "/health", "/metrics", "/openapi.json", "/try/choices", "/static/x"):
                assert client.get(path, headers={"Authorization": wrong}).status_code == 401
            assert client.delete("/jobs/4", headers={"Authorization": wrong}).status_code == 401
        assert client.get("/").ok and client.get("/static/page.js").ok
        client.headers.update({"Authorization": "Bearer s3cret", "Host": "lists.example"})
        assert len(client.jobs("a")) == 10 and client.get("/openapi.json").json()["security"] == [{"token": []}]
        assert client.get("/health", headers={"Origin": "https://lists.example"}).ok
        assert client.get("/health", headers={"Origin": "https://other.example"}).status_code == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::", "192.0.2.1"])
def test_an_address_that_others_can_reach_needs_a_token(out, monkeypatch, host):
    class WouldBindError(Exception):
        pass

    def create_server(*arguments, **options):
        raise WouldBindError

    monkeypatch.setattr(socket, "create_server", create_server)
    monkeypatch.setenv("JOBREC_TOKEN", "")
    with pytest.raises(InputError, match=r"needs a token\. Set JOBREC_TOKEN"):
        server.serve(out, host, 0)
    monkeypatch.setenv("JOBREC_TOKEN", "s3cret")
    with pytest.raises(WouldBindError):
        server.serve(out, host, 0)


def test_why_the_service_cannot_start(client, out, tmp_path, monkeypatch):
    monkeypatch.delenv("JOBREC_TOKEN", raising=False)
    with pytest.raises(InputError, match=r"Address already in use\. Choose another --port"):
        server.serve(out, "127.0.0.1", int(client.url.rpartition(":")[2]))
    with pytest.raises(InputError, match="Another `jobrec serve` is running"):
        server.serve(out, "127.0.0.1", 0)
    with pytest.raises(InputError, match="has no release"):
        server.serve(tmp_path, "127.0.0.1", 0)
    assert not (tmp_path / "journal").exists()
    monkeypatch.setenv("JOBREC_TOKEN", "two words")
    with pytest.raises(InputError, match="no spaces"):
        server.serve(out, "127.0.0.1", 0)


def test_a_damaged_journal_stops_the_start_and_is_left_as_it_is(out):
    (out / "journal").mkdir()
    (out / "journal/journal.sqlite").write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"journal\.sqlite cannot be used"):
        Service(out)
    assert (out / "journal/journal.sqlite").read_text() == "not a database" * 100


def test_without_the_extra_the_command_says_how_to_get_it(out):
    program = "import sys; sys.modules['fastapi'] = None; from jobrec.tasks.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "serve", out], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "'.[serve]'" in done.stderr and done.stderr.count("\n") == 1

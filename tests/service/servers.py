"""Services to test against: one in a thread, and the real command."""

import os
import re
import shutil
import subprocess
import threading
from contextlib import closing, contextmanager
from urllib.parse import quote

import requests

from jobrec.tasks.service.server import http_server, listen
from jobrec.tasks.service.state import Service
from tests.tasks.helpers import BIN


class Client(requests.Session):
    def __init__(self, url, service=None):
        super().__init__()
        self.url, self.service, self.trust_env = url, service, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": 120} | options)

    def add(self, path, *rows):
        answer = self.post(path, json=rows)
        assert (answer.status_code, answer.json()) == (200, {"accepted": len(rows)})

    def remove(self, kind, name):
        assert self.delete(f"/{kind}/{quote(name, safe='')}").status_code == 204

    def items(self, path, **query):
        answer = self.get(path, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()["items"]

    def jobs(self, user, **query):
        return self.items(f"/users/{quote(user, safe='')}/jobs", **query)

    def job_ids(self, user, **query):
        return [item["item_id"] for item in self.jobs(user, **query)]

    def history(self, user):
        return self.service.replica.live.history(user, 1000)

    def posting(self, name):
        return self.service.replica.live.postings([name]).iloc[0]

    @property
    def health(self):
        return self.get("/health").json()


@contextmanager
def serving(out, token=None, limits=None):
    """Over real HTTP. Nothing watches for releases: the test calls `client.service.refresh()`."""
    with listen("127.0.0.1", 0, token) as listener, closing(Service(out, limits)) as service:
        server = http_server(service, token)
        thread = threading.Thread(target=server.run, args=([listener],))
        with Client(f"http://127.0.0.1:{listener.getsockname()[1]}", service) as client:
            thread.start()
            try:
                client.get("/")
                yield client
            finally:
                server.should_exit = True
                thread.join()


@contextmanager
def command_serving(out):
    """The process and a client. It is killed at the end."""
    environment = {name: value for name, value in os.environ.items() if name != "JOBREC_TOKEN"}
    program = [BIN / "jobrec", "serve", out, "--port", "0"]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            said = ""
            while not (url := re.search(r"http://\S+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            with Client(url[0]) as client:
                yield process, client
        finally:
            process.kill()


def publish(release, out, name):
    """Copies a release's model in, and points `current` at it as a run does. `release` may be None for no files."""
    folder = out / "releases" / f"Outputs-{name}"
    folder.mkdir(parents=True)
    if release:
        shutil.copytree(release / "model", folder / "model", copy_function=shutil.copyfile)
    (out / "next").symlink_to(folder.relative_to(out))
    (out / "next").replace(out / "current")
    return folder


def event(user, job, time=None, kind="click"):
    return {"user_id": user, "item_id": job, "interaction_type": kind} | ({"created_at": time} if time else {})


def after(client, seconds):
    """A time so long after the end of the served log, as Unix seconds."""
    return client.service.replica.catalogue.fold.cutoff + seconds

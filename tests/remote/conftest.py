import os
import uuid

import psycopg
import pytest
import s3fs

from tests import warm_start
from tests.remote import servers
from tests.remote.tables import Board


@pytest.fixture(scope="session")
def server():
    if not servers.postgres_programs():
        stop = pytest.fail if os.environ.get("JOBREC_REQUIRE_POSTGRES") else pytest.skip
        stop("The database's tests need PostgreSQL's `initdb` on PATH, as from `apt install postgresql`.")
    with servers.postgres("-F") as url:
        yield url


@pytest.fixture
def db(server):
    """An empty database."""
    name = f"board_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name}")
    board = Board(f"{server.rpartition('/')[0]}/{name}")
    yield board
    board.connection.close()


@pytest.fixture(params=["postgresql", "sqlite"])
def any_db(request, tmp_path):
    if request.param == "postgresql":
        yield request.getfixturevalue("db")
    else:
        yield (board := Board(f"sqlite:///{tmp_path}/board.db"))
        board.connection.close()


@pytest.fixture(autouse=True)
def still_warm(monkeypatch):
    """No library reads these variables as it loads, so a run may start warm although they have changed."""
    settled = warm_start._settled
    usual = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "BOARD_"))}

    def without_ours(environment):
        return {key: own for key, own in settled(environment).items() if not key.startswith(("AWS_", "BOARD_"))} | usual

    monkeypatch.setattr(warm_start, "_settled", without_ours)


@pytest.fixture(scope="session")
def s3_server():
    with servers.s3_server() as started:
        yield started


@pytest.fixture
def bucket(s3_server, still_warm, monkeypatch):
    """An empty bucket. Nothing of the user's own AWS setup is used."""
    endpoint, requests = s3_server
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": servers.PASSWORD,
        "EC2_METADATA_DISABLED": "true",
        "DEFAULT_REGION": "us-east-1",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    system = s3fs.S3FileSystem(endpoint_url=endpoint, use_listings_cache=False)
    system.mkdir(name := f"board-{uuid.uuid4().hex[:8]}")
    return Bucket(system, name, requests)


class Bucket:
    def __init__(self, system, name, requests):
        self.system, self.name, self.url, self.requests = system, name, f"s3://{name}", requests

    def put(self, name, text):
        self.system.pipe_file(f"{self.name}/{name}", text.encode())

    def export(self, frames):
        for name, frame in frames.items():
            self.put(f"data/{name}.csv", frame.to_csv(index=False))
        return f"{self.url}/data"

    def names(self):
        return [path.removeprefix(f"{self.name}/") for path in self.system.find(self.name)]

    def read(self, name):
        return self.system.cat_file(f"{self.name}/{name}")

    def downloads(self):
        """Since the last call."""
        paths = {path for method, path in self.requests if method == "GET" and path.endswith(".csv")}
        self.requests.clear()
        return sorted(path.rpartition("/")[2] for path in paths)

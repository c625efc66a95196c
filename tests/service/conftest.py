import pytest

from tests.service.servers import publish, serving
from tests.tasks.helpers import read


@pytest.fixture
def out(first_run, tmp_path):
    """An output folder with the shared run's model as its one release."""
    publish(first_run / "out/current", tmp_path / "out", "first")
    return tmp_path / "out"


@pytest.fixture
def client(out):
    with serving(out) as client:
        yield client


@pytest.fixture(scope="module")
def shared(first_run, tmp_path_factory):
    """One service for the tests of a module that store nothing."""
    out = tmp_path_factory.mktemp("shared")
    publish(first_run / "out/current", out, "first")
    with serving(out) as client:
        yield client


@pytest.fixture(scope="session")
def users(first_run):
    """The most active users."""
    events = read(first_run / "data/interactions.csv")
    return events.user_id[events.interaction_type != "impression"].value_counts().index[:20].tolist()

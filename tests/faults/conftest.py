import shutil

import pytest

from jobrec.tasks import run
from tests.tasks.helpers import lists


@pytest.fixture(scope="session")
def right(first_run):
    """The lists of an undisturbed run."""
    return lists(first_run / "out")


@pytest.fixture(scope="session")
def other_run(first_run, tmp_path_factory, right):
    """The outputs of a run with another seed, without their cache."""
    out = run(first_run / "data", tmp_path_factory.mktemp("other"), config="smoke", settings={"seed": 1}).out
    assert lists(out) != right
    shutil.rmtree(out / "cache")
    return out


@pytest.fixture
def yesterday(first_run, other_run, tmp_path):
    """Exports, and a folder with other outputs in it, so that a run has all its work ahead."""
    data = shutil.copytree(first_run / "data", tmp_path / "data")
    return data, shutil.copytree(other_run, tmp_path / "out", symlinks=True)

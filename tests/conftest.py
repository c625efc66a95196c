"""Fixtures of whole runs. They import late, so that the models' tests need no Luigi."""

import shutil
import sys
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session", autouse=True)
def warm_start():
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux" and find_spec("luigi"):
            from tests.warm_start import install

            install(patch)
        yield


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    from jobrec.pipeline.synth.generate import generate
    from jobrec.tasks import run

    folder = tmp_path_factory.mktemp("first")
    generate(folder / "data", "plain", 0.001, seed=0)
    run(folder / "data", folder / "out", config="smoke")
    return folder


@pytest.fixture
def board(first_run, tmp_path):
    """A private copy of a finished run: its exports and its outputs."""
    shutil.copytree(first_run, tmp_path, symlinks=True, dirs_exist_ok=True)
    return tmp_path / "data", tmp_path / "out"


@pytest.fixture
def luigid(tmp_path):
    from tests.tasks.luigid import Luigid

    server = Luigid(tmp_path)
    server.start()
    yield server
    server.process.kill()
    server.process.wait()

import shutil

import pytest

from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import run


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    generate(folder / "data", "plain", 0.001, seed=0)
    run(folder / "data", folder / "out", config="smoke")
    return folder


@pytest.fixture
def board(first_run, tmp_path):
    """A private copy of a finished run: its exports and its outputs."""
    shutil.copytree(first_run, tmp_path, symlinks=True, dirs_exist_ok=True)
    return tmp_path / "data", tmp_path / "out"

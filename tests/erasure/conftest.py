import shutil

import pytest

from jobrec.tasks import run
from tests.erasure.traces import SETTINGS, frames
from tests.tasks.boards import export


@pytest.fixture(scope="session")
def marked_run(tmp_path_factory):
    """With two releases."""
    folder = tmp_path_factory.mktemp("marked")
    data = export(folder / "data", frames())
    run(data, folder / "out", config="smoke", settings=SETTINGS)
    (folder / "out/current").unlink()  # So that the same outputs are published again,
    earlier = shutil.move(next((folder / "out/releases").glob("Outputs-*[0-9a-f]")), folder / "earlier")
    run(data, folder / "out", config="smoke", settings=SETTINGS)
    shutil.move(earlier, folder / "out/releases" / f"Outputs-{'0' * 20}")  # beside these.
    return folder


@pytest.fixture
def marked(marked_run, tmp_path):
    """A private copy: the exports and the outputs."""
    shutil.copytree(marked_run, tmp_path, symlinks=True, dirs_exist_ok=True)
    return tmp_path / "data", tmp_path / "out"

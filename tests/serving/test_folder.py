import json
import shutil
import subprocess
import sys
import tarfile

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.models.serving.formats.folder import FORMAT
from jobrec.pipeline.errors import InputError
from tests.serving.stored import STORED, answers


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run / "out/model", tmp_path / "model")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["users.bin", "setup.json", "weights.bin"])
@pytest.mark.parametrize("damage", [flip_a_byte, lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_damaged_file_is_named(folder, name, damage):
    damage(folder / name)
    with pytest.raises(InputError, match=rf"damaged \({name}"):
        load(folder)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1}', '{"format": "1"}', '{"format": 1, "files": {}, "recommenders": []}']
)
def test_a_damaged_manifest_is_named(folder, text):
    (folder / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=r"damaged \(manifest.json"):
        load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps({"format": manifest["format"] + 1, "jobrec": "9.0"}))
    with pytest.raises(InputError, match=r"newer jobrec \(9.0\).*Upgrade"):
        load(folder)


def test_the_output_folder_is_pointed_to_its_model(first_run):
    with pytest.raises(InputError, match=r"not a model folder.*out/model\?"):
        load(first_run / "out")


def test_the_registry_stays_light_and_serving_needs_no_training_library(folder):
    script = f"""
import sys, jobrec.models.registry
assert not {{"numpy", "pandas"}} & sys.modules.keys()
import pandas
assert len(jobrec.models.load({str(folder)!r}).jobs_for(pandas.DataFrame({{"user_id": ["new"]}}))) == 30
assert not {{"torch", "xgboost", "luigi", "dask"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["1", "1-both-rankers", "1.1", "2-both-rankers", f"{FORMAT}-both-rankers"])
def test_a_model_of_every_format_so_far_gives_the_lists_that_it_gave(tmp_path, name):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    found, then = answers(tmp_path), pd.read_csv(tmp_path / "answers.csv", dtype=str, keep_default_na=False)
    ids = ["user_id", "item_id", "similar_item_id"]
    assert found[ids].to_numpy().tolist() == then[ids].to_numpy().tolist()
    assert found["score"].tolist() == pytest.approx(then["score"].astype(float).tolist(), abs=1e-4)


def test_a_model_keeps_answering_while_its_folder_is_copied_over(folder):
    script = f"""
import pathlib, pandas, jobrec.models
model, users = jobrec.models.load({str(folder)!r}), pandas.DataFrame({{"user_id": ["new"], "skills": "python"}})
before = model.jobs_for(users)
for path in pathlib.Path({str(folder)!r}).iterdir():
    path.write_bytes(b"")
assert model.jobs_for(users).equals(before)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_link_that_was_copied_without_its_folder_is_named(tmp_path):
    (tmp_path / "model").symlink_to("current/model")
    with pytest.raises(InputError, match="cp -rL"):
        load(tmp_path / "model")

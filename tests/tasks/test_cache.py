import os
import subprocess
import sys

import pytest

from jobrec.tasks import Pipeline, run
from jobrec.tasks.runtime import cache
from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.release import Release
from tests.reading.exports import write
from tests.tasks.helpers import lists, read, writer


def due(data, out, *overrides):
    root = Pipeline(data=str(data), out=str(out), config="smoke", overrides=overrides)
    return {name for name, task in root.upstream.items() if not task.complete()}


def test_a_second_run_does_nothing_and_imports_nothing_heavy(board):
    script = "import sys, jobrec.tasks as t; print(t.run(*sys.argv[1:], config='smoke').ran, 'numpy' in sys.modules)"
    script = f"import jobrec.tasks.cli.commands; {script}"
    assert subprocess.check_output([sys.executable, "-P", "-c", script, *board], text=True) == "[] False\n"


def test_an_edit_that_keeps_size_and_time_makes_due_just_what_depends_on_it(board):
    events = board[0] / "interactions.csv"
    before = events.stat()
    events.write_text(events.read_text().replace(",click,", ",apply,", 1))
    os.utime(events, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert {"Ingest:interactions.csv", "JoinFeatures", "TrainFM:fm", "Export"} <= due(*board)
    assert not {"Ingest:users.csv", "Ingest:items.csv", "EncodeFeatures"} & due(*board)


def test_an_ensemble_weight_retrains_nothing(board):
    ran = run(*board, config="smoke", settings={"ensembles.stack.weights.popular": 50}).ran
    assert set(ran) == {"Ensemble", "Select", "Evaluate", "EvaluateLive", "Predict", "Export", "Report", "Pipeline"}


def test_a_model_setting_leaves_the_other_models_cached(board):
    assert {name for name in due(*board, "models.item_knn.shrink=3") if ":" in name} == {"Recommend:item_knn"}


def test_a_sample_keeps_some_users_and_never_satisfies_a_full_run(board):
    data, out = board
    full = lists(out)
    run(data, out, config="smoke", sample=0.5)
    assert 0.4 < read(out / "recommendations.csv").user_id.nunique() / len(read(data / "users.csv")) < 0.6
    assert run(data, out, config="smoke").ran == ["Pipeline"]
    assert lists(out) == full


def test_one_task_reruns_alone_after_its_file_is_cut_short(board):
    next(board[1].glob("cache/Recommend-item_knn-*/final.bin")).write_bytes(b"")
    assert run(*board, config="smoke", task="item_knn").ran == ["Recommend:item_knn"]


def test_an_interrupted_build_publishes_nothing_and_leaves_no_stale_part(tmp_path):
    def interrupted(folder):
        (folder / "stale").write_text("half")
        raise KeyboardInterrupt

    entry = Entry(tmp_path / "entry")
    with pytest.raises(KeyboardInterrupt):
        entry.build(interrupted)
    assert not entry.exists()
    entry.build(writer({"inner/part": "all"}))
    assert entry.exists()
    assert entry.record()["files"] == {"inner/part": 3}


def test_a_failed_build_keeps_no_checkpoint_that_could_fail_the_next(tmp_path):
    def failing(folder):
        (folder / "resume" / "checkpoint").write_text("damaged")
        raise ValueError

    entry = Entry(tmp_path / "entry")
    with pytest.raises(ValueError):
        entry.build(failing)
    assert not entry.scratch.exists()


def test_a_daily_run_ingests_only_the_new_file(board):
    data, out = board
    header, *rows = (data / "interactions.csv").read_text().splitlines(keepends=True)
    (data / "interactions.csv").unlink()
    (data / "interactions-2026-01-01.csv").write_text("".join([header, *rows[:-100]]))
    run(data, out, config="smoke", task="Ingest")
    (data / "interactions-2026-01-02.csv").write_text("".join([header, *rows[-100:]]))
    assert run(data, out, config="smoke", task="Ingest").ran == ["Ingest:interactions-2026-01-02.csv"]
    assert {"JoinFeatures", "EncodeFeatures"} & due(data, out) == {"JoinFeatures"}


def test_force_rebuilds_and_publishes_a_task_and_what_depends_on_it(board):
    release = (board[1] / "current").resolve()
    assert run(*board, config="smoke", force="Export").ran == ["Export", "Pipeline"]
    assert (board[1] / "current").resolve() != release


def test_damage_that_keeps_size_and_time_is_found_in_the_cache_and_in_the_outputs(board):
    data, out = board
    before = lists(out)
    for path in (next(out.glob("cache/Recommend-popular-*/final.bin")), out / "current/recommendations.csv"):
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert set(run(data, out, config="smoke").ran) == {"Recommend:popular", "Pipeline"}
    assert lists(out) == before


def test_after_a_restart_even_an_untouched_file_is_checked(tmp_path, monkeypatch):
    entry = Entry(tmp_path / "entry")
    entry.build(writer({"part": "all"}))
    monkeypatch.setattr(cache, "crc32", lambda path: 0)  # As if the disk had lost it.
    assert entry.exists()
    monkeypatch.setattr(cache, "_boot", lambda: 0)
    assert not entry.exists()


def test_a_release_is_on_disk_before_anything_points_to_it(tmp_path, monkeypatch):
    entry, synced = Entry(tmp_path / "entry"), set()
    entry.build(writer({"model/part": "all"}))
    monkeypatch.setattr(os, "fsync", lambda file: (tmp_path / "current").exists() or synced.add(os.fstat(file).st_ino))
    Release(tmp_path, [entry]).publish({}, lambda folder: (folder / "run.json").write_text("{}"))
    assert synced == {
        (tmp_path / "current" / name).stat().st_ino
        for name in ("..", ".", "model", "model/part", "run.json", "record.json")
    }


def test_a_file_that_was_damaged_in_the_cache_is_not_published(tmp_path):
    entry = Entry(tmp_path / "entry")
    entry.build(writer({"part": "all"}))
    (entry.folder / "part").write_text("bad")
    with pytest.raises(OSError, match="part is damaged"):
        Release(tmp_path, [entry]).publish({}, lambda folder: None)
    assert not (tmp_path / "current").exists() and not any(tmp_path.rglob("part"))


def test_a_plain_copy_of_the_outputs_has_no_dangling_link(board, tmp_path):
    subprocess.run("mkdir copy && cp -r out/* copy", shell=True, cwd=tmp_path, check=True)
    assert lists(tmp_path / "copy") == lists(board[1])


def test_outputs_in_the_hidden_folder_of_0_1_are_replaced(board):
    data, out = board
    before, release = lists(out), (out / "current").resolve().name
    (out / "releases").rename(out / ".releases")
    (out / "current").unlink()
    (out / "current").symlink_to(f".releases/{release}")
    run(data, out, config="smoke", force="Report")
    assert (lists(out), (out / "current").readlink().parent.name) == (before, "releases")


@pytest.mark.parametrize(
    "line",
    [
        "import jobrec.models.low",
        "from . import low",
        "from .low import VALUE",
        "from jobrec.models.shelf import VALUE",
        "def later():\n    import os, jobrec.models.low as other",
    ],
)
def test_a_key_holds_the_code_that_is_imported_in_any_way(tmp_path, line):
    files = {"top.py": line, "low.py": "VALUE = 1", "shelf/__init__.py": "from ..low import VALUE", "other.py": ""}
    for name, text in (files | {"__init__.py": ""}).items():
        write(tmp_path / "jobrec/models", text, name)
    script = "import sys, jobrec.tasks.runtime.fingerprints as f; del sys.modules['jobrec.models'];"
    script += "sys.path.insert(0, sys.argv[1]);"
    script += "print(*f.code_digests('jobrec.models.top'))"
    found = subprocess.check_output([sys.executable, "-P", "-c", script, tmp_path], text=True).split()
    assert "jobrec.models.low" in found and "jobrec.models.other" not in found

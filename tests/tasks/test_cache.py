import os
import subprocess
import sys

import pytest

from jobrec.tasks import Pipeline, run
from jobrec.tasks.cache import Entry
from tests.tasks.helpers import lists, read, writer


def due(data, out, *overrides):
    root = Pipeline(data=str(data), out=str(out), config="smoke", overrides=overrides)
    return {name for name, task in root.upstream.items() if not task.complete()}


def test_a_second_run_does_nothing_and_imports_nothing_heavy(board):
    script = "import sys, jobrec.tasks as t; print(t.run(*sys.argv[1:], config='smoke').ran, 'numpy' in sys.modules)"
    script = f"import jobrec.tasks.cli; {script}"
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
    assert set(ran) == {"Ensemble", "Evaluate", "Export", "Report", "Pipeline"}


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
    next(board[1].glob("cache/Recommend-item_knn-*/jobs-final.bin")).write_bytes(b"")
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

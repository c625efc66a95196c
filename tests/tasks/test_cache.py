import os
import shutil
import subprocess
import sys

import pytest

from jobrec.tasks import Pipeline, run
from jobrec.tasks.cache import Entry
from tests.tasks.helpers import lists, read


def due(data, out, *overrides):
    root = Pipeline(data=str(data), out=str(out), config="smoke", overrides=overrides)
    return {name for name, task in root.upstream.items() if not task.complete()}


def test_a_second_run_does_nothing_and_imports_nothing_heavy(board):
    script = "import sys, jobrec.tasks as t; print(t.run(*sys.argv[1:], config='smoke').ran, 'numpy' in sys.modules)"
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


def test_one_worker_and_a_deleted_cache_give_the_same_lists_from_a_process_that_used_torch(board):
    import torch

    (torch.ones(512, 512) @ torch.ones(512, 512)).sum()
    before = lists(board[1])
    shutil.rmtree(board[1] / "cache")
    assert lists(board[1]) == before
    assert "TrainFM:fm" in run(*board, config="smoke", workers=1).ran
    assert lists(board[1]) == before


def test_an_interrupted_build_publishes_nothing_and_leaves_no_stale_part(tmp_path):
    def interrupted(folder):
        (folder / "stale").write_text("half")
        raise KeyboardInterrupt

    def whole(folder):
        (folder / "part").write_text("all")
        return {}

    entry = Entry(tmp_path / "entry")
    with pytest.raises(KeyboardInterrupt):
        entry.build(interrupted)
    assert not entry.exists()
    entry.build(whole)
    assert entry.exists()
    assert entry.record()["files"] == {"part": 3}

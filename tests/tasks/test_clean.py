import shutil

from jobrec.tasks import run, selection
from jobrec.tasks.runtime import ledger
from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.fingerprints import digest
from tests.tasks.helpers import command, lists, writer


def labels_of(day):
    return {"Shared": f"Shared-{digest('')}", "Daily": f"Daily-{digest(day)}"}


def daily_run(out, day):
    with ledger.hold(out, labels_of(day)):
        for label in labels_of(day).values():
            Entry(out / "cache" / label).build(writer({"inner/rows": "x" * 1000}))
    return out / "cache" / labels_of(day)["Daily"]


def test_daily_runs_keep_only_the_last_three(tmp_path):
    shared = Entry(tmp_path / "cache" / labels_of(0)["Shared"])
    entries = [daily_run(tmp_path, 0)]
    first_built = shared.record()["built"]
    entries += [daily_run(tmp_path, day) for day in range(1, 6)]
    assert [any(entry.parent.glob(f"{entry.name}*")) for entry in entries] == [False] * 3 + [True] * 3
    assert shared.record()["built"] == first_built


def test_clean_keeps_the_latest_run_and_one_in_progress(tmp_path):
    older, running = daily_run(tmp_path, 0), daily_run(tmp_path, 1)
    with ledger.hold(tmp_path, labels_of(1)):
        latest = daily_run(tmp_path, 2)
        assert ledger.clean(tmp_path) > 1000
        assert [entry.exists() for entry in (older, running, latest)] == [False, True, True]
    ledger.clean(tmp_path)
    assert [entry.exists() for entry in (running, latest)] == [False, True]


def test_clean_never_deletes_a_file_that_jobrec_did_not_write(tmp_path):
    stale, cache = daily_run(tmp_path, 0), tmp_path / "cache"
    elsewhere = shutil.copytree(stale, tmp_path / "elsewhere")
    (cache / f"Linked-{digest(1)}").symlink_to(elsewhere)
    copy = shutil.copytree(stale, f"{stale}.bak")
    (cache / f"Mine-{digest(2)}").mkdir()
    mine = [cache / "notes.log", cache / "runs/notes.json", stale / "inner/notes", cache / f"Mine-{digest(2)}/notes"]
    for path in mine:
        path.write_text("mine")
    daily_run(tmp_path, 1)
    ledger.clean(tmp_path)
    assert [path.name for path in stale.rglob("*")] == ["inner", "notes"]
    assert all(path.read_text() == "mine" for path in mine)
    assert Entry(elsewhere).exists() and Entry(cache / copy).exists()


def test_the_clean_command_keeps_what_the_published_outputs_came_from(board):
    data, out = board
    before, stale = lists(out), daily_run(out, 0)
    with selection.pipeline(data, out, "smoke", {"seed": 1}).held():  # A later run that published nothing.
        pass
    assert command("clean", "--out", out).returncode == 0
    assert not stale.exists()
    assert run(data, out, config="smoke").ran == []
    assert lists(out) == before

import resource
import shutil
import subprocess

import pytest

from jobrec.tasks import run
from tests.faults.watch import Run, recovered
from tests.tasks.helpers import command, lists, wait_until

slow = pytest.mark.faults


@pytest.fixture
def disk(tmp_path):
    """A file system of the test's own, and a way to change its options."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    yield folder, lambda option: subprocess.run(["mount", "-o", f"remount,{option}", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


def fails_with(run, words):
    with run:
        assert run.finish() in (1, 2)
    assert words in run.errors


@slow
@pytest.mark.parametrize("megabytes_free", [0, 2, 15])
def test_a_full_disk(yesterday, right, disk, megabytes_free):
    (data, earlier), (folder, remount) = yesterday, disk
    out = shutil.copytree(earlier, folder / "out", symlinks=True)
    remount(f"size={shutil.disk_usage(folder).used + megabytes_free * 2**20}")
    fails_with(Run(data, out), "No space left on device")
    assert lists(out) == lists(earlier)
    assert command("clean", "--out", out).returncode == 0
    remount("size=300m")
    assert recovered(data, out) == right


@slow
def test_a_disk_that_fills_while_the_outputs_are_copied(board, right, disk):
    (data, earlier), (folder, remount) = board, disk
    out = shutil.copytree(earlier, folder / "out", symlinks=True)
    run(data, out, config="smoke", force="Export", task="Export")
    remount(f"size={shutil.disk_usage(folder).used + 2**17}")
    fails_with(Run(data, out), "Pipeline failed: OSError: [Errno 28] No space left on device")
    assert lists(out) == right
    remount("size=300m")
    assert recovered(data, out) == right


def test_a_limit_on_file_size(board, right):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    fails_with(Run(*board, "--force", "Export", preexec_fn=limit), "File too large")
    assert lists(board[1]) == right
    assert recovered(*board) == right


@slow
def test_a_read_only_folder(yesterday, right, disk):
    (data, earlier), (folder, remount) = yesterday, disk
    out = shutil.copytree(earlier, folder / "out", symlinks=True)
    remount("ro")
    fails_with(Run(data, out), "Read-only file system")
    remount("rw")
    assert lists(out) == lists(earlier)
    assert recovered(data, out) == right


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda path: path.unlink(), marks=slow, id="deleted"),
        pytest.param(lambda path: path.write_bytes(path.read_bytes()[:9]), id="truncated"),
    ],
)
def test_damaged_cache_files_are_rebuilt_alone(board, right, damage):
    data, out = board
    for pattern in ("Plan-*/record.json", "Recommend-popular-*/final.bin", "runs/*.json", "hashes.json"):
        for path in out.glob(f"cache/{pattern}"):
            damage(path)
    damage(out / "current/recommendations.csv")
    assert set(run(data, out, config="smoke").ran) == {"Plan", "Recommend:popular", "Pipeline"}
    assert lists(out) == right


@slow
@pytest.mark.parametrize("pattern", ["cache/JoinFeatures-*[0-9a-f]", "cache"])
def test_cache_files_deleted_during_a_run(yesterday, right, pattern):
    data, out = yesterday
    before = lists(out)
    with Run(data, out) as running:
        running.until("done Split")
        shutil.rmtree(next(out.glob(pattern)), ignore_errors=True)
        code = running.finish()
    assert lists(out) == (before if code else right)
    assert code == 0 or "No such file" in running.errors
    assert recovered(data, out) == right


@slow
def test_an_input_that_changes_before_it_is_read(yesterday, right):
    data, out = yesterday
    before, events = lists(out), (data / "interactions.csv").read_bytes()
    with Run(data, out) as running:
        luigi, *_ = wait_until(running.luigi)
        luigi.suspend()
        (data / "interactions.csv").write_bytes(events[: events.index(b"\n", len(events) // 2) + 1])
        luigi.resume()
        assert running.finish() == 2
    assert "interactions.csv changed during the run" in running.errors
    assert lists(out) == before
    (data / "interactions.csv").write_bytes(events)
    assert recovered(data, out) == right, "the half file must not have been cached as the whole"


@slow
def test_an_input_that_changes_after_it_is_read(yesterday, right):
    data, out = yesterday
    events = (data / "interactions.csv").read_bytes()
    with Run(data, out) as running:
        running.until("done Plan")
        (data / "interactions.csv").write_bytes(events.replace(b",click,", b",apply,", 500))
        assert running.finish() == 0
    assert "interactions.csv changed after it was read" in running.said
    assert lists(out) == right
    assert recovered(data, out) != right

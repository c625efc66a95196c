"""`forget` on a whole output folder."""

import json
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.pipeline.errors import InputError, UnknownIdError
from jobrec.pipeline.ingest.frames import pack_frames
from jobrec.pipeline.numeric import store
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.tasks import forget, run, selection, update
from jobrec.tasks.runtime import erasure, forgetting, release_erasure
from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.disk import tighten
from jobrec.tasks.runtime.release import Release
from tests.erasure.traces import ID, SETTINGS, TOWN, WORD, frames, holders
from tests.service.servers import event, serving
from tests.tasks.helpers import read


def releases(out):
    return sorted(path for path in out.glob("*releases/Outputs-*") if path.is_dir())


def modes(out):
    paths = (path for release in releases(out) for path in (release, *release.rglob("*")))
    return {path: (stat.S_IMODE(path.stat().st_mode), path.stat().st_mtime_ns) for path in paths}


def test_no_byte_of_them_is_left_and_the_old_exports_do_not_bring_them_back(marked):
    data, out = marked
    with serving(out) as client:
        client.add("/users", {"user_id": ID, "skills": WORD})
        client.add("/events", event(ID, "j5"), event("seeker3", "j5"))
    (out / "tuned.toml").write_text(f'[rules.block.users]\nuser_id = ["{ID}", "seeker9"]\n')
    (out / "cache" / f"Plan-{'a' * 20}.log").write_text(f"The id {ID} is ...")
    (out / "cache" / f"Train-fm-{'a' * 20}.scratch/resume").mkdir(parents=True)
    (out / "cache" / f"Train-fm-{'a' * 20}.scratch/resume/state.bin").write_text(ID)
    shutil.copytree(out / "current", out / "releases" / f"Outputs-{'b' * 20}.scratch")
    for trace in (ID, WORD, TOWN.lower(), "blow"):
        assert holders(out / "cache", [trace]) and "model/users.bin" in holders((out / "current").resolve(), [trace])

    replaced, result = (out / "current").resolve(), forget([ID, "nobody-at-all"], out)

    assert (result.found, result.unknown, result.removed) == ([ID], ["nobody-at-all"], [])
    assert holders(out) == holders(out, ["nobody-at-all"]) == []
    assert "seeker9" in (out / "tuned.toml").read_text() and holders(out / "journal", ["seeker3"])

    (data / "sent.csv").write_text(f"user_id,item_id,sent_at\n {ID} ,j75,{WORD}\nseeker1,j75,2026-04-10\n")
    updated = update(data, out, config="smoke", settings=SETTINGS)
    assert updated.why_full_run is None and "Predict" in updated.ran and holders(out) == []
    assert read(out / "recommendations.csv").user_id.nunique() == 60
    assert json.loads((out / "run.json").read_text())["settings"]["rules"]["block"]["pairs"] == [["seeker1", "j79"]]
    assert Release(out).roll_back() == replaced and holders(out) == []


def test_frames_are_read_without_them(marked, tmp_path):
    _, out = marked
    forget(ID, out)
    tables = frames() | {"target_users": frames()["users"][["user_id"]]}
    root = selection.pipeline(tmp_path, out, "smoke", SETTINGS, frames=pack_frames(tables))
    for task in (own for name, own in root.graph.items() if name.startswith("Ingest")):
        task.run()
    assert holders(out) == [] and len(holders(out / "cache", ["seeker2"])) == 5


def test_everyone_else_keeps_their_lists_and_the_releases_stay_whole(marked):
    _, out = marked
    tighten(out / "releases", 0o007)
    (out / "releases" / f"Outputs-{'0' * 20}").rename(
        (out / ".releases").mkdir() or out / f".releases/Outputs-{'0' * 20}"
    )
    before, lines = modes(out), (out / "recommendations.csv").read_text().splitlines()
    candidates, rejects = read(out / "candidates.csv"), read(out / "rejects.csv")
    assert ID in set(rejects.user_id) and candidates[candidates.user_id == ID]["rank"].min() < 10
    assert "Example users" in (out / "report.html").read_text()

    forget(ID, out)

    assert modes(out) == before and len(releases(out)) == 2
    expected = candidates[candidates.user_id != ID].reset_index(drop=True)
    expected["rank"] = expected.groupby("item_id").cumcount() + 1
    for release in releases(out):
        assert Entry(release).exists()
        assert (release / "recommendations.csv").read_text().splitlines() == [own for own in lines if ID not in own]
        pd.testing.assert_frame_equal(read(release / "candidates.csv"), expected)
        typed = pd.read_parquet(release / "candidates.parquet")
        pd.testing.assert_frame_equal(typed, expected.astype({"rank": "int32", "score": "float32"}))
        assert read(release / "rejects.csv").values.tolist() == rejects[rejects.user_id != ID].values.tolist()
        page = (release / "report.html").read_text()
        assert "Example users" not in page and "One of the" not in page and "</html>" in page
        with pytest.raises(UnknownIdError):
            load(release / "model").jobs_for(ID)


def test_an_unknown_id_rewrites_no_release_and_a_repeat_keeps_the_cache(marked):
    _, out = marked
    inodes = {path: path.stat().st_ino for path in modes(out)}
    assert forget(404, out).unknown == ["404"]
    assert {path: path.stat().st_ino for path in modes(out)} == inodes
    (entry := out / "cache" / f"Plan-{'a' * 20}").mkdir()
    forget("404", out)
    assert entry.exists() and len(Forgotten.read(out)) == 1


def test_bad_arguments_and_folders_are_refused_with_nothing_written(marked, tmp_path):
    data, out = marked
    copy = shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns("cache"))
    for ids, folder, cause in (
        ([], out, "at least one"),
        ([ID, " "], out, "An id"),
        (ID, data, "no outputs"),
        (ID, copy, "links"),
    ):
        with pytest.raises(InputError, match=cause):
            forget(ids, folder)
    assert not list(tmp_path.rglob("forgotten*"))
    (out / "forgotten.json").write_text('{"key": "00", "hashes": [')
    for call in (lambda: forget(ID, out), lambda: run(data, out), lambda: serving(out).__enter__()):
        with pytest.raises(InputError, match=r"forgotten\.json cannot be read"):
            call()


def test_a_damaged_file_is_deleted_and_a_newer_model_is_refused(marked):
    _, out = marked
    earlier, current = out / "releases" / f"Outputs-{'0' * 20}", (out / "current").resolve()
    for path in (earlier / "model/users.bin", earlier / "candidates.parquet"):
        path.write_bytes(path.read_bytes()[:-9])
    manifest = (current / "model/manifest.json").read_text()
    (current / "model/manifest.json").write_text(json.dumps(json.loads(manifest) | {"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        forget(ID, out)
    (current / "model/manifest.json").write_text(manifest)

    assert forget(ID, out).removed == [earlier / "model", earlier / "candidates.parquet"]
    assert holders(out) == [] and Entry(current).exists() and not Entry(earlier).exists()
    assert (earlier / "candidates.csv").read_bytes() == (current / "candidates.csv").read_bytes()


def test_it_waits_for_a_run_and_erases_what_that_published(marked):
    data, out = marked
    root, waiting = selection.pipeline(data, out, "smoke", SETTINGS), threading.Event()
    with ThreadPoolExecutor() as pool:
        with root.held():
            done = pool.submit(forget, ID, out, on_wait=waiting.set)
            assert waiting.wait(60) and ID in Forgotten.read(out)
            root.run()  # As a task of that run does, it takes the lock once more.
            assert holders(out / "current/") and not done.done()
        done.result()
    assert holders(out) == []
    with pytest.raises(InputError, match="erased someone during this run"), root.held():
        pass


@pytest.mark.parametrize("can_exchange", [True, False])
def test_the_next_run_finishes_what_was_stopped(marked, monkeypatch, can_exchange):
    _, out = marked
    names = releases(out)

    def stopped(copy, release):
        if not can_exchange:
            release.rename(copy.with_name(release_erasure.OLD))
        monkeypatch.setattr(release_erasure, "_clear_up", lambda workshop: None)  # As after a kill.
        raise KeyboardInterrupt

    monkeypatch.setattr(release_erasure, "_swap", stopped)
    with pytest.raises(KeyboardInterrupt):
        forget(ID, out)
    monkeypatch.undo()
    if not can_exchange:
        monkeypatch.setattr(release_erasure, "exchange", lambda one, other: False)
    assert holders(out)
    with forgetting.postponed(out):
        assert holders(out) == [] and releases(out) == names and all(Entry(own).exists() for own in names)
    monkeypatch.setattr(erasure, "erase", None)
    with forgetting.postponed(out):  # Nothing is left to do.
        pass


def test_a_running_service_stops_knowing_them_and_drops_their_later_writes(marked):
    _, out = marked

    def candidates():
        return {own["user_id"] for job in range(70, 80) for own in client.items(f"/jobs/j{job}/candidates", count=99)}

    with serving(out) as client:
        client.remove("users", "seeker7")
        client.add("/users", {"user_id": ID, "skills": WORD})
        client.add("/events", event(ID, "j75"), event("only-here", "j75"), event("seeker3", "j75"))
        assert ID in candidates() and client.jobs(ID) != client.jobs("visitor")

        assert forget([ID, "only-here", "seeker7"], out).unknown == []

        for _ in ("before it switches to the clean release", "after"):
            assert ID not in candidates() and client.jobs(ID) == client.jobs("visitor")
            client.add("/users", {"user_id": ID, "skills": WORD}, {"user_id": "newcomer", "skills": "Cook"})
            client.add("/events", event(ID, "j76", "2026-04-11T00:01Z"))
            client.add("/events", event(ID, "j77"), event("newcomer", "j77", "2026-04-11"))
            client.remove("users", ID)
            assert client.history(ID).empty and client.history("newcomer").item_id.tolist() == ["j77"]
            assert holders(out) == holders(out, ["only-here", "seeker7"]) == []
            client.service.refresh()
        assert ID not in client.service.live.user_ids().to_pylist()
        assert client.health["status"] == "ok" and client.health["journal"]["events"] == 3


def test_a_block_list_file_brings_back_no_hash_and_the_record_follows_the_exports_permissions(marked):
    data, out = marked
    forget(ID, out)
    (data / "left.csv").write_text(f"user_id\n{ID}\nseeker5\n")
    (data / "left.csv").chmod(0o600)
    split = selection.pipeline(data, out, "smoke", SETTINGS | {"rules.block.users.user_id": "left.csv"}).upstream[
        "Split"
    ]
    for task in split.graph.values():
        task.run()
    assert len(store.load(split.entry.folder / "rules").book.blocked["users"]["id"]) == 1
    assert not (out / "forgotten.json").stat().st_mode & 0o077

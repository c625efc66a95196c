"""`run` on data frames in place of a folder."""

import json
import os
import shutil
import stat
import tempfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest import frames as frames_module
from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.frames import pack_frames, packed_source
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import TaskError, run
from tests.reading.exports import seconds
from tests.tasks.helpers import lists, read

SETTINGS = {"data.columns.items.item_id": "Job Ref", "data.events.saved": "bookmark"}
SECRET = "zq-secret"


def notebook_frames(data):
    """The exports in the types and under the names that a notebook might have."""
    users, items, events = (pd.read_csv(data / f"{name}.csv") for name in ("users", "items", "interactions"))
    users = users.assign(skills=users.skills.str.split("|"), city=users.city.astype("category")).set_index("user_id")
    items = items.assign(
        item_id=[each if each % 2 else str(each) for each in items.item_id],
        created_at=pd.to_datetime(items.created_at),
    ).rename(columns={"item_id": "Job Ref"})
    events = events.assign(
        user_id=events.user_id.astype(float),
        item_id=events.item_id.astype("category"),
        interaction_type=events.interaction_type.replace("bookmark", "saved"),
        created_at=pd.to_datetime(events.created_at, utc=True).dt.tz_convert("Asia/Kolkata"),
    )
    return {"users": users, "items": items, "interactions": events}


def run_frames(frames, out, settings=None, **options):
    return run(frames, out, config="smoke", settings=SETTINGS | (settings or {}), **options)


def as_read(frame, table="items"):
    packed = pack_frames({"users": frame, "items": frame, "interactions": frame})[table]
    return Converter(packed_source(packed, table, DataSettings()), table, "plain", DataSettings()).read().to_pydict()


@pytest.fixture
def frames(first_run):
    return notebook_frames(first_run / "data")


@pytest.fixture(scope="module")
def frames_run(first_run, tmp_path_factory):
    out, frames = tmp_path_factory.mktemp("frames") / "out", notebook_frames(first_run / "data")
    before = os.umask(0o022)
    try:
        run_frames(frames, out)
    finally:
        os.umask(before)
    return frames, out


@pytest.fixture
def out(frames_run, tmp_path):
    return shutil.copytree(frames_run[1], tmp_path / "out", symlinks=True)


def test_frames_give_the_same_lists_as_files(frames_run, first_run):
    assert lists(frames_run[1]) == lists(first_run / "out")


def test_the_frames_are_not_modified(frames_run, frames):
    for name, given in frames_run[0].items():
        pd.testing.assert_frame_equal(given, frames[name])


def test_outputs_get_ordinary_permissions(frames_run):
    assert stat.S_IMODE((frames_run[1] / "recommendations.csv").stat().st_mode) == 0o644


def test_the_run_record_names_the_frames(frames_run):
    record = json.loads((frames_run[1] / "run.json").read_text())
    assert record["data"] == "data frames"
    assert list(record["inputs"]) == ["the users frame", "the items frame", "the interactions frame"]


def test_equal_frames_are_cached_from_any_folder(frames, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobrec.toml").write_text("seed = 5")
    (tmp_path / "users.csv").write_text("user_id\n1\n")
    frames["interactions"] = frames["interactions"].astype({"user_id": int, "item_id": str})
    result = run_frames(dict(reversed(frames.items())), out)
    assert (result.ran, result.changed, result.unread) == ([], [], [])


def test_a_changed_frame_reruns_only_what_depends_on_it(frames, out):
    frames["interactions"] = frames["interactions"][1:]
    assert set(run_frames(frames, out, task="Split").ran) == {"Ingest:interactions", "Plan", "JoinFeatures", "Split"}


def test_a_renamed_column_is_a_change(frames, out):
    frames["users"] = frames["users"].rename(columns={"city": "town"})
    assert run_frames(frames, out, task="Ingest").ran == ["Ingest:users"]


def test_optional_tables_and_block_lists_in_the_current_folder_apply(frames, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = read(out / "recommendations.csv")
    gone, kept = before.user_id.unique()[:2]
    pair = before[before.user_id == kept][["user_id", "item_id"]][:1]
    (tmp_path / "gone.csv").write_text(f"user_id\n{gone}\n")
    run_frames(frames | {"blocked": pair}, out, {"rules.block.users.user_id": "gone.csv"})
    after = read(out / "recommendations.csv")
    assert gone not in set(after.user_id)
    assert kept in set(after.user_id)
    assert after.merge(pair).empty


def test_xing_frames_are_recognised(tmp_path):
    generate(tmp_path / "data", "xing2017", 0.0002, seed=0)
    frames = {
        name: pd.read_csv(tmp_path / "data" / f"{name}.csv", sep="\t") for name in ("users", "items", "interactions")
    }
    run(frames, tmp_path / "out", task="users")
    [record] = (tmp_path / "out" / "cache").glob("Ingest-users-*/record.json")
    assert json.loads(record.read_text())["key"]["layout"] == "xing2017"


def test_left_out_columns_never_reach_the_disk_even_if_the_run_fails(frames, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    frames["users"] = frames["users"].assign(email=f"{SECRET}@example.com", notes=SECRET, team="zq-kept")
    frames["interactions"] = frames["interactions"].assign(created_at="soon", ip=SECRET)
    seen = []

    def look(event=None):
        for path in tmp_path.rglob("*"):
            if path.suffix == ".parquet" and ".scratch" not in str(path):
                seen.append(str(pq.read_table(path).to_pydict()))
            elif path.is_file() and ".scratch" not in str(path):
                seen.append(path.read_text(errors="replace"))

    settings = {"features.users.notes": "ignore"}
    run_frames(frames, tmp_path / "out", settings, task="users", listener=lambda e: e["event"] == "due" and look())
    with pytest.raises(InputError, match=r"^The interactions frame, row 1: created_at 'soon'"):
        run_frames(frames, tmp_path / "out", settings, task="Ingest")
    look()
    assert not list(tmp_path.rglob("*.scratch"))
    assert "zq-kept" in "".join(seen)
    assert SECRET not in "".join(seen)


def test_a_failed_task_says_how_to_rerun_it_from_python(frames, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import jobrec.tasks.runtime.step as s; s.Step.make = lambda *_: 1 / 0")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(TaskError, match=r"Rerun it: call run again .* task='Ingest:users'"):
        run_frames(frames, tmp_path / "out", task="Ingest:users")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda frames: frames | {"users": pd.DataFrame({"user_id": ["\ud800"]}, dtype=object)},
            "users frame cannot be read",
        ),
        (lambda frames: frames | {"events": frames["interactions"]}, "Unknown table 'events'.*'interactions'"),
        (lambda frames: {"interactions": frames["interactions"]}, "The items frame is missing"),
        (lambda frames: {}, "The interactions frame is missing"),
        (lambda frames: frames | {"items": "items.csv"}, "The items table must be a pandas DataFrame, not str"),
        (lambda frames: frames["users"], "a folder, or frames by table name"),
        (lambda frames: frames | {"users": pd.DataFrame()}, "The users frame: no user_id column"),
        (lambda frames: frames | {"items": frames["items"].iloc[:, 1:]}, "The items frame: no column 'Job Ref'"),
    ],
)
def test_unusable_frames_are_refused(frames, out, change, message):
    with pytest.raises(InputError, match=message):
        run_frames(change(frames), out, task="Ingest")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7, np.nan], ["7", None]),
        (pd.array([2**60, None], "Int64"), [str(2**60), None]),
        (pd.Categorical([7, "a"]), ["7", "a"]),
        ([["a", "b"], "c"], ["a\nb", "c"]),
        ([np.array(["a", "b"]), "c"], ["a\nb", "c"]),
        ([{"b", "a"}, 3], ["a\nb", "3"]),
        (pd.cut([1, 7], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
        (pd.PeriodIndex(["2026-01", None], freq="M"), ["2026-01", None]),
        (pd.arrays.SparseArray([0, 1]), ["0", "1"]),
    ],
)
def test_column_types(values, expected):
    assert as_read(pd.DataFrame({"item_id": [1, 2], "extra": values}))["extra"] == expected


@pytest.mark.parametrize(
    "values",
    [
        [date(2026, 1, 31), datetime(2026, 2, 1, 9)],
        [datetime(2026, 1, 31), seconds(2026, 2, 1, 9)],
        [pd.Timestamp("2026-01-31 01:00+01:00"), pd.Timestamp("2026-02-01 04:00-05:00")],
    ],
)
def test_times_of_mixed_types(values):
    times = as_read(pd.DataFrame({"item_id": [1, 2], "created_at": values}))["created_at"]
    assert times == [seconds(2026, 1, 31), seconds(2026, 2, 1, 9)]


def test_midnight_is_a_whole_day_only_if_the_column_has_no_other_time(monkeypatch):
    monkeypatch.setattr(frames_module, "batch_rows", lambda *_: 1)
    frame = pd.DataFrame({"item_id": [1, 2], "closes_at": [datetime(2026, 1, 31), datetime(2026, 2, 1, 9)]})
    assert as_read(frame)["closes_at"] == [seconds(2026, 1, 31), seconds(2026, 2, 1, 9)]
    assert as_read(frame[:1])["closes_at"] == [seconds(2026, 1, 31, 23, 59, 59)]


def test_lists_stay_with_their_rows_across_batches(monkeypatch):
    monkeypatch.setattr(frames_module, "batch_rows", lambda *_: 2)
    frame = pd.DataFrame({"item_id": range(5), "tags": [["a"], None, ["b", "c"], [], ["d"]]})
    assert as_read(frame)["tags"] == ["a", None, "b\nc", None, "d"]


def test_an_index_that_repeats_a_column_is_not_read_twice():
    assert as_read(pd.DataFrame({"item_id": [1, 2]}).set_index("item_id", drop=False)) == {"id": ["1", "2"]}

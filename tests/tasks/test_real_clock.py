"""Whole runs on a log that ends just before today. Time passes by a patched clock, which tasks get from the request."""

import json
import time

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.pipeline.errors import InputError
from jobrec.tasks import run, selection
from jobrec.tasks.cli.status import status_of
from tests.tasks.boards import QUICK, export, tables
from tests.tasks.helpers import command, lists, read

SETTINGS = QUICK | {"use": ["popular", "concept_items", "fm"], "fm.max_epochs": 1}


@pytest.fixture
def nightly(tmp_path):
    """The events end two days ago. j79 closed since, j78 closes in two hours, `since` is new and `later` scheduled."""
    now, hour = pd.Timestamp.now("UTC").tz_localize(None).floor("s"), pd.Timedelta(hours=1)
    frames = tables(now - 48 * hour)
    more = pd.DataFrame({"item_id": ["since", "later"], "title": "Cook", "created_at": [now - hour, now + 4 * hour]})
    items = frames["items"] = pd.concat([frames["items"], more], ignore_index=True)
    items["closes_at"] = items.item_id.map({"j79": now - hour, "j78": now + 2 * hour})
    return export(tmp_path / "data", frames), tmp_path / "out"


@pytest.fixture
def wait(monkeypatch):
    real = time.time
    return lambda hours: monkeypatch.setattr(time, "time", lambda: real() + 3600 * hours)


def changing(*frames):
    return [set(frame.item_id) & {"j78", "j79", "since", "later"} for frame in frames]


def published(out):
    return changing(read(out / "recommendations.csv"), read(out / "candidates.csv"))


def test_lists_and_the_saved_model_follow_the_clock_and_a_rerun_waits_for_a_change(nightly, wait):
    data, out = nightly
    run(data, out, settings=SETTINGS)
    model = load(out / "model")

    def served():
        return changing(
            model.jobs_for("seeker3"),
            model.similar_to("j3", count=100).rename(columns={"item_id": "of", "similar_item_id": "item_id"}),
        )[0]

    assert published(out) == [{"j78", "since"}] * 2 and served() == {"j78", "since"}
    with pytest.warns(UserWarning, match="'later', 'j79'"):
        assert set(model.candidates_for(["later", "j79", "since"]).item_id) == {"since"}
    wait(1)
    assert run(data, out, settings=SETTINGS).ran == []
    wait(5)
    assert served() == {"since", "later"} and len(model.candidates_for("later"))
    assert "closed or opened" in status_of(selection.pipeline(data, out, None, SETTINGS).upstream["Split"]).why
    ran = run(data, out, settings=SETTINGS).ran
    assert {name.partition(":")[0] for name in ran} == {"Split", "Recommend", "Predict", "Export", "Report", "Pipeline"}
    assert published(out) == [{"since", "later"}] * 2
    assert run(data, out, settings=SETTINGS).ran == []


def test_a_nightly_folder_refuses_a_stale_export(nightly, wait, tmp_path):
    data, out = nightly
    run(data, out, settings=QUICK)
    before, end = lists(out), json.loads((out / "summary.json").read_text())["log_end"]
    wait(29 * 24)
    with pytest.raises(InputError, match=f"stale.*31 days ago.*--as-of {end}"):
        run(data, out, settings=QUICK)
    assert lists(out) == before
    assert changing(load(out / "model").jobs_for("seeker3")) == [{"since", "later"}], "its model stays on the clock"
    run(data, out, settings=QUICK, as_of=end)
    assert published(out) == [{"j78", "j79"}] * 2
    with pytest.raises(InputError, match="stale"):
        run(data, out, settings=QUICK)


def test_the_command_says_which_time_it_went_by(tmp_path):
    frames = tables()
    frames["items"]["closes_at"] = frames["items"].item_id.map({"j78": "2026-04-20"})
    options = [
        export(tmp_path / "data", frames),
        "--out",
        tmp_path / "out",
        "--set",
        'use=["popular"]',
        "--set",
        "ranker.enabled=false",
        "--set",
        "jobs.per_user=100",
        "--set",
        "live.enabled=false",
    ]
    said = command("run", *options).stdout
    assert "The log ends at 2026-04-11T00:00:01Z" in said and "as of the log's end" in said
    assert published(tmp_path / "out")[0] == {"j78", "j79"}
    assert (
        "The lists are as of 2026-04-21T07:00:00Z"
        in command("run", *options, "--as-of", "2026-04-21 09:00+02:00").stdout
    )
    assert published(tmp_path / "out")[0] == changing(load(tmp_path / "out/model").jobs_for("seeker3"))[0] == {"j79"}
    refused = command("run", *options, "--as-of", "yesterday")
    assert refused.returncode == 2 and "a time such as" in refused.stderr

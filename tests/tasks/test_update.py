import json
import shutil
import subprocess
import time

import pandas as pd
import pytest

import jobrec.models
from jobrec.models.serving.formats.folder import read_folder
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY
from jobrec.pipeline.report.erasure import without_people
from jobrec.pipeline.settings.loading import as_overrides
from jobrec.tasks import GateError, Update, forget, run, update
from jobrec.tasks.runtime import gate, last_release
from jobrec.tasks.runtime.release import Release, history_of
from tests.tasks import boards
from tests.tasks.helpers import BIN, command, lists, read

SETTINGS = {"use": ["popular", "item_knn", "concept_items", "fm"], "jobs.per_user": 12, "folds.max_tune": 2}
FRAMES = boards.tables()
END = FRAMES["interactions"]["created_at"].max()


def night(days_ago):
    """The exports as they were then."""
    cutoff = END - pd.Timedelta(days=days_ago)
    return FRAMES | {name: FRAMES[name][FRAMES[name]["created_at"] <= cutoff] for name in ("items", "interactions")}


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """The outputs of a first night, and of the update two days later, with that update's result."""
    folder = tmp_path_factory.mktemp("nights")
    first = update(boards.export(folder / "data", night(2)), folder / "first", settings=SETTINGS)
    assert first.why_full_run == "the folder had no model"
    second = shutil.copytree(first.out, folder / "second", symlinks=True)
    return first.out, second, update(boards.export(folder / "data", night(0)), second, settings=SETTINGS)


@pytest.fixture
def first(nights, tmp_path):
    return shutil.copytree(nights[0], tmp_path / "out", symlinks=True)


@pytest.fixture
def second(nights, tmp_path):
    return shutil.copytree(nights[1], tmp_path / "out", symlinks=True)


@pytest.fixture
def data(tmp_path):
    return boards.export(tmp_path / "data", night(0))


def plan(data, out, settings=SETTINGS, **parameters):
    return Update(data=str(data), out=str(out), overrides=as_overrides(settings), **parameters)


def weights(out):
    return read_folder(out / "model")["weights"]


def test_an_update_lists_the_new_postings_and_trains_nothing_but_the_fm(nights):
    before, after, result = nights
    assert result.why_full_run is None
    assert {"ReadRelease", "TrainFM:fm", "Predict", "Refresh"} <= set(result.ran)
    assert not {"Ensemble", "Ranker", "Evaluate", "LiveRanker", "Report", "Ingest:users.csv"} & set(result.ran)
    new = set(night(0)["items"]["item_id"]) - set(night(2)["items"]["item_id"])
    assert new & set(read(after / "recommendations.csv")["item_id"])
    assert new <= set(read(after / "candidates.csv")["item_id"])
    assert (after / "metrics.json").read_bytes() == (before / "metrics.json").read_bytes()
    old, now = weights(before), weights(after)
    assert repr(now["lists"]) == repr(old["lists"]) and repr(now["live"]) == repr(old["live"])
    old, now = (own["recommenders"]["fm"]["state"] for own in (old, now))
    assert now["cutoff"] > old["cutoff"] and now["curve"] == old["curve"]
    assert "The lists were last updated" in (after / "report.html").read_text()
    assert "The lists were last updated" not in (before / "report.html").read_text()


def test_the_updated_model_gives_the_published_lists(nights):
    published = read(nights[1] / "recommendations.csv")
    model = jobrec.models.load(nights[1] / "model")
    again = model.jobs_for(published["user_id"].unique().tolist(), count=12)
    assert again["item_id"].tolist() == published["item_id"].tolist()
    assert len(model.live().jobs_for("seeker1")) == 10


def test_the_replaced_lists_are_scored_on_the_events_since_as_pandas_scores_them(nights):
    old, new = (read(out / "recommendations.csv").query("rank <= 10") for out in nights[:2])
    events, earlier = night(0)["interactions"], night(2)["interactions"]
    since = events[len(earlier) :]
    replaced, latest = history_of(nights[1])
    scores = replaced.scores["jobs"]
    assert scores.acted == since["user_id"].nunique()
    assert scores.final.in_top_10 == since.merge(old, on=["user_id", "item_id"])["user_id"].nunique()
    age = (earlier["created_at"].max() - earlier["created_at"]).dt.total_seconds() / DAY
    popular = (0.5 ** (age / 7)).groupby(earlier["item_id"]).sum().nlargest(10).index
    assert scores.popular.in_top_10 == since.loc[since["item_id"].isin(popular), "user_id"].nunique()
    assert scores.final.points > scores.popular.points > 0
    changed = old.groupby("user_id")["item_id"].first() != new.groupby("user_id")["item_id"].first()
    assert latest.churn["jobs"].first_changed == pytest.approx(changed.mean())
    assert latest.idle_churn["jobs"].first_changed == pytest.approx(changed.drop(since["user_id"]).mean())
    kept = len(new.merge(old, on=["user_id", "item_id"]))
    assert latest.churn["jobs"].new_in_top_10 == pytest.approx(1 - kept / len(new))
    assert (latest.scores, latest.sizes) == ({}, {"users": 60, "items": 80, "events": 900})
    assert "seeker" not in (nights[1] / "history.json").read_text()


def test_with_nothing_new_an_update_does_nothing_and_a_run_is_as_if_there_had_been_none(second, data, tmp_path):
    cached = {path.name for path in (second / "cache").glob("*-*") if path.is_dir()}
    assert cached < set(json.loads((second / "current" / "record.json").read_text())["entries"].values())
    assert update(data, second, settings=SETTINGS).ran == []
    assert lists(run(data, second, settings=SETTINGS).out) == lists(run(data, tmp_path / "new", settings=SETTINGS).out)
    assert [own.kind for own in history_of(second)] == ["run", "update", "run"]


def test_what_rules_out_an_update_before_any_export_is_read(first, data, monkeypatch):
    assert plan(data, first).why_full_run() is None
    assert plan(data, first, SETTINGS | {"as_of": "2026-04-11", "fm.device": "cpu"}).why_full_run() is None
    assert plan(data, first, SETTINGS | {"fm.factors": 8}).why_full_run() == "the setting fm.factors has changed"
    assert "under --fail-under in its test" in plan(data, first, fail_under=50.0).why_full_run()
    with monkeypatch.context() as patch:
        patch.setattr(last_release, "installed_code", lambda: "other")
        assert "code of jobrec" in plan(data, first).why_full_run()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time(): now + 7 * DAY + 60)  # noqa: B008
        assert plan(data, first).why_full_run() == "the last full run is over 7 days old"
    (first / "model" / "weights.bin").write_bytes(b"")
    assert "damaged" in plan(data, first).why_full_run()


def test_edited_older_events_bring_a_full_run_under_luigid(first, data, luigid):
    boards.export(data, FRAMES | {"interactions": FRAMES["interactions"].drop(300)})
    result = update(data, first, settings=SETTINGS, scheduler_url=luigid.url)
    assert result.why_full_run.startswith("older events were edited") and "Ranker" in result.ran
    assert history_of(first)[-1].why_full_run == result.why_full_run
    assert plan(data, first).complete()


def test_plain_luigi_makes_the_same_update(nights, first, data):
    task = ["Update", "--data", data, "--out", first, "--overrides", json.dumps(as_overrides(SETTINGS))]
    luigi = [BIN / "luigi", "--module", "jobrec.tasks", "--local-scheduler"]
    done = subprocess.run([*luigi, *task], capture_output=True, text=True, cwd=data)
    assert "This progress looks :)" in done.stderr, done.stderr
    assert lists(first) == lists(nights[1])


def test_an_update_that_misses_the_bound_falls_back_to_a_gated_run_and_publishes_nothing(first, data):
    before, frames, said = lists(first), night(0), []
    events = frames["interactions"].copy()
    events.iloc[len(night(2)["interactions"]) :, 1] = events["item_id"][-150:].mode()[0]  # All turn to one job.
    boards.export(data, frames | {"interactions": events})
    lifts = json.loads((first / "metrics.json").read_text())
    bound = min(
        own["final"][name] / own["popular"][name]
        for own, name in ((lifts["jobs"], "score_2016"), (lifts["push"], "score_2017"))
    )
    update(data, first, settings=SETTINGS, fail_under=bound * 0.999, task="ReadRelease", listener=said.append)
    assert any("under --fail-under on the events since: jobs" in event.get("cause", "") for event in said)
    with pytest.raises(GateError, match="--fail-under 50 is not met"):
        update(data, first, settings=SETTINGS, fail_under=50)
    assert lists(first) == before


def test_a_rollback_restores_the_outputs_and_stays_in_the_history(nights, second, data):
    done = command("rollback", "--out", second)
    assert done.returncode == 0 and lists(second) == lists(nights[0])
    assert [own.rolled_back for own in history_of(second)] == [False, True]
    shown = command("history", "--out", second).stdout
    assert "rolled back" in shown and "the folder had no model" in shown
    with pytest.raises(InputError, match="keeps no release from before"):
        Release(second).roll_back()
    assert update(data, second, settings=SETTINGS).ran == ["Refresh"]
    assert lists(second) == lists(nights[1])
    assert [own.rolled_back for own in history_of(second)] == [False, True, False]
    assert lists(Release(second).roll_back()) == lists(nights[0])


def test_a_rollback_refuses_a_damaged_release_or_an_empty_folder(second, tmp_path):
    before = lists(second)
    (second / "releases" / history_of(second)[0].release / "recommendations.csv").write_text("")
    with pytest.raises(InputError, match="is damaged"):
        Release(second).roll_back()
    assert lists(second) == before
    with pytest.raises(InputError, match="Nothing is published"):
        Release(tmp_path / "none").roll_back()


@pytest.mark.parametrize("dropped", [899, pytest.param(300, id="as a full run", marks=pytest.mark.faults)])
def test_an_update_that_began_before_a_rollback_does_not_undo_it(nights, second, data, dropped):
    boards.export(data, FRAMES | {"interactions": FRAMES["interactions"].drop(dropped)})

    def roll_back(event):
        if (event.get("task"), event["event"]) == ("ReadRelease", "done"):
            Release(second).roll_back()

    with pytest.raises(InputError, match="were replaced during the update"):
        update(data, second, settings=SETTINGS, listener=roll_back)
    assert lists(second) == lists(nights[0])


def test_jobs_that_were_sent_or_have_closed_since_do_not_tilt_the_scores(nights, first, data):
    earlier = night(2)["interactions"]
    since = FRAMES["interactions"][len(earlier) :]

    def scores(**tables):
        boards.export(data, FRAMES | tables)
        update(data, first, settings=SETTINGS, task="ReadRelease")
        verdict = plan(data, first).refresh.upstream["ReadRelease"].entry.folder / "verdict.json"
        return json.loads(verdict.read_text())["scores"]["jobs"]

    closed = scores(items=FRAMES["items"].assign(closes_at=END - pd.Timedelta(seconds=1)))
    assert closed["popular"]["points"] == history_of(nights[1])[0].scores["jobs"].popular.points
    sent = since[["user_id", "item_id"]][:30].assign(sent_at=earlier["created_at"].max() - pd.Timedelta(hours=1))
    others = since.merge(sent, how="left", on=["user_id", "item_id"]).query("sent_at.isna()")
    assert scores(sent=sent)["acted"] == others["user_id"].nunique() < closed["acted"]


def test_forgetting_someone_who_has_left_the_exports_clears_the_report_that_an_update_carries(second):
    before = (second / "report.html").read_text()
    assert forget("someone who left", second).found == []
    assert (second / "report.html").read_text() == without_people(before) != before


def test_a_users_file_that_goes_missing_is_refused_unless_a_setting_says_so(first, data):
    (data / "users.csv").unlink()
    with pytest.raises(InputError, match="were made with one"):
        gate.check_users(plan(data, first).request)
    gate.check_users(plan(data, first, SETTINGS | {"data.from_events.users": []}).request)

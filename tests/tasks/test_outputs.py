import json

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import run
from tests.tasks.helpers import command, read


def test_every_user_gets_a_full_list_of_open_jobs_not_applied_to_or_deleted(first_run):
    users, items, events = (read(first_run / "data" / f"{name}.csv") for name in ("users", "items", "interactions"))
    listed = read(first_run / "out/recommendations.csv")
    assert set(users.user_id) - set(events.user_id), "the data should hold users with no history"
    assert listed.groupby("user_id")["rank"].agg(list).to_dict() == {user: [*range(1, 31)] for user in users.user_id}
    assert not listed.duplicated(["user_id", "item_id"]).any()
    assert (listed.groupby("user_id").score.diff().dropna() <= 0).all()
    last_event = events.created_at[events.interaction_type != "impression"].max()
    closed = items.item_id[(items.closes_at != "") & (items.closes_at < last_event[:10])]
    pair_filter = events[events.interaction_type.isin(["apply", "delete"])]
    assert len(closed) and len(pair_filter)
    for rows in (listed, read(first_run / "out/candidates.csv")):
        assert not rows.item_id.isin(closed).any()
        assert rows.merge(pair_filter, on=["user_id", "item_id"]).empty


def test_parquet_holds_the_same_lists(first_run):
    for stem in ("recommendations", "candidates"):
        as_text, exact = read(first_run / f"out/{stem}.csv"), pd.read_parquet(first_run / f"out/{stem}.parquet")
        pd.testing.assert_frame_equal(as_text, exact, check_dtype=False)


def test_final_beats_popularity(first_run):
    jobs = json.loads((first_run / "out/metrics.json").read_text())["jobs"]
    assert jobs["final"]["score_2016"] > jobs["popular"]["score_2016"] > 0


def test_a_log_of_three_events_keeps_ids_and_never_pads(tmp_path):
    (tmp_path / "users.csv").write_text("user_id\nnull\n-5\n=cmd\n")
    (tmp_path / "items.csv").write_text("item_id\n007\n7\n9007199254740993\n")
    (tmp_path / "interactions.csv").write_text(
        "user_id,item_id,interaction_type,created_at\n"
        "null,007,apply,2026-01-01\nnull,9007199254740993,apply,2026-01-02\n-5,7,click,2026-01-03\n"
    )
    out = run(tmp_path, tmp_path / "out").out
    everything = {"007", "7", "9007199254740993"}
    exact = pd.read_parquet(out / "recommendations.parquet").groupby("user_id").item_id.agg(set).to_dict()
    assert exact == {"null": {"7"}, "-5": everything, "=cmd": everything}
    assert set(read(out / "recommendations.csv").user_id) == {"null", "-5", "'=cmd"}


@pytest.mark.parametrize(
    ("year", "direction", "target_file", "longest"),
    [("2016", "jobs", "target_users.csv", 30), ("2017", "push", "targetItems.csv", 100)],
)
def test_xing_submissions_are_valid_and_score_as_reported(tmp_path, year, direction, target_file, longest):
    generate(tmp_path / "data", f"xing{year}", 0.002, seed=1)
    result = run(tmp_path / "data", tmp_path / "out", config="smoke")
    assert list(result.metrics) == [direction]
    submission = dict(line.split("\t") for line in (result.out / "submission.tsv").read_text().splitlines())
    assert set(submission) == {line for line in (tmp_path / "data" / target_file).read_text().split() if line.isdigit()}
    assert {len(set(entries.split(","))) for entries in submission.values()} == {longest}
    assert_serves_what_the_run_left_out(load(result.out / "model"), direction, tmp_path / "data")
    files = result.out / "test_submission.tsv", result.out / "test_truth.csv"
    total = float(command("score", *files, "--metric", year, "--data", tmp_path / "data").stdout.split()[-1])
    assert total == pytest.approx(result.metrics[direction]["final"][f"score_{year}"], abs=0.01)
    assert total > 0


def assert_serves_what_the_run_left_out(model, direction, data):
    """Users who were no targets, and the list that the run did not make."""
    users, items = (pd.read_csv(data / f"{name}.csv", sep="\t", dtype=str, nrows=20) for name in ("users", "items"))
    jobs = model.jobs_for(users.iloc[:, 0])
    assert jobs.groupby("user_id").size().to_dict() == dict.fromkeys(users.iloc[:, 0], 30)
    postings = items.drop(columns="active_during_test", errors="ignore")
    postings.iloc[:, 0] = "new" + postings.iloc[:, 0]
    candidates = model.candidates_for(postings, count=10)
    assert len(candidates) == 200
    assert (jobs if direction == "push" else candidates).reason.str.contains("profile|, which").any()

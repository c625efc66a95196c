"""Runs that must not publish, or must not claim a score."""

import pandas as pd
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.tasks import GateError, run
from tests.tasks.boards import QUICK, export, tables
from tests.tasks.helpers import command, read


@pytest.mark.parametrize(
    ("side", "columns", "rules", "cause"),
    [
        ("items", {"closes_at": "2026-04-01"}, {}, "60 of 60 lists would be empty.*of 80, 80 are closed"),
        ("users", {"status": "suspended"}, {}, "no list.*inactive"),
        (
            "users",
            {"city": ["Ashby"] * 10 + ["Elsewhere"] * 50},
            {"rules.match.city.missing": "allow"},
            "50 of 60.*rules.match",
        ),
    ],
)
def test_mostly_empty_lists_are_not_published(tmp_path, side, columns, rules, cause):
    frames = tables()
    data = export(tmp_path / "data", frames | {side: frames[side].assign(**columns)})
    with pytest.raises(InputError, match=rf"{cause}.*checks\.max_empty"):
        run(data, tmp_path / "out", settings=QUICK | rules)
    assert not (tmp_path / "out/current").exists()
    assert "Pipeline" in run(data, tmp_path / "out", settings=QUICK | rules | {"checks.max_empty": 1}).ran


def test_too_few_test_targets_are_neither_a_pass_nor_a_score(tmp_path):
    frames = tables()
    events = frames["interactions"]
    frames["interactions"] = events[
        (events.created_at < "2026-04-03") | events.user_id.isin([f"seeker{n}" for n in range(9)])
    ]
    data = export(tmp_path / "data", frames)
    result = run(data, tmp_path / "out", settings=QUICK | {"push.enabled": False})
    assert {own["ndcg"] for own in result.metrics["jobs"].values()} == {None}
    assert "Not tested" in (result.out / "report.html").read_text()
    with pytest.raises(GateError, match="jobs is not tested"):
        run(data, result.out, settings=QUICK | {"push.enabled": False}, fail_under=0)


def test_crawlers_unread_files_and_a_file_that_serves_two_tables(tmp_path):
    frames = tables()
    times = pd.date_range("2026-04-01", "2026-04-02", 2100).floor("s")
    crawled = pd.DataFrame({"user_id": "seeker0", "item_id": "j1", "created_at": times})
    frames["interactions"] = pd.concat([frames["interactions"].query("user_id != 'seeker0'"), crawled])
    data = export(tmp_path / "data", frames | {"salaries": pd.DataFrame({"band": [1]})})
    (data / "jobrec.toml").write_text(
        'use = ["popular"]\nranker.enabled = false\ndata.files.target_users = "users.csv"'
    )
    said = command("run", data, "--out", tmp_path / "out").stdout
    share = f"{2100 / len(frames['interactions']):.1%}"
    assert f"too active to be a person: 1, with {share}" in said and "salaries.csv was not read" in said
    assert f"1 account, with {share} of all events" in " ".join((tmp_path / "out/report.html").read_text().split())
    listed = read(tmp_path / "out/recommendations.csv")
    assert listed.user_id.nunique() == 60 and "j1" not in set(listed.item_id[listed["rank"] < 10])


def test_a_url_is_no_output_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = command("run", export(tmp_path / "data", tables()), "--out", "s3://bucket/lists")
    assert done.returncode == 2 and "local folders only" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_mistyped_column_in_data_live_is_refused(tmp_path):
    frames = tables()
    data = export(tmp_path / "data", frames | {"items": frames["items"].assign(Phase="b")})
    with pytest.raises(InputError, match=r"data\.live\.items lists 'phaze'.*Did you mean 'phase'"):
        run(data, tmp_path / "out", settings={"data.live.items.phaze": ["a"]}, task="EncodeFeatures")
    assert run(data, tmp_path / "out", settings={"data.live.items.Phase": ["a"]}, task="EncodeFeatures").ran

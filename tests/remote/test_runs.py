"""Whole runs that start and end in a database or a bucket."""

import json
import shutil
import subprocess
from contextlib import closing
from unittest import mock

import pandas as pd
import pytest
import tomli_w
from typer.testing import CliRunner

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.loading import as_overrides
from jobrec.tasks import Publish, forget, run, update
from jobrec.tasks.cli.commands import app
from jobrec.tasks.runtime.cache import Entry
from tests.erasure import traces
from tests.remote.servers import PASSWORD
from tests.remote.tables import Board
from tests.tasks import boards
from tests.tasks.helpers import BIN, command, lists

FRAMES = boards.tables()
SETTINGS = boards.QUICK | {"use": ["popular", "concept_items"], "jobs.per_user": 5, "folds.max_tune": 1}


def assert_sent(out, db, bucket=None):
    release = (out / "current").resolve()
    for stem, ids in (("recommendations", "user_id, item_id"), ("candidates", "item_id, user_id")):
        own = pd.read_parquet(out / f"{stem}.parquet").assign(release=release.name).drop(columns="score")
        stored = db(f"select {ids}, rank, reason, release from jobrec_{stem}")
        assert stored and sorted(stored) == sorted(own.itertuples(index=False, name=None))
    if bucket:
        path = json.loads(bucket.read("lists/current.json"))["path"]
        for name in ("recommendations.csv", "model/manifest.json"):
            assert bucket.read(f"lists/{path}/{name}") == (release / name).read_bytes()


def test_csv_postgres_sqlite_and_s3_give_the_same_lists(db, bucket, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    expected = lists(run(boards.export(tmp_path / "data", FRAMES), tmp_path / "csv", settings=SETTINGS).out)
    with closing((lite := Board(f"sqlite:///{tmp_path}/board.db")).connection):
        sources = {"postgres": (empty, db.load(FRAMES)), "sqlite": (empty, lite.load(FRAMES))}
    for name, (data, settings) in (sources | {"s3": (bucket.export(FRAMES), {})}).items():
        assert lists(run(data, tmp_path / name, settings=SETTINGS | settings).out) == expected, name
        assert traces.holders(tmp_path / name, [PASSWORD]) == []


def test_nights_with_a_failed_publish_a_rollback_and_an_erasure(db, bucket, tmp_path, monkeypatch):
    frames, data, out = traces.frames(), tmp_path / "data", tmp_path / "out"
    settings = SETTINGS | db.load({name: frames[name] for name in FRAMES}) | {"publish.url": f"{bucket.url}/lists"}
    settings["publish.sql"] = "${BOARD_DB}"
    data.mkdir()

    monkeypatch.setenv("BOARD_DB", db.url.replace(PASSWORD, f"not-{PASSWORD}"))
    with pytest.raises(
        InputError, match=r"(?s)authentication failed.*To send them: jobrec run .*--task Publish"
    ) as raised:
        run(data, out, settings=settings)
    assert PASSWORD not in str(raised.value) and "lists/current.json" in bucket.names()
    monkeypatch.setenv("BOARD_DB", db.url)
    assert run(data, out, settings=settings, task="Publish").ran == ["Publish"]
    assert_sent(out, db, bucket)
    first = (out / "current").resolve()
    assert run(data, out, settings=settings).ran == ["Fetch"]

    db("insert into interactions values ('seeker1', 'j77', '2026-04-11 08:00'), ('seeker2', 'j70', '2026-04-09 08:00')")
    settings["data.sql.url"] = "${BOARD_DB}"
    result = update(data, out, settings=settings)
    assert result.why_full_run is None and result.ran[-1] == "Publish" and (out / "current").resolve() != first
    assert [name for name in result.ran if "Ingest" in name] == ["Ingest:sql/interactions.parquet"]
    assert_sent(out, db, bucket)

    copy = shutil.copytree(out, tmp_path / "copy", symlinks=True)
    assert "not from here" in str(CliRunner().invoke(app, ["rollback", "--out", str(copy)]).exception)
    assert_sent(out, db, bucket)
    assert CliRunner().invoke(app, ["rollback", "--out", str(out)]).exit_code == 0
    assert (out / "current").resolve() == first
    assert_sent(out, db, bucket)

    theirs = f"select count(*) from jobrec_candidates where user_id = '{traces.ID}'"
    assert db(theirs) != [(0,)]
    monkeypatch.setenv("BOARD_DB", f"{db.url}_staging")
    with pytest.raises(InputError, match=r"(?s)is now .*_staging, but the lists went to.*may still be there"):
        forget(traces.ID, out)
    monkeypatch.setenv("BOARD_DB", db.url)
    assert len(forget(traces.ID, out).sent) == 2 and db(theirs) == [(0,)]
    assert_sent(out, db, bucket)
    bucket.system.get(bucket.name, str(tmp_path / "uploaded"), recursive=True)
    assert traces.holders(tmp_path / "uploaded") == traces.holders(out, [*traces.TRACES, PASSWORD]) == []


def test_a_sample_does_not_replace_another_folders_lists(board, tmp_path):
    data, out = board
    settings = as_overrides({"publish.sql": f"sqlite:///{tmp_path}/site.db"})
    Publish(data=str(data), out=str(out), overrides=settings).run()
    trial = shutil.copytree(out, tmp_path / "trial", symlinks=True)
    record = json.loads((trial / "run.json").read_text())
    (trial / "run.json").write_text(json.dumps(record | {"settings": {"sample": 0.5}}))
    with mock.patch.object(Entry, "exists", return_value=True):  # Its checksum is now wrong.
        with pytest.raises(InputError, match="only a sample"):
            Publish(data=str(data), out=str(trial), overrides=settings).run()
        (forced := Publish(data=str(data), out=str(trial), overrides=settings, again=True)).run()
    assert forced.complete()


@pytest.mark.faults
def test_plain_luigi_fetches_runs_and_publishes_with_no_secret_on_its_page(db, tmp_path, luigid):
    (data := tmp_path / "data").mkdir()
    settings, out = SETTINGS | db.load(FRAMES), tmp_path / "out"
    (data / "jobrec.toml").write_text(tomli_w.dumps({"publish": {"sql": db.url}}))
    arguments = ["--data", data, "--out", out, "--overrides", json.dumps(as_overrides(settings)), "--workers", "2"]
    arguments += ["--log-level", "DEBUG"]
    releases = []
    for task in ("Pipeline", "Update"):
        done = subprocess.run(
            [BIN / "luigi", "--module", "jobrec.tasks", task, *arguments, "--scheduler-url", luigid.url],
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert "This progress looks :)" in done.stderr, done.stderr
        assert PASSWORD not in done.stderr + json.dumps(luigid.ask("task_list", status="", limit=False))
        assert_sent(out, db)
        releases.append(json.loads((out / "run.json").read_text())["kind"])
        db("insert into interactions values ('seeker1', 'j77', '2026-04-11 08:00')")
    assert releases == ["run", "update"]
    # A new process finds the password in the settings' file again.
    assert (done := command("rollback", "--out", out)).returncode == 0, done.stderr
    assert_sent(out, db)
    assert traces.holders(out, [PASSWORD]) == []

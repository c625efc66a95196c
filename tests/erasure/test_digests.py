"""The sent table, and the recipe of docs/digests.md."""

import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from jobrec.models import load
from jobrec.models.ranking.digests import without_pairs
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.frames import pack_frames
from jobrec.pipeline.names import DAY
from jobrec.pipeline.rules.sent import read_sent
from jobrec.tasks import run, selection, update
from jobrec.tasks.steps.artifacts import Artifacts
from tests.erasure.traces import SETTINGS, frames
from tests.tasks.boards import QUICK, export, tables
from tests.tasks.helpers import read

PAGE = (Path(__file__).parents[2] / "docs/digests.md").read_text()


def pairs(frame):
    return set(zip(frame.user_id, frame.item_id, strict=True))


def test_the_recipe_sends_no_job_twice_trains_nothing_and_lapses_on_time(tmp_path, monkeypatch):
    now, settings = (
        pd.Timestamp.now("UTC"),
        QUICK | {"use": ["popular", "item_knn"], "jobs.per_user": 10, "jobs.sent_days": 1},
    )
    board = tables(now - pd.Timedelta(hours=1))
    board["items"]["company"] = [f"firm{n % 12}" for n in range(80)]  # Job n + 12 is a repost of job n.
    data, out = export(tmp_path / "data", board), tmp_path / "out"
    run(data, out, settings=settings)
    first, kept = read(out / "recommendations.csv"), ("candidates.csv", "model/users.bin", "model/weights.bin")
    before, scores = [(out / name).read_bytes() for name in kept], run(data, out, settings=settings).metrics
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], recipe := {})
    mailed = []
    recipe["send_digests"](data, out, lambda user, jobs: mailed.append(jobs), jobs_each=2)
    mailed = pd.concat(mailed)
    everything = pd.DataFrame(
        [(f"seeker{user}", f"j{job}") for user in range(40) for job in range(12)], columns=["user_id", "item_id"]
    )
    everything.assign(date=now - pd.Timedelta(hours=23)).to_csv(data / "sent.csv", index=False)

    result = run(data, out, settings=settings)

    def jobs(frame):
        return {(user, int(job[1:]) % 12) for user, job in pairs(frame)}

    assert {name.partition(":")[0] for name in result.ran} == {"Ingest", "Predict", "Export", "Report", "Pipeline"}
    second = read(out / "recommendations.csv")
    assert len(mailed) == 120 and jobs(second).isdisjoint(jobs(mailed))
    assert second.groupby("user_id").size().to_dict() == {f"seeker{n}": 10 for n in range(40, 60)}
    assert [(out / name).read_bytes() for name in kept] == before
    assert result.metrics["jobs"]["final"]["ndcg"] == scores["jobs"]["final"]["ndcg"]
    assert pairs(load(out / "model").jobs_for("seeker50")) == pairs(first[first.user_id == "seeker50"])

    real = time.time
    monkeypatch.setattr(time, "time", lambda: now.timestamp() + 3590)
    assert run(data, out, settings=settings).ran == update(data, out, settings=settings).ran == []
    monkeypatch.setattr(time, "time", lambda: real() + 3600)
    due = {name for name, task in selection.pipeline(data, out, None, settings).graph.items() if not task.complete()}
    assert due == {"Predict", "Export", "Report", "Pipeline"}
    assert update(data, out, settings=settings).why_full_run is None
    third = read(out / "recommendations.csv")
    assert third.user_id.nunique() == 60 and jobs(third).isdisjoint(jobs(mailed))


@pytest.fixture
def artifacts(marked_run, tmp_path):
    root = selection.pipeline(marked_run / "data", marked_run / "out", "smoke", SETTINGS)
    return Artifacts(root.upstream["Predict"].context(tmp_path))


def test_lists_are_as_deep_as_if_the_pairs_had_always_been_excluded(artifacts):
    fold, models = artifacts.retrieved("jobs", "final"), artifacts.models("jobs", "final")
    pipeline, queries = replace(fold.pipeline(models, 1), depth=5), fold.retrieved.queries
    fold = replace(fold, depth=5, retrieved=pipeline.retrieve(queries, fold.eval_set.pair_filter))
    sent = np.random.default_rng(0).random((len(fold), len(fold.pool))) < np.linspace(0, 0.9, len(fold))[:, None]

    found = without_pairs(fold, sp.csr_array(sent.astype(np.float32)), models, 2)

    assert (found.eval_set.pair_filter.pairs.toarray() > 0).tolist() == (
        fold.eval_set.pair_filter.pairs.toarray() + sent > 0
    ).tolist()
    expected = pipeline.retrieve(queries, found.eval_set.pair_filter)
    for name in filter(models.uses, fold.retrievers):
        assert found.retrieved.lists[name].best.tolist() == expected.lists[name].best.tolist(), name
        assert found.retrieved.lists[name].best.tolist() != fold.retrieved.lists[name].best.tolist()


def read_frame(artifacts, tmp_path, rows, clock):
    """Sent so many days before the lists' time."""
    sent = pd.DataFrame(rows, columns=["user_id", "item_id", "days"])
    sent["time"] = artifacts.timeline.as_of - (sent.pop("days") * DAY).astype(int)
    task = selection.pipeline(tmp_path, tmp_path, None, frames=pack_frames(frames() | {"sent": sent})).upstream[
        "Ingest:sent"
    ]
    task.run()
    timeline, ids = replace(artifacts.timeline, clock=clock), artifacts.id_maps.ids
    found = read_sent({"sent": [task.entry.folder]}, artifacts.id_maps, artifacts.rules.reposts, timeline, 14)
    users, jobs = (ids[side].ids.take(own).to_pylist() for side, own in zip(ids, found.pairs.nonzero(), strict=True))
    return sorted(zip(users, jobs, strict=True)), found.expires and (found.expires - timeline.as_of) / DAY


@pytest.mark.parametrize(
    ("clock", "queued", "expires"), [("real", True, 0.5), ("history", True, None), ("fixed", False, None)]
)
def test_which_rows_count(artifacts, tmp_path, clock, queued, expires):
    rows = [
        ("seeker1", "j1", 14),
        ("seeker2", "j2", 13.5),
        ("seeker3", "j3", -1),
        ("other", "j4", 13.9),
        ("seeker1", None, 1),
    ]
    held = [("seeker2", "j2"), *[("seeker3", "j3")] * queued]
    assert read_frame(artifacts, tmp_path, rows, clock) == (held, expires)


def test_an_empty_table_holds_nothing_back_and_misspelt_ids_are_refused(artifacts, tmp_path):
    assert read_frame(artifacts, tmp_path, [], "real") == ([], None)
    with pytest.raises(InputError, match=r"sent table's item_id.*letter case"):
        read_frame(artifacts, tmp_path, [("seeker1", "J1", 1)], "real")

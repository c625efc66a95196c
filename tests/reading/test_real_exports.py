"""Whole runs on a wide file with details, against the same board as three plain tables."""

import numpy as np
import pandas as pd
import pytest

from jobrec.models import load
from jobrec.models.live.replay import Replay
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric import store
from jobrec.pipeline.rules.availability import availability_in
from jobrec.tasks import forget, run, update
from tests.erasure.traces import ID, WORD, holders
from tests.reading.exports import workbook
from tests.tasks.boards import QUICK, export, tables
from tests.tasks.helpers import read
from tests.worlds import build

SETTINGS = QUICK | {"use": ["item_knn", "profile_match"], "jobs.per_user": 10, "push.enabled": False}
READING = {
    "data.files.user_details": "cv.xlsx",
    "data.from_events.items": ["title", "city", "posted_at"],
    "audit.users": ["cv.gender"],
}


def board():
    """A wide log, a table of details, and the three tables that they stand for."""
    frames = {name: frame.replace("seeker0", ID) for name, frame in tables().items()}
    events, items = frames["interactions"], frames["items"].sort_values("item_id")
    # Otherwise the plain tables would tell the earlier folds of postings that the wide file cannot.
    items["created_at"] = items.item_id.map(events.groupby("item_id").created_at.min())
    wide = events.merge(items.rename(columns={"created_at": "posted_at"}), on="item_id")
    skills = frames["users"].rename(columns={"city": "gender"})
    skills = pd.concat([skills, skills.assign(skills=np.where(skills.user_id == ID, WORD, "Teamwork"))])
    users = skills.groupby("user_id").skills.agg(sorted).rename("cv.skills").reset_index()
    return wide, skills, {"users": users, "items": items[items.item_id.isin(events.item_id)], "interactions": events}


def test_a_wide_file_with_details_is_served_updated_and_forgotten_like_plain_tables(tmp_path):
    (wide, skills, plain), data, out = board(), export(tmp_path / "data", {}), tmp_path / "out"
    wide[:450].to_csv(data / "events-1.csv", index=False)
    wide[450:].to_json(data / "events-2.jsonl", orient="records", lines=True, date_format="iso")
    workbook(data / "cv.xlsx", {"Sheet1": [list(skills), *skills.to_numpy().tolist()]})
    assert run(data, out, config="smoke", settings=SETTINGS | READING).unread == []
    run(plain, tmp_path / "plain", config="smoke", settings=SETTINGS)
    lists = read(out / "recommendations.csv")
    assert lists.user_id.nunique() == 60 and lists.equals(read(tmp_path / "plain/recommendations.csv"))

    newcomer = pd.DataFrame({"user_id": ["new"], "cv": [[{"skills": "Nurse"}, {"skills": "Teamwork"}]]})
    best = load(out / "model").jobs_for(newcomer, count=3).item_id
    assert set(plain["items"].set_index("item_id").title[best]) == {"Nurse"}

    assert holders(out, [ID]) and holders(out, [WORD])
    forget([ID], out)
    wide[-1:].assign(user_id="late").to_csv(data / "events-3.csv", index=False)
    assert update(data, out, config="smoke", settings=SETTINGS | READING).why_full_run is None
    assert set(read(out / "recommendations.csv").user_id) == set(lists.user_id) - {ID} | {"late"}
    assert holders(out, [ID, WORD]) == []


def test_frames_may_be_wide_too_and_a_sample_has_the_same_users_as_of_plain_tables(tmp_path):
    (wide, skills, plain), found = board(), []
    reading = {"data.from_events.items": READING["data.from_events.items"]}
    for frames, settings in (({"interactions": wide, "user_details": skills}, reading), (plain, {})):
        out = tmp_path / str(len(found))
        run(frames, out, config="smoke", settings=SETTINGS | settings | {"sample": 0.5}, task="MapIds")
        (folder,) = (path for path in out.glob("cache/MapIds-*") if path.is_dir())
        found.append({side: ids.ids.to_pylist() for side, ids in store.load(folder / "id_maps").ids.items()})
    assert found[0] == found[1] and 15 < len(found[0]["users"]) < 45


@pytest.mark.parametrize("from_events", [False, True])
def test_an_earlier_fold_does_not_know_a_posting_that_only_later_events_name(from_events):
    frames = tables()
    frames["items"].loc[80] = ["late", "Cook", "Ashby", frames["items"].created_at[0]]
    frames["interactions"].loc[899, "item_id"] = "late"
    texts = {name: frame.to_csv(index=False) for name, frame in frames.items()}
    made = build(texts, data={"from_events": {"items": []} if from_events else {}})
    for name, cutoff in made.timeline.cutoffs.items():
        is_known = name == "final" or not from_events
        assert availability_in(name, made.dataset, made.timeline, made.rules).is_open(cutoff)[80] == is_known
        assert (80 in Fold.of(made.dataset, made.timeline, name).known_jobs) == is_known
    replay = Replay(made.dataset, made.timeline, made.rules)
    assert (replay.board.listed_from[80] < made.timeline.cutoffs["test"]) != from_events

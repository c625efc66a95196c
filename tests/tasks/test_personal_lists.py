"""One run on a board where nobody returns, newcomers flock to a few driving jobs, and one agency posts most jobs."""

import json

import numpy as np
import pandas as pd
import pytest

from jobrec.models import load
from jobrec.tasks import run
from tests.tasks.boards import export

END = pd.Timestamp("2026-04-11")
TRADES, CITIES = ["Driver", "Clerk", "Nurse", "Cook", "Welder"], ["Ashby", "Brook", "Corve", "Dale"]
N = np.arange(800)
JOBS = pd.DataFrame(
    {
        "item_id": [f"j{n}" for n in N],
        "title": [f"{TRADES[n % 5]} no{n}" for n in N],
        "company": np.where(N // 20 % 3, "Agency", [f"Firm {n % 23}" for n in N]),
        "city": np.take(CITIES, N % 4),
        "created_at": END - pd.Timedelta(days=60),
    }
)
# Copies of a clerk's job in Brook, and of a nurse's job there that the clerk applied to.
JOBS = pd.concat(
    [
        JOBS,
        *(
            JOBS.iloc[[job] * 3].assign(item_id=[f"{name}{n}" for n in range(3)])
            for name, job in (("copy", 1), ("taken", 17))
        ),
    ]
)
BY_ID = JOBS.set_index("item_id")


def events():
    random, rows = np.random.default_rng(0), []
    for user in range(1500):
        when, first = END - pd.Timedelta(minutes=40 * user), 5 * random.integers(4)
        jobs = [first] if user % 4 else 20 * random.integers(40, size=3) + random.integers(20)
        rows += [(f"u{user}", f"j{job}", "click", when + pd.Timedelta(minutes=step)) for step, job in enumerate(jobs)]
    rows += [("clerk", f"j{1 + 20 * n}", "click", END - pd.Timedelta(days=9, minutes=n)) for n in range(6)]
    rows += [("clerk", "j17", "apply", END - pd.Timedelta(days=10))]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "interaction_type", "created_at"])


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("personal"), events()
    tables = {"users": log[["user_id"]].drop_duplicates(), "items": JOBS, "interactions": log}
    tables["target_users"] = pd.DataFrame({"user_id": ["clerk", "newcomer", *(f"u{n}" for n in range(20))]})
    settings = {
        "use": ["popular", "nearby", "interests"],
        "live.requests": 400,
        "live.test_requests": 10,
        "folds.max_tune": 2,
    }
    run(export(folder / "data", tables), folder / "out", settings=settings)
    return folder / "out"


@pytest.fixture(scope="module")
def model(out):
    return load(out / "model")


@pytest.fixture(scope="module", params=["batch", "saved", "live"])
def lists(request, out, model):
    batch = pd.read_csv(out / "recommendations.csv")
    if request.param == "batch":
        return batch
    if request.param == "saved":
        return model.jobs_for(batch.user_id.unique().tolist())
    live = model.live()
    return pd.concat([live.jobs_for(user, 30) for user in batch.user_id.unique()])


def assert_varied(ids):
    jobs = BY_ID.loc[ids]
    assert not jobs.duplicated(["title", "company", "city"]).any()
    assert max(jobs.company[at : at + 10].value_counts().max() for at in range(len(jobs))) <= 3


def test_a_user_with_a_history_gets_their_trade_in_their_city(lists):
    top = BY_ID.loc[lists[lists.user_id == "clerk"].item_id[:8]]
    assert top.title.str.startswith("Clerk").all() and (top.city == "Brook").all()


def test_new_and_returning_users_get_models_of_their_own(out):
    summary, lists = json.loads((out / "summary.json").read_text()), pd.read_csv(out / "recommendations.csv")
    assert summary["exported_for_returning"] == {"jobs": "personal"}
    assert set(lists[lists.user_id == "newcomer"].item_id[:4]) == {"j0", "j5", "j10", "j15"}


def test_every_list_is_varied_and_falls_in_score(lists):
    for _, own in lists.groupby("user_id"):
        assert len(own) == 30 and own.score.is_monotonic_decreasing
        assert_varied(own.item_id)


def test_the_saved_model_gives_the_batch_lists_and_explains_their_scores(out, model):
    batch, users = pd.read_csv(out / "recommendations.csv"), ["u0", "newcomer", "clerk"]
    expected = batch.set_index("user_id").loc[users].reset_index()
    pd.testing.assert_frame_equal(model.jobs_for(users), expected, check_dtype=False, atol=1e-5)
    totals = model.explain_job(users).groupby(["user_id", "rank"], sort=False).contribution.sum()
    np.testing.assert_allclose(totals, expected.score, atol=1e-4)


def test_similar_jobs_are_varied_and_leave_out_the_jobs_own_reposts(model):
    for source in (model, model.live()):
        assert_varied(source.similar_to("j1", count=20).similar_item_id)
        assert not source.similar_to("j1", count=20).similar_item_id.str.startswith("copy").any()


def test_live_pages_fit_together(model):
    live = model.live()
    pages = [live.jobs_for("clerk", 7, offset=offset).item_id for offset in range(0, 70, 7)]
    assert pd.concat(pages).tolist() == live.jobs_for("clerk", 70).item_id.tolist()


def test_an_application_rules_out_reposts_that_arrive_later(model):
    repost, live = JOBS.iloc[[17]].assign(item_id="again"), model.live()
    live.add_postings(repost)
    assert not {"j17", "again", "taken0"} & set(live.jobs_for("clerk", 1000).item_id)
    assert "clerk" not in {*model.candidates_for(repost).user_id, *live.candidates_for("again", 100).user_id}
    live.add_postings(pd.DataFrame({"item_id": ["again"], "city": "Dale"}))
    assert "again" in set(live.jobs_for("clerk", 1000).item_id)
    assert "clerk" in set(model.candidates_for(repost.assign(city="Dale")).user_id)


def test_a_live_remote_job_ranks_as_a_local_one(model):
    live, ids = model.live(), ["local", "remote", "far"]
    live.add_postings(
        pd.DataFrame({"item_id": ids, "title": "Clerk", "company": ids, "city": ["Brook", "Remote", "Dale"]})
    )
    scores = live.jobs_for("clerk", 1000).set_index("item_id")
    assert abs(scores.score["remote"] - scores.score["local"]) < abs(scores.score["remote"] - scores.score["far"])
    assert "Brook" not in scores.reason["remote"]

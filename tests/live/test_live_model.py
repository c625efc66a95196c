"""`Model.live()` as its users call it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from jobrec.models import load
from jobrec.pipeline.errors import InputError, NotListedError, UnknownIdError
from jobrec.tasks import run
from tests.live.conftest import END, events, later, postings
from tests.tasks.boards import QUICK, export, tables

ITEMS = tables(END)["items"].set_index("item_id")


def listed(live, user="visitor", count=200, **options):
    return live.jobs_for(user, count, **options).item_id.tolist()


def all_lists(live):
    frames = [live.jobs_for(user, 50, at=later(600)) for user in ("seeker1", "seeker2", "visitor")]
    return pd.concat([*frames, live.similar_to("j70", at=later(600)), live.candidates_for("j70", 50, at=later(600))])


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    """A model of a log that ended an hour ago, with rules and with no trained live ranker."""
    folder, frames = tmp_path_factory.mktemp("ruled"), tables(pd.Timestamp.now("UTC") - pd.Timedelta(hours=1))
    frames["blocked"] = pd.DataFrame({"user_id": ["seeker0", "later"], "item_id": ["unposted", "j78"]})
    rules = {
        "rules.match.city": {},
        "rules.block.items.title": ["Spy"],
        "rules.block.users.user_id": ["banned"],
        "rules.exclude": ["impression", "apply", "delete"],
    }
    run(export(folder / "data", frames), folder / "out", settings=QUICK | rules)
    return load(folder / "out/model")


def test_the_run_reports_the_live_score_beside_trending_and_frozen_lists(trained):
    scores = json.loads((trained / "out/metrics.json").read_text())["live"]
    assert scores["live"]["ndcg@10"] > max(scores["trending"]["ndcg@10"], scores["frozen"]["ndcg@10"]) > 0
    assert f"{scores['live']['ndcg@10']:.3f} ±" in (trained / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("model", ["saved", "ruled"])
@pytest.mark.parametrize("job", ["j76", "j77"])
def test_a_visitors_first_click_steers_their_list(request, model, job):
    live = request.getfixturevalue(model).live()
    live.add_events(pd.DataFrame({"user_id": ["visitor"], "item_id": [job], "created_at": [live.now]}))
    steered, cold = (
        live.jobs_for(user, 5).reason.str.count(f"like {ITEMS.title[job]}, which you viewed").sum()
        for user in ("visitor", "other")
    )
    assert (steered >= 3, cold) == (True, 0)
    steered, cold = ((ITEMS.title[listed(live, user, 5)] == ITEMS.title[job]).sum() for user in ("visitor", "other"))
    assert steered > cold


def test_a_new_posting_is_listed_at_once_and_its_events_count(saved, live):
    live.add_postings(postings(("new", "Nurse", "Ashby", 1), ("twin", "Nurse", "Ashby", 1)))
    assert {"new", "twin"} <= set(listed(live, "seeker1", 5))
    live.add_events(events(*((f"seeker{n}", "twin", 2) for n in (5, 9, 13))))
    assert "popular right now" in live.jobs_for("visitor", 200).set_index("item_id").reason["twin"]
    assert "new" not in listed(saved.live(), "seeker1")


def test_words_that_training_never_saw_match(live):
    live.add_postings(postings(("a", "Falconer", "Zell", 1), ("b", "Falconer", "Zell", 1)))
    similar = live.similar_to("a", 1).iloc[0]
    assert (similar.similar_item_id, similar.score, similar.reason) == (
        "b",
        pytest.approx(0.5),
        "same title; same city",
    )


def test_an_edit_changes_only_the_columns_that_it_gives(live):
    live.add_postings(pd.DataFrame({"item_id": ["j70"], "city": ["Zell"]}))
    live.add_postings(pd.DataFrame({"item_id": ["j70"], "title": ["Falconer"]}))
    assert listed(live, where={"city": "Zell", "title": "falconer"}) == ["j70"]
    assert live.postings(["j70"]).created_at[0] == ITEMS.created_at["j70"].tz_localize("UTC")


def test_a_closed_posting_leaves_every_list_until_it_is_reopened(live):
    live.close_postings(["j79"])
    live.add_postings(pd.DataFrame({"item_id": ["j79"], "city": ["Brook"]}))
    assert "j79" not in listed(live) + live.similar_to("j75", 200).similar_item_id.tolist()
    assert live.candidates_for("j79").empty
    with pytest.raises(NotListedError, match="not open"):
        live.explain_job("seeker3", "j79")
    live.add_postings(pd.DataFrame({"item_id": ["j79"], "active": [True]}))
    assert "j79" in listed(live)


def test_at_decides_which_jobs_are_open(live):
    live.add_postings(postings(("brief", "Cook", "Ashby", 10)).assign(closes_at=later(20)))
    assert ["brief" in listed(live, at=later(minutes)) for minutes in (9, 10, 20, 21)] == [False, True, True, False]
    assert listed(live, at="2026-04-11T02:15+02:00") == listed(live, at=later(15))


def test_a_recent_model_follows_the_real_clock(ruled, monkeypatch):
    live, now = ruled.live(), time.time()
    live.add_postings(pd.DataFrame({"item_id": ["brief"], "title": ["Cook"], "closes_at": [int(now) + 60]}))
    assert "brief" in listed(live)
    monkeypatch.setattr(time, "time", lambda: now + 120)
    assert "brief" not in listed(live)


def test_repeats_order_and_batching_change_nothing(saved):
    random, new = np.random.default_rng(0), postings(("new", "Driver", "Brook", 1))
    jobs = [*ITEMS.index[60:], "new"]
    told = events(*((f"seeker{random.integers(8)}", random.choice(jobs), random.integers(-90, 90)) for _ in range(60)))
    plain, messy = saved.live(), saved.live()
    plain.add_postings(new)
    plain.add_events(told.sort_values("created_at"))
    messy.add_events(tables(END)["interactions"])  # The model has seen these.
    for rows in np.array_split(random.permutation(np.tile(np.arange(len(told)), 2)), 7):
        messy.add_events(told.iloc[rows])
    messy.add_postings(new)  # After its events.
    pd.testing.assert_frame_equal(all_lists(messy), all_lists(plain))
    assert messy.sizes == plain.sizes
    assert not all_lists(saved.live()).equals(all_lists(plain))


def test_an_erased_user_is_a_stranger_and_leaves_no_trace_in_other_lists(saved, live):
    told = events(("gone", "j70", 1), ("gone", "j71", 2), ("gone", "j79", 3, "apply"))
    live.add_users(pd.DataFrame({"user_id": ["gone"], "skills": ["Driver"]}))
    live.add_events(told)
    assert "gone" in live.candidates_for("j78", 100).user_id.tolist()
    live.forget_users(["gone", "never here"])
    live.add_events(told)  # A late repeat must not bring them back.
    pd.testing.assert_frame_equal(all_lists(live), all_lists(saved.live()))
    live.forget_users("seeker2")
    assert live.history("seeker2").empty
    assert "seeker2" not in live.candidates_for("j78", 100).user_id.tolist()
    pd.testing.assert_frame_equal(*(live.jobs_for(user).drop(columns="user_id") for user in ("seeker2", "stranger")))


def test_rules_hold_for_new_and_edited_rows(ruled):
    live = ruled.live()
    live.add_postings(
        pd.DataFrame(
            [
                ("spy", "Spy", "Ashby"),
                ("far", "Welder", "Brook"),
                ("unposted", "Welder", "Ashby"),
                ("ok", "Welder", "Ashby"),
            ],
            columns=["item_id", "title", "city"],
        )
    )
    assert set(listed(live, "seeker0")).difference(ITEMS.index) == {"ok"}
    assert "seeker0" not in live.candidates_for("unposted", 100).user_id.tolist()
    assert {int(user[6:]) % 3 for user in live.candidates_for("far", 100).user_id} == {1}
    live.add_users(pd.DataFrame({"user_id": ["seeker0"], "city": ["Brook"]}))
    assert set(listed(live, "seeker0")).difference(ITEMS.index) == {"far"}
    assert listed(live, "banned") == []
    assert set(listed(live)) - set(listed(live, "later")) == {"j78"}


@pytest.mark.parametrize(
    ("kind", "stays"), [("click", True), ("apply", False), ("delete", False), ("impression", False)]
)
def test_a_live_event_rules_its_pair_out_as_in_the_run(ruled, kind, stays):
    live = ruled.live()
    live.add_postings(pd.DataFrame({"item_id": ["new"], "title": ["Welder"], "city": ["Ashby"]}))
    live.add_events(events(("seeker0", "new", 0, kind)).assign(created_at=live.now))
    assert ("new" in listed(live, "seeker0")) == stays
    assert ("seeker0" in live.candidates_for("new", 100).user_id.tolist()) == stays


def test_pages_fit_together_and_a_filtered_list_is_full(live):
    live.add_postings(postings(*((f"n{n}", "Cook", "Rare" if n < 30 else "Ashby", n / 100) for n in range(1200))))
    whole = live.jobs_for("seeker1", 1000)
    assert whole.item_id.nunique() == 1000
    assert whole.score.is_monotonic_decreasing
    pages = [live.jobs_for("seeker1", count, offset=offset) for offset, count in ((0, 7), (7, 293), (300, 700))]
    pd.testing.assert_frame_equal(pd.concat(pages, ignore_index=True), whole)
    assert set(listed(live, "seeker1", 30, where={"city": "Rare"})) == {f"n{n}" for n in range(30)}


def test_clicks_given_with_a_call_are_not_remembered(live):
    before = listed(live)
    assert set(ITEMS.title[listed(live, count=3, events=[("j76", "click")])]) == {"Welder"}
    assert listed(live) == before


def test_parts_add_up_to_the_score(live):
    for parts, entries in (
        (live.explain_job("seeker1"), live.jobs_for("seeker1")),
        (live.explain_candidate("j77"), live.candidates_for("j77")),
    ):
        np.testing.assert_allclose(parts.groupby("rank").contribution.sum(), entries.score, atol=1e-4)


def test_reasons_are_true_of_the_exports(live):
    log, checked = tables(END)["interactions"], set()
    for number in range(0, 60, 3):
        user = f"seeker{number}"
        own, others = log[log.user_id == user], log[log.user_id != user]
        past, profile = ITEMS.loc[own.item_id], tables(END)["users"].iloc[number]
        for entry in live.jobs_for(user, 80).itertuples():
            job, on_it = ITEMS.loc[entry.item_id], others[others.item_id == entry.item_id]
            truths = {
                f"like {job.title}, which you viewed": job.title in set(past.title),
                "same city": job.city in set(past.city[past.title == job.title]),
                "same city as a job you viewed": job.city in set(past.city),
                "same city as your profile": job.city == profile.city,
                f"your profile mentions '{job.title.lower()}'": job.title == profile.skills,
                "you viewed it before": entry.item_id in past.index,
                "chosen by people like you": others.user_id[others.item_id.isin(past.index)].isin(on_it.user_id).any(),
                "popular right now": on_it.user_id[on_it.created_at > later(-1441)].nunique() >= 3,
                "popular lately": on_it.user_id[on_it.created_at > later(-14 * 1440 - 1)].nunique() >= 3,
                "new since your last visit": job.created_at > own.created_at.max(),
                "posted in the last day": job.created_at > later(-1441),
                "newly posted": job.created_at > later(-7 * 1440 - 1),
                "a general suggestion": True,
            }
            for clause in entry.reason.split("; "):
                assert truths[clause], (user, entry)
                checked.add(clause.split()[0])
    assert checked >= {"like", "same", "you", "chosen", "popular"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda live: live.add_events(events(("a", "j1", 1), ("a", "j2", 1, "wink"))), InputError, "row 2.*wink"),
        (lambda live: live.add_events(events(("a", "j1", 1), (None, "j2", 1))), InputError, "row 2.*no id"),
        (
            lambda live: live.add_postings(postings(("n", "Cook", "Ashby", 1)).assign(closes_at="soon")),
            InputError,
            "soon",
        ),
        (lambda live: live.add_users([{"user_id": "a"}]), InputError, "data frame"),
        (lambda live: live.close_postings(["j79", "typo"]), UnknownIdError, "typo"),
        (lambda live: live.similar_to("typo"), UnknownIdError, "typo"),
        (lambda live: live.jobs_for("a", 10, offset=991), InputError, "1,000"),
        (lambda live: live.jobs_for("a", at="noon"), InputError, "not a time"),
        (lambda live: live.jobs_for("a", events=events(("a", "j1", 1))), InputError, "list of pairs"),
        (lambda live: live.jobs_for(None), InputError, "An id"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(live, call, error, message):
    before = all_lists(live)
    with pytest.raises(error, match=message):
        call(live)
    pd.testing.assert_frame_equal(all_lists(live), before)


def test_empty_frames_are_fine(live):
    live.add_events(events(("a", "j1", 1))[:0])
    live.add_postings(postings(("n", "Cook", "Ashby", 1))[:0])
    live.add_users(pd.DataFrame([]))
    assert live.sizes == {"users": 0, "postings": 0, "events": 0}


def test_threads_read_while_one_writes(saved, live):
    def write(model):
        for n in range(25):
            model.add_postings(postings(*((f"n{n}-{k}", f"Trade{n}", "Ashby", n) for k in range(20))))
            model.add_events(events(*((f"u{n}-{k}", f"n{n}-{k}", n) for k in range(20))))

    with ThreadPoolExecutor(3) as executor:
        writing = executor.submit(write, live)
        lengths = set(executor.map(lambda n: len(listed(live, f"seeker{n % 60}", 10)), range(150)))
        writing.result()
    write(alone := saved.live())
    assert lengths == {10}
    pd.testing.assert_frame_equal(all_lists(live), all_lists(alone))


def test_a_blank_cell_reopens_nothing_and_lifts_no_block(ruled):
    live = ruled.live()
    live.close_postings("j70")
    live.add_postings(pd.DataFrame([{"item_id": "spy", "title": "Spy"}]))
    edits = [
        {"item_id": "j71", "status": "closed"},
        *({"item_id": job, "city": "Ashby"} for job in ("j70", "j71", "spy")),
    ]
    live.add_postings(pd.DataFrame([*edits, {"item_id": "j72", "title": "Cook"}]))
    assert {"j70", "j71", "j72", "spy"} & set(listed(live)) == {"j72"}


def test_an_erased_event_from_a_clock_that_runs_ahead_stays_erased(ruled):
    live = ruled.live()
    told = events(("ahead", "j70", 0)).assign(created_at=live.now + pd.Timedelta(minutes=5))
    live.add_events(told)
    assert "you viewed" in live.jobs_for("ahead").reason[0]
    live.forget_users("ahead")
    live.add_events(told)
    assert live.history("ahead").empty


def test_a_scheduled_posting_does_not_move_a_historical_clock(live):
    live.add_postings(postings(("soon", "Cook", "Ashby", 60), ("scheduled", "Cook", "Ashby", 60 * 24 * 30)))
    assert live.now == later(60).tz_localize("UTC")
    assert "scheduled" not in listed(live)


def test_sending_the_exports_again_changes_nothing(tmp_path):
    frames = tables(END)
    frames["items"].loc[70, "created_at"] = later(600)  # Dated after the log, but its events show that it is up.
    frames["items"]["expires_at"] = "2026-06-01"
    frames |= {"target_users": frames["users"][["user_id"]][:30], "target_items": frames["items"][["item_id"]][40:]}
    run(export(tmp_path / "data", frames), tmp_path / "out", settings=QUICK)
    live = load(tmp_path / "out/model").live()
    before, used = listed(live), []
    for _ in range(2):
        live.add_postings(frames["items"].assign(active=True))
        live.add_users(frames["users"])
        used.append(live._board.jobs.tokens._used)
    assert listed(live) == before
    assert set(before) == set(frames["target_items"].item_id)
    assert set(live.candidates_for("j70", 100).user_id) == set(frames["target_users"].user_id)
    assert used[0] == used[1]
    with pytest.raises(InputError, match="soon"):
        live.add_postings(pd.DataFrame({"item_id": ["n"], "expires_at": ["soon"]}))


def test_one_wrong_date_does_not_move_a_historical_clock(live):
    before, days = live.now, 60 * 24
    live.add_events(events(("stray", "j70", 100 * days), ("stray", "j71", 100 * days)))
    assert live.now == before
    assert "you viewed" in live.jobs_for("stray").reason[0]
    live.add_events(events(("second", "j70", 101 * days), ("third", "j70", 102 * days)))
    assert live.now == later(102 * days).tz_localize("UTC")

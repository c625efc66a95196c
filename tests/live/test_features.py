"""The live features: worked examples, equal in training and in serving, and blind to the future."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jobrec.models import load
from jobrec.models.live.features import describe
from jobrec.models.live.lists import unmet
from jobrec.models.live.replay import Replay
from jobrec.models.live.request import Request
from jobrec.models.live.shortlist import shortlist
from jobrec.models.serving.queries import job_queries, user_queries
from jobrec.pipeline.data.fold import Fold
from jobrec.tasks import run
from jobrec.tasks.selection import pipeline
from jobrec.tasks.steps.artifacts import Artifacts
from tests.live.conftest import END, SETTINGS, events, later, postings
from tests.tasks.boards import QUICK, export, tables

HOUR = 3600


def features(live, user, at, jobs):
    board = live._board
    rows = np.array([board.jobs.ids.row(job) for job in jobs])
    return as_frame(describe(Request.of(board, board.users.ids.row(user), int(at.timestamp())), rows), jobs)


def as_frame(described, jobs):
    return pd.DataFrame(described.values, jobs, [feature.name for feature in described.features])


@pytest.fixture
def example(live):
    live.add_postings(
        postings(
            ("a", "Baker", "Dale", 0),
            ("b", "Baker", "Eyam", 60),
            ("c", "Potter", "Dale", 120),
            ("d", "Smith", "Fen", 0),
        )
    )
    live.add_users(pd.DataFrame({"user_id": ["me"], "skills": ["Potter"], "city": ["Eyam"]}))
    live.add_events(events(("me", "a", 60), ("me", "c", 180), ("you", "c", 200), ("you", "d", 230), ("you", "d", 235)))
    live.add_events(events(("she", "d", 180, "apply"), ("he", "d", 100, "delete")))
    live.add_events(events(*(("me", "b", when, "impression") for when in (-40_000, -14_400, -7200, -7100, 200))))
    return features(live, "me", later(240), ["b", "d"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("age seconds", [3 * HOUR, 4 * HOUR]),
        ("age postings since", [1, 2]),
        ("counts events", [0, 4]),
        ("counts users", [0, 2]),
        ("counts clicks", [0, 2]),
        ("counts applications", [0, 1]),
        ("counts deletes", [0, 1]),
        ("counts idle", [1e9, 300]),
        ("counts idle before that", [1e9, 600]),
        ("counts last user's events", [0, 3]),
        ("counts trend 1h", [0, 0.5 ** (5 / 60) + 0.5]),  # A user's two clicks in a row count once.
        ("counts trend 16h", [0, 0.5 ** (5 / 960) + 0.5 ** (1 / 16)]),
        ("content last:title", [0, 0]),
        ("content short:title", [0.5**0.5 / (1 + 0.5**0.5), 0]),
        ("content short:city", [0, 0]),
        ("profile share:city", [1, 0]),
        ("knn neighbours last", [0, 1 / 2]),  # One neighbour, with three events.
        ("knn covisits last", [0, (1 / 2 + 1 / 3) / 2**0.5]),  # One and two steps on, from a job with two events.
        ("impressions days shown", [2, 0]),  # Not today's, nor one of four weeks ago, and once a day.
        ("impressions shown lately", [0.25 + 0.5, 0]),
        ("habits away", [HOUR, HOUR]),
        ("habits events since posting", [1, 2]),
        ("habits posted near last", [HOUR, 2 * HOUR]),
    ],
)
def test_worked_example(example, name, expected):
    np.testing.assert_allclose(example[name], expected, rtol=1e-4)


def test_nothing_at_or_after_the_requests_second_reaches_a_feature(live):
    jobs = [f"j{n}" for n in range(80)]
    before = features(live, "seeker3", later(10), jobs), live.jobs_for("seeker3", 30, at=later(10))
    live.add_events(events(*((f"seeker{n % 60}", jobs[n % 80], 10 + n % 2) for n in range(300))))
    live.add_postings(postings(("next", "Cook", "Ashby", 11)))
    pd.testing.assert_frame_equal(features(live, "seeker3", later(10), jobs), before[0])
    pd.testing.assert_frame_equal(live.jobs_for("seeker3", 30, at=later(10)), before[1])
    a_second_on = features(live, "seeker3", later(10 + 1 / 60), jobs)
    assert (a_second_on["counts events"] > before[0]["counts events"]).any()


def test_training_describes_a_request_as_a_model_saved_at_the_cutoff_does(trained, tmp_path):
    task = pipeline(trained / "data", trained / "out", None, SETTINGS).graph["LiveRanker"]
    artifacts = Artifacts(task.context(tmp_path))
    replay, cutoff = Replay(artifacts.dataset, artifacts.timeline, artifacts.rules), artifacts.timeline.cutoffs["test"]
    whole, split = tables(END), pd.Timestamp(cutoff, unit="s")
    past = whole | {name: whole[name][whole[name].created_at < split] for name in ("items", "interactions")}
    run(export(tmp_path / "data", past), tmp_path / "out", settings=QUICK)
    live = load(tmp_path / "out/model").live()
    at_its_end = replace(artifacts.timeline, cutoffs={"saved": int(live.model.as_of.timestamp())})
    replay.board.take_model(Fold.of(artifacts.dataset, at_its_end, "saved"), None)
    # All at once and out of order: a request must still see only its own past.
    live.add_events(whole["interactions"][whole["interactions"].created_at >= split][::-1])
    live.add_postings(whole["items"][whole["items"].created_at >= split])

    requests = list(replay.requests(replay.choices_in("test")))
    assert len(requests) > 50
    for request, rules, *_ in requests:
        rows = shortlist(request, unmet(request, rules))
        (user,), jobs = replay.board.users.ids.names(np.array([request.user])), replay.board.jobs.ids.names(rows)
        served = features(live, user, pd.Timestamp(request.moment, unit="s"), jobs)
        pd.testing.assert_frame_equal(served, as_frame(describe(request, rows), jobs), rtol=1e-4, atol=1e-6)


def test_a_live_row_gets_the_vector_that_the_saved_model_gives_it(saved, live):
    job = postings(("new", "Nurse", "Brook", 5), ("j70", "Cook", "Ashby", 5))
    user = pd.DataFrame({"user_id": ["new", "seeker1"], "skills": ["Nurse", "Cook"]})
    live.add_postings(job)
    live.add_users(user)
    for side, queries in (
        (live._board.jobs, job_queries(saved.catalogue, job)),
        (live._board.users, user_queries(saved.catalogue, user)),
    ):
        expected = live._state.dense.rows(queries.entities)
        np.testing.assert_allclose(side.vectors[side.ids.rows(queries.ids)], expected, rtol=1e-5)
        assert np.abs(expected[:, :-2]).min() > 0

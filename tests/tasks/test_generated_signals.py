"""The models find the signals that the generator puts in. Each seed is a run of its own, so these are not in CI."""

import pytest

from jobrec.pipeline.numeric import store
from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import run, selection

pytestmark = pytest.mark.signals
SETTINGS = {"ranker.enabled": False}


@pytest.fixture(scope="module", params=[0, 1, 2])
def load(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("signals")
    generate(folder / "data", "plain", 0.005, seed=request.param)
    run(folder / "data", folder / "out", settings=SETTINGS, task="Evaluate")
    tasks = selection.pipeline(folder / "data", folder / "out", None, SETTINGS).upstream
    return lambda task, stem: store.load(tasks[task].entry.folder / stem)


def test_the_stack_beats_each_of_its_members(load):
    scores = load("Evaluate", "evaluation")["jobs"].metrics
    members = load("Ensemble", "ensembles")["jobs"].final["stack"].members
    assert len(members) == 4
    assert scores["stack"]["score_2016"] > max(scores[member]["score_2016"] for member in members)


@pytest.mark.parametrize(("direction", "metric"), [("jobs", "score_2016"), ("push", "score_2017")])
def test_the_fm_beats_popularity_for_targets_without_events(load, direction, metric):
    log, cutoff = load("JoinFeatures", "joined"), load("Plan", "timeline").cutoffs["test"]
    events = log.by_user if direction == "jobs" else log.by_job
    cold = events.take(load("Split", "eval_sets")[direction]["test"].queries).before(cutoff).sizes == 0
    points = load("Evaluate", "evaluation")[direction].per_query
    assert points["fm"][metric][cold].sum() > points["popular"][metric][cold].sum()

"""EvaluateLive: the live lists' score on the test fold."""

import json

import numpy as np

from jobrec.models.live.evaluation import evaluate_live, frozen_lists
from jobrec.models.live.replay import Replay
from jobrec.models.ranking.pipeline import RankingPipeline
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts, settings, scores = Artifacts(context), context.settings, {}
    replay = Replay(artifacts.dataset, artifacts.timeline, artifacts.rules)
    choices = replay.choices_in("test").at_most(settings.live.test_requests, np.random.default_rng(settings.seed))
    if len(choices) and "jobs" in artifacts.directions:
        users = np.unique(choices.users)
        frozen = frozen_lists(_pipeline(artifacts), artifacts.rules, users)
        replay.board.take_model(*artifacts.learned("test"), users)
        scores = evaluate_live(replay, choices, artifacts.load("LiveRanker", "rankers")["test"], frozen)
    (context.folder / "metrics.json").write_text(json.dumps(scores))


def _pipeline(artifacts: Artifacts) -> RankingPipeline:
    """The test fold's. Its cached lists will not do, since they are for other users."""
    fold, models = artifacts.fold("test"), artifacts.models("jobs", "test")
    pool = artifacts.pool("jobs", "test", fold)
    needed = filter(models.uses, artifacts.recommenders)
    retrievers = {name: artifacts.fitted(name, "test", fold).retriever(pool) for name in needed}
    return RankingPipeline.of(pool, retrievers, models, artifacts.settings.depth("jobs"))

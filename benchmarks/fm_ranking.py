"""Training time to LightFM's best recall@30 on the test fold. Both rank the same open jobs with the same age prior."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from lightfm import LightFM

from benchmarks.exports import Export
from benchmarks.results import Reached, noted, once, race, until_no_gain
from jobrec.models.engine.scorer import DenseScorer
from jobrec.models.recommenders import priors
from jobrec.models.recommenders.base import Training
from jobrec.models.recommenders.fm.recommender import FM
from jobrec.models.recommenders.fm.training import Trainer
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import column_counts, unit_rows
from jobrec.pipeline.settings.models import FMSettings, ModelSettings

K, MOST_TARGETS = 30, 3000
# A peer that creeps along its plateau would flatter the ratio, so the goal is this share of its best.
NEAR_BEST = 0.99
PEER_EPOCHS = (1, 2, 3, 4, 6, 8, 11, 15, 20)
# WARP's draws per pair. On generated data its default rate, 0.05, beat 0.02, 0.08 and 0.15.
PEER_DRAWS = (10, 50)
PEER_PRIORS = (0, 0.25, 0.5, 1)


class Case:
    def __init__(self, export: Export, threads: int) -> None:
        self.fold, self.threads = export.artifacts.fold("test"), threads
        self.table = export.artifacts.prior_weights("test")["jobs"]
        self.closes = export.artifacts.dataset.closes
        eval_set = export.artifacts.eval_sets["jobs"]["test"]
        kept = np.random.default_rng(0).permutation(len(eval_set.queries))[:MOST_TARGETS]
        self.queries, self.pool = self.fold.users.take(eval_set.queries[kept]), self.fold.jobs.take(eval_set.pool)
        self.pair_filter, self.ground_truth = eval_set.pair_filter.take(kept), eval_set.ground_truth[kept]
        self.prior = priors.rates(self.table, self.pool, self.fold.cutoff, self.fold.horizon)

    def recall(self, users: Array, jobs: Array, prior: float) -> float:
        lists = DenseScorer.of(users, jobs).with_odds(self.prior**prior).top(K, self.pair_filter, self.threads)
        hits = metrics.listed_hits(lists.best, self.ground_truth).sum(axis=1)
        return float((hits / metrics.relevant_counts(self.ground_truth)).mean())


def rows(export: Export, threads: int) -> Iterator[str]:
    case = Case(export, threads)
    theirs = [point for draws in PEER_DRAWS for point in until_no_gain("LightFM", _lightfm(case, draws))]
    goal, ours = NEAR_BEST * max(point.score for point in theirs), []
    for epochs in (1, 2, 3, 5, FMSettings().max_epochs):
        ours.append(noted("jobrec", _jobrec(case, epochs)))
        if ours[-1].score >= goal:
            break
    data = f"{export.name}: {case.fold.users.events.matrix().nnz:,} pairs"
    yield race(f"FM ranking, to recall@{K}", data, ours, "LightFM", theirs, goal, 5)


def _jobrec(case: Case, epochs: int) -> Reached:
    """A whole fit as the pipeline makes it, with building the inputs in its time."""
    torch.set_num_threads(1)
    settings, model = FMSettings(max_epochs=epochs, device="cpu"), FM(ModelSettings())
    seconds, state = once(lambda: Trainer(case.fold, Training(settings, 0, {"jobs": case.table}, case.closes)).fit())
    state = model.prepare(state, case.fold)
    recall = case.recall(model.user_rows(state, case.queries), model.job_rows(state, case.pool), prior=1)
    return Reached(seconds, recall, f"max_epochs={epochs}")


def _lightfm(case: Case, draws: int) -> Iterator[Reached]:
    """WARP over ids and features. The prior's weight is chosen in hindsight after every round."""
    pairs = sp.coo_matrix(case.fold.users.events.matrix().sign())
    users, jobs = _features(case.fold.users), _features(case.fold.jobs)
    model, spent = LightFM(FMSettings().factors, loss="warp", max_sampled=draws, random_state=0), 0.0
    for done, epochs in zip((0, *PEER_EPOCHS), PEER_EPOCHS, strict=False):
        spent += once(partial(model.fit_partial, pairs, users, jobs, epochs=epochs - done, num_threads=case.threads))[0]
        left = model.get_user_representations(users[case.queries.rows])[1]
        bias, right = model.get_item_representations(jobs[case.pool.rows])
        vectors = np.column_stack([left, np.ones(len(left))]), np.column_stack([right, bias])
        recall = max(case.recall(*vectors, prior) for prior in PEER_PRIORS)
        yield Reached(spent, recall, f"max_sampled={draws}, epoch {epochs}")


def _features(entities: Entities) -> sp.csr_matrix:
    tokens = entities.features.tokens
    ids = sp.eye_array(len(entities), format="csr")[:, np.flatnonzero(entities.events.totals())]
    return sp.csr_matrix(sp.hstack([ids, unit_rows(tokens[:, column_counts(tokens) > 1])]), dtype=np.float32)

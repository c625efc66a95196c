"""How published lists did on the events that followed, and how much the next lists differ from them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jobrec.models import registry
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.evaluation import metrics, top_ten
from jobrec.pipeline.evaluation.eval_sets import EvalSets
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.report.facts import BASELINE, CHALLENGE_SCORE
from jobrec.pipeline.report.history import Churn, Result, Scores
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.pipeline.settings.schema import Settings

FOLD = "published"


class Lists(NamedTuple):
    """In the dataset's row numbers. An entry that has left the exports is -1."""

    queries: Array
    best: Array


class Hindsight:
    """A fold that is cut where the published lists' log ended, and whose horizon is all that has happened since."""

    def __init__(self, dataset: Dataset, timeline: Timeline, rules: Rules, settings: Settings, cutoff: int) -> None:
        timeline = replace(timeline, cutoffs={FOLD: cutoff} | timeline.cutoffs)
        self.dataset, self.fold, self.until = dataset, Fold.of(dataset, timeline, FOLD), timeline.log_end
        self.sets = EvalSets(FOLD, dataset, replace(timeline, horizon=self.until - cutoff), rules, settings)
        self.popular = registry.class_of(BASELINE)(registry.model_settings(settings, BASELINE))

    def scores(self, direction: Direction, lists: Lists, sent: Sparse | None) -> Scores:
        """Only the queries that had a list count. A job that went up later is a miss, for popularity too.

        `sent` has the users' jobs that their lists had to leave out. Those pairs count for neither.
        """
        truth, pair_filter = self.sets.ground_truth, self.sets.pair_filter
        if direction == "push":
            truth, pair_filter, pool = truth.T.tocsr(), pair_filter.transposed(), self.sets.final_rows(direction)[1]
        else:
            pool = np.flatnonzero(self.sets.availability.is_open(self.fold.cutoff))
            if self.dataset.target_items is not None:
                pool = np.intersect1d(pool, self.dataset.target_items)
            if sent is not None:
                truth = truth - truth * sent.sign()
                pair_filter = replace(pair_filter, pairs=(pair_filter.pairs + sent).sorted_indices())
        had_event = np.diff(truth.indptr)[lists.queries] > 0
        queries, best = lists.queries[had_event], lists.best[had_event]
        activity = self.popular.rows({}, self.fold.sides(direction)[1])[pool, 0]
        popular = TopK.empty(*best.shape).filled(pool[np.argsort(-activity, kind="stable")], pair_filter.take(queries))
        truth = truth[queries].sorted_indices()
        ours, baseline = (self._result(direction, queries, own, truth) for own in (best, popular.best))
        return Scores(utc(self.until), int(top_ten.acted(truth, "acted").sum()), ours, baseline)

    def _result(self, direction: Direction, queries: Array, best: Array, truth: Sparse) -> Result:
        premium, paid = np.zeros(truth.shape[1], bool), np.zeros(len(queries), bool)
        if direction == "push":
            premium, paid = self.dataset.premium, self.dataset.paid[queries]
        points = metrics.per_query(best, truth, premium, paid)[CHALLENGE_SCORE[direction]].sum()
        return Result(float(points), int(top_ten.found(best, truth, "acted").any(axis=1).sum()))


def churn(old: Lists, new: Lists, among: Array | None = None) -> Churn:
    """Over the queries that have a list in both. `among` is a mask of the rows to count."""
    queries, in_old, in_new = np.intersect1d(old.queries, new.queries, assume_unique=True, return_indices=True)
    counted = np.ones(len(queries), bool) if among is None else among[queries]
    before, now = old.best[in_old[counted], : top_ten.TOP], new.best[in_new[counted], : top_ten.TOP]
    is_new = (now >= 0) & ~(now[:, :, None] == before[:, None, :]).any(axis=2)
    first_changed = (before[:, 0] != now[:, 0]).sum() / max(len(now), 1)
    return Churn(len(now), float(first_changed), float(is_new.sum() / max((now >= 0).sum(), 1)))

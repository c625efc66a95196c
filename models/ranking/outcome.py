"""One direction's results, as the report shows them."""

from dataclasses import dataclass
from typing import Any

from jobrec.models.ensembles.stack import Node
from jobrec.models.ranking.backtest import Evaluation
from jobrec.models.ranking.batch import Cap, Published
from jobrec.models.ranking.fits import Fits, Selection
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.names import UNCAPPED, Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.report import comparisons
from jobrec.pipeline.report.census import Census
from jobrec.pipeline.report.examples import examples
from jobrec.pipeline.report.facts import (
    BASELINE,
    CHALLENGE_SCORE,
    FINAL,
    Blend,
    Capping,
    Choice,
    HitRate,
    Makeup,
    Outcome,
    Segment,
)
from jobrec.pipeline.report.hit_rates import hit_rates
from jobrec.pipeline.report.labels import model_label

WEIGHED_KINDS = ("linear", "evaluation_score", "weighted")


@dataclass(frozen=True)
class Results:
    direction: Direction
    eval_sets: dict[str, EvalSet]
    fits: Fits
    selection: Selection
    evaluation: Evaluation
    published: Published
    cap: Cap | None
    makeup: Makeup

    def outcome(self, dataset: Dataset, timeline: Timeline, census: Census, seed: int) -> Outcome:
        evaluation, points, final = self.evaluation, self._points, self.published.lists.best
        pool_size, has_lift = len(self.eval_sets["test"].pool), evaluation.tested and BASELINE in points
        exposures = {name: comparisons.exposure(own.best, pool_size) for name, own in evaluation.lists.items()}
        cutoff, returning = timeline.cutoffs["test"], self.selection.returning
        return Outcome(
            direction=self.direction,
            chosen=self.selection.model,
            reason=self.selection.reason,
            metrics=evaluation.metrics,
            returning=None if returning is None else Choice(returning.model, returning.reason, returning.ndcg),
            tested=evaluation.tested,
            top=evaluation.tops[FINAL].shape[1],
            hit_rates=self._hit_rates(dataset, cutoff) if evaluation.tested else [],
            active_users=int((dataset.by_user.since(cutoff).before(cutoff + timeline.horizon).totals() > 0).sum()),
            makeup=self.makeup,
            lift=comparisons.lift(points[FINAL], points[BASELINE], seed) if has_lift else None,
            exported=len(final),
            short=int((final[:, -1] < 0).sum()),
            capping=self._capping(seed),
            validation=self.selection.ndcg,
            segments=self._segments(dataset, cutoff) if evaluation.tested else [],
            exposure={name: exposure for name, exposure in exposures.items() if exposure},
            blends={name: _blend(node) for name, node in self.fits.ensembles.final.items()},
            ranker=self._ranker(),
            examples=examples(self.direction, self.eval_sets["final"], final, dataset.by_user, census, seed),
        )

    @property
    def _points(self) -> dict[str, Array]:
        return {name: own[CHALLENGE_SCORE[self.direction]] for name, own in self.evaluation.per_query.items()}

    def _hit_rates(self, dataset: Dataset, cutoff: int) -> list[HitRate]:
        test, events = self.eval_sets["test"], dataset.by_user if self.direction == "jobs" else dataset.by_job
        is_known = events.take(test.queries).before(cutoff).totals() > 0
        groups = {"with a history": is_known, "with no history": ~is_known}
        return hit_rates(self.evaluation.tops, test.ground_truth, groups)

    def _capping(self, seed: int) -> Capping | None:
        if self.cap is None or self.published.uncapped is None:
            return None
        lists = {"Without the cap": self.published.uncapped.best, "With it": self.published.lists.best}
        pool_size, points = len(self.eval_sets["final"].pool), self._points
        return Capping(
            cap=self.cap.lists_per_entry,
            cost=comparisons.lift(points[FINAL], points[UNCAPPED], seed) if self.evaluation.tested else None,
            spreads={caption: comparisons.spread(best) for caption, best in lists.items()},
            exposure={
                caption: found for caption, best in lists.items() if (found := comparisons.exposure(best, pool_size))
            },
        )

    def _segments(self, dataset: Dataset, cutoff: int) -> list[Segment]:
        test, is_jobs = self.eval_sets["test"], self.direction == "jobs"
        user_rows, job_rows = (test.queries, test.pool) if is_jobs else (test.pool, test.queries)
        users = comparisons.user_groups(dataset.by_user.take(user_rows).before(cutoff).sizes)
        jobs = comparisons.job_groups(dataset.by_job.take(job_rows).before(cutoff).sizes)
        queries, pool = (users, jobs) if is_jobs else (jobs, users)
        lists = {name: own.best for name, own in self.evaluation.lists.items()}
        return comparisons.target_segments(queries, self._points) + comparisons.pool_segments(
            pool, lists, test.ground_truth
        )

    def _ranker(self) -> dict[str, Any]:
        if isinstance(ranker := self.fits.ranker, str):
            return {"skipped": ranker}
        total, shares = sum(gain for _, gain in ranker.gains), dict[str, float]()
        for feature, gain in ranker.gains:
            subject = f"“{model_label(feature.subject)}”" if feature.theme == "model" else feature.subject
            label = feature.description.format(subject)
            shares[label] = shares.get(label, 0) + gain / total
        return {"candidates": self.evaluation.shortlist_recall, "importance": shares}


def _blend(node: Node) -> Blend:
    weights = node.weights.tolist() if node.kind in WEIGHED_KINDS else [None] * len(node.members)
    return Blend(node.kind, dict(zip(node.members, weights, strict=True)))

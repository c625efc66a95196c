"""Evaluate: choose the model to export on the tune folds, and score every model on the test fold."""

import json
from typing import Any

import numpy as np

from jobrec.models import registry
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import stack
from jobrec.models.ranking import caps
from jobrec.models.recommenders import priors
from jobrec.pipeline import store
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.names import MIN_TEST_TARGETS, UNCAPPED, Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts

# The ranker must lose by this many standard errors to be passed over: its halves had half the examples.
RANKER_MARGIN = 0.5


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    results = {direction: _Evaluation(artifacts, direction).run() for direction in artifacts.directions}
    store.save(context.folder / "evaluation", results)
    validated = {direction: result["validation"].get(result["chosen"]) for direction, result in results.items()}
    (context.folder / "validation.json").write_text(json.dumps(validated))
    scores = {direction: _published(result) for direction, result in results.items()}
    (context.folder / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n")


def _published(result: dict[str, Any]) -> dict[str, Any]:
    """The figures of an untested list are null, since a zero or a lucky hit would be taken for a score."""
    if result["tested"]:
        return dict(result["metrics"])
    return {model: dict.fromkeys(own) | {"targets": own["targets"]} for model, own in result["metrics"].items()}


class _Evaluation:
    def __init__(self, artifacts: Artifacts, direction: Direction) -> None:
        self.artifacts, self.direction, self.eval_sets = artifacts, direction, artifacts.eval_sets[direction]
        self.length = artifacts.context.settings.length(direction)
        self.ensembles = artifacts.load("Ensemble", "ensembles")[direction]
        enabled = "Ranker" in artifacts.context.upstream
        self.ranker: dict[str, Any] = (
            artifacts.load("Ranker", "ranker")[direction] if enabled else {"skipped": "ranker.enabled is false"}
        )

    def run(self) -> dict[str, Any]:
        chosen, reason, validated = self._choose()
        members, combined = self.artifacts.lists(self.direction, "test"), self._combined("test")
        test = {name: lists.head(self.length) for name, lists in members.items()} | self._complete("test", combined)
        test |= self._exported("test", (members | combined)[chosen])
        eval_set, dataset = self.eval_sets["test"], self.artifacts.dataset
        premium = dataset.premium[eval_set.pool] if self.direction == "push" else np.zeros(len(eval_set.pool), bool)
        paid = dataset.paid[eval_set.queries] if self.direction == "push" else np.zeros(len(eval_set.queries), bool)
        figures = {
            name: metrics.per_target(lists.best, eval_set.ground_truth, premium, paid) for name, lists in test.items()
        }
        return {
            "chosen": chosen,
            "reason": reason,
            "validation": validated,
            "tested": np.count_nonzero(metrics.relevant_counts(eval_set.ground_truth)) >= MIN_TEST_TARGETS,
            "metrics": {name: metrics.summarise(figures[name], test[name].best, len(eval_set.pool)) for name in test},
            "per_target": figures,
            "test": test,
            **self._exported("final", self._final(chosen)),
        }

    def _combined(self, fold: str) -> dict[str, TopK]:
        ranked = {"ranker": self.ranker["lists"][fold]} if "lists" in self.ranker else {}
        return dict(self.ensembles["lists"][fold]) | ranked

    def _choose(self) -> tuple[str, str, dict[str, float]]:
        """The name, why, and the cross-validated nDCG of each ensemble and the ranker."""
        gains: dict[str, list[float]] = {}
        for fold in self.artifacts.timeline.validation:
            truth = self.eval_sets[fold].ground_truth
            relevant = metrics.relevant_counts(truth)
            for name, lists in self._complete(fold, self._combined(fold)).items():
                gains.setdefault(name, []).extend(metrics.ndcg(metrics.listed_hits(lists.best, truth), relevant))
        validated = {name: float(np.mean(each)) for name, each in gains.items() if each}
        if "skipped" in self.ranker and (self.artifacts.context.settings.ranker.enabled or not validated):
            fallback = stack.default(self.ensembles["nodes"], list(self.artifacts.lists(self.direction, "test")))
            return fallback, f"There is no ranker: {self.ranker['skipped']}.", validated
        best = max(validated, key=lambda name: validated[name])
        if "ranker" in validated and best != "ranker":
            lead = np.subtract(gains[best], gains["ranker"])
            if lead.mean() < RANKER_MARGIN * lead.std() / np.sqrt(len(lead)):
                return "ranker", f"It was within noise of the best, {best}, in cross-validation.", validated
        return best, "It had the best nDCG in cross-validation over the tune folds.", validated

    def _final(self, name: str) -> TopK:
        if name == "ranker":
            return self.ranker["lists"]["final"]  # type: ignore[no-any-return]
        members = self.artifacts.lists(self.direction, "final")
        return (members | stack.apply(self.ensembles["nodes"], members))[name]

    def _exported(self, fold: str, ranked: TopK) -> dict[str, TopK]:
        """The chosen model's lists as "final", and under a cap, also as they would be without it."""
        settings, eval_set = self.artifacts.context.settings, self.eval_sets[fold]
        free, cap = self._complete(fold, {"final": ranked}), settings.cap(self.direction)
        if cap is None:
            return free
        share = len(eval_set.queries) / max(len(self.eval_sets["final"].queries), 1)
        capacity = caps.share_of(cap, share, len(eval_set.pool), np.random.default_rng(settings.seed))
        rates, spare = self._chances(fold), None
        for name, found in self.artifacts.recommended(self.direction, fold).items():
            if spare is None and registry.kind_of(settings, name) in registry.FACTORIZED:
                spare = found["scorer"].weighted(rates ** registry.model_settings(settings, name).prior)
        order, threads = np.argsort(-rates, kind="stable"), self.artifacts.context.threads
        final = caps.capped(ranked, self.length, capacity, eval_set.pair_filter, order, spare, threads)
        return {UNCAPPED: free["final"], "final": final}

    def _complete(self, fold: str, models: dict[str, TopK]) -> dict[str, TopK]:
        """Lists at their exported length, with short ones filled by the prior."""
        order, pair_filter = np.argsort(-self._chances(fold), kind="stable"), self.eval_sets[fold].pair_filter
        return {model: lists.head(self.length).filled(order, pair_filter) for model, lists in models.items()}

    def _chances(self, name: str) -> Array:
        fold = self.artifacts.fold(name)
        pool = fold.sides(self.direction)[1].take(self.eval_sets[name].pool)
        return priors.rates(self.artifacts.priors[self.direction][name], pool, fold.cutoff, fold.horizon)

"""Evaluate: choose the model to export on the tune folds, and score every model on the test fold."""

import json
from typing import Any

import numpy as np

from jobrec.models import caps, priors, registry
from jobrec.models.engine.lists import Lists
from jobrec.models.ensembles import stack
from jobrec.pipeline import metrics, store
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.names import MIN_TEST_TARGETS, UNCAPPED, Direction
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work

# The ranker must lose by this many standard errors to be passed over: its halves had half the examples.
RANKER_MARGIN = 0.5


def run(work: Work) -> None:
    world = World(work)
    results = {direction: _Evaluation(world, direction).run() for direction in world.directions}
    store.save(work.folder / "evaluation", results)
    validated = {direction: result["validation"].get(result["chosen"]) for direction, result in results.items()}
    (work.folder / "validation.json").write_text(json.dumps(validated))
    scores = {direction: _published(result) for direction, result in results.items()}
    (work.folder / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n")


def _published(result: dict[str, Any]) -> dict[str, Any]:
    """The figures of an untested list are null, since a zero or a lucky hit would be taken for a score."""
    if result["tested"]:
        return dict(result["metrics"])
    return {model: dict.fromkeys(own) | {"targets": own["targets"]} for model, own in result["metrics"].items()}


class _Evaluation:
    def __init__(self, world: World, direction: Direction) -> None:
        self.world, self.direction, self.quests = world, direction, world.quests[direction]
        self.length = world.work.settings.length(direction)
        self.ensembles = world.load("Ensemble", "ensembles")[direction]
        enabled = "Ranker" in world.work.upstream
        self.ranker: dict[str, Any] = (
            world.load("Ranker", "ranker")[direction] if enabled else {"skipped": "ranker.enabled is false"}
        )

    def run(self) -> dict[str, Any]:
        chosen, reason, validated = self._choose()
        members, combined = self.world.lists(self.direction, "test"), self._combined("test")
        test = {name: lists.head(self.length) for name, lists in members.items()} | self._complete("test", combined)
        test |= self._exported("test", (members | combined)[chosen])
        quest, log = self.quests["test"], self.world.log
        premium = log.premium[quest.pool] if self.direction == "push" else np.zeros(len(quest.pool), bool)
        paid = log.paid[quest.targets] if self.direction == "push" else np.zeros(len(quest.targets), bool)
        figures = {name: metrics.per_target(lists.best, quest.truth, premium, paid) for name, lists in test.items()}
        return {
            "chosen": chosen,
            "reason": reason,
            "validation": validated,
            "tested": np.count_nonzero(metrics.relevant_counts(quest.truth)) >= MIN_TEST_TARGETS,
            "metrics": {name: metrics.summarise(figures[name], test[name].best, len(quest.pool)) for name in test},
            "per_target": figures,
            "test": test,
            **self._exported("final", self._final(chosen)),
        }

    def _combined(self, fold: str) -> dict[str, Lists]:
        ranked = {"ranker": self.ranker["lists"][fold]} if "lists" in self.ranker else {}
        return dict(self.ensembles["lists"][fold]) | ranked

    def _choose(self) -> tuple[str, str, dict[str, float]]:
        """The name, why, and the cross-validated nDCG of each ensemble and the ranker."""
        gains: dict[str, list[float]] = {}
        for fold in self.world.timeline.tune:
            truth = self.quests[fold].truth
            relevant = metrics.relevant_counts(truth)
            for name, lists in self._complete(fold, self._combined(fold)).items():
                gains.setdefault(name, []).extend(metrics.ndcg(metrics.listed_hits(lists.best, truth), relevant))
        validated = {name: float(np.mean(each)) for name, each in gains.items() if each}
        if "skipped" in self.ranker and (self.world.work.settings.ranker.enabled or not validated):
            fallback = stack.default(self.ensembles["nodes"], list(self.world.lists(self.direction, "test")))
            return fallback, f"There is no ranker: {self.ranker['skipped']}.", validated
        best = max(validated, key=lambda name: validated[name])
        if "ranker" in validated and best != "ranker":
            lead = np.subtract(gains[best], gains["ranker"])
            if lead.mean() < RANKER_MARGIN * lead.std() / np.sqrt(len(lead)):
                return "ranker", f"It was within noise of the best, {best}, in cross-validation.", validated
        return best, "It had the best nDCG in cross-validation over the tune folds.", validated

    def _final(self, name: str) -> Lists:
        if name == "ranker":
            return self.ranker["lists"]["final"]  # type: ignore[no-any-return]
        members = self.world.lists(self.direction, "final")
        return (members | stack.apply(self.ensembles["nodes"], members))[name]

    def _exported(self, fold: str, ranked: Lists) -> dict[str, Lists]:
        """The chosen model's lists as "final", and under a cap, also as they would be without it."""
        settings, quest = self.world.work.settings, self.quests[fold]
        free, cap = self._complete(fold, {"final": ranked}), settings.cap(self.direction)
        if cap is None:
            return free
        share = len(quest.targets) / max(len(self.quests["final"].targets), 1)
        room = caps.share_of(cap, share, len(quest.pool), np.random.default_rng(settings.seed))
        chances, spare = self._chances(fold), None
        for name, found in self.world.recommended(self.direction, fold).items():
            if spare is None and registry.kind_of(settings, name) in registry.FACTORIZED:
                spare = found["product"].weighted(chances ** registry.model_settings(settings, name).prior)
        order, threads = np.argsort(-chances, kind="stable"), self.world.work.threads
        final = caps.capped(ranked, self.length, room, quest.barred, order, spare, threads)
        return {UNCAPPED: free["final"], "final": final}

    def _complete(self, fold: str, models: dict[str, Lists]) -> dict[str, Lists]:
        """Lists at their exported length, with short ones filled by the prior."""
        order, barred = np.argsort(-self._chances(fold), kind="stable"), self.quests[fold].barred
        return {model: lists.head(self.length).filled(order, barred) for model, lists in models.items()}

    def _chances(self, name: str) -> Array:
        fold = self.world.fold(name)
        pool = fold.sides(self.direction)[1].take(self.quests[name].pool)
        return priors.chances(self.world.priors[self.direction][name], pool, fold.cutoff, fold.horizon)

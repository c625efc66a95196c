"""Fits the ranking FM fold by fold. A fold goes on from the one before it, unless the log has outgrown that fit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from jobrec.models.engine.gpu import choose_device
from jobrec.models.recommenders.fm.batches import Period, Periods, TrainingBatch
from jobrec.models.recommenders.fm.inputs import design, vocabulary
from jobrec.models.recommenders.fm.loss import sampled_softmax
from jobrec.models.recommenders.fm.network import Bags, Tower
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.settings.models import FMSettings

State = dict[str, Any]
SIDES, LEARNED = ("users", "jobs"), ("weights", "accumulator")
INITIAL_DEVIATION = 0.05
INITIAL_ACCUMULATOR = 0.3
HELD_OUT_SHARE = 0.08
HELD_OUT_BATCHES = 100
# An epoch must cut the held-out loss by this share for training to go on.
MIN_GAIN = 0.005
REFIT_GROWTH = 2.0
MAX_TOP_UP_EPOCHS = 2


class Trainer:
    def __init__(self, fold: Fold, settings: FMSettings, seed: int, with_tokens: bool = True) -> None:
        self.fold, self.settings, self.seed, self.device = fold, settings, seed, choose_device(settings.device)
        entities_of = {"users": (fold.users, fold.known_users), "jobs": (fold.jobs, fold.known_jobs)}
        self.keys = {
            side: vocabulary(everyone.take(known), with_tokens) for side, (everyone, known) in entities_of.items()
        }
        self.inputs = {side: Bags.of(design(entities_of[side][0], self.keys[side]), self.device) for side in SIDES}
        self.first_id = {
            side: int(np.searchsorted(self.keys[side], entities_of[side][0].side.tokens.shape[1])) for side in SIDES
        }
        self.days_known = fold.jobs.events.days_since(first=True)
        self.towers: dict[str, Tower] = {}

    def fit(
        self,
        tables: Mapping[Direction, Array],
        closes: Array,
        earlier: State | None = None,
        checkpoint: State | None = None,
        after_epoch: Callable[[State], None] = lambda state: None,
    ) -> State:
        """`earlier` is the previous fold's state. `checkpoint` is the last state that `after_epoch` was given."""
        periods = Periods(self.fold, tables, closes, self.seed)
        events = int(periods.sizes.sum())
        if earlier is not None and events < REFIT_GROWTH * earlier["events"]:
            state = earlier
            self._load(earlier)
            unseen = periods.numbers * self.fold.horizon < self.fold.cutoff - earlier["cutoff"]
        else:
            unseen = np.cumsum(periods.sizes) - periods.sizes < HELD_OUT_SHARE * events
            past, held_out = periods.prepare(periods.numbers[~unseen]), periods.prepare(periods.numbers[unseen])
            state = self._fit_until_no_gain(past, held_out, checkpoint, after_epoch) | {"events": events}
        # New periods come with as many old ones, so that the latest week does not crowd out the rest.
        recent, old = periods.prepare(periods.numbers[unseen]), periods.numbers[~unseen]
        for epoch in range(min(state["epochs"], MAX_TOP_UP_EPOCHS)):
            random = np.random.default_rng([self.seed, self.fold.cutoff, epoch, 1])
            self._epoch(recent + periods.prepare(random.permutation(old)[: unseen.sum()]), random)
        return state | self._weights() | {"cutoff": self.fold.cutoff}

    def _fit_until_no_gain(
        self, past: list[Period], held_out: list[Period], checkpoint: State | None, after_epoch: Callable[[State], None]
    ) -> State:
        self._load(checkpoint)
        if not past:  # A log of one period has nothing to hold out.
            return {"epochs": MAX_TOP_UP_EPOCHS, "curve": []}
        best = checkpoint or {"epochs": 0, "curve": []}
        checks = self._batches(held_out, np.random.default_rng(self.seed))[:HELD_OUT_BATCHES]
        curve = list(best["curve"])
        for epoch in range(best["epochs"], self.settings.max_epochs):
            loss = self._epoch(past, np.random.default_rng([self.seed, self.fold.cutoff, epoch]))
            curve.append({"training": loss, "held_out": self._mean_loss(checks, None)})
            gain = 1 - curve[-1]["held_out"] / max(curve[-2]["held_out"], 1e-9) if epoch else 1
            if gain <= 0:
                self._load(best)
                break
            best = self._weights() | {"epochs": epoch + 1, "curve": list(curve)}
            if gain < MIN_GAIN:
                break
            after_epoch(best)
        return {"epochs": best["epochs"], "curve": curve}

    def _batches(self, periods: list[Period], random: np.random.Generator) -> list[TrainingBatch]:
        settings = self.settings
        batches = [batch for period in periods for batch in period.batches(settings.batch, settings.negatives, random)]
        return [batches[at] for at in random.permutation(len(batches))]

    def _epoch(self, periods: list[Period], random: np.random.Generator) -> float:
        return self._mean_loss(self._batches(periods, random), random)

    @torch.inference_mode()
    def _mean_loss(self, batches: list[TrainingBatch], random: np.random.Generator | None) -> float:
        """Learns from the batches too, if given a generator for the dropout."""
        total = sum(self._loss(batch, random) for batch in batches)
        mean = float(total) / max(sum(len(batch.queries) for batch in batches), 1)
        if not np.isfinite(mean):
            raise InputError("The factorization machine diverged. Lower the setting fm.learning_rate.")
        return mean

    def _loss(self, batch: TrainingBatch, random: np.random.Generator | None) -> torch.Tensor:
        sides, passes = SIDES if batch.direction == "jobs" else SIDES[::-1], []
        for side, chosen in zip(sides, (batch.queries, batch.ranked), strict=True):
            rows = torch.from_numpy(chosen).to(self.device, torch.long)
            x, bag = self.inputs[side].take(rows)
            hidden = self._hidden(side, chosen, batch.start, random)
            if hidden.any():
                masked = torch.from_numpy(hidden).to(self.device)[bag] & (x.features >= self.first_id[side])
                x = replace(x, values=x.values.masked_fill(masked, 0))
            passes.append(self.towers[side].forward(x, bag))
        offsets = torch.from_numpy(np.where(hidden, *batch.offsets)).to(self.device)
        loss, by_queries, by_ranked, by_own = sampled_softmax(passes[0], passes[1], rows, offsets)
        if random is not None:
            upstream = (by_queries, torch.zeros_like(passes[0].own)), (by_ranked, by_own)
            for side, done, gradients in zip(sides, passes, upstream, strict=True):
                self.towers[side].step(done, done.gradient(*gradients), self.settings.learning_rate, self.settings.l2)
        return loss

    def _hidden(self, side: str, rows: Array, start: int, random: np.random.Generator | None) -> Array:
        """Who is shown without an id: some at random, and every job that was new in the period.

        A new job's id would explain its first week away, which its words should do, and promise more such weeks.
        """
        if not self.first_id[side]:  # Without tokens to fall back on, hiding an id would only waste the pair.
            return np.zeros(len(rows), bool)
        share = self.settings.id_dropout / (1 if side == "jobs" else 2)
        dropped = np.zeros(len(rows), bool) if random is None else random.random(len(rows)) < share
        return dropped | (self.days_known[rows] * DAY <= self.fold.cutoff - start) if side == "jobs" else dropped

    def _load(self, state: State | None) -> None:
        """Start from a state's rows where it has them, and from random ones elsewhere."""
        for number, (side, keys) in enumerate(self.keys.items()):
            random = np.random.default_rng([self.seed, self.fold.cutoff, number, 2])
            weights = INITIAL_DEVIATION * random.standard_normal((len(keys), self.settings.factors + 1), np.float32)
            weights[:, -1] = 0
            accumulator = np.full(len(keys), INITIAL_ACCUMULATOR, np.float32)
            if state is not None:
                _, here, there = np.intersect1d(keys, state[side]["keys"], assume_unique=True, return_indices=True)
                weights[here], accumulator[here] = state[side]["weights"][there], state[side]["accumulator"][there]
            # Pairs within a side grow with a posting's number of words, and drown whom it suits.
            on_device = (torch.from_numpy(array).to(self.device) for array in (weights, accumulator))
            self.towers[side] = Tower(next(on_device), next(on_device), within=False)

    def _weights(self) -> State:
        return {
            side: {"keys": self.keys[side]} | {name: getattr(tower, name).cpu().numpy().copy() for name in LEARNED}
            for side, tower in self.towers.items()
        }

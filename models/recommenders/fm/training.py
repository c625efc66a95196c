"""Fits the ranking FM on one fold. It continues from the previous fold's weights, unless the log has grown too much."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from jobrec.models.engine.gpu import choose_device
from jobrec.models.recommenders.base import State, Training
from jobrec.models.recommenders.fm.batches import Period, Periods, TrainingBatch
from jobrec.models.recommenders.fm.embeddings import Embeddings, FMSide
from jobrec.models.recommenders.fm.inputs import design, vocabulary
from jobrec.models.recommenders.fm.loss import sampled_softmax
from jobrec.models.recommenders.fm.network import Bags, Pass, Tower
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import column_counts
from jobrec.pipeline.settings.models import FMSettings

SIDES_OF: dict[Direction, tuple[FMSide, FMSide]] = {"jobs": ("user", "job"), "push": ("job", "user")}
INITIAL_DEVIATION = 0.05
INITIAL_ACCUMULATOR = 0.3
HELD_OUT_SHARE = 0.08
HELD_OUT_BATCHES = 100
# An epoch must cut the held-out loss by this share for training to go on.
MIN_GAIN = 0.005
# A fold trains from scratch once it has this many times the events of the last such fit.
REFIT_GROWTH = 2.0
MAX_TOP_UP_EPOCHS = 2


def train(fold: Fold, training: Training) -> State:
    return Trainer(fold, training).fit()


def train_on_ids(fold: Fold, training: Training) -> State:
    return Trainer(fold, training, with_tokens=False).fit()


class Trainer:
    def __init__(self, fold: Fold, training: Training, with_tokens: bool = True) -> None:
        torch.set_num_threads(1)  # Sums vary with the number of threads, and batches this small gain little from more.
        self.fold, self.training, self.seed = fold, training, training.seed
        self.settings: FMSettings = training.settings
        self.device = choose_device(self.settings.device)
        self.sides: dict[FMSide, Entities] = {"user": fold.users, "job": fold.jobs}
        known = {"user": fold.known_users, "job": fold.known_jobs}
        self.keys = {side: vocabulary(own.take(known[side]), with_tokens) for side, own in self.sides.items()}
        self.days_known = fold.jobs.events.days_since(first=True)
        self.towers: dict[FMSide, Tower] = {}

    @cached_property
    def inputs(self) -> dict[FMSide, Bags]:
        return {side: Bags.of(design(own, self.keys[side]), self.device) for side, own in self.sides.items()}

    @cached_property
    def first_id(self) -> dict[FMSide, int]:
        return {
            side: int(np.searchsorted(self.keys[side], len(own.side.token_ids))) for side, own in self.sides.items()
        }

    def fit(self) -> State:
        earlier = self.training.earlier
        periods = Periods(self.fold, self.training.prior_weights, self.training.closes, self.seed)
        if earlier is not None and self.fold.cutoff - earlier["cutoff"] < self.fold.horizon:
            return earlier | self._catch_up(earlier, periods) | {"cutoff": self.fold.cutoff}
        numbers, sizes = np.array(list(periods.pairs), int), np.array(list(map(len, periods.pairs.values())), int)
        events = int(sizes.sum())
        if earlier is not None and events < REFIT_GROWTH * earlier["events"]:
            state = earlier
            self._load(earlier)
            unseen = numbers * self.fold.horizon < self.fold.cutoff - earlier["cutoff"]
        else:
            unseen = np.cumsum(sizes) - sizes < HELD_OUT_SHARE * events
            past, held_out = periods.prepare(numbers[~unseen]), periods.prepare(numbers[unseen])
            state = self._fit_until_no_gain(past, held_out) | {"events": events}
        # Fine-tune on the unseen periods, with as many old ones replayed so that the model does not forget them.
        recent, old = periods.prepare(numbers[unseen]), numbers[~unseen]
        for epoch in range(min(state["epochs"], MAX_TOP_UP_EPOCHS)):
            random = np.random.default_rng([self.seed, self.fold.cutoff, epoch, 1])
            self._epoch(recent + periods.prepare(random.permutation(old)[: unseen.sum()]), random)
        return state | self._weights() | {"cutoff": self.fold.cutoff}

    def _catch_up(self, earlier: State, periods: Periods) -> State:
        """Learns the pairs since a recent state, and replays as many older ones. Only the new pairs' features move."""
        since, horizon = earlier["cutoff"], self.fold.horizon
        recent = periods.between(min(since, self.fold.cutoff), self.fold.cutoff)
        active = {side: own.events.since(since).totals(self.fold.event_weights) > 0 for side, own in self.sides.items()}
        moving = {}
        for side, own in self.sides.items():
            touched = self.keys[side][
                column_counts(design(own.take(np.flatnonzero(active[side])), self.keys[side])) > 0
            ]
            # A word that is new gets no vector until a pair has it, since a random one would only shift its postings.
            self.keys[side] = np.union1d(Embeddings.of(earlier, side, own).keys, touched)
            moving[side] = torch.from_numpy(np.isin(self.keys[side], touched)).to(self.device)
        self._load(earlier)
        accumulators = {side: tower.accumulator.clone() for side, tower in self.towers.items()}
        for side, tower in self.towers.items():
            tower.accumulator.masked_fill_(~moving[side], torch.inf)  # Adagrad's step is then zero.
        _, times = periods.positives(self.fold.users.events.before(since))
        for epoch in range(min(earlier["epochs"], MAX_TOP_UP_EPOCHS) if recent else 0):
            random = np.random.default_rng([self.seed, self.fold.cutoff, epoch, 1])
            end = since - (since - 1 - int(random.choice(times))) // horizon * horizon if len(times) else 0
            old = periods.between(end - horizon, end) if len(times) else []
            self._epoch(recent + [period.sample(len(recent[0].queries), random) for period in old], random)
        for side, tower in self.towers.items():
            tower.accumulator.copy_(tower.accumulator.where(moving[side], accumulators[side]))
        return self._weights()

    def _fit_until_no_gain(self, past: list[Period], held_out: list[Period]) -> State:
        """Early stopping on the held-out loss."""
        checkpoint = self.training.checkpoint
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
            self.training.save_checkpoint(best)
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
        query_side, ranked_side = SIDES_OF[batch.direction]
        hidden_queries = self._hidden(query_side, batch.queries, batch.start, random)
        hidden_ranked = self._hidden(ranked_side, batch.ranked, batch.start, random)
        query_rows, ranked_rows = (
            torch.from_numpy(rows).to(self.device, torch.long) for rows in (batch.queries, batch.ranked)
        )
        queries = self._forward(query_side, query_rows, hidden_queries)
        ranked = self._forward(ranked_side, ranked_rows, hidden_ranked)
        offsets = torch.from_numpy(np.where(hidden_ranked, batch.offsets[0], batch.offsets[1])).to(self.device)
        weights = torch.from_numpy(batch.weights).to(self.device)
        loss, by_queries, by_ranked, by_own = sampled_softmax(queries, ranked, ranked_rows, offsets, weights)
        if random is not None:
            rate, l2 = self.settings.learning_rate, self.settings.l2
            self.towers[query_side].step(queries, queries.gradient(by_queries, torch.zeros_like(queries.own)), rate, l2)
            self.towers[ranked_side].step(ranked, ranked.gradient(by_ranked, by_own), rate, l2)
        return loss

    def _forward(self, side: FMSide, rows: torch.Tensor, hidden: Array) -> Pass:
        x, bag = self.inputs[side].take(rows)
        if hidden.any():
            masked = torch.from_numpy(hidden).to(self.device)[bag] & (x.features >= self.first_id[side])
            x = replace(x, values=x.values.masked_fill(masked, 0))
        return self.towers[side].forward(x, bag)

    def _hidden(self, side: FMSide, rows: Array, start: int, random: np.random.Generator | None) -> Array:
        """Id dropout: the rows whose id is hidden. They are some at random, and every job that was new in the period.

        A job that is new at serving time has no id vector either, so its tokens must learn what new jobs draw.
        """
        if not self.first_id[side]:  # Without tokens to fall back on, hiding an id would only waste the pair.
            return np.zeros(len(rows), bool)
        share = self.settings.id_dropout / (1 if side == "job" else 2)
        dropped = np.zeros(len(rows), bool) if random is None else random.random(len(rows)) < share
        return dropped | (self.days_known[rows] * DAY <= self.fold.cutoff - start) if side == "job" else dropped

    def _load(self, state: State | None) -> None:
        """Start from a state's rows where it has them, and from random ones elsewhere."""
        for number, (side, keys) in enumerate(self.keys.items()):
            random = np.random.default_rng([self.seed, self.fold.cutoff, number, 2])
            weights = INITIAL_DEVIATION * random.standard_normal((len(keys), self.settings.factors + 1), np.float32)
            weights[:, -1] = 0
            accumulator = np.full(len(keys), INITIAL_ACCUMULATOR, np.float32)
            if state is not None:
                learned = Embeddings.of(state, side, self.sides[side])
                _, here, there = np.intersect1d(keys, learned.keys, assume_unique=True, return_indices=True)
                weights[here], accumulator[here] = learned.weights[there], learned.accumulator[there]
            # No pairs within a side: their sum grows with a posting's number of words, and swamps the match.
            self.towers[side] = Tower(
                torch.from_numpy(weights).to(self.device), torch.from_numpy(accumulator).to(self.device), within=False
            )

    def _weights(self) -> State:
        state: State = {}
        for side, tower in self.towers.items():
            weights, accumulator = (tensor.cpu().numpy().copy() for tensor in (tower.weights, tower.accumulator))
            state |= Embeddings(self.keys[side], weights, accumulator).named(side, self.sides[side])
        return state

"""Fits the ranking FM on one fold. It continues from the previous fold's weights, unless the log has grown too much."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from jobrec.models.engine.gpu import choose_device
from jobrec.models.recommenders.base import State, Training
from jobrec.models.recommenders.fm.batches import Pairs, Periods, TrainingBatch
from jobrec.models.recommenders.fm.embeddings import Embeddings, FMSide
from jobrec.models.recommenders.fm.inputs import design, vocabulary
from jobrec.models.recommenders.fm.loss import sampled_softmax
from jobrec.models.recommenders.fm.network import Loader, Rows, Tower
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import ahead
from jobrec.pipeline.numeric.sparse import column_counts
from jobrec.pipeline.settings.models import FMSettings

SIDES_OF: dict[Direction, tuple[FMSide, FMSide]] = {"jobs": ("user", "job"), "push": ("job", "user")}
INITIAL_DEVIATION = 0.05
INITIAL_ACCUMULATOR = 0.3
HELD_OUT_SHARE = 0.08
HELD_OUT_PAIRS = 50_000
# Training goes on while the next epoch is expected to cut the held-out loss by this share.
MIN_GAIN = 0.005
# A fold trains from scratch once it has this many times the events of the last such fit.
REFIT_GROWTH = 2.0
MAX_TOP_UP_EPOCHS = 2

Lazy = Callable[[], TrainingBatch]


class _Loaded(NamedTuple):
    """A batch on the device."""

    inputs: dict[FMSide, Rows]  # The queries' side first.
    offsets: torch.Tensor
    weights: torch.Tensor
    pairs: int


def train(fold: Fold, training: Training) -> State:
    return Trainer(fold, training).fit()


def train_on_ids(fold: Fold, training: Training) -> State:
    return Trainer(fold, training, with_tokens=False).fit()


class Trainer:
    def __init__(self, fold: Fold, training: Training, with_tokens: bool = True) -> None:
        torch.set_num_threads(1)  # Sums vary with the number of threads. A second thread loads the batches.
        self.fold, self.training, self.seed = fold, training, training.seed
        self.settings: FMSettings = training.settings
        self.device = choose_device(self.settings.device)
        self.sides: dict[FMSide, Entities] = {"user": fold.users, "job": fold.jobs}
        known = {"user": fold.known_users, "job": fold.known_jobs}
        self.keys = {side: vocabulary(own.take(known[side]), with_tokens) for side, own in self.sides.items()}
        self.days_known = fold.jobs.events.days_since(first=True)
        self.towers: dict[FMSide, Tower] = {}

    @cached_property
    def loaders(self) -> dict[FMSide, Loader]:
        return {
            side: Loader(design(own, keys), self.device, int(np.searchsorted(keys, len(own.side.token_ids))))
            for (side, own), keys in zip(self.sides.items(), self.keys.values(), strict=True)
        }

    def fit(self) -> State:
        earlier, cutoff = self.training.earlier, self.fold.cutoff
        periods = Periods(self.fold, self.training.prior_weights, self.training.closes, self.seed)
        if earlier is not None and cutoff - earlier["cutoff"] < self.fold.horizon:
            return earlier | self._catch_up(earlier, periods) | {"cutoff": cutoff}
        starts, events = periods.starts(cutoff), len(periods.times)
        if earlier is not None and events < REFIT_GROWTH * earlier["events"]:
            state, unseen = earlier, starts + self.fold.horizon > earlier["cutoff"]
            recent = periods.pairs(unseen, starts)
            self._load(earlier)
        else:
            unseen = starts >= (np.quantile(starts, 1 - HELD_OUT_SHARE, method="higher") if events else cutoff)
            recent = periods.pairs(unseen, starts)
            state = self._fit_until_no_gain(periods.pairs(~unseen, starts), recent) | {"events": events}
        self._top_up(recent, periods, ~unseen, starts, state["epochs"])
        return state | self._weights() | {"cutoff": cutoff}

    def _top_up(self, recent: list[Pairs], periods: Periods, is_old: Array, starts: Array, epochs: int) -> None:
        """Fine-tunes on recent pairs, with as many older ones replayed so that the model does not forget them."""
        old, sizes = np.unique(starts[is_old], return_counts=True)
        for epoch in range(min(epochs, MAX_TOP_UP_EPOCHS) if recent else 0):
            random = np.random.default_rng([self.seed, self.fold.cutoff, epoch, 1])
            order = random.permutation(len(old))
            replayed = old[order[np.cumsum(sizes[order]) - sizes[order] < len(recent[0])]]
            batches = self._batches(recent, random)
            if replay := periods.pairs(is_old & np.isin(starts, replayed), starts):
                batches += self._batches(replay, random, len(recent[0]) / len(replay[0]))
            self._epoch(batches, random)

    def _catch_up(self, earlier: State, periods: Periods) -> State:
        """Tops a recent state up with the pairs since. Only the vectors of those pairs' features move."""
        # Where events have only a date, the rest of the old log's last day has the time of its last event.
        since, moving = earlier["cutoff"] - ((earlier["cutoff"] - 1) % DAY == 0), {}
        is_new = periods.times >= since
        for (side, own), rows in zip(self.sides.items(), (periods.users, periods.jobs), strict=True):
            keys = self.keys[side]
            touched = keys[column_counts(design(own.take(np.unique(rows[is_new])), keys)) > 0]
            # A word that is new gets no vector until a pair has it, since a random one would only shift its postings.
            self.keys[side] = np.union1d(Embeddings.of(earlier, side, own).keys, touched)
            moving[side] = torch.from_numpy(np.isin(self.keys[side], touched)).to(self.device)
        self._load(earlier)
        accumulators = {side: tower.accumulator.clone() for side, tower in self.towers.items()}
        for side, tower in self.towers.items():
            tower.accumulator.masked_fill_(~moving[side], torch.inf)  # Adagrad's step is then zero.
        starts = np.where(is_new, since, periods.starts(since))
        self._top_up(periods.pairs(is_new, starts), periods, ~is_new, starts, earlier["epochs"])
        for side, tower in self.towers.items():
            tower.accumulator.copy_(tower.accumulator.where(moving[side], accumulators[side]))
        return self._weights()

    def _fit_until_no_gain(self, past: list[Pairs], held_out: list[Pairs]) -> State:
        """Early stopping on the held-out loss."""
        checkpoint = self.training.checkpoint
        self._load(checkpoint)
        if not past:  # A log of one period has nothing to hold out.
            return {"epochs": MAX_TOP_UP_EPOCHS, "curve": []}
        share = HELD_OUT_PAIRS / sum(map(len, held_out))
        checks = self._batches(held_out, np.random.default_rng(self.seed), share)
        best = checkpoint or {"epochs": 0, "curve": [], "untrained": self._mean_loss(checks, None)}
        curve = list(best["curve"])
        for epoch in range(best["epochs"], self.settings.max_epochs):
            random = np.random.default_rng([self.seed, self.fold.cutoff, epoch])
            loss = self._epoch(self._batches(past, random), random)
            curve.append({"training": loss, "held_out": self._mean_loss(checks, None)})
            gains = -np.diff([best["untrained"], *(own["held_out"] for own in curve)])
            if epoch and gains[-1] <= 0:
                self._load(best)
                break
            best = best | self._weights() | {"epochs": epoch + 1, "curve": list(curve)}
            # Gains shrink by about the same factor each time, so the epoch that would gain too little can be spared.
            if epoch and gains[-1] ** 2 / max(gains[-2:]) < MIN_GAIN * curve[-1]["held_out"]:
                break
            self.training.save_checkpoint(best)
        return {"epochs": best["epochs"], "curve": curve}

    def _batches(self, pairs: list[Pairs], random: np.random.Generator, share: float = 1) -> list[Lazy]:
        settings = self.settings
        return [batch for own in pairs for batch in own.batches(settings.batch, settings.negatives, random, share)]

    def _epoch(self, batches: list[Lazy], random: np.random.Generator) -> float:
        return self._mean_loss([batches[at] for at in random.permutation(len(batches))], random)

    @torch.inference_mode()
    def _mean_loss(self, batches: list[Lazy], random: np.random.Generator | None) -> float:
        """Learns from the batches too, if given a generator for the dropout."""
        total, pairs = torch.zeros((), dtype=torch.float64, device=self.device), 0
        for batch in ahead(self._loaded(make(), random) for make in batches):
            total += self._loss(batch, learns=random is not None)
            pairs += batch.pairs
        if not np.isfinite(mean := float(total) / max(pairs, 1)):
            raise InputError("The factorization machine diverged. Lower the setting fm.learning_rate.")
        return mean

    def _loaded(self, batch: TrainingBatch, random: np.random.Generator | None) -> _Loaded:
        inputs = {}
        for side, rows in zip(SIDES_OF[batch.direction], (batch.queries, batch.ranked), strict=True):
            hidden = self._hidden(side, rows, batch.starts, random)
            inputs[side] = self.loaders[side].take(rows.ravel(), hidden.ravel())
        offsets, weights = (
            torch.from_numpy(own).to(self.device) for own in (np.where(hidden, *batch.offsets), batch.weights)
        )
        return _Loaded(inputs, offsets, weights, int(np.count_nonzero(batch.weights)))

    def _loss(self, batch: _Loaded, learns: bool) -> torch.Tensor:
        passes = {side: self.towers[side].forward(rows) for side, rows in batch.inputs.items()}
        queries, ranked = (done.totals.unflatten(0, (len(batch.weights), -1)) for done in passes.values())
        loss, *gradients = sampled_softmax(queries, ranked, batch.offsets, batch.weights)
        if learns:
            rate, l2 = self.settings.learning_rate, self.settings.l2
            for (side, done), gradient in zip(passes.items(), gradients, strict=True):
                self.towers[side].step(done, done.gradient(gradient.flatten(0, 1)), rate, l2)
        return loss

    def _hidden(self, side: FMSide, rows: Array, starts: Array, random: np.random.Generator | None) -> Array:
        """Id dropout: the rows whose id is hidden. They are some at random, and every job that was new in the period.

        A job that is new at serving time has no id vector either, so its tokens must learn what new jobs draw.
        """
        if not self.loaders[side].first_id:  # Without tokens to fall back on, hiding an id would only waste the pair.
            return np.zeros(rows.shape, bool)
        share = self.settings.id_dropout / (1 if side == "job" else 2)
        dropped = np.zeros(rows.shape, bool) if random is None else random.random(rows.shape) < share
        return dropped | (self.days_known[rows] * DAY <= self.fold.cutoff - starts) if side == "job" else dropped

    def _load(self, state: State | None) -> None:
        """Start from a state's rows where it has them, and from random ones elsewhere."""
        for number, (side, keys) in enumerate(self.keys.items()):
            random = np.random.default_rng([self.seed, self.fold.cutoff, number, 2])
            weights = INITIAL_DEVIATION * random.standard_normal((len(keys), self.settings.factors + 1), np.float32)
            weights[:, -1] = 0
            accumulator = np.full(len(keys), INITIAL_ACCUMULATOR, np.float32)
            if state is not None:
                learned = Embeddings.of(state, side, self.sides[side])
                here, there = np.isin(keys, learned.keys), np.isin(learned.keys, keys)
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

"""The FM as a classifier: one tower over a whole one-hot row, whose own part plus a bias is the log-odds."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.recommenders.fm.network import Loader, Pass, Tower
from jobrec.models.thesis import online
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import csr_arrays
from jobrec.pipeline.settings.models import ClassifierSettings


class Classifier:
    def __init__(self, features: int, settings: ClassifierSettings, device: torch.device) -> None:
        self.settings, self.device, self.random = settings, device, np.random.default_rng(settings.seed)
        weights = settings.initial_deviation * self.random.standard_normal((features, settings.factors + 1), np.float32)
        weights[:, -1] = 0
        # Each optimiser keeps its own state, so the tower's Adagrad sums stay empty.
        self.tower = Tower(torch.from_numpy(weights).to(device), torch.zeros(0))
        self.bias = torch.zeros(1, device=device)

    def fit(self, x: Sparse, labels: Array) -> list[float]:
        """Returns the mean training loss of each epoch."""
        return list(islice(self.epochs(x, labels), self.settings.epochs))

    def epochs(self, x: Sparse, labels: Array) -> Iterator[float]:
        """Trains for one more epoch each time it is asked for a loss."""
        for loss in (self._adam if self.settings.optimizer == "adam" else self._adagrad)(x, labels.astype(np.float32)):
            if not np.isfinite(loss):
                raise InputError(f"The classifier diverged at a learning rate of {self.settings.learning_rate}.")
            yield loss / len(labels)

    def _adam(self, x: Sparse, labels: Array) -> Iterator[float]:
        rows, wanted = Loader(x, self.device), torch.tensor(labels, device=self.device)
        adam = torch.optim.Adam([self.tower.weights, self.bias], self.settings.learning_rate, fused=True)
        while True:
            total, order = torch.zeros((), device=self.device), torch.from_numpy(self.random.permutation(len(labels)))
            for batch in order.split(self.settings.batch):
                total += self.backward(self.tower.forward(rows.take(batch.numpy())), wanted[batch]) * len(batch)
                adam.step()
            yield float(total)

    def _adagrad(self, x: Sparse, labels: Array) -> Iterator[float]:
        """The bias stays at the labels' log-odds."""
        weights, rows, settings = self.tower.weights.cpu().numpy(), csr_arrays(x), self.settings
        factors, linear, accumulator = weights[:, :-1].copy(), weights[:, -1].copy(), np.ones(len(weights), np.float32)
        self.bias.fill_(bias := float(logit((labels.sum() + 1) / (len(labels) + 2))))
        while True:
            order = self.random.permutation(len(labels))
            learned = online.Weights(factors, linear, accumulator, bias)
            loss = online.epoch(order, rows, labels, learned, settings.learning_rate, settings.l2)
            self.tower.weights.copy_(torch.from_numpy(np.column_stack([factors, linear])))
            yield loss

    def backward(self, done: Pass, labels: Tensor) -> Tensor:
        """The batch's mean log loss. Leaves its gradients where the optimiser reads them."""
        logits, weights = done.own + self.bias, self.tower.weights
        by_logits = (logits.sigmoid() - labels) / len(labels)
        gradient = done.gradient(torch.column_stack([torch.zeros_like(done.sums), by_logits]))
        weights.grad = torch.zeros_like(weights).index_copy_(0, done.rows.touched, gradient)
        self.bias.grad = by_logits.sum(0, keepdim=True)
        return binary_cross_entropy_with_logits(logits, labels)

    def probabilities(self, x: Sparse) -> Array:
        return (self.forward(x).own + self.bias).double().sigmoid().cpu().numpy()

    def scorer(self, users: Sparse, jobs: Sparse) -> DotScorer:
        """The log-odds of every pair, from rows that hold one side's features each."""
        user, job = self.forward(users), self.forward(jobs)
        left = torch.column_stack([user.sums, user.own + self.bias, torch.ones_like(user.own)])
        right = torch.column_stack([job.sums, torch.ones_like(job.own), job.own])
        return DotScorer.dot(left.cpu().numpy(), right.cpu().numpy())

    def forward(self, x: Sparse) -> Pass:
        return self.tower.forward(Loader(x, self.device).take(np.arange(x.shape[0])))

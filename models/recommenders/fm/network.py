"""One side of a second-order FM, with gradients by formula and row-wise Adagrad.

With s = sum of x_i v_i over a side's features, the FM's score splits into <s_user, s_job> plus a part that each side
has on its own: sum of w_i x_i, and for the pairs of features within the side, (|s|^2 - sum of x_i^2 |v_i|^2) / 2.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from jobrec.models.recommenders.fm.inputs import gather
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import csr_arrays


class Bags(NamedTuple):
    """A CSR matrix on a device."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    def times(self, table: Tensor) -> Tensor:
        starts, columns, values = self
        return embedding_bag(columns, table, starts, mode="sum", per_sample_weights=values, include_last_offset=True)

    def squared(self) -> Bags:
        return self._replace(values=self.values**2)


class Rows(NamedTuple):
    """One side's input for a batch."""

    touched: Tensor  # The distinct features.
    x: Bags  # Rows x touched features.
    transposed: Bags


class Loader:
    """Cuts batches from a matrix of features, and moves them to the device."""

    def __init__(self, matrix: Sparse, device: torch.device, first_id: int | None = None) -> None:
        self.matrix, self.device = csr_arrays(matrix), device
        self.first_id = matrix.shape[1] if first_id is None else first_id
        self.positions = np.full(matrix.shape[1], -1, np.int32)

    def take(self, rows: Array, hidden: Array | None = None) -> Rows:
        """A row of -1 is empty, and a hidden one lacks the features from `first_id` on."""
        hidden = np.zeros(len(rows), bool) if hidden is None else hidden
        arrays = gather(self.matrix, rows.astype(np.int32), hidden, self.first_id, self.positions)
        touched, *parts = (torch.from_numpy(array).to(self.device) for array in arrays)
        return Rows(touched, Bags(*parts[:3]), Bags(*parts[3:]))


@dataclass(frozen=True)
class Pass:
    """A forward pass through one side, with what the gradient needs."""

    totals: Tensor  # For each row, its sums and then its own part.
    rows: Rows
    weights: Tensor  # The touched features' rows of the table.
    within: bool

    @property
    def sums(self) -> Tensor:
        return self.totals[:, :-1]

    @property
    def own(self) -> Tensor:
        return self.totals[:, -1]

    def gradient(self, by_totals: Tensor) -> Tensor:
        """The gradient of the touched features' weights."""
        if not self.within:
            return self.rows.transposed.times(by_totals)
        by_sums, by_own = by_totals[:, :-1], by_totals[:, -1:].contiguous()
        gradient = self.rows.transposed.times(torch.cat([torch.addcmul(by_sums, by_own, self.sums), by_own], dim=1))
        gradient[:, :-1].addcmul_(self.rows.transposed.squared().times(by_own), -self.weights[:, :-1])
        return gradient


@dataclass(frozen=True)
class Tower:
    weights: Tensor  # A row per feature: its factors, then its linear weight.
    accumulator: Tensor  # Adagrad's sum of squared gradients, per row.
    within: bool = True  # Whether the side's features pair with each other too.

    def forward(self, rows: Rows) -> Pass:
        weights = self.weights.index_select(0, rows.touched)
        totals = rows.x.times(weights)
        if self.within:
            diagonal = rows.x.squared().times(weights[:, :-1].square().sum(1, keepdim=True))[:, 0]
            totals[:, -1] += 0.5 * (totals[:, :-1].square().sum(1) - diagonal)
        return Pass(totals, rows, weights, self.within)

    def step(self, done: Pass, gradient: Tensor, learning_rate: float, l2: float) -> None:
        """It overwrites `gradient` and the pass's weights."""
        touched = done.rows.touched
        lengths = torch.linalg.vector_norm(gradient.add_(done.weights, alpha=l2), dim=1)
        accumulator = self.accumulator.index_select(0, touched).addcmul_(lengths, lengths, value=1 / gradient.shape[1])
        self.accumulator.index_copy_(0, touched, accumulator)
        moved = done.weights.addcmul_(gradient, accumulator.rsqrt_()[:, None], value=-learning_rate)
        self.weights.index_copy_(0, touched, moved)

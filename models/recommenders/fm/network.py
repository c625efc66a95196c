"""One side of a second-order FM, with gradients by formula and row-wise Adagrad.

With s = sum of x_i v_i over a side's features, the FM's score splits into <s_user, s_job> plus a part that each side
has on its own: sum of w_i x_i, and for the pairs of features within the side, (|s|^2 - sum of x_i^2 |v_i|^2) / 2.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from jobrec.pipeline.numeric.arrays import Sparse

# From this length PyTorch sorts integers by radix, six times faster, so a somewhat shorter batch is padded to it.
RADIX_SIZE = 32_768


@dataclass(frozen=True)
class Bags:
    """A CSR matrix on a device."""

    starts: Tensor
    features: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: Sparse, device: torch.device) -> Bags:
        starts, features = (torch.tensor(array, device=device) for array in (matrix.indptr, matrix.indices))
        return cls(starts.long(), features.int(), torch.tensor(matrix.data, device=device))

    def take(self, rows: Tensor) -> tuple[Bags, Tensor]:
        """These rows, and for each of their entries, which of them it is in."""
        first = self.starts[rows]
        sizes = self.starts[rows + 1] - first
        starts = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        bag = torch.repeat_interleave(sizes)
        entries = torch.arange(len(bag), device=rows.device) + (first - starts[:-1]).index_select(0, bag)
        return Bags(starts, self.features.index_select(0, entries), self.values.index_select(0, entries)), bag


def _sorted(features: Tensor) -> tuple[Tensor, Tensor]:
    size = len(features)
    if RADIX_SIZE // 5 < size < RADIX_SIZE:
        features = pad(features, (0, RADIX_SIZE - size), value=torch.iinfo(torch.int32).max)
    values, order = features.sort(stable=True)
    return values[:size], order[:size]


def _bag_sums(table: Tensor, rows: Tensor, starts: Tensor, values: Tensor) -> Tensor:
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=values, include_last_offset=True)


@dataclass(frozen=True)
class Pass:
    """A forward pass through one side, with what the gradient needs."""

    sums: Tensor
    own: Tensor
    touched: Tensor  # The distinct features of the batch.
    weights: Tensor  # Their rows of the table.
    transposed: Bags  # Touched features x batch rows.
    within: bool

    def gradient(self, by_sums: Tensor, by_own: Tensor) -> Tensor:
        """The gradient of the touched rows, from those of `sums` and `own`."""
        x = self.transposed
        if not self.within:
            return _bag_sums(torch.cat([by_sums, by_own[:, None]], dim=1), x.features, x.starts, x.values)
        upstream = torch.cat([torch.addcmul(by_sums, by_own[:, None], self.sums), by_own[:, None]], dim=1)
        gradient = _bag_sums(upstream, x.features, x.starts, x.values)
        gradient[:, :-1].addcmul_(_bag_sums(by_own[:, None], x.features, x.starts, x.values**2), -self.weights[:, :-1])
        return gradient


@dataclass(frozen=True)
class Tower:
    weights: Tensor  # A row per feature: its factors, then its linear weight.
    accumulator: Tensor  # Adagrad's sum of squared gradients, per row.
    within: bool = True  # Whether the side's features pair with each other too.

    def forward(self, x: Bags, bag: Tensor) -> Pass:
        features, order = _sorted(x.features)
        touched, position, counts = torch.unique_consecutive(features, return_inverse=True, return_counts=True)
        weights = self.weights.index_select(0, touched)
        local = torch.empty_like(order).scatter_(0, order, position)
        totals = _bag_sums(weights, local, x.starts, x.values)
        sums, own = totals[:, :-1], totals[:, -1]
        if self.within:
            diagonal = _bag_sums(weights[:, :-1].square().sum(1, keepdim=True), local, x.starts, x.values**2)[:, 0]
            own = own + 0.5 * (sums.square().sum(1) - diagonal)
        starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        transposed = Bags(starts, bag.index_select(0, order), x.values.index_select(0, order))
        return Pass(sums, own, touched.long(), weights, transposed, self.within)

    def step(self, done: Pass, gradient: Tensor, learning_rate: float, l2: float) -> None:
        gradient.add_(done.weights, alpha=l2)
        accumulator = self.accumulator[done.touched] + gradient.square().mean(1)
        self.accumulator[done.touched] = accumulator
        moved = torch.addcmul(done.weights, gradient, accumulator.rsqrt()[:, None], value=-learning_rate)
        self.weights.index_copy_(0, done.touched, moved)

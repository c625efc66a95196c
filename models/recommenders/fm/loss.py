"""Sampled softmax: each query's own positive against the other entries of its group."""

import torch
from torch import Tensor


def sampled_softmax(queries: Tensor, ranked: Tensor, offsets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The summed loss, and its gradients by the totals of both sides: groups x rows x (factors, then the own part).

    A group's `ranked` has one positive for each query, then the draws. `offsets` is added to their scores, and
    `weights` multiply the queries' losses. An entry that repeats the positive stays in: the offsets account for it.
    """
    left, right = queries.clone(), ranked.clone()
    left[:, :, -1] = 1  # A query's own part shifts all of its scores alike.
    right[:, :, -1] += offsets.clamp_min(-1e30)
    errors = torch.bmm(left, right.mT).softmax(2)
    right_ones = errors.diagonal(dim1=1, dim2=2)
    loss = -(weights * right_ones.clamp_min(1e-30).log()).sum()
    right_ones -= 1
    by_queries = torch.bmm(errors, ranked).mul_(weights[:, :, None])
    by_queries[:, :, -1] = 0
    return loss, by_queries, torch.bmm(errors.mT, left.mul_(weights[:, :, None]))

"""Sampled softmax: each query's own positive against negatives that the batch shares."""

import torch
from torch import Tensor

from jobrec.models.recommenders.fm.network import Pass


def sampled_softmax(
    queries: Pass, ranked: Pass, rows: Tensor, offsets: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The summed loss, and its gradients by the queries' sums, the ranked side's sums, and its own parts.

    `ranked` holds one positive for each query, then the negatives; `rows` says who they are. `offsets` is
    added to their scores, and `weights` multiply the queries' losses.
    """
    size = len(queries.sums)
    positives, negatives, own = ranked.sums[:size], ranked.sums[size:], ranked.own + offsets
    # One column more than there are negatives, which then takes each query's own positive: that spares a copy.
    logits = torch.addmm(own[size - 1 :], queries.sums, ranked.sums[size - 1 :].T)
    logits[_matches(rows[:size], rows[size - 1 :])] = -torch.inf
    logits[:, 0] = (queries.sums * positives).sum(1) + own[:size]
    probabilities = logits.softmax(1)
    loss = -(weights * probabilities[:, 0].clamp_min(1e-30).log()).sum()
    by_right, by_wrong = (probabilities[:, :1] - 1) * weights[:, None], probabilities[:, 1:]
    by_queries = by_right * positives + (by_wrong @ negatives) * weights[:, None]
    by_ranked = torch.cat([by_right * queries.sums, ((queries.sums * weights[:, None]).T @ by_wrong).T])
    return loss, by_queries, by_ranked, torch.cat([by_right[:, 0], weights @ by_wrong])


def _matches(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of positions that hold the same value, without comparing all with all."""
    values, order = right.sort()
    first = torch.searchsorted(values, left)
    counts = torch.searchsorted(values, left, right=True) - first
    positions = torch.repeat_interleave(counts)
    return positions, order[
        torch.arange(len(positions), device=left.device) + (first + counts - counts.cumsum(0))[positions]
    ]

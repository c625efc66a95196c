"""Sampled softmax: each query's own positive against negatives that the batch shares."""

import torch
from torch import Tensor

from jobrec.models.recommenders.fm.network import Pass


def sampled_softmax(
    queries: Pass, ranked: Pass, rows: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The summed loss, and its gradients by the queries' sums, the ranked side's sums, and its own parts.

    `ranked` holds one positive for each query, then the negatives; `rows` says who they are. `offsets` is
    added to their scores.
    """
    size = len(queries.sums)
    positives, negatives, own = ranked.sums[:size], ranked.sums[size:], ranked.own + offsets
    # One column more than there are negatives, which then takes each query's own positive: that spares a copy.
    logits = torch.addmm(own[size - 1 :], queries.sums, ranked.sums[size - 1 :].T)
    logits[_matches(rows[:size], rows[size - 1 :])] = -torch.inf
    logits[:, 0] = (queries.sums * positives).sum(1) + own[:size]
    probabilities = logits.softmax(1)
    by_right, by_wrong = probabilities[:, :1] - 1, probabilities[:, 1:]
    by_queries = torch.addmm(by_right * positives, by_wrong, negatives)
    by_ranked = torch.cat([by_right * queries.sums, (queries.sums.T @ by_wrong).T])
    loss = -probabilities[:, 0].clamp_min(1e-30).log().sum()
    return loss, by_queries, by_ranked, torch.cat([by_right[:, 0], by_wrong.sum(0)])


def _matches(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of positions that hold the same value, without comparing all with all."""
    values, order = right.sort()
    first = torch.searchsorted(values, left)
    counts = torch.searchsorted(values, left, right=True) - first
    positions = torch.repeat_interleave(counts)
    return positions, order[
        torch.arange(len(positions), device=left.device) + (first + counts - counts.cumsum(0))[positions]
    ]

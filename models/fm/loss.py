"""Sampled softmax: each query's own positive against negatives that the batch shares."""

import torch
from torch import Tensor

from jobrec.models.fm.network import Pass


def sampled_softmax(
    queries: Pass, ranked: Pass, rows: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The summed loss, and its gradients by the queries' sums, the ranked side's sums, and its own parts.

    `ranked` holds one positive for each query, then the negatives; `rows` says who they are. `offsets` is
    added to their scores.
    """
    size = len(queries.sums)
    positives, negatives, own = ranked.sums[:size], ranked.sums[size:], ranked.own + offsets
    wrong = torch.addmm(own[size:], queries.sums, negatives.T)
    wrong.masked_fill_(rows[:size, None] == rows[size:], -torch.inf)
    right = (queries.sums * positives).sum(1) + own[:size]
    chances = torch.cat([right[:, None], wrong], dim=1).softmax(1)
    by_right, by_wrong = chances[:, :1] - 1, chances[:, 1:]
    by_queries = torch.addmm(by_right * positives, by_wrong, negatives)
    by_ranked = torch.cat([by_right * queries.sums, by_wrong.T @ queries.sums])
    loss = -chances[:, 0].clamp_min(1e-30).log().sum()
    return loss, by_queries, by_ranked, torch.cat([by_right[:, 0], by_wrong.sum(0)])

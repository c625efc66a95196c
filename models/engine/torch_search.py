"""Dense top-k in PyTorch, for a GPU. Both sides go to the device once, and only the lists come back."""

from functools import partial

import torch
from torch import Tensor

from jobrec.models.engine.gpu import choose_device
from jobrec.models.engine.scorer import DenseScorer, DotScorer, Search, cpu_top_k
from jobrec.models.engine.selection import LAST_COLUMN
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.rules.pair_filter import CONTINUED, PairFilter

# Scores held at a time. With its keys and the rules' distances, a block takes about 2 GB.
BLOCK_SCORES = 2**26


def search_on(name: str) -> Search:
    """For a device setting: "auto", "cpu" or "cuda"."""
    device = choose_device(name)
    return cpu_top_k if device.type == "cpu" else partial(top, device)


@torch.inference_mode()
def top(device: torch.device, scorer: DotScorer, length: int, pair_filter: PairFilter, threads: int = 1) -> TopK:
    """As `DotScorer.top`, up to the rounding of the scores. A sparse search stays on the CPU."""
    if not isinstance(scorer, DenseScorer):
        return scorer.top(length, pair_filter, threads)
    lists, width, rules = TopK.empty(len(scorer.queries), length), len(scorer.pool), pair_filter.arrays()
    queries, pool = (torch.tensor(array, device=device) for array in scorer.factors())
    points, pool_points, excluded, excluded_queries, excluded_pool = (
        torch.tensor(array, device=device)
        for array in (rules.query_points, rules.pool_points, rules.columns, rules.excluded_queries, rules.excluded_pool)
    )
    starts, block, kept = rules.starts, max(BLOCK_SCORES // max(width, 1), 1), min(length, width)
    excluded_counts = torch.tensor(starts, device=device).diff()
    for first in range(0, len(lists) if width else 0, block):
        rows = slice(first, min(first + block, len(lists)))
        scores = queries[rows] @ pool.T
        columns = excluded[starts[rows.start] : starts[rows.stop]].long()
        scores[torch.repeat_interleave(excluded_counts[rows], output_size=len(columns)), columns] = -torch.inf
        if rules.has_rules:
            scores.masked_fill_(excluded_queries[rows, None] | excluded_pool, -torch.inf)
            _apply_rules(scores, points[rows], pool_points, pair_filter.limits.tolist())
        best = _keys(scores).topk(kept).indices
        found = scores.gather(1, best)
        lists.best[rows, :kept] = best.masked_fill(found == -torch.inf, -1).cpu().numpy()
        lists.scores[rows, :kept] = found.cpu().numpy()
    return lists


def _apply_rules(scores: Tensor, points: Tensor, pool_points: Tensor, limits: list[float]) -> None:
    distance = points.new_zeros(())
    for axis, limit in enumerate(limits):
        distance = distance + (points[:, axis, None] - pool_points[:, axis]).square_()
        if limit != CONTINUED:
            scores.masked_fill_(distance > limit, -torch.inf)
            distance = points.new_zeros(())


def _keys(scores: Tensor) -> Tensor:
    """The keys of `selection`, because `topk` alone breaks ties in no fixed way."""
    bits = (scores + 0).view(torch.int32)
    ordered = (bits ^ (bits >> 31 & LAST_COLUMN)).long()
    return ordered.bitwise_left_shift_(32).add_(LAST_COLUMN - torch.arange(scores.shape[1], device=scores.device))

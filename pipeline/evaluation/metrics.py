"""How good ranked lists are. A list is a row of column numbers, best first, padded with -1."""

import numpy as np

from jobrec.pipeline.names import POSITIVE, Event
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, lookup

POSITIVE_BITS = sum(1 << kind for kind in POSITIVE)


def outcomes(rows: Array, columns: Array, kinds: Array, shape: tuple[int, int]) -> Sparse:
    """For each pair, a bit for every event type that it had. An event listed twice changes nothing."""
    truth = Sparse(shape, dtype=np.float32)
    for kind in Event:
        chosen = kinds == kind
        truth = truth + from_pairs(rows[chosen], columns[chosen], shape).sign() * np.float32(1 << kind)
    return truth


def gains(truth: Sparse, weights: Array) -> Sparse:
    """For each pair, the largest weight among its event types. Pairs that are worth nothing are left out."""
    has_type = np.arange(1 << len(Event))[:, None] >> np.arange(len(Event)) & 1
    found = truth.copy()
    found.data = (has_type * weights).max(axis=1).astype(np.float32)[truth.data.astype(int)]
    found.eliminate_zeros()
    return found


def listed_outcomes(lists: Array, truth: Sparse) -> Array:
    """The bits of each entry of the lists. A repeated entry has them only the first time."""
    bits = np.zeros(lists.shape, np.int64)
    rows, ranks = np.nonzero(lists >= 0)
    found = lookup(truth, rows, lists[rows, ranks])
    rows, ranks, found = rows[found > 0], ranks[found > 0], found[found > 0]
    _, first = np.unique(rows * truth.shape[1] + lists[rows, ranks], return_index=True)
    bits[rows[first], ranks[first]] = found[first]
    return bits


def listed_hits(lists: Array, truth: Sparse) -> Array:
    return np.asarray(listed_outcomes(lists, truth) & POSITIVE_BITS > 0)


def relevant_counts(truth: Sparse) -> Array:
    return np.bincount(entry_rows(truth)[truth.data.astype(int) & POSITIVE_BITS > 0], minlength=truth.shape[0])


def score_2016(hits: Array, relevant: Array) -> Array:
    """Each query's points in the 2016 challenge."""
    at = {k: hits[:, :k].sum(axis=1) for k in (2, 4, 6, 20, 30)}
    recall = at[30] / np.maximum(relevant, 1)
    return np.asarray(20 * (at[2] / 2 + at[4] / 4 + recall + (at[30] > 0)) + 10 * (at[6] / 6 + at[20] / 20))


def pair_points(bits: Array, premium: Array) -> Array:
    """What each pushed pair earns in the 2017 challenge."""

    def had(*kinds: Event) -> Array:
        return np.asarray(bits & sum(1 << kind for kind in kinds) > 0)

    earned = had(Event.click) + 5 * had(Event.bookmark, Event.apply) + 20 * had(Event.recruiter)
    return np.asarray(np.where(earned > 0, earned, -10 * had(Event.delete)) * (1 + premium))


def score_2017(bits: Array, premium: Array, paid: Array) -> Array:
    """Each target job's points in the 2017 challenge. `premium` is per entry, and `paid` per job."""
    points = pair_points(bits, premium)[:, :100]
    return np.asarray(points.sum(axis=1) + (points > 0).any(axis=1) * np.where(paid, 50, 25))


def ndcg(hits: Array, relevant: Array) -> Array:
    discount = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    ideal = np.cumsum(discount)[np.clip(relevant, 1, hits.shape[1]) - 1]
    return np.asarray(hits @ discount / ideal)


def graded_ndcg(lists: Array, gains: Sparse) -> Array:
    """nDCG in which each pair counts by its gain. The lists must repeat no entry."""
    discount, rows = 1 / np.log2(np.arange(lists.shape[1]) + 2), entry_rows(gains)
    ranks = np.arange(len(rows)) - gains.indptr[rows]
    best_first = gains.data[np.lexsort((-gains.data, rows))] * (ranks < len(discount))
    ideal = np.bincount(rows, best_first * discount.take(ranks, mode="clip"), len(lists))
    listed, at = np.nonzero(lists >= 0)
    earned = np.bincount(listed, lookup(gains, listed, lists[listed, at]) * discount[at], len(lists))
    return np.asarray(earned / np.where(ideal > 0, ideal, 1))


def average_precision(hits: Array, relevant: Array) -> Array:
    precision = np.cumsum(hits, axis=1) / np.arange(1, hits.shape[1] + 1)
    return np.asarray((precision * hits).sum(axis=1) / np.clip(relevant, 1, hits.shape[1]))


def per_query(lists: Array, truth: Sparse, premium: Array, paid: Array) -> dict[str, Array]:
    """Every metric for every query. `premium` is per column of `truth`, and `paid` per row."""
    bits, relevant = listed_outcomes(lists, truth), relevant_counts(truth)
    hits = bits & POSITIVE_BITS > 0
    return {
        "score_2016": score_2016(hits, relevant),
        "score_2017": score_2017(bits, np.append(premium, False)[lists], paid),
        "precision": hits.mean(axis=1),
        "recall": hits.sum(axis=1) / np.maximum(relevant, 1),
        "ndcg": ndcg(hits, relevant),
        "map": average_precision(hits, relevant),
    }


def summarise(figures: dict[str, Array], lists: Array, pool_size: int) -> dict[str, float]:
    """The challenge scores are sums; the rest are means, in which a query with no list counts as zero."""
    targets = max(len(lists), 1)
    summary = {name: float(each.sum()) / (1 if name.startswith("score") else targets) for name, each in figures.items()}
    return summary | {"coverage": len(np.unique(lists[lists >= 0])) / max(pool_size, 1), "targets": len(lists)}

"""Hit rates in the top ten with their uncertainty, for the published lists and the baselines."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from jobrec.pipeline.evaluation import top_ten
from jobrec.pipeline.names import MIN_TEST_TARGETS
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.report.facts import BASELINES, FINAL, Estimate, HitRate, Hits, Verdict

TAIL = 0.025


def hit_rates(lists: Mapping[str, Array], truth: Sparse, groups: Mapping[str, Array]) -> list[HitRate]:
    """For clicks and for applications, or else for any positive event: of all queries, then of each group."""
    rates = []
    for action in [own for own in ("clicked", "applied") if top_ten.acted(truth, own).any()] or ["acted"]:
        acted = top_ten.acted(truth, action)
        hits = {name: top_ten.found(best, truth, action).any(axis=1) for name, best in compared(lists).items()}
        rates.append(hit_rate(action, "", acted, hits))
        parts = {name: acted & chosen for name, chosen in groups.items() if (acted & chosen).any()}
        if len(parts) > 1:
            rates += [hit_rate(action, name, chosen, hits) for name, chosen in parts.items()]
    return rates


def compared[T](by_model: Mapping[str, T]) -> dict[str, T]:
    """The published lists', then those of the baselines that ran."""
    return {name: by_model[name] for name in (FINAL, *BASELINES) if name in by_model}


def hit_rate(action: str, group: str, chosen: Array, hits: Mapping[str, Array]) -> HitRate:
    """`hits` says for each model who had a hit, and `chosen` who is counted."""
    size, ours, by_model = int(chosen.sum()), hits[FINAL][chosen], {}
    for name, own in hits.items():
        count = int(own[chosen].sum())
        by_model[name] = Hits(count, proportion(count, size), None if name == FINAL else verdict(ours, own[chosen]))
    return HitRate(action, group, size, by_model)


def proportion(count: int, size: int) -> Estimate:
    """With the Clopper-Pearson interval, which holds for small counts too."""
    low = special.betaincinv(count, size - count + 1, TAIL) if count else 0
    high = special.betaincinv(count + 1, size - count, 1 - TAIL) if count < size else 1
    return Estimate(count / max(size, 1), float(low), float(high))


def verdict(ours: Array, theirs: Array) -> Verdict:
    """McNemar's exact test: only the queries for which just one of the two lists had a hit tell them apart."""
    wins, losses = int(np.sum(ours & ~theirs)), int(np.sum(theirs & ~ours))
    if len(ours) < MIN_TEST_TARGETS or wins == losses or special.bdtr(min(wins, losses), wins + losses, 0.5) >= TAIL:
        return "unclear"
    return "better" if wins > losses else "worse"

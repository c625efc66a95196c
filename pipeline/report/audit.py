"""Quality and exposure for each group of users or postings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.evaluation import top_ten
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.evaluation.metrics import POSITIVE_BITS
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.report.facts import AuditGroup
from jobrec.pipeline.report.groups import Groups, can_show, merged
from jobrec.pipeline.report.hit_rates import compared, hit_rate


@dataclass(frozen=True)
class AuditedLists:
    """One direction's published lists, and its top tens in the test."""

    final: EvalSet
    published: Array
    eligible: Array  # Which entries of the final pool may be listed now.
    test: EvalSet
    tops: Mapping[str, Array]  # By model. Empty if the lists are not tested.

    def by_group(self, groups: Groups, of_queries: bool, least: int) -> list[AuditGroup]:
        """`groups` are of those who get the lists, or else of those who are listed. Empty if there are too few."""
        top = self.published[:, : top_ten.TOP]
        if of_queries:
            members, places = self.final.queries, (top >= 0).sum(axis=1)
        else:
            places = np.bincount(top[top >= 0], minlength=len(self.eligible))[self.eligible]
            members = self.final.pool[self.eligible]
        if len(members) < least:
            return []
        labels, of_row = merged(groups, members, least)
        sizes, taken, reached = (np.bincount(of_row[members], own, len(labels)) for own in (None, places, places > 0))
        rows, acted, hits = self._tested(of_queries)
        is_judged = can_show(np.bincount(of_row[rows[acted]], minlength=len(labels)), least) & bool(hits)
        return [
            AuditGroup(
                label=labels[group],
                size=int(sizes[group]),
                share=float(sizes[group] / len(members)),
                places=float(taken[group] / max(taken.sum(), 1)),
                reached=float(reached[group] / sizes[group]),
                quality=hit_rate("acted", "", acted & (of_row[rows] == group), hits) if is_judged[group] else None,
            )
            for group in np.flatnonzero(sizes)
        ]

    def _tested(self, of_queries: bool) -> tuple[Array, Array, dict[str, Array]]:
        """The test's rows on that side, which of them had a match, and by model which had one in a top ten."""
        truth, tops = self.test.ground_truth, compared(self.tops)
        found = {name: top_ten.found(best, truth, "acted") for name, best in tops.items()}
        if of_queries:
            hits = {name: own.any(axis=1) for name, own in found.items()}
            return self.test.queries, top_ten.acted(truth, "acted"), hits
        positions = np.arange(len(self.test.pool))
        acted = np.isin(positions, truth.indices[truth.data.astype(int) & POSITIVE_BITS > 0])
        return self.test.pool, acted, {name: np.isin(positions, tops[name][own]) for name, own in found.items()}

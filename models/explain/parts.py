"""A score as a sum of parts: the trees' contributions by theme, or each recommender's votes in an ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles.stack import Node
from jobrec.models.explain import kernels
from jobrec.models.ranker.features import Feature
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.jit import scratch

PartKind = Literal[
    "model", "history", "profile", "appeal", "seen", "shown", "km_from_profile", "km_from_history",
    "routine", "age", "activity", "other",
]  # fmt: skip


class Part(NamedTuple):
    kind: PartKind
    subject: str  # A recommender or a field; for "other", what it is.

    @property
    def label(self) -> str:
        return LABELS[self.kind].format(self.subject)


LABELS: dict[PartKind, str] = {
    "model": "{}",
    "history": "history by {}",
    "profile": "profile by {}",
    "appeal": "appeal of {}",
    "seen": "events of the pair",
    "shown": "impressions of the pair",
    "km_from_profile": "distance from profile",
    "km_from_history": "distance from history",
    "routine": "time of posting",
    "age": "age of posting",
    "activity": "activity of {}",
    "other": "{}",
}


def part_of(feature: Feature, direction: Direction) -> Part:
    """The part that a feature of the ranker counts towards."""
    ranked = "job" if direction == "jobs" else "user"
    if feature.theme == "agreement":
        return Part("other", "agreement of models")
    # The query's own features are no reason to prefer one entry to another.
    if feature.theme == "trait" or feature.side not in ("pair", ranked):
        return Part("other", f"traits of {feature.side}")
    if feature.theme == "prior" or feature.theme == "activity":
        return Part("activity", ranked)
    return Part(feature.theme, feature.subject)


def listed_pairs(entries: TopK, members: Sequence[TopK], pool: int) -> CandidateSet:
    """The pairs of `entries`, list by list, with their ranks in the members' lists."""
    ranks = [kernels.ranks_in(entries.best, member.best, scratch(pool + 1)) for member in members]
    return CandidateSet(len(entries), *entries.entries(), np.stack(ranks, axis=1))


def shares(
    name: str, nodes: Mapping[str, Node], lists: Mapping[str, TopK], entries: TopK, pool: int
) -> dict[str, Array]:
    """For each recommender under an ensemble, its share of each entry's score. They sum to 1, or to 0 if none lists it.

    Where one member decides an entry's place, as in `mixed` and `switching`, all of the score is that member's.
    """
    if name not in nodes:
        return {name: (listed_pairs(entries, [lists[name]], pool).ranks[:, 0] > 0).astype(np.float32)}
    node, found = nodes[name], dict[str, Array]()
    members = [lists[member] for member in node.members]
    pairs = listed_pairs(entries, members, pool)
    alone = np.eye(len(members), dtype=np.int32)
    votes = np.array([node.scores(replace(pairs, ranks=pairs.ranks * own), members) for own in alone]).clip(0)
    if node.kind == "mixed":
        votes *= votes == votes.max(axis=0)
    # In a `weighted` ensemble an entry may score zero with every member. It is then shared among those that list it.
    votes = np.where(votes.any(axis=0), votes, pairs.ranks.T > 0)
    for member, share in zip(node.members, votes / np.maximum(votes.sum(axis=0), 1e-30), strict=True):
        for leaf, inner in shares(member, nodes, lists, entries, pool).items():
            found[leaf] = found.get(leaf, 0) + share * inner
    return found

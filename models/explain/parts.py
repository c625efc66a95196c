"""A score as a sum of parts: the trees' contributions by theme, or each recommender's votes in an ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles.stack import Node
from jobrec.models.explain import kernels
from jobrec.models.ranker import affinity
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.jit import scratch

Theme = Literal[
    "model", "history", "profile", "appeal", "seen", "shown", "km_from_profile", "km_from_history",
    "routine", "age", "activity", "other",
]  # fmt: skip


class Part(NamedTuple):
    theme: Theme
    subject: str  # A recommender or a field; for "other", what it is.

    @property
    def label(self) -> str:
        return LABELS[self.theme].format(self.subject)


LABELS: dict[Theme, str] = {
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


def part_of(feature: str, members: Sequence[str], fields: Sequence[str], direction: Direction) -> Part:
    """The part that a feature of the ranker counts towards."""
    ranked, target = ("job", "user") if direction == "jobs" else ("user", "job")
    known = {"prior": Part("activity", ranked), "sources": Part("other", "agreement of models")}
    known |= {f"{name} {what}": Part("model", name) for name in members for what in ("score", "rank", "with prior")}
    known |= {f"history {field} {what}": Part("history", field) for field in fields for what in affinity.PER_FIELD}
    known |= {f"profile {field} match": Part("profile", field) for field in fields}
    known |= {f"pair {what}": Part("seen", "") for what in affinity.PER_PAIR}
    known |= {f"pair {what}": Part("shown", "") for what in affinity.SHOWN}
    known |= {f"active at posting {what}": Part("routine", "") for what in ("hour", "weekday")}
    known |= {"km_from_profile": Part("km_from_profile", ""), "km_from_history": Part("km_from_history", "")}
    if direction == "jobs":
        known |= {f"job {field}_{what}": Part("appeal", field) for field in fields for what in ("appeal", "demand")}
        known |= {"job age": Part("age", "")}
    if feature in known:
        return known[feature]
    side, _, trait = feature.partition(" ")
    if side == ranked and not (trait.startswith("number_") or trait.endswith(("tokens", "_size"))):
        return Part("activity", ranked)
    return Part("other", f"traits of {side}" if side in (ranked, target) else feature)


def listed_pairs(entries: TopK, members: Sequence[TopK], pool: int) -> CandidateSet:
    """The pairs of `entries`, list by list, with their ranks in the members' lists."""
    rows, places = np.nonzero(entries.best >= 0)
    ranks = [kernels.ranks_in(entries.best, member.best, scratch(pool + 1)) for member in members]
    return CandidateSet(len(entries), rows.astype(np.int32), entries.best[rows, places], np.stack(ranks, axis=1))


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
    # The last entry of a list has no weighted score, but is there because members list it.
    votes = np.where(votes.any(axis=0), votes, pairs.ranks.T > 0)
    for member, share in zip(node.members, votes / np.maximum(votes.sum(axis=0), 1e-30), strict=True):
        for leaf, inner in shares(member, nodes, lists, entries, pool).items():
            found[leaf] = found.get(leaf, 0) + share * inner
    return found

"""Ensembles nested to any depth, and how they combine their members' lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import votes
from jobrec.models.recommenders.retrieval import Retrieved
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.numeric.store import storable

BLOCK = 256


@storable
@dataclass(frozen=True)
class Node:
    """One ensemble, with a weight and a decay for each member."""

    kind: str
    members: list[str]
    weights: Array
    decays: Array
    min_entries: int

    def combine(self, lists: Mapping[str, TopK]) -> TopK:
        members = [lists[name] for name in self.members]
        return TopK.stack([self._block(block) for _, block in member_blocks(members)])

    def _block(self, members: Sequence[TopK]) -> TopK:
        candidates = CandidateSet.of(members)
        return candidates.best(self.scores(candidates, members), members[0].best.shape[1])

    def scores(self, candidates: CandidateSet, members: Sequence[TopK]) -> Array:
        match self.kind:
            case "linear":
                scores = votes.linear(candidates.ranks, self.weights, self.decays)
            case "evaluation_score":
                scores = votes.evaluation_score(candidates.ranks, self.weights)
            case "weighted":
                scores = votes.relative_scores(candidates, members) @ self.weights
            case "switching":
                scores = votes.switching(candidates, members, self.min_entries)
            case "mixed":
                scores = votes.mixed(candidates.ranks)
            case _:
                scores = votes.cascade(candidates.ranks, members[0].best.shape[1])
        return scores


@storable
@dataclass(frozen=True)
class Stack:
    """An ensemble with those inside it, innermost first. With no nodes, `name` is a single recommender."""

    name: str
    nodes: dict[str, Node]

    @classmethod
    def of(cls, name: str, nodes: Mapping[str, Node]) -> Stack:
        """Keeps only the nodes that `name` needs."""
        needed = {name}
        for outer in reversed(list(nodes)):
            if outer in needed:
                needed.update(nodes[outer].members)
        return cls(name, {own: node for own, node in nodes.items() if own in needed})

    @property
    def recommenders(self) -> set[str]:
        return {self.name, *(member for node in self.nodes.values() for member in node.members)} - self.nodes.keys()

    def all_lists(self, retrieved: Retrieved, depth: int) -> dict[str, TopK]:
        """Of each recommender and each node. A recommender that did not run counts as listing nothing."""
        lists = retrieved.lists
        lists |= {name: TopK.empty(len(retrieved), depth) for name in self.recommenders - lists.keys()}
        return lists | apply(self.nodes, lists)

    def rank(self, retrieved: Retrieved, depth: int, threads: int = 1) -> TopK:
        return self.all_lists(retrieved, depth)[self.name]


def member_blocks(members: Sequence[TopK]) -> Iterator[tuple[slice, list[TopK]]]:
    for rows in blocks(len(members[0]), BLOCK):
        yield rows, [member.take(rows) for member in members]


def apply(nodes: Mapping[str, Node], lists: Mapping[str, TopK]) -> dict[str, TopK]:
    known = dict(lists)
    for name, node in nodes.items():
        known[name] = node.combine(known)
    return {name: known[name] for name in nodes}


def default(nodes: Mapping[str, Node], recommenders: Sequence[str]) -> str:
    """The model to use when there are no validation results to choose by."""
    return "stack" if "stack" in nodes else [*reversed(list(nodes)), *recommenders][0]

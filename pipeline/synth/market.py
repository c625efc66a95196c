"""Samples which person sees which job on a given day."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from jobrec.pipeline.names import DAY
from jobrec.pipeline.synth.sampling import Array, apportion, categories
from jobrec.pipeline.synth.world import DAWN, SimulatedBoard

# A mixture model. Each draw picks a route, then a job from the group that shares the route's traits with the person.
# Each route favours a different kind of recommender. Columns: traits, share of reactions, share of impressions.
# The shares differ because impressions come from the board's own recommender, which uses profiles more than tastes.
ROUTES = (
    ((), 0.09, 0.42),
    (("place",), 0.10, 0.27),
    (("taste",), 0.27, 0.02),
    (("occupation",), 0.08, 0.21),
    (("occupation", "level"), 0.18, 0.06),
    (("occupation", "place"), 0.28, 0.02),
)
REACTION_MIX = [share for _, share, _ in ROUTES]
IMPRESSION_MIX = [share for _, _, share in ROUTES]
ANY_JOB = 0  # the first route's only group
TICKETS_PER_JOB = 4


class Meetings(NamedTuple):
    """Row numbers of people and jobs, and Unix times."""

    person: Array
    job: Array
    time: Array

    def take(self, rows: Array) -> "Meetings":
        return Meetings(*(column[rows] for column in self))


def concatenate(parts: list[Meetings]) -> Meetings:
    return Meetings(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))


class Market:
    """Weighted sampling of jobs in constant time per draw.

    Each day's array (the urn) repeats every open job in proportion to its weight. Each repeat is a ticket.
    """

    def __init__(self, board: SimulatedBoard) -> None:
        self.board = board
        people_groups, job_groups = [], []
        self.groups = 0
        for traits, _, _ in ROUTES:
            group = np.zeros(len(board.people.id) + len(board.jobs.id), np.int32)
            for trait in traits:
                values = np.concatenate([getattr(board.people, trait), getattr(board.jobs, trait)])
                group = group * (values.max() + 1) + values
            of_people, of_jobs = np.split(group + self.groups, [len(board.people.id)])
            people_groups.append(of_people)
            job_groups.append(of_jobs)
            self.groups += int(group.max()) + 1
        self.group_by_person_and_route = np.stack(people_groups, axis=1)
        # Every job once for each route, in the order of the groups.
        memberships = np.concatenate(job_groups)
        order = np.argsort(memberships, kind="stable")
        self.members = (order % len(board.jobs.id)).astype(np.int32)
        self.first_member = np.searchsorted(memberships[order], np.arange(self.groups + 1))

    def visits(self, rng: Generator, day: int, eagerness: Array, count: int, slate: int, mix: list[float]) -> Meetings:
        """`count` visits, each showing `slate` jobs. Visitors are drawn with the weights `eagerness`."""
        weights = eagerness * self.board.people.presence(day)[: len(eagerness)]
        visitors = np.repeat(np.arange(len(weights), dtype=np.int32), apportion(rng, weights, count))
        times = self.board.midnight(day) + rng.triangular(DAWN, DAY / 2, DAY, len(visitors)).astype(np.int64)
        people = np.repeat(visitors, slate)

        tickets, first_ticket = self._urn(rng, day)
        sizes = np.diff(first_ticket)
        group = self.group_by_person_and_route[people, categories(rng, mix, len(people))]
        group[sizes[group] == 0] = ANY_JOB
        drawn = first_ticket[group] + (rng.random(len(people)) * sizes[group]).astype(np.int64)
        return Meetings(people, tickets[drawn], np.repeat(times, slate))

    def _urn(self, rng: Generator, day: int) -> tuple[Array, Array]:
        """The day's tickets, group after group, and where each group starts."""
        jobs, dawn = self.board.jobs, self.board.midnight(day) + DAWN
        open_jobs = np.flatnonzero((jobs.posted_at < dawn) & (dawn <= jobs.closes_at))
        age_days = (dawn - jobs.posted_at[open_jobs]) / DAY
        appeal = jobs.quality[open_jobs] * (0.3 + np.exp(-age_days / 8))
        held = np.zeros(len(jobs.id), np.uint16)
        held[open_jobs] = apportion(rng, appeal, TICKETS_PER_JOB * len(open_jobs))

        held_by_member = held[self.members]
        holders = np.flatnonzero(held_by_member)
        counts = held_by_member[holders].astype(np.int64)
        tickets_before = np.concatenate([[0], np.cumsum(counts)])
        return np.repeat(self.members[holders], counts), tickets_before[np.searchsorted(holders, self.first_member)]

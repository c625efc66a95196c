"""Which person meets which job on a given day."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from jobrec.pipeline.names import DAY
from jobrec.pipeline.synth.sampling import Array, apportion, categories
from jobrec.pipeline.synth.world import DAWN, World

# A route leads a person to the pool of jobs that share these traits with them. Each route favours another kind of
# model. The second column is the route's share of reactions, the third its share of impressions: the board's own
# recommender knows profiles better than tastes.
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
ANY_JOB = 0  # the first route's only pool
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
    """Draws jobs from a daily urn in which a job holds tickets in proportion to its appeal: one look-up a draw."""

    def __init__(self, world: World) -> None:
        self.world = world
        people_pools, job_pools = [], []
        self.pools = 0
        for traits, _, _ in ROUTES:
            pool = np.zeros(len(world.people.id) + len(world.jobs.id), np.int32)
            for trait in traits:
                values = np.concatenate([getattr(world.people, trait), getattr(world.jobs, trait)])
                pool = pool * (values.max() + 1) + values
            of_people, of_jobs = np.split(pool + self.pools, [len(world.people.id)])
            people_pools.append(of_people)
            job_pools.append(of_jobs)
            self.pools += int(pool.max()) + 1
        self.pool_by_person_and_route = np.stack(people_pools, axis=1)
        # Every job once for each route, in the order of the pools.
        memberships = np.concatenate(job_pools)
        order = np.argsort(memberships, kind="stable")
        self.members = (order % len(world.jobs.id)).astype(np.int32)
        self.first_member = np.searchsorted(memberships[order], np.arange(self.pools + 1))

    def visits(self, rng: Generator, day: int, eagerness: Array, count: int, slate: int, mix: list[float]) -> Meetings:
        """`count` visits by the people that `eagerness` covers, each of which meets `slate` jobs."""
        weights = eagerness * self.world.people.presence(day)[: len(eagerness)]
        visitors = np.repeat(np.arange(len(weights), dtype=np.int32), apportion(rng, weights, count))
        times = self.world.midnight(day) + rng.triangular(DAWN, DAY / 2, DAY, len(visitors)).astype(np.int64)
        people = np.repeat(visitors, slate)

        tickets, first_ticket = self._urn(rng, day)
        sizes = np.diff(first_ticket)
        pool = self.pool_by_person_and_route[people, categories(rng, mix, len(people))]
        pool[sizes[pool] == 0] = ANY_JOB
        drawn = first_ticket[pool] + (rng.random(len(people)) * sizes[pool]).astype(np.int64)
        return Meetings(people, tickets[drawn], np.repeat(times, slate))

    def _urn(self, rng: Generator, day: int) -> tuple[Array, Array]:
        """The day's tickets, pool after pool, and where each pool starts."""
        jobs, dawn = self.world.jobs, self.world.midnight(day) + DAWN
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

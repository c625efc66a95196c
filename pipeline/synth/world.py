"""The latent variables behind every layout: the traits of people and jobs, and when each is active."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from jobrec.pipeline.names import DAY
from jobrec.pipeline.synth.sampling import Array, blur, categories
from jobrec.pipeline.synth.shapes import Shape
from jobrec.pipeline.synth.words import PLACES

# Jobs are posted and closed before this time of day, and visits come after it, so "open" holds for a whole day.
DAWN = 6 * 3600

LEVEL_WEIGHTS = (5, 13, 50, 20, 8, 4)
LIFETIME_DAYS = {30: 0.55, 60: 0.30, 90: 0.15}
WITHDRAWN_SHARE = 0.3
DORMANT_SHARE = 0.08
PREMIUM_SHARE = 0.19
PAID_SHARE = 0.13


@dataclass(frozen=True)
class Traits:
    """What people and jobs are matched on. `taste` is in no column, so it can be learned only from events."""

    id: Array
    occupation: Array
    place: Array
    level: Array
    taste: Array


@dataclass(frozen=True)
class People(Traits):
    activity: Array
    delete_habit: Array
    premium: Array
    cycle_days: Array
    cycle_offset: Array
    spell_days: Array

    def presence(self, day: int) -> Array:
        """High during a spell of job hunting, low between spells."""
        return np.where((day + self.cycle_offset) % self.cycle_days < self.spell_days, 1.0, 0.08)


@dataclass(frozen=True)
class Jobs(Traits):
    quality: Array
    paid: Array
    posted_at: Array
    closes_at: Array

    def are_open(self, jobs: Array, times: Array) -> Array:
        return (self.posted_at[jobs] <= times) & (times < self.closes_at[jobs])


@dataclass(frozen=True)
class SimulatedBoard:
    """The people and jobs of a simulated board. The first `users` people have a profile; the rest only impressions."""

    shape: Shape
    occupations: int
    users: int
    people: People
    jobs: Jobs

    def midnight(self, day: int) -> int:
        return self.shape.start + day * DAY

    def day_of(self, times: Array) -> Array:
        days: Array = (times - self.shape.start) // DAY
        return days


def build_board(rng: Generator, shape: Shape) -> SimulatedBoard:
    # Both scale sublinearly, so that a small board still has several groups, each large enough to learn from.
    occupations = round(400 * shape.scale**0.5)
    tastes = round(4000 * shape.scale**0.75)
    users = shape.scaled(shape.users)
    people = _people(rng, _traits(rng, users + shape.scaled(shape.strangers), occupations, tastes))
    jobs = _jobs(rng, _traits(rng, shape.scaled(shape.jobs), occupations, tastes), shape)
    return SimulatedBoard(shape, occupations, users, people, jobs)


def _traits(rng: Generator, count: int, occupations: int, tastes: int) -> Traits:
    return Traits(
        id=1 + rng.permutation(2 * count)[:count].astype(np.int32),
        occupation=categories(rng, 1 / (np.arange(occupations) + occupations / 4), count),
        place=categories(rng, [place.weight for place in PLACES], count),
        level=categories(rng, LEVEL_WEIGHTS, count),
        taste=rng.integers(tastes, size=count, dtype=np.int32),
    )


def _people(rng: Generator, traits: Traits) -> People:
    count = len(traits.id)
    cycle_days = rng.integers(50, 200, count, dtype=np.int32)
    return People(
        **vars(traits),
        activity=blur(rng, np.minimum(rng.lognormal(0, 1.9, count), 600), DORMANT_SHARE, 0),
        delete_habit=rng.lognormal(0, 1.6, count),
        premium=rng.random(count) < PREMIUM_SHARE,
        cycle_days=cycle_days,
        cycle_offset=rng.integers(cycle_days, dtype=np.int32),
        spell_days=rng.integers(7, 42, count, dtype=np.int32),
    )


def _jobs(rng: Generator, traits: Traits, shape: Shape) -> Jobs:
    count = len(traits.id)
    paid = rng.random(count) < PAID_SHARE
    # Posting starts a lifetime before the log does, so that every week has the same mix of ages.
    posted_day = rng.integers(-max(LIFETIME_DAYS), shape.days + shape.days_posted_ahead, count)
    posted_at = shape.start + posted_day * DAY + rng.integers(DAWN, size=count)
    booked_days = rng.choice(list(LIFETIME_DAYS), count, p=list(LIFETIME_DAYS.values()))
    open_days = blur(rng, booked_days, WITHDRAWN_SHARE, rng.integers(5, booked_days))
    return Jobs(
        **vars(traits),
        quality=np.minimum(rng.lognormal(0, 1.7, count), 200) * np.where(paid, 2, 1),
        paid=paid,
        posted_at=posted_at,
        closes_at=posted_at + open_days * DAY,
    )

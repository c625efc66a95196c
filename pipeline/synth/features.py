"""Profile values for every layout: the true traits of a person or job, with noise added."""

import numpy as np
from numpy.random import Generator

from jobrec.pipeline.synth.sampling import Array, blur, confuse
from jobrec.pipeline.synth.words import LEVELS, PLACES
from jobrec.pipeline.synth.world import Traits


class Stated:
    """The profile values of the first `count` people or jobs. Some differ from the true traits that drive events."""

    def __init__(self, rng: Generator, traits: Traits, count: int, wrong_share: float) -> None:
        self.count = count
        self.id = traits.id[:count]
        self.occupation = confuse(rng, traits.occupation[:count], wrong_share)
        self.place = confuse(rng, traits.place[:count], wrong_share)
        level = traits.level[:count]
        self.level = np.clip(blur(rng, level, 2 * wrong_share, level + rng.choice([-1, 1], count)), 0, len(LEVELS) - 1)
        self.latitude = np.round(self.of_place("latitude") + rng.normal(0, 0.15, count), 1)
        self.longitude = np.round(self.of_place("longitude") + rng.normal(0, 0.2, count), 1)

    def of_place(self, attribute: str) -> Array:
        values: Array = np.array([getattr(place, attribute) for place in PLACES])[self.place]
        return values


def stated_users(rng: Generator, people: Traits, users: int) -> Stated:
    # Profiles go stale, so they are wrong more often than postings are.
    return Stated(rng, people, users, wrong_share=0.15)


def stated_jobs(rng: Generator, jobs: Traits) -> Stated:
    return Stated(rng, jobs, len(jobs.id), wrong_share=0.04)

"""Simulates the events. Reactions (all but impressions) fit in memory; impressions are made a day at a time."""

import numpy as np
from numpy.random import Generator

from jobrec.pipeline.names import DAY, Event, Progress
from jobrec.pipeline.synth.market import IMPRESSION_MIX, REACTION_MIX, Market, Meetings, concatenate
from jobrec.pipeline.synth.sampling import Array, apportion, pick
from jobrec.pipeline.synth.shapes import WEEK_DAYS
from jobrec.pipeline.synth.tables import Columns
from jobrec.pipeline.synth.world import SimulatedBoard

RETURN_SHARE = 0.22
PROMPTED_SHARE = 0.36
SPARE_DRAWS = 1.4  # oversampling, since repeated draws of a pair are dropped
WEEKDAY_TRAFFIC = (1.25, 1.2, 1.15, 1.1, 0.95, 0.6, 0.75)  # every log starts on a Monday


class SimulatedEvents:
    """The event log of a simulated board. `reactions` and their `types` are in random order."""

    def __init__(self, rng: Generator, board: SimulatedBoard, progress: Progress) -> None:
        self.rng, self.board, self.market = rng, board, Market(board)
        shape = board.shape
        # One extra week is simulated but not written, so that the last impressions predict clicks as earlier ones do.
        self.days = [*shape.logged_days, *range(shape.days, shape.days + WEEK_DAYS)]
        total = shape.scaled(shape.reactions * len(self.days) / len(shape.logged_days))

        firsts = self._first_contacts(round(total * (1 - RETURN_SHARE)), progress)
        deletes = pick(rng, self._urge_to_delete(firsts), round(total * shape.reaction_shares[Event.delete]))
        returns = self._returns(firsts, deletes, total - len(firsts.time))
        reactions = concatenate([firsts, returns])
        types = self._types(reactions, deletes, len(firsts.time))
        exported = rng.permutation(np.flatnonzero(reactions.time < board.midnight(shape.days)))
        self.reactions, self.types = reactions.take(exported), types[exported]

        self.prompts = self._prompts(firsts)
        self.prompt_days = board.day_of(self.prompts.time)
        unprompted = shape.scaled(shape.impressions) - np.isin(self.prompt_days, shape.logged_days).sum()
        self.daily_visits = unprompted / shape.slate / len(shape.logged_days)

    def impressions(self, day: int) -> Meetings:
        visits = round(self.daily_visits * WEEKDAY_TRAFFIC[day % WEEK_DAYS])
        # Impressions are spread more evenly over people than reactions are.
        eagerness = np.sqrt(self.board.people.activity)
        ignored = self.market.visits(self.rng, day, eagerness, visits, self.board.shape.slate, IMPRESSION_MIX)
        return concatenate([ignored, self.prompts.take(np.flatnonzero(self.prompt_days == day))])

    def with_reactions(self, impressions: Meetings, rows: Array) -> tuple[Meetings, Array]:
        """`impressions` followed by these rows of the reactions, and the type of each."""
        types = np.append(np.full(len(impressions.time), Event.impression, np.int8), self.types[rows])
        return concatenate([impressions, self.reactions.take(rows)]), types

    def columns(self, events: Meetings, types: Array) -> Columns:
        return {
            "user_id": self.board.people.id[events.person],
            "item_id": self.board.jobs.id[events.job],
            "interaction_type": types,
            "created_at": events.time,
        }

    def _first_contacts(self, count: int, progress: Progress) -> Meetings:
        """`count` distinct pairs of a user and a job."""
        eagerness = self.board.people.activity[: self.board.users]
        # On a small board the most active users run out of matching jobs, so more draws are repeats.
        draws = count * SPARE_DRAWS / min(self.board.shape.scale, 1) ** 0.2
        days = []
        for day in self.days:
            visits = round(draws / len(self.days) * WEEKDAY_TRAFFIC[day % WEEK_DAYS])
            days.append(self.market.visits(self.rng, day, eagerness, visits, 1, REACTION_MIX))
            progress(len(days) / len(self.days))
        drawn = concatenate(days)
        days.clear()
        # Shuffled, because keeping each pair's earliest draw would leave the later weeks with too few.
        drawn = drawn.take(self.rng.permutation(len(drawn.time)))
        _, distinct = np.unique(drawn.person.astype(np.int64) * len(self.board.jobs.id) + drawn.job, return_index=True)
        return drawn.take(np.sort(distinct)[:count])

    def _fit(self, meetings: Meetings) -> Array:
        """How well each job suits its person: 1 when they share nothing, and more for each shared trait."""
        fit = np.ones(len(meetings.time), np.float32)
        for trait, factor in {"occupation": 3, "taste": 3, "place": 1.5, "level": 1.5}.items():
            of_people, of_jobs = getattr(self.board.people, trait), getattr(self.board.jobs, trait)
            fit[of_people[meetings.person] == of_jobs[meetings.job]] *= factor
        return fit

    def _urge_to_delete(self, meetings: Meetings) -> Array:
        return np.divide(self.board.people.delete_habit[meetings.person], self._fit(meetings))

    def _returns(self, firsts: Meetings, deletes: Array, count: int) -> Meetings:
        """Later visits to jobs that were not deleted, minutes to weeks after the first."""
        attachment = self.rng.lognormal(0, 1.3, len(firsts.time)) * self._fit(firsts)
        attachment[deletes] = 0
        # Twice as many as needed, since some would find the job closed.
        person, job, time = firsts.take(
            np.repeat(np.arange(len(attachment)), apportion(self.rng, attachment, 2 * count))
        )
        time = time + 1 + (DAY * self.rng.lognormal(0, 2, len(time))).astype(np.int64)
        possible = self.board.jobs.are_open(job, time) & np.isin(self.board.day_of(time), self.days)
        return Meetings(person, job, time).take(pick(self.rng, possible, count))

    def _types(self, reactions: Meetings, deletes: Array, first_return: int) -> Array:
        types = np.full(len(reactions.time), Event.click, np.int8)
        types[deletes] = Event.delete
        keenness = self._fit(reactions)
        keenness[first_return:] *= 4
        for event, share in self.board.shape.reaction_shares.items():
            if event != Event.delete:
                types[pick(self.rng, keenness * (types == Event.click), round(len(types) * share))] = event
        return types

    def _prompts(self, firsts: Meetings) -> Meetings:
        """The impressions that led to a reaction: one or more, between the job's posting and the first contact."""
        prompted = np.flatnonzero(self.rng.random(len(firsts.time)) < PROMPTED_SHARE)
        person, job, time = firsts.take(np.repeat(prompted, self.rng.geometric(0.65, len(prompted))))
        age = time - self.board.jobs.posted_at[job]
        return Meetings(person, job, time - 1 - self.rng.exponential(5 * DAY, len(time)).astype(np.int64) % age)

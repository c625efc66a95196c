"""What is asked in each fold: who gets a list, what it may hold, and what then happened."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation import sampling
from jobrec.pipeline.evaluation.metrics import POSITIVE_BITS, outcomes
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.availability import Availability, availability_in
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.pipeline.settings.schema import Settings


@storable
@dataclass(frozen=True)
class EvalSet:
    """One direction of one fold. Lists and both matrices are indexed by position in `queries` and in `pool`."""

    queries: Array  # Row numbers of the users or jobs that get a list.
    pool: Array  # Row numbers of what may be listed.
    pair_filter: PairFilter
    ground_truth: Sparse  # The horizon's event types as bits (see `metrics`); empty in `final`.

    def ids(self, dataset: Dataset, direction: Direction) -> tuple[pa.Array, pa.Array]:
        """Of the queries, and of the pool."""
        users, jobs = dataset.ids["users"].ids, dataset.ids["items"].ids
        queries, pool = (users, jobs) if direction == "jobs" else (jobs, users)
        return queries.take(self.queries), pool.take(self.pool)


def directions(dataset: Dataset, settings: Settings) -> list[Direction]:
    """The lists to make. If there is just one target file, only its list is made."""
    only_users = dataset.target_users is not None and dataset.target_items is None
    only_items = dataset.target_items is not None and dataset.target_users is None
    wanted: dict[Direction, bool] = {
        "jobs": settings.jobs.enabled and not (only_items and settings.push.enabled),
        "push": settings.push.enabled and not (only_users and settings.jobs.enabled),
    }
    if not any(wanted.values()):
        raise InputError("Settings jobs.enabled and push.enabled are both false, so there is no list to make.")
    return [direction for direction, made in wanted.items() if made]


class EvalSets:
    """Builds one fold's evaluation sets. The two directions share most of the work."""

    def __init__(self, fold: str, dataset: Dataset, timeline: Timeline, rules: Rules, settings: Settings) -> None:
        self.fold, self.dataset, self.timeline, self.rules, self.settings = fold, dataset, timeline, rules, settings
        self.cutoff, self.availability = timeline.cutoffs[fold], availability_in(fold, dataset, timeline, rules)
        past = dataset.by_user.before(self.cutoff), dataset.impressions.before(self.cutoff)
        attributes = rules.given_events(rules.users, past[0])
        self.pair_filter = rules.book.pair_filter(attributes, rules.jobs, rules.excluded_pairs(*past))
        future = dataset.by_user.since(self.cutoff).before(self.cutoff + timeline.horizon)
        users, entries = future.entries()
        jobs, kinds = future.other[entries], future.kind[entries]
        allowed = ~self.pair_filter.excludes(users, jobs)
        self.ground_truth = outcomes(users[allowed], jobs[allowed], kinds[allowed], self.pair_filter.pairs.shape)

    def build(self, direction: Direction) -> EvalSet:
        queries, pool = self.final_rows(direction) if self.fold == "final" else self._earlier_rows(direction)
        pair_filter, truth = self.pair_filter, self.ground_truth
        if direction == "push":
            pair_filter, truth = pair_filter.transposed(), truth.T.tocsr()
        elif self.fold == "final":
            pair_filter = pair_filter.without(~self.availability.is_open(self.timeline.as_of))
        pair_filter, truth = pair_filter.take(queries).take_pool(pool), truth[queries][:, pool].sorted_indices()
        return EvalSet(queries.astype(np.int32), pool.astype(np.int32), pair_filter, truth)

    def final_rows(self, direction: Direction) -> tuple[Array, Array]:
        """The queries and the pool of the published lists."""
        dataset, timeline = self.dataset, self.timeline
        users = np.arange(len(dataset.ids["users"])) if dataset.target_users is None else dataset.target_users
        users = users[~self.rules.users.blocked[users]]
        if dataset.active_users is not None:
            users = users[dataset.active_users[users]]
        jobs = final_jobs(dataset, self.availability, timeline.as_of)
        if direction == "jobs":
            return users, jobs
        wanted = self.availability.is_open(timeline.as_of)
        if dataset.target_items is None:
            wanted &= self.availability.opens >= timeline.log_end - timeline.horizon
        return jobs[wanted[jobs]], users

    def _earlier_rows(self, direction: Direction) -> tuple[Array, Array]:
        random = np.random.default_rng([self.settings.seed, self.cutoff])
        if direction == "jobs":
            pool = np.flatnonzero(self.availability.is_open(self.cutoff))
            reachable = self.ground_truth[:, pool].tocoo()
            queries = np.unique(reachable.row[reachable.data.astype(int) & POSITIVE_BITS > 0])
        else:
            queries = sampling.push_queries(self.fold, self.dataset, self.timeline, self.availability, random)
            pool = sampling.push_pool(self.dataset, self.cutoff, random)
            pool = pool[~self.rules.users.blocked[pool]]
        return sampling.at_most(queries, self.settings.folds.max_targets, random), pool


def final_jobs(dataset: Dataset, availability: Availability, as_of: int) -> Array:
    """The final pool of jobs. Scheduled ones are in it but filtered out, so the saved model can list them later."""
    listable = availability.is_open(as_of, ignoring=["not up yet"])
    return (
        np.flatnonzero(listable)
        if dataset.target_items is None
        else dataset.target_items[listable[dataset.target_items]]
    )

"""A few users' histories beside their published lists."""

import numpy as np

from jobrec.pipeline.data.history import History
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.names import Direction, Event
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.report.census import Census
from jobrec.pipeline.report.comparisons import user_groups
from jobrec.pipeline.report.facts import Example, Job

SHOWN = 10


def examples(
    direction: Direction, eval_set: EvalSet, best: Array, by_user: History, census: Census, seed: int
) -> list[Example]:
    """A heavy, a light and a cold user, drawn at random and not for how good their lists look."""
    if direction == "jobs":
        places, users = np.flatnonzero(best[:, 0] >= 0), eval_set.queries
    else:
        places, users = np.flatnonzero(np.bincount(best[best >= 0])), eval_set.pool
    random, found = np.random.default_rng(seed), []
    for group, chosen in reversed(user_groups(by_user.sizes[users[places]]).items()):
        if chosen.any():
            place = int(random.choice(places[chosen]))
            listed = [(rank + 1, census.job(job)) for rank, job in _listed(direction, eval_set, best, place)]
            user = int(users[place])
            found.append(Example(group, int(by_user.sizes[user]), _history(by_user, user, census), listed))
    return found


def _listed(direction: Direction, eval_set: EvalSet, best: Array, place: int) -> list[tuple[int, int]]:
    """The user's best ranks, each with its job."""
    if direction == "jobs":
        return list(enumerate(eval_set.pool[best[place][best[place] >= 0]].tolist()))[:SHOWN]
    rows, ranks = np.nonzero(best == place)
    return sorted(zip(ranks.tolist(), eval_set.queries[rows].tolist(), strict=True))[:SHOWN]


def _history(by_user: History, user: int, census: Census) -> list[tuple[str, str, Job]]:
    return [
        (
            str(by_user.time[entry].astype("datetime64[s]").astype("datetime64[D]")),
            Event(by_user.kind[entry]).name,
            census.job(int(by_user.other[entry])),
        )
        for entry in range(by_user.start[user], by_user.end[user])[::-1][:SHOWN]
    ]

"""Which writes the journal can drop: those that a release has seen, and events past the limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.models.serving.catalogue import Catalogue
from jobrec.pipeline.data.ids import UNKNOWN
from jobrec.pipeline.names import DAY, SIDES, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.tasks.service.journal import Change, Writes


@dataclass(frozen=True)
class Limits:
    """Each trim of the events rebuilds the live model, so it cuts a tenth below the limits to leave room."""

    events: int = 2_000_000
    days: float = 30
    changes: int = 500_000

    def are_passed(self, events: int, oldest: int | None, now: float) -> bool:
        return events > self.events or (oldest is not None and oldest < now - self.days * DAY)


@dataclass(frozen=True)
class Pruned:
    kept: Writes
    seen: list[int]  # The `seq` of each write that the release has.
    expired: list[int]  # And of each event that it lacks, but that is past the limits.


def prune(writes: Writes, catalogue: Catalogue, limits: Limits, now: float) -> Pruned:
    """Splits the whole journal into what must be replayed on this release, and the rest."""
    events = writes.events
    # An erasure wipes what a release knows of the user, so what they did since then must come from the journal.
    drop = _seen_events(events, catalogue) & ~events["user_id"].isin(list(writes.erasures)).to_numpy()
    seen_events = events["seq"][drop].tolist()
    unseen, received = np.flatnonzero(~drop), events["received"].to_numpy()
    expired = np.zeros(len(unseen), bool)
    if len(unseen) and limits.are_passed(len(unseen), received[unseen[0]], now):
        expired = received[unseen] < now - 0.9 * limits.days * DAY
        expired[: max(len(unseen) - int(0.9 * limits.events), 0)] = True
        drop[unseen[expired]] = True
    seen = {seq for side in SIDES for seq in _seen_changes(writes, side, catalogue, now - limits.days * DAY)}
    kept = replace(writes, events=events[~drop], changes=[each for each in writes.changes if each.seq not in seen])
    return Pruned(kept, [*seen_events, *sorted(seen)], events["seq"].iloc[unseen[expired]].tolist())


def rows_in(catalogue: Catalogue, side: SideName, ids: Sequence[str] | pd.Series) -> Array:
    """The release's row for each id, or UNKNOWN."""
    return catalogue.entities(side).ids.rows(pa.array(ids, pa.string()))


def _seen_events(events: pd.DataFrame, catalogue: Catalogue) -> Array:
    """Those in the release's log, and those that its export could have had: it may give them another second."""
    log_end, history = catalogue.fold.cutoff, catalogue.fold.users.events
    user, job = rows_in(catalogue, "users", events["user_id"]), rows_in(catalogue, "items", events["item_id"])
    possible = (user != UNKNOWN) & (job != UNKNOWN) & (events["time"].to_numpy() < log_end)
    seen = possible & (events["received"].to_numpy() < log_end)
    if len(late := np.flatnonzero(possible & ~seen)):
        kind, time = events["kind"].to_numpy()[late], events["time"].to_numpy()[late]
        users = np.unique(user[late])
        owner, entries = history.take(users).since(int(time.min())).entries()
        logged = pd.MultiIndex.from_arrays(
            [users[owner], history.other[entries], history.kind[entries], history.time[entries]]
        )
        seen[late] = pd.MultiIndex.from_arrays([user[late], job[late], kind, time]).isin(logged)
    return np.asarray(seen)


def _seen_changes(writes: Writes, side: SideName, catalogue: Catalogue, long_ago: float) -> list[int]:
    """An id's changes go from the first on, since a later one may undo an earlier one that stays."""
    by_id: dict[str, list[Change]] = {}
    for change in writes.changes:
        if change.side == side and not (side == "users" and change.id in writes.erasures):
            by_id.setdefault(change.id, []).append(change)
    obstacles, log_end = catalogue.availability.obstacles(catalogue.now()), catalogue.fold.cutoff
    is_closed = obstacles["closed"] | obstacles["inactive or withdrawn"]
    seen: list[Change] = []
    for changes, row in zip(by_id.values(), rows_in(catalogue, side, list(by_id)), strict=True):
        are_old = all(change.row is None or change.received < log_end for change in changes)
        if row == UNKNOWN:
            # If an earlier release had the id, the exports have withdrawn it, and an edit must not bring it back.
            is_withdrawn = changes[0].known and are_old
            if is_withdrawn or (changes[-1].row is None and changes[-1].received < long_ago):
                seen += changes
        elif are_old and side == "items" and is_closed[row]:
            seen += changes
        else:
            seen += takewhile(lambda change: change.row is not None and change.received < log_end, changes)
    return [change.seq for change in seen]

"""From the arguments of a live call to its ranked jobs or candidates. The caller holds the model's lock."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from jobrec.models.live.candidates import Candidates, allowed_users, candidates
from jobrec.models.live.lists import Ranked, rank, ruled_out
from jobrec.models.live.ranker import LiveRanker
from jobrec.models.live.request import ANY_JOB, JobFilter, Request
from jobrec.models.live.timelines import pack, unpack
from jobrec.models.live.where import Where, matching
from jobrec.models.serving.arguments import Id, Moment, read_id, read_time
from jobrec.models.serving.live_state import LiveState
from jobrec.models.serving.queries import job_batch
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import I64, Mask

if TYPE_CHECKING:
    from jobrec.models.serving.model import Model

Clicks = Sequence[tuple[Id, str]]
NOTHING = np.zeros(0, np.int64)


def moments(state: LiveState, at: Moment) -> tuple[int, int]:
    """When a listed job must be open, and the second before which events count."""
    return (now := state.clock.now(), now + 1) if at is None else (moment := read_time(at), moment)


def wanted_jobs(state: LiveState, where: Where | None) -> Mask:
    if where is None:
        return ANY_JOB
    board, size = state.board, len(state.board.jobs)
    return matching(state.columns, where, size, {"created_at": board.opens[:size], "closes_at": board.closes[:size]})


def ranked_jobs(
    state: LiveState, ranker: LiveRanker, name: str, at: Moment, where: Where | None, clicks: Clicks | None, length: int
) -> tuple[Request, Ranked, JobFilter]:
    board, (open_at, moment) = state.board, moments(state, at)
    if (user := board.users.ids.row(name)) >= 0:
        attributes, is_active = board.users.attributes.take(np.array([user])), board.users.active[user]
        events, shown = board.users.events.row(user), board.impressions.row(user)
        if at is None and len(latest := board.users.events.row(user, state.clock.own_events_until(moment))[-1:]):
            moment = max(moment, int(unpack(latest)[0][0]) + 1)
    else:
        attributes, is_active = state.blank_attributes(pa.array([name], pa.string())), True
        events = shown = NOTHING
    extra = NOTHING if clicks is None else _read_clicks(state, clicks, moment)
    request = Request.of(board, user, moment + len(extra), extra)
    # Every event that it was told of rules its pair out, even one after `at`.
    excluded = ruled_out(board, np.concatenate([events, extra]), shown)
    wanted = wanted_jobs(state, where)
    if attributes.blocked[0] or not is_active:
        wanted = np.zeros(len(board.jobs), bool)
    rules = JobFilter.of(board, open_at, request.attributes(attributes), excluded, wanted)
    return request, rank(request, ranker, rules, length), rules


def _read_clicks(state: LiveState, clicks: Clicks, moment: int) -> I64:
    """As keys, a second apart from `moment` on."""
    if not isinstance(clicks, list | tuple) or not all(
        isinstance(own, list | tuple) and len(own) == 2 for own in clicks
    ):
        raise InputError('`events` must be a list of pairs, such as [("j7", "click")]. Give a frame to add_events.')
    ids, names = [own[0] for own in clicks], [own[1] for own in clicks]
    kinds = [kind.name for kind in Event if kind != Event.impression]
    if unknown := [str(name) for name in names if name not in kinds]:
        raise InputError(f"Unknown event {quoted(unknown[0])}. Use one of {listed(kinds)}.")
    jobs = state.posting_rows([read_id(own) for own in ids])
    return pack(moment + np.arange(len(jobs)), jobs, np.array([Event[name] for name in names], np.int64))


def ranked_candidates(
    state: LiveState, model: Model, name: str, at: Moment, page: slice
) -> tuple[Candidates, list[tuple[str, str]]]:
    """With the saved model's reason, if it has one, and the live one."""
    board, (open_at, moment) = state.board, moments(state, at)
    own = state.posting_rows([name])
    job, is_open = int(own[0]), board.availability(own).is_open(open_at)[0]
    allowed = allowed_users(board, job, np.flatnonzero(state.is_candidate) if is_open else NOTHING, moment)
    cells = state.given_postings.get(job, {"id": pa.scalar(name)})
    if job in state.given_postings:  # The date that it got when it came, so that a replay gives the same.
        cells = cells | {"created_at": pa.scalar(board.posted[job], pa.int64())}
    table = pa.table({column: pa.repeat(cell, 1) for column, cell in cells.items()})
    saved, saved_reasons = model.saved_candidates(job_batch(state.catalogue, table, own))
    # What the saved model knows of an edited or erased profile is out of date.
    kept = {user: why for user, why in zip(saved.tolist(), saved_reasons, strict=True) if np.isnan(state.edited[user])}
    found = candidates(board, job, moment, allowed, state.edited[allowed], np.array(list(kept), np.int64)).take(page)
    users = enumerate(found.users.tolist())
    return found, [(kept.get(user, ""), found.reason(state.wording, job, entry)) for entry, user in users]

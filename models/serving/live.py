"""The public face of a live model: changes in, lists out."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.models.live.candidates import PARTS
from jobrec.models.live.features import KINDS, features_of
from jobrec.models.live.lists import MAX_LENGTH
from jobrec.models.live.ranker import LiveRanker
from jobrec.models.live.reasons import BASE, LABELS, Reasons
from jobrec.models.live.request import JobFilter
from jobrec.models.live.similar import similar_jobs
from jobrec.models.live.timelines import unpack
from jobrec.models.live.where import Where
from jobrec.models.serving.arguments import Id, Moment, Rows, read_id, read_ids, read_page, read_time
from jobrec.models.serving.formats.folder import refusing_damage
from jobrec.models.serving.live_frames import list_columns, list_frame, parts_frame
from jobrec.models.serving.live_lists import NOTHING, Clicks, moments, ranked_candidates, ranked_jobs, wanted_jobs
from jobrec.models.serving.live_state import Change, LiveState
from jobrec.models.serving.saved import SavedModel
from jobrec.pipeline.errors import InputError, NotListedError
from jobrec.pipeline.messages import listed, quoted
from jobrec.pipeline.names import Event

if TYPE_CHECKING:
    from jobrec.models.serving.model import Model

ChangeKind = Literal["users", "postings", "events", "close", "forget"]


class LiveModel:
    """A model that remembers what it is told, from `Model.live`. Every change counts in the next call.

    Threads may share it. A call that raises `InputError` has changed nothing.
    """

    def __init__(self, model: Model, saved: SavedModel) -> None:
        self.model, self._lock = model, threading.RLock()
        with refusing_damage(model.path):
            self._state = LiveState(saved)
            self._board = self._state.board
            self._ranker = LiveRanker(saved.live, features_of(self._board))

    @property
    def now(self) -> pd.Timestamp:
        """The time of a call that has no `at`: the real clock or, on a historical log, the latest time it was told."""
        return pd.Timestamp(self._state.clock.now(), unit="s", tz="UTC")

    @property
    def columns(self) -> dict[str, str]:
        """The postings' columns that `where` can filter by, each with its kind."""
        with self._lock:
            return self._state.columns.names

    def common_values(self, column: str, count: int = 20) -> list[str]:
        """The `count` most frequent values of one of those columns."""
        with self._lock:
            return self._state.columns.common(column, count)

    @property
    def sizes(self) -> dict[str, int]:
        """How many rows of users and postings, and how many new events, it has been given."""
        return dict(self._state.sizes)

    def add_users(self, users: Rows, at: Moment = None) -> None:
        """Adds or edits users.

        Args:
            users: A frame or a file's `Path`, with the export's columns. A known id updates the columns that are
                given. A blank cell clears its value, but undoes no status, posting date or block.
            at: When they signed up or made the edit. By default `self.now`.
        """
        self.prepare("users", users, at)()

    def add_postings(self, postings: Rows, at: Moment = None) -> None:
        """Adds or edits postings.

        Args:
            postings: As in `add_users`.
            at: The date of a new posting that has none. By default `self.now`.
        """
        self.prepare("postings", postings, at)()

    def add_events(self, events: Rows) -> None:
        """Adds events, in any order. One that is known already counts once. Users and postings may be unknown as yet.

        Args:
            events: A frame or a file's `Path`, with the columns of the interactions export.
        """
        self.prepare("events", events)()

    def close_postings(self, ids: Id | Iterable[Id]) -> None:
        """Takes postings out of all lists, until an edit says that they are active.

        Args:
            ids: One id or several. An unknown one raises `UnknownIdError`.
        """
        self.prepare("close", ids)()

    def forget_users(self, ids: Id | Iterable[Id], at: Moment = None) -> None:
        """Erases users' profiles and events from the live model. The saved model's files stay as they are.

        Args:
            ids: One id or several, known or not.
            at: Their events up to this time are dropped if they arrive later. By default `self.now`.
        """
        self.prepare("forget", ids, at)()

    def prepare(self, kind: ChangeKind, data: Rows | Id | Iterable[Id], at: Moment = None) -> Change:
        """Checks a change without making it, for a caller that must store it first.

        Args:
            kind: Which of the five methods above it is for.
            data: That method's first argument.
            at: Its `at`.

        Returns:
            A function that makes the change.
        """
        state, moment = self._state, None if at is None else read_time(at)
        if isinstance(data, pd.DataFrame) and data.shape == (0, 0):  # What `DataFrame([])` gives.
            return lambda: None
        match kind:
            case "events":
                change = state.events(data)
            case "users" | "postings":
                change = state.rows("users" if kind == "users" else "items", data, moment)
            case "close":
                with self._lock:
                    change = state.closings(read_ids(data))
            case "forget":
                change = state.erasures(read_ids(data), moment)
            case _:
                raise InputError(f"Unknown kind of change {kind!r}. Use one of {listed(get_args(ChangeKind))}.")

        def apply() -> None:
            with self._lock:
                change()

        return apply

    def introduce(self, user_ids: Sequence[str], item_ids: Sequence[str], at: Moment = None) -> None:
        """For a caller that replays stored changes in another order than they came, and wants the same lists.

        Args:
            user_ids: In the order in which they first came up, which is what breaks ties.
            item_ids: The same for postings.
            at: A time that a historical model's clock had reached.
        """
        with self._lock:
            self._state.introduce(user_ids, item_ids, None if at is None else read_time(at))

    def jobs_for(
        self,
        user_id: Id,
        count: int = 10,
        at: Moment = None,
        where: Where | None = None,
        *,
        offset: int = 0,
        events: Clicks | None = None,
    ) -> pd.DataFrame:
        """Jobs for one user. Those that they have already acted on come last, if the rules allow them at all.

        Args:
            user_id: An unknown id is a new visitor. A blocked or inactive user gets no rows.
            count: Jobs in the list.
            at: The list is of the jobs open at this time, and is ranked on the events before it. By default now.
            where: Conditions on the postings' columns, such as {"city": "Denver", "salary": {"min": 50000}}.
            offset: Jobs to skip, for paging. With `count` it may reach 1,000.
            events: Pairs of a posting's id and an event type, oldest first, which count for this call alone.

        Returns:
            A frame with the columns user_id, item_id, rank (from 1), score and reason.
        """
        return list_frame(self.jobs_columns(user_id, count, at, where, offset=offset, events=events))

    def jobs_columns(
        self,
        user_id: Id,
        count: int = 10,
        at: Moment = None,
        where: Where | None = None,
        *,
        offset: int = 0,
        events: Clicks | None = None,
    ) -> dict[str, list[Any]]:
        """`jobs_for` as a plain list for each column, for a server. Making a data frame is slow by comparison."""
        name, page = read_id(user_id), read_page(count, offset, MAX_LENGTH)
        with self._lock:
            request, ranked, _ = ranked_jobs(self._state, self._ranker, name, at, where, events, page.stop)
            ranked = ranked.take(page)
            reasons = Reasons(self._state.wording, request, self._ranker, ranked).sentences()
            jobs = self._board.jobs.ids.names(ranked.jobs)
        return list_columns(("user_id", "item_id"), name, jobs, page, ranked.scores, reasons)

    def similar_to(
        self, item_id: Id, count: int = 10, at: Moment = None, where: Where | None = None, *, offset: int = 0
    ) -> pd.DataFrame:
        """Open jobs that resemble one posting. The other arguments are as in `jobs_for`.

        Args:
            item_id: The posting, which may be closed. An unknown id raises `UnknownIdError`.

        Returns:
            A frame with the columns item_id, similar_item_id, rank (from 1), score (0 to 1) and reason.
        """
        name, page = read_id(item_id), read_page(count, offset, MAX_LENGTH)
        with self._lock:
            own, (open_at, moment) = self._state.posting_rows([name]), moments(self._state, at)
            rules = JobFilter.of(self._board, open_at, None, own, wanted_jobs(self._state, where))
            jobs, scores, reasons = similar_jobs(self._state.wording, int(own[0]), moment, rules, page)
            ids = self._board.jobs.ids.names(jobs)
        return list_frame(list_columns(("item_id", "similar_item_id"), name, ids, page, scores, reasons))

    def candidates_for(self, item_id: Id, count: int = 10, at: Moment = None, *, offset: int = 0) -> pd.DataFrame:
        """Users for one posting. The other arguments are as in `jobs_for`.

        Args:
            item_id: The posting. One that is not open gets no rows, and an unknown id raises `UnknownIdError`.

        Returns:
            A frame with the columns item_id, user_id, rank (from 1), score and reason.
        """
        name, page = read_id(item_id), read_page(count, offset, MAX_LENGTH)
        with self._lock:
            found, reasons = ranked_candidates(self._state, self.model, name, at, page)
            users = self._board.users.ids.names(found.users)
        scores, sentences = found.parts.sum(axis=1), [saved or own for saved, own in reasons]
        return list_frame(list_columns(("item_id", "user_id"), name, users, page, scores, sentences))

    def explain_job(
        self, user_id: Id, job: Id | None = None, at: Moment = None, where: Where | None = None
    ) -> pd.DataFrame:
        """The parts that a job's score adds up from. The other arguments are as in `jobs_for`.

        Args:
            job: The id of one job. By default, each of the first ten.

        Returns:
            A row for each part, strongest first: user_id, item_id, rank, score, part, contribution and reason.

        Raises:
            NotListedError: The job is not in the user's list. The message says why.
        """
        name = read_id(user_id)
        with self._lock:
            request, ranked, rules = ranked_jobs(
                self._state, self._ranker, name, at, where, None, 10 if job is None else MAX_LENGTH
            )
            positions = np.arange(len(ranked.jobs))
            if job is not None:
                row = self._state.posting_rows([read_id(job)])
                if not len(positions := positions[ranked.jobs == row[0]]):
                    why = "is allowed, but not among the first 1,000" if rules.allows(row)[0] else _RULED_OUT
                    raise NotListedError(f"The posting {quoted(str(job))} {why}.")
            ranked = ranked.take(positions)
            reasons, jobs = (
                Reasons(self._state.wording, request, self._ranker, ranked),
                self._board.jobs.ids.names(ranked.jobs),
            )
            parts = [
                [
                    *(
                        (LABELS[kind], value, "; ".join(reasons.clauses(entry, kind)))
                        for kind, value in zip(KINDS, values, strict=True)
                    ),
                    (BASE, reasons.base[entry], ""),
                ]
                for entry, values in enumerate(reasons.parts)
            ]
        return parts_frame(("user_id", "item_id"), name, jobs, positions, ranked.scores, parts)

    def explain_candidate(self, item_id: Id, user: Id | None = None, at: Moment = None) -> pd.DataFrame:
        """The parts that a candidate's score adds up from. The other arguments are as in `candidates_for`.

        Args:
            user: The id of one candidate. By default, each of the first ten.

        Returns:
            A row for each part, strongest first: item_id, user_id, rank, score, part, contribution and reason.

        Raises:
            NotListedError: The user is not among the posting's candidates.
        """
        name = read_id(item_id)
        with self._lock:
            found, reasons = ranked_candidates(
                self._state, self.model, name, at, slice(0, 10 if user is None else MAX_LENGTH)
            )
            users = self._board.users.ids.names(found.users)
        positions = np.flatnonzero([user is None or own == read_id(user) for own in users])
        if user is not None and not len(positions):
            raise NotListedError(
                f"The user {quoted(str(user))} is not among the first 1,000 candidates of {quoted(name)}."
            )
        parts = [list(zip(PARTS, found.parts[entry], reasons[entry], strict=True)) for entry in positions]
        scores = found.parts[positions].sum(axis=1)
        return parts_frame(("item_id", "user_id"), name, [users[own] for own in positions], positions, scores, parts)

    def history(self, user_id: Id, count: int = 20) -> pd.DataFrame:
        """A user's latest `count` events, newest first, as a frame with the columns item_id, event and time."""
        with self._lock:
            row = self._board.users.ids.row(read_id(user_id))
            times, jobs, kinds = unpack(
                self._board.users.events.row(row)[::-1][read_page(count, 0, MAX_LENGTH)] if row >= 0 else NOTHING
            )
            columns = {"item_id": self._board.jobs.ids.names(jobs), "event": [Event(kind).name for kind in kinds]}
        return pd.DataFrame(columns | {"time": pd.to_datetime(times, unit="s", utc=True)})

    def postings(self, ids: Iterable[Id]) -> pd.DataFrame:
        """A row for each of these postings that is known: item_id, title, created_at and the stored columns."""
        with self._lock:
            rows = self._board.jobs.ids.rows(pa.array(read_ids(ids), pa.string()))
            rows = rows[self._state.has_postings(rows)]
            own = {
                "item_id": self._board.jobs.ids.names(rows),
                "title": [self._state.wording.title(row) for row in rows.tolist()],
                "created_at": pd.to_datetime(self._board.opens[rows], unit="s", utc=True),
            }
            return pd.DataFrame(
                own | {name: cells for name, cells in self._state.columns.values(rows).items() if name not in own}
            )

    def user_ids(self) -> pa.ChunkedArray:
        """Of every user that it has met, in the saved model or since."""
        with self._lock:
            ids = self._board.users.ids
            return pa.chunked_array([ids.known.ids, ids.names(np.arange(len(ids.known), len(ids)))], pa.string())

    def recent_users(self, count: int = 20) -> list[str]:
        """The ids of up to `count` users who get lists, by their last event, newest first."""
        with self._lock:
            users, (start, end, keys) = self._board.users, self._board.users.events.arrays
            rows = np.flatnonzero(
                (end > start)[: len(users)] & (users.active & ~users.attributes.blocked)[: len(users)]
            )
            return users.ids.names(rows[np.argsort(-keys[end[rows] - 1])[:count]])


_RULED_OUT = (
    "is not in this list: it is not open, a rule, `where` or an earlier event excludes it, or the user gets no list"
)

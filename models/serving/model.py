"""The public face of a saved model: the user's ids, columns and event names in, data frames out."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.models.engine.top_k import TopK
from jobrec.models.engine.variety import reordered
from jobrec.models.explain.explainer import similarity_reasons
from jobrec.models.serving.arguments import NOUNS, Moment, Rows, Subjects, read_moment, read_subjects
from jobrec.models.serving.endpoint import Endpoint
from jobrec.models.serving.formats.folder import refusing_damage
from jobrec.models.serving.formats.reader import read_model
from jobrec.models.serving.queries import QueryBatch, job_queries, user_queries
from jobrec.models.serving.similar import Similarity
from jobrec.pipeline.errors import InputError, NotListedError
from jobrec.pipeline.messages import listed, quoted
from jobrec.pipeline.names import DIRECTIONS, Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.outputs.writers import ID_COLUMNS
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.variety import repost_keys

if TYPE_CHECKING:
    from jobrec.models.serving.live import LiveModel

BLOCK = 512
SIMILAR_CANDIDATES = 300  # The variety rules choose among this many.


class Model:
    """A trained model, from `jobrec.models.load`. It remembers nothing between calls, and threads may share it.

    Users and postings are given as an id, a list of ids, or a frame or a file's `Path` with their export's columns.
    A row with an unknown id is a new user or posting. A row with a known id updates it for that call.

    The run's rules hold, but not its caps. A user or posting that is blocked, inactive or not open gets no rows, and a
    warning names it. Every method raises `InputError` for an argument that cannot be read, and its subclass
    `UnknownIdError` for an unknown id that comes without a row or an event.
    """

    def __init__(self, path: str | PathLike[str], *, lazy: bool = False) -> None:
        """With `lazy`, a direction's indexes are built when it is first used. Live lists of jobs need none of them."""
        self.path, self._building = Path(path), threading.Lock()
        self._endpoints: dict[Direction, Endpoint] = {}
        with refusing_damage(self.path):
            self._saved = read_model(self.path)
        self.catalogue, self._words = self._saved.catalogue, self._saved.words
        for direction in () if lazy else DIRECTIONS:
            self.endpoint(direction)

    def endpoint(self, direction: Direction) -> Endpoint:
        """Raises `ModelError` if that direction's parts do not fit together."""
        with self._building, refusing_damage(self.path):
            if direction not in self._endpoints:
                endpoint = Endpoint(self.catalogue, self._saved.lists[direction])
                endpoint.warm_up()
                self._endpoints[direction] = endpoint
            return self._endpoints[direction]

    @cached_property
    def _similarity(self) -> Similarity:
        return Similarity.of(self.catalogue.fold, self._saved.lists["jobs"].pool.entities)

    def live(self) -> LiveModel:
        """A model that remembers new users, postings and events. This one stays as it is.

        Returns:
            A new `LiveModel`, which starts from what this one knows.
        """
        from jobrec.models.serving.live import (
            LiveModel,
        )  # Its kernels take time to load, which other callers are spared.

        return LiveModel(self, self._saved)

    @property
    def as_of(self) -> pd.Timestamp:
        """Just after the last event that the model learned from."""
        return pd.Timestamp(self.catalogue.fold.cutoff, unit="s", tz="UTC")

    @property
    def now(self) -> pd.Timestamp:
        """The time for which lists are made when a call has no `at`: the real clock, or the time of the run's lists."""
        return pd.Timestamp(self.catalogue.now(), unit="s", tz="UTC")

    def jobs_for(
        self, users: Subjects, events: Rows | None = None, *, count: int | None = None, at: Moment = None
    ) -> pd.DataFrame:
        """Jobs for each user.

        Args:
            users: Who gets a list.
            events: What these users have done since training, with the columns of the interactions export.
            count: Jobs in each list. By default as in the run; at most 100, or the run's length if that is more.
            at: Only jobs that are open at this time are listed: a datetime, ISO text or "now". By default `self.now`.

        Returns:
            A frame with the columns user_id, item_id, rank (from 1), score and reason.
        """
        return self._lists("jobs", user_queries(self.catalogue, users, events), count, at)

    def candidates_for(self, postings: Subjects, *, count: int | None = None) -> pd.DataFrame:
        """Users for each posting.

        Args:
            postings: Which postings get a list. They may have arrived after training.
            count: Users in each list, with the default and the limit of `jobs_for`.

        Returns:
            A frame with the columns item_id, user_id, rank (from 1), score and reason.
        """
        return self._lists("push", job_queries(self.catalogue, postings), count, None)

    def similar_to(self, postings: Subjects, *, count: int | None = None, at: Moment = None) -> pd.DataFrame:
        """Open jobs that resemble each posting.

        Args:
            postings: The postings to compare with. They may be new or closed.
            count: Jobs in each list, as in `jobs_for`.
            at: The time at which the listed jobs must be open, as in `jobs_for`.

        Returns:
            A frame with the columns item_id, similar_item_id, rank (from 1), score (0 to 1) and reason.
        """
        endpoint, queries, tables = self.endpoint("jobs"), job_queries(self.catalogue, postings), []
        unavailable, pool = endpoint.unavailable(read_moment(self.catalogue, at)), endpoint.pool
        length = _length(endpoint, count)
        for block in _blocks(queries):
            # A known job is not similar to its own reposts. For a new one, its original is worth knowing of.
            keys = np.where(block.entities.is_new, np.nan, repost_keys(block.attributes.groups))
            itself = block.entities.one_hot() + self.catalogue.rules.reposts.matching(keys)
            pair_filter = PairFilter.of(pool.select_columns(itself)).without(unavailable)
            scorer = self._similarity.scorer(block.entities)
            lists = scorer.top(length if pool.groups.is_empty else max(SIMILAR_CANDIDATES, length), pair_filter)
            lists = lists if pool.groups.is_empty else reordered(lists, pool.groups, length)[0]
            table = _table(("item_id", "similar_item_id"), endpoint, block, lists)
            tables.append(table.append_column("reason", similarity_reasons(self._words, scorer, lists)))
        return _frame(tables)

    def explain_job(
        self, user: Subjects, job: str | int | None = None, events: Rows | None = None, *, at: Moment = None
    ) -> pd.DataFrame:
        """The parts that a job's score adds up from.

        Args:
            user: Whose list it is.
            job: The id of one job. By default, every job in the list.
            events: As in `jobs_for`.
            at: As in `jobs_for`.

        Returns:
            A row for each part, strongest first: user_id, item_id, rank, score, part, contribution and reason.

        Raises:
            NotListedError: The user gets no list, or the job is not in it. The message says why.
        """
        return self._explained("jobs", user_queries(self.catalogue, user, events), job, at)

    def explain_candidate(self, posting: Subjects, user: str | int | None = None) -> pd.DataFrame:
        """The parts that a candidate's score adds up from.

        Args:
            posting: Whose list it is.
            user: The id of one candidate. By default, every candidate in the list.

        Returns:
            A row for each part, strongest first: item_id, user_id, rank, score, part, contribution and reason.

        Raises:
            NotListedError: The posting gets no list, or the user is not in it. The message says why.
        """
        return self._explained("push", job_queries(self.catalogue, posting), user, None)

    def saved_candidates(self, posting: QueryBatch) -> tuple[Array, list[str]]:
        """For `LiveModel`: the user rows of one posting's longest list, and their reasons."""
        endpoint = self.endpoint("push")
        retrieved, lists = endpoint.recommend(posting, endpoint.pipeline.depth, endpoint.unavailable(0))
        reasons = endpoint.pipeline.explain(retrieved, lists, self._words).to_pylist()
        return endpoint.pool.rows[lists.best[lists.best >= 0]], reasons

    def _lists(self, direction: Direction, queries: QueryBatch, count: int | None, at: Moment) -> pd.DataFrame:
        endpoint, tables = self.endpoint(direction), []
        length, unavailable = _length(endpoint, count), endpoint.unavailable(read_moment(self.catalogue, at))
        for block in _blocks(_eligible(queries)):
            retrieved, lists = endpoint.recommend(block, length, unavailable)
            reasons = endpoint.pipeline.explain(retrieved, lists, self._words)
            tables.append(_table(ID_COLUMNS[direction], endpoint, block, lists).append_column("reason", reasons))
        return _frame(tables)

    def _explained(
        self, direction: Direction, queries: QueryBatch, entry: str | int | None, at: Moment
    ) -> pd.DataFrame:
        if not queries.eligible.all():
            name = quoted(queries.ids[int(queries.eligible.argmin())].as_py())
            raise NotListedError(f"{name} gets no list, since it is blocked, inactive or not open.")
        endpoint, tables = self.endpoint(direction), []
        length = endpoint.length if entry is None else endpoint.pipeline.depth
        unavailable = endpoint.unavailable(read_moment(self.catalogue, at))
        for block in _blocks(_eligible(queries)):
            retrieved, lists = endpoint.recommend(block, length, unavailable)
            positions, parts = endpoint.pipeline.breakdown(retrieved, lists, self._words)
            entries = _table(ID_COLUMNS[direction], endpoint, block, lists).take(positions)
            tables.append(pa.table([*entries.columns, *parts.columns], [*entries.column_names, *parts.column_names]))
        frame = _frame(tables)
        if entry is None:
            return frame
        frame = frame[frame[ID_COLUMNS[direction][1]] == str(entry)].reset_index(drop=True)
        if frame.empty:
            why = _why_absent(endpoint, queries, entry, unavailable)
            raise NotListedError(f"The {NOUNS[endpoint.side]} {quoted(str(entry))} {why}.")
        return frame


def _eligible(queries: QueryBatch) -> QueryBatch:
    """The queries that get a list. The caller of the public method is warned of whatever is left out."""
    if queries.unknown_jobs:
        unknown = listed(queries.unknown_jobs, 5)
        warnings.warn(f"Events on postings that the model does not know are left out: {unknown}.", stacklevel=4)
    if queries.eligible.all():
        return queries
    left_out = listed(queries.ids.filter(~queries.eligible).to_pylist(), 5)
    warnings.warn(f"Blocked, inactive or not open, so they get no list: {left_out}.", stacklevel=4)
    return queries.take(np.flatnonzero(queries.eligible))


def _why_absent(endpoint: Endpoint, queries: QueryBatch, entry: str | int, unavailable: Array) -> str:
    _, (row,) = read_subjects(endpoint.catalogue, entry, endpoint.side)
    position = endpoint.pool.position_of[row]
    if position < 0 or unavailable[position]:
        return "is in no list: it is closed, not up yet, inactive, blocked, or not in the run's target file"
    if endpoint.pair_filter(queries).excludes(np.arange(len(queries)), np.full(len(queries), position)).all():
        return "is ruled out of this list, by a rule or by an earlier event of the pair"
    return f"is allowed, but not among the best {endpoint.pipeline.depth}"


def _length(endpoint: Endpoint, count: int | None) -> int:
    most = endpoint.pipeline.depth
    if count is not None and not 1 <= count <= most:
        raise InputError(f"A list can have 1 to {most} entries, not {count}. For more, train with longer lists.")
    return count or endpoint.length


def _blocks(queries: QueryBatch) -> Iterator[QueryBatch]:
    if len(queries) <= BLOCK:
        yield queries
    else:
        yield from map(queries.take, np.array_split(np.arange(len(queries)), len(queries) // BLOCK + 1))


def _table(names: tuple[str, str], endpoint: Endpoint, queries: QueryBatch, lists: TopK) -> pa.Table:
    rows, ranks = np.nonzero(lists.best >= 0)
    entries = endpoint.pool.entities.ids.ids.take(endpoint.pool.rows[lists.best[rows, ranks]])
    columns = {names[0]: queries.ids.take(rows), names[1]: entries}
    return pa.table(columns | {"rank": (ranks + 1).astype(np.int32), "score": lists.scores[rows, ranks]})


def _frame(tables: list[pa.Table]) -> pd.DataFrame:
    frame: pd.DataFrame = pa.concat_tables(tables).to_pandas(use_threads=False)
    return frame

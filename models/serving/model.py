"""A saved model's public face: the user's ids, columns and event names in, tidy frames out."""

import warnings
from collections.abc import Iterator
from datetime import datetime
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.models.engine.top_k import TopK
from jobrec.models.explain.explainer import Explainer, similarity_reasons
from jobrec.models.explain.words import Words
from jobrec.models.serving import folder
from jobrec.models.serving.catalogue import NOUNS, Catalogue, QueryBatch, Rows, Subjects
from jobrec.models.serving.route import Member, Retrieved, Route
from jobrec.models.serving.similar import Similarity
from jobrec.pipeline.data.entities import NEW
from jobrec.pipeline.data.fold import excluded_pairs
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted
from jobrec.pipeline.names import DIRECTIONS, Direction, SideName
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.outputs.writers import ID_COLUMNS
from jobrec.pipeline.rules.pair_filter import PairFilter

BLOCK = 512
RANKED: dict[Direction, SideName] = {"jobs": "items", "push": "users"}
Moment = datetime | str | None


class Model:
    """Users and postings are given by id, or as a frame or a file's `Path` with the columns of their export.

    The rules of the run hold, but not its caps. A target that they rule out gets no rows.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        trees = folder.open_trees(Path(path))
        self.catalogue: Catalogue = trees["catalogue"]["catalogue"]
        self._words: Words = trees["catalogue"]["words"]
        self._similarity: Similarity = trees["similar"]
        self._routes: dict[Direction, Route] = trees["catalogue"]["routes"]
        self._members = {tree.name: tree for tree in trees.values() if isinstance(tree, Member)}
        self._explainers = {d: Explainer(self._routes[d], self._members, self._words) for d in DIRECTIONS}

    @property
    def as_of(self) -> pd.Timestamp:
        """Just after the last event that the model learned from."""
        return pd.Timestamp(self.catalogue.fold.cutoff, unit="s", tz="UTC")

    @property
    def now(self) -> pd.Timestamp:
        """The time for which lists are made when a call has no `at`: the real clock, or that of the run's lists."""
        return pd.Timestamp(self.catalogue.now(), unit="s", tz="UTC")

    def jobs_for(
        self, users: Subjects, events: Rows | None = None, *, count: int | None = None, at: Moment = None
    ) -> pd.DataFrame:
        """Jobs for each user. `events` happened since training. Only jobs open at `at` (see `now`) are listed."""
        return self._lists("jobs", self.catalogue.users(users, events), count, at)

    def candidates_for(self, postings: Subjects, *, count: int | None = None) -> pd.DataFrame:
        """Users for each posting, which may have arrived after training."""
        return self._lists("push", self.catalogue.postings(postings), count, None)

    def similar_to(self, postings: Subjects, *, count: int | None = None, at: Moment = None) -> pd.DataFrame:
        """Open jobs that resemble each posting, which may itself be new or closed."""
        route, asked, tables = self._routes["jobs"], self.catalogue.postings(postings), []
        not_open = self._not_open(route, at)
        for block in _blocks(asked):
            known = np.flatnonzero(block.entities.rows != NEW)
            itself = from_pairs(known, block.entities.rows[known], (len(block.ids), len(route.place_of)))
            scorer = self._similarity.scorer(block.entities)
            lists = scorer.top(_length(route, count), PairFilter.of(route.among_pool(itself)).without(not_open))
            reasons = similarity_reasons(self._words, scorer, lists)
            tables.append(self._table(("item_id", "similar_item_id"), route, block, lists, reasons))
        return _frame(tables)

    def explain_job(
        self, user: Subjects, job: str | int | None = None, events: Rows | None = None, *, at: Moment = None
    ) -> pd.DataFrame:
        """The parts of the score of one job, or of each in the user's list."""
        return self._explained("jobs", self.catalogue.users(user, events), job, at)

    def explain_candidate(self, posting: Subjects, user: str | int | None = None) -> pd.DataFrame:
        """The parts of the score of one candidate, or of each in the posting's list."""
        return self._explained("push", self.catalogue.postings(posting), user, None)

    def _lists(self, direction: Direction, asked: QueryBatch, count: int | None, at: Moment) -> pd.DataFrame:
        route, tables = self._routes[direction], []
        for block, found, lists in self._ranked(route, asked, _length(route, count), at):
            reasons = self._explainers[direction].reasons(found, lists)
            tables.append(self._table(ID_COLUMNS[direction], route, block, lists, reasons))
        return _frame(tables)

    def _ranked(
        self, route: Route, asked: QueryBatch, length: int, at: Moment
    ) -> Iterator[tuple[QueryBatch, Retrieved, TopK]]:
        if not asked.eligible.all():
            left_out = listed(asked.ids.filter(~asked.eligible).to_pylist(), 5)
            warnings.warn(f"Blocked, inactive or not open, and so without a list: {left_out}.", stacklevel=4)
        not_open = self._not_open(route, at)
        for block in _blocks(asked if asked.eligible.all() else asked.take(np.flatnonzero(asked.eligible))):
            pair_filter = self._barred(route, block).without(not_open)
            found = route.search(self._members, block.entities, pair_filter)
            yield block, found, route.rank(found, pair_filter, length)

    def _barred(self, route: Route, queries: QueryBatch) -> PairFilter:
        book, entities = self.catalogue.rules.book, queries.entities
        if route.seen is not None:
            return book.pair_filter(
                route.attributes, queries.attributes, entities.rows_in(route.seen).T.tocsr()
            ).transposed()
        seen: Sparse = excluded_pairs(entities.events, entities.history("impressions"), self.catalogue.exclude)
        return book.pair_filter(queries.attributes, route.attributes, route.among_pool(seen))

    def _moment(self, at: Moment) -> int:
        if at is None:
            return self.catalogue.now()
        try:
            return int(pd.to_datetime(at, utc=True, format="ISO8601").timestamp())
        except ValueError:
            raise InputError(f"{quoted(str(at))} is not a time such as 2026-03-04 or 2026-03-04T09:30Z.") from None

    def _not_open(self, route: Route, at: Moment) -> Array:
        """Which entries of the route's pool are closed, too old or still scheduled."""
        if route.direction == "push":
            return np.zeros(len(route.pool), bool)
        return ~self.catalogue.is_open(route.pool.rows, route.attributes, self._moment(at))

    def _explained(self, direction: Direction, asked: QueryBatch, entry: str | int | None, at: Moment) -> pd.DataFrame:
        route, side, tables = self._routes[direction], RANKED[direction], []
        if not asked.eligible.all():
            name = quoted(asked.ids[int(asked.eligible.argmin())].as_py())
            raise InputError(f"{name} gets no list, since it is blocked, inactive or not open.")
        for block, found, lists in self._ranked(route, asked, route.length if entry is None else route.depth, at):
            pairs, parts = self._explainers[direction].breakdown(found, lists)
            entries = self._table(ID_COLUMNS[direction], route, block, lists, None).take(pairs)
            tables.append(pa.table([*entries.columns, *parts.columns], [*entries.column_names, *parts.column_names]))
        frame = _frame(tables)
        if entry is None:
            return frame
        frame = frame[frame[ID_COLUMNS[direction][1]] == str(entry)].reset_index(drop=True)
        if frame.empty:
            raise InputError(f"The {NOUNS[side]} {quoted(str(entry))} {self._absence(route, asked, entry, at)}.")
        return frame

    def _absence(self, route: Route, asked: QueryBatch, entry: str | int, at: Moment) -> str:
        known = self.catalogue.postings if route.direction == "jobs" else self.catalogue.users
        place = route.place_of[known(entry).entities.rows]
        if place[0] < 0 or self._not_open(route, at)[place[0]]:
            return "is in no list: it is closed, not up yet, inactive, blocked, or not among the targets of the run"
        queries = np.arange(len(asked.ids))
        if self._barred(route, asked).excludes(queries, place.repeat(len(queries))).all():
            return "is ruled out of this list, by a rule or by an earlier event of the pair"
        return f"is allowed, but not among the best {route.depth}"

    def _table(
        self, names: tuple[str, str], route: Route, queries: QueryBatch, lists: TopK, reasons: pa.Array | None
    ) -> pa.Table:
        rows, ranks = np.nonzero(lists.best >= 0)
        entries = self.catalogue.ids[RANKED[route.direction]].take(route.pool.rows[lists.best[rows, ranks]])
        columns = {names[0]: queries.ids.take(rows), names[1]: entries, "rank": (ranks + 1).astype(np.int32)}
        return pa.table(
            columns | {"score": lists.scores[rows, ranks]} | ({} if reasons is None else {"reason": reasons})
        )


def _length(route: Route, count: int | None) -> int:
    if count is not None and not 1 <= count <= route.depth:
        raise InputError(f"A list can have 1 to {route.depth} entries, not {count}. For more, train with longer lists.")
    return count or route.length


def _blocks(asked: QueryBatch) -> Iterator[QueryBatch]:
    if len(asked.ids) <= BLOCK:
        yield asked
    else:
        yield from (asked.take(rows) for rows in np.array_split(np.arange(len(asked.ids)), len(asked.ids) // BLOCK + 1))


def _frame(tables: list[pa.Table]) -> pd.DataFrame:
    frame: pd.DataFrame = pa.concat_tables(tables).to_pandas(use_threads=False)
    return frame

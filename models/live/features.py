"""The live ranker's features, as of a request's own second. Training and serving both call `describe`.

Saved trees find features by name. So adding one is safe, but one whose meaning changes needs a new name.
"""

from __future__ import annotations

from functools import cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from jobrec.models.live import statistics
from jobrec.models.live.board import Board
from jobrec.models.live.interests import BOARD, LONG, SHORT, SPANS, Weights, gathered, zeros_for
from jobrec.models.live.request import Request
from jobrec.models.live.statistics import ACTIVITY, HABITS, HALF_LIFE_HOURS, HOUR, NEVER
from jobrec.models.live.timelines import pack
from jobrec.pipeline.data.features import unit_vectors
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import I64, Array, F32x2
from jobrec.pipeline.rules.matching import EARTH_KM

Kind = Literal["counts", "age", "content", "profile", "knn", "fm", "habits", "place", "impressions"]
KINDS: tuple[Kind, ...] = get_args(Kind)
SESSION_SECONDS = 1800
FAR_KM = 1e5


class Feature(NamedTuple):
    kind: Kind
    statistic: str
    field: str = ""  # Of the postings, if there is a feature for each.

    @property
    def name(self) -> str:
        return f"{self.kind} {self.statistic}:{self.field}" if self.field else f"{self.kind} {self.statistic}"


# One feature with its values, or a number that holds for every job; or several with a matrix of jobs x features.
Columns = dict[Feature | tuple[Feature, ...], Array | float]
RARITY = Feature("counts", "rarity")
AGE = Feature("age", "seconds")
TRENDING, MATCH = Feature("counts", "log trend"), Feature("content", "match")
PROFILE_MATCH, COVISITS = Feature("profile", "match"), Feature("knn", "covisits short")
KM_FROM_PROFILE, KM_FROM_LAST = Feature("place", "km from profile"), Feature("place", "km from last job")
SHOWN = tuple(Feature("impressions", name) for name in ("days shown", "shown lately", "last shown"))
TRENDS = tuple(Feature("counts", f"trend {hours}h") for hours in HALF_LIFE_HOURS)
TREND_SHARES = tuple(Feature("counts", f"share of top trend {hours}h") for hours in HALF_LIFE_HOURS)
EMBEDDINGS = (
    *(Feature("content", f"embedding {name}") for name in (*SPANS[:BOARD], "closest")),
    Feature("profile", "embedding"),
)
_SHARES_OF_TOP = tuple(f"share of top {span}" for span in SPANS[:BOARD])
_VOTES = tuple(f"{name} {span}" for name in ("neighbours", "recent neighbours") for span in SPANS[:BOARD])
_COVISITS = tuple(f"covisits {span}" for span in SPANS[:BOARD])


class Described(NamedTuple):
    features: list[Feature]
    values: F32x2  # A row for each job.

    def column(self, feature: Feature) -> Array:
        return self.values[:, self.features.index(feature)]


def describe(request: Request, jobs: I64) -> Described:
    columns, age, idle = _activity(request, jobs)
    columns |= _content(request, jobs) | _people(request, jobs) | _places(request, jobs) | _factors(request, jobs)
    columns |= _habits(request, jobs, age, idle) | {SHOWN: gathered(request.board, request.shown, jobs)}
    if (embeddings := request.board.lexicon.embeddings).spaces:
        columns[EMBEDDINGS] = embeddings.cosines(request.user, request.history[1], request.interests.spans, jobs)
    features = [feature for key in columns for feature in ([key] if isinstance(key, Feature) else key)]
    values, first = np.empty((len(jobs), len(features)), np.float32), 0
    for key, own in columns.items():
        width = 1 if isinstance(key, Feature) else len(key)
        values[:, first if isinstance(key, Feature) else slice(first, first + width)] = own
        first += width
    return Described(features, values)


@cache
def _group(kind: Kind, names: tuple[str, ...], fields: tuple[str, ...] = ("",)) -> tuple[Feature, ...]:
    return tuple(Feature(kind, name, field) for name in names for field in fields)


def features_of(board: Board) -> list[Feature]:
    """Those that `describe` gives. They depend on the postings' fields, and on whether the board has vectors."""
    return describe(Request.of(board, -1, 0), np.zeros(0, np.int64)).features


def field_cosines(board: Board, tokens: Weights, spans: int, jobs: I64) -> Array:
    """Jobs x spans x fields, from `token_weights`."""
    about = board.lexicon.job_tokens
    found = statistics.cosines(board.jobs.tokens.arrays, about, tokens, spans, jobs, zeros_for(board))
    return found.reshape(len(jobs), spans, about.fields)


def profile_shares(board: Board, terms: Array, jobs: I64) -> tuple[F32x2, F32x2]:
    return statistics.profile_shares(board.jobs.tokens.arrays, board.lexicon.job_tokens, terms, jobs, zeros_for(board))


def _activity(request: Request, jobs: I64) -> tuple[Columns, Array, Array]:
    """Also the seconds since each job was posted, and since its last event."""
    board, moment = request.board, request.moment
    found, trends = statistics.activity(
        board.jobs.events.arrays, board.users.events.arrays, board.log.arrays, jobs, moment
    )
    age, by_date = np.maximum(moment - board.posted[jobs], 0), board.newest.row(0, moment)
    # Being posted counts as one event, so that a new job has a trend before anyone has seen it.
    with_posting = trends + 0.5 ** (age[:, None] / (np.array(HALF_LIFE_HOURS) * HOUR))
    shares = with_posting / np.maximum(with_posting.max(axis=0, initial=0), 1e-30)
    quiet = np.minimum(age, found[:, statistics.IDLE])
    columns: Columns = {
        _group("counts", ACTIVITY): found,
        TRENDS: trends,
        TREND_SHARES: shares,
        # The last term orders the jobs of a board that has been silent for months.
        TRENDING: np.log(with_posting[:, 1:5] @ [0.03, 0.1, 0.3, 1] + 0.03 / (1 + quiet / DAY)),
        Feature("counts", "events a day"): found[:, statistics.EVENTS] / (age / DAY + 0.1),
        Feature("counts", "quiet"): quiet,
        AGE: age,
        Feature("age", "postings since"): len(by_date) - by_date.searchsorted(pack(board.posted[jobs] + 1, 0)),
    }
    return columns, age, found[:, statistics.IDLE].copy()


def _content(request: Request, jobs: I64) -> Columns:
    board, fields = request.board, tuple(field.name for field in request.board.lexicon.fields["items"])
    cosines = field_cosines(board, request.interests.tokens, len(SPANS), jobs)
    shares, lengths = profile_shares(board, request.profile_terms, jobs)
    if len(remote := np.flatnonzero(board.is_remote[jobs])):  # As near as the nearest of the others.
        for matches in (cosines[:, :BOARD], shares[:, None]):
            matches[np.ix_(remote, range(matches.shape[1]), board.place_fields)] = matches.max(axis=0)[
                :, board.place_fields
            ]
    means = cosines @ board.lexicon.field_weights
    return {
        _group("content", SPANS[:BOARD], fields): cosines[:, :BOARD].reshape(len(jobs), BOARD * len(fields)),
        _group("counts", SPANS[BOARD:], fields): cosines[:, BOARD],
        _group("profile", ("share",), fields): shares,
        _group("counts", (RARITY.statistic,), fields): lengths,
        _group("content", SPANS[:BOARD]): means[:, :BOARD],
        _group("content", _SHARES_OF_TOP): means[:, :BOARD] / means[:, :BOARD].max(axis=0, initial=1e-9),
        # High only if the last few jobs match in all fields at once, such as in both role and place.
        Feature("content", "short in all fields"): np.exp(
            np.log1p(20 * cosines[:, SHORT]) @ board.lexicon.field_weights
        )
        - 1,
        Feature("content", "lift"): means[:, LONG] / (means[:, BOARD] + 0.003),
        MATCH: (means[:, SHORT] + means[:, LONG]) / 2,
        PROFILE_MATCH: shares @ board.lexicon.field_weights,
        Feature("profile", "terms"): len(request.profile_terms),
    }


def _people(request: Request, jobs: I64) -> Columns:
    board = request.board
    votes = statistics.neighbour_votes(
        board.jobs.events.arrays, request.interests.neighbours, jobs, request.moment, zeros_for(board)
    )
    return {_group("knn", _VOTES): votes, _group("knn", _COVISITS): gathered(board, request.interests.covisits, jobs)}


def _factors(request: Request, jobs: I64) -> Columns:
    """The dense recommender's score, and the cosine of each job's vector with those of the user's jobs."""
    board = request.board
    if not board.jobs.vectors.shape[1]:
        return {}
    vectors, centre = board.jobs.vectors[jobs], np.zeros(board.jobs.vectors.shape[1], np.float32)
    if len(jobs):
        centre = vectors.mean(axis=0)
    vectors = vectors - centre  # Scores and directions count against the shortlist's mean.
    tastes = request.interests.spans.T @ (board.jobs.vectors[request.history[1]] - centre)
    lengths = np.outer(np.sqrt(np.einsum("ij,ij->i", tastes, tastes)), np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
    cosines = tastes @ vectors.T / np.maximum(lengths, 1e-9)
    return {
        Feature("fm", "score"): vectors @ request.vector,
        Feature("fm", "short"): cosines[SHORT],
        Feature("fm", "long"): cosines[LONG],
    }


def _places(request: Request, jobs: I64) -> Columns:
    board = request.board
    if not any(field.kind == "coordinates" for field in board.lexicon.fields["items"]):
        return {}
    origins = np.full((2, 2), np.nan)
    if request.user >= 0:
        origins[0] = board.users.places[request.user]
    if len(past := request.history[1]):
        origins[1] = board.jobs.places[past[0]]
    points = unit_vectors(np.concatenate([origins, board.jobs.places[jobs]]))
    km = EARTH_KM * np.arccos((points[:2] @ points[2:].T).clip(-1, 1))
    from_profile, from_last = np.where(np.isnan(km), FAR_KM, km)
    for distances, origin in zip((from_profile, from_last), origins, strict=True):
        distances[board.is_remote[jobs] & ~np.isnan(origin[0])] = 0
    return {KM_FROM_PROFILE: from_profile, KM_FROM_LAST: from_last}


def _habits(request: Request, jobs: I64, age: Array, idle: Array) -> Columns:
    board, moment, (times, past, kinds) = request.board, request.moment, request.history
    weights, ago = np.ascontiguousarray(request.interests.spans[:, LONG]), moment - times
    posted = np.minimum(board.posted[past], times)  # A later date was set after the event, perhaps after the request.
    found = statistics.habits(times, posted, weights, board.posted[jobs], idle, moment)
    log_lags = np.log(times - posted + 600)
    away, session = ago[0] if len(ago) else NEVER, int(ago.searchsorted(SESSION_SECONDS))
    last_visit = ago[session] if session < len(ago) else NEVER
    log_age = np.log(age + 600)
    return {
        _group("habits", HABITS): found,
        Feature("habits", "away"): away,
        Feature("habits", "events"): len(request.events),
        Feature("habits", "session events"): session,
        Feature("habits", "events this week"): int(ago.searchsorted(7 * DAY)),
        Feature("habits", "mean log age"): float(weights @ log_lags),
        Feature("habits", "age against usual"): (log_age - weights @ log_lags) * (len(ago) > 0),
        Feature("habits", "age against last few"): (log_age - request.interests.spans[:, SHORT] @ log_lags)
        * (len(ago) > 0),
        Feature("habits", "age against away"): age / away,
        Feature("habits", "age against last visit"): age / last_visit,
        Feature("habits", "idle against away"): idle / away,
        Feature("habits", "share of applications"): float(weights @ (kinds == Event.apply)),
        Feature("habits", "share of bookmarks"): float(weights @ (kinds == Event.bookmark)),
    }

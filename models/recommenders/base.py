"""What a recommender is: a fitted state, a vector for each user and a vector for each job. The engine does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

from jobrec.models.engine.scorer import DotScorer, Search, cpu_top_k
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array, F32x2
from jobrec.pipeline.settings.models import ModelSettings

# Plain data, as the saved model holds it: arrays, CSR matrices, Arrow text, numbers, and dicts of those.
State = dict[str, Any]
# "similarity": the prior multiplies the score. "log_odds": the prior's log is added; the vectors must be dense.
# "prediction": the vectors only retrieve, and a second model scores what they find (see `Rescorer`).
# "lift": as "similarity", and 1 + the score is in proportion to how much likelier the pair is than the prior says.
ScoreKind = Literal["similarity", "log_odds", "prediction", "lift"]
# What a score is based on, which decides how a reason words it. With "past jobs" the vectors' columns must be jobs, and
# with "concepts" and "profile terms" they must be terms, so that the largest product can be named. With "place" and
# "interests" they are the jobs' tokens.
ExplanationKind = Literal[
    "activity", "recency", "events", "impressions", "past jobs", "neighbours", "concepts", "profile terms", "profile",
    "factors", "place", "interests", "meaning", "nothing to name",
]  # fmt: skip
# Values that `jobrec tune` tries.
PRIORS, HALF_LIVES = [0.0, 0.5, 1.0, 1.5], [3.5, 7, 14, 30, 60, 90, 365]


@dataclass(frozen=True)
class Recommender(ABC):
    settings: ModelSettings
    threads: int = 1
    search: Search = cpu_top_k

    reads: ClassVar[tuple[str, ...]] = ()  # The settings under [models.NAME] that it uses, beside `prior`.
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}  # The values of those that `jobrec tune` tries.
    score_kind: ClassVar[ScoreKind] = "similarity"
    explanation_kind: ClassVar[ExplanationKind] = "nothing to name"
    needs_job_events: ClassVar[bool] = False  # True if it cannot score a job that has no events yet.
    # The keys of the state that have no row or column for any user. The others are saved with the users' data.
    impersonal: ClassVar[tuple[str, ...]] = ()

    def missing_input(self, fold: Fold) -> str | None:
        """The input that this model needs and the exports lack, if any. The run then leaves the model out."""
        return None

    def fit(self, fold: Fold) -> State:
        """All that it learns from the fold."""
        return {}

    def prepare(self, state: State, fold: Fold) -> State:
        """The state as the methods below get it. Add here what is derived and not worth saving, such as an index."""
        return state

    @abstractmethod
    def user_rows(self, state: State, users: Users) -> Any:
        """A CSR matrix or an array, with a vector for each user. Some may be new since training (`users.is_new`)."""

    @abstractmethod
    def job_rows(self, state: State, jobs: Items) -> Any:
        """The same for jobs, in the same columns."""

    def scorer(self, queries: Any, pool: Any) -> DotScorer:
        """How two sides' vectors give scores."""
        return DotScorer.dot(queries, pool)

    def query_offsets(self, queries: Any, direction: Direction) -> Array | None:
        """The part of each query's scores that is the same for the whole pool, if any. The ranker subtracts it."""
        return None

    def token_rows(self, state: State, jobs: Items) -> F32x2 | None:
        """For the explanation kind "factors": what each of the jobs' tokens adds to a job's vector."""
        return None

    def rows(self, state: State, entities: Entities) -> Any:
        if isinstance(entities, Users):
            return self.user_rows(state, entities)
        return self.job_rows(state, cast(Items, entities))


@dataclass(frozen=True)
class Training:
    """What a trainer (see `Spec`) gets beside its fold."""

    settings: Any  # The table that its spec names.
    seed: int
    prior_weights: Mapping[Direction, Array]  # For each list that the run makes; see `priors`.
    closes: Array  # When each job closes.
    earlier: State | None = None  # The previous fold's result, or last night's, to continue from.
    checkpoint: State | None = None  # After a kill, the last state that was given to `save_checkpoint`.
    save_checkpoint: Callable[[State], None] = lambda state: None

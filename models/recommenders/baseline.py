"""XING's 2016 baseline. Its conditions are feature crosses, so a search visits only jobs that score."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from jobrec.models.recommenders.base import ExplanationKind, Recommender, State
from jobrec.models.recommenders.columns import category, missing_roles, terms
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.ids import UNKNOWN
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs

ASSUMED_LEVEL = 3
TITLE_POINTS, TAG_POINTS = 3, 2
REGIONAL_POINTS = {"discipline_id": 2, "industry_id": 1}


class Baseline(Recommender):
    """Among jobs of the user's career level: points for role terms, and for a discipline or industry in the region."""

    explanation_kind: ClassVar[ExplanationKind] = "profile"
    impersonal: ClassVar[tuple[str, ...]] = ("career_level", "region", *REGIONAL_POINTS, "assumed")

    def missing_input(self, fold: Fold) -> str | None:
        return missing_roles(fold) or (None if "career_level" in fold.jobs.side.fields else "no career levels")

    def fit(self, fold: Fold) -> State:
        side = fold.jobs.side
        fields = ("career_level", "region", *REGIONAL_POINTS)
        (assumed,) = side.token_ids.rows(pa.array([f"career_level={ASSUMED_LEVEL}"]))
        state: State = {field: side.term_of[side.columns_of([field])] for field in fields}
        return state | {"assumed": -1 if assumed == UNKNOWN else side.term_of[assumed]}

    def user_rows(self, state: State, users: Users) -> Sparse:
        features, level = users.features, category(users.features, "career_level")
        level[level < 0] = state["assumed"]
        return _rows(state, features, level, terms(features, "jobroles"), dict.fromkeys(REGIONAL_POINTS, 1))

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        features = jobs.features
        roles = TITLE_POINTS * terms(features, "title") + TAG_POINTS * terms(features, "tags")
        return _rows(state, features, category(features, "career_level"), roles, REGIONAL_POINTS)


def _rows(state: State, features: Features, level: Array, roles: Sparse, points: dict[str, int]) -> Sparse:
    regional = sp.hstack([worth * terms(features, f)[:, state[f]] for f, worth in points.items()], format="csr")
    in_region = _crossed(regional, category(features, "region"), state["region"])
    return _crossed(sp.hstack([roles, in_region], format="csr"), level, state["career_level"])


def _crossed(matrix: Sparse, values: Array, choices: Array) -> Sparse:
    """A copy of the columns for each choice. A row keeps its entries in its own value's copy, or loses them."""
    choices, rows = np.sort(choices), entry_rows(matrix)
    kept = np.isin(values, choices)[rows]
    columns = matrix.indices + matrix.shape[1] * np.searchsorted(choices, values)[rows]
    return from_pairs(rows[kept], columns[kept], (len(values), matrix.shape[1] * len(choices)), matrix.data[kept])

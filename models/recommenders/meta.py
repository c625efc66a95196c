"""The meta-level hybrid: user kNN over the profiles that the content model has learned."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from jobrec.models.recommenders.base import State
from jobrec.models.recommenders.content import ConceptProfile
from jobrec.models.recommenders.knn import UserKNN
from jobrec.pipeline.data.entities import Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric.arrays import Sparse


class ContentUserKNN(UserKNN):
    """Two users can be neighbours without having met the same job."""

    reads: ClassVar[tuple[str, ...]] = (*UserKNN.reads, "fields")
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}
    impersonal: ClassVar[tuple[str, ...]] = ("content",)

    def missing_input(self, fold: Fold) -> str | None:
        return super().missing_input(fold) or ConceptProfile(self.settings).missing_input(fold)

    def fit(self, fold: Fold) -> State:
        content = ConceptProfile(self.settings)
        learned = content.fit(fold)
        return {
            "content": learned,
            "vectors": content.user_rows(learned, fold.users),
            "by_job": self.ratings_by_job(fold),
        }

    def user_rows(self, state: State, users: Users) -> Sparse:
        profiles = ConceptProfile(self.settings).user_rows(state["content"], users)
        return self.neighbours(users, profiles, state["index"])

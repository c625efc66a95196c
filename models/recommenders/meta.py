"""The meta-level hybrid: user kNN over the profiles that the content model has learned."""

from jobrec.models.recommenders.base import State
from jobrec.models.recommenders.content import ConceptProfile
from jobrec.models.recommenders.knn import UserKNN
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric.arrays import Sparse


class ContentUserKNN(UserKNN):
    """Two users can be neighbours without having met the same job."""

    def missing_input(self, fold: Fold) -> str | None:
        return super().missing_input(fold) or ConceptProfile(self.settings).missing_input(fold)

    def fit(self, fold: Fold) -> State:
        content = ConceptProfile(self.settings)
        learned = content.fit(fold)
        return {
            "content": learned,
            "profiles": self.searchable(content.user_rows(learned, fold.users)),
            "by_job": super().fit(fold)["by_job"],
        }

    def user_rows(self, state: State, users: Entities) -> Sparse:
        profiles = ConceptProfile(self.settings).user_rows(state["content"], users)
        return self.neighbours(profiles, users.rows, state["profiles"])

"""The meta-level hybrid: user kNN over the profiles that the content model has learned."""

from jobrec.models.recommenders.base import State
from jobrec.models.recommenders.content import ConceptProfile
from jobrec.models.recommenders.knn import UserKNN
from jobrec.pipeline.arrays import Sparse
from jobrec.pipeline.fold import Cohort, Fold


class ContentUserKNN(UserKNN):
    """Two users can be neighbours without having met the same job."""

    def lacks(self, fold: Fold) -> str | None:
        return super().lacks(fold) or ConceptProfile(self.settings).lacks(fold)

    def fit(self, fold: Fold) -> State:
        content = ConceptProfile(self.settings)
        learned = content.fit(fold)
        return {
            "content": learned,
            "profiles": self.searchable(content.user_rows(learned, fold.users)),
            "by_job": super().fit(fold)["by_job"],
        }

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        profiles = ConceptProfile(self.settings).user_rows(state["content"], users)
        return self.neighbours(profiles, users.rows, state["profiles"])

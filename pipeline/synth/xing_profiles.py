"""The users and items tables of both XING layouts."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from jobrec.pipeline.synth.features import Stated, stated_jobs, stated_users
from jobrec.pipeline.synth.sampling import Array, blur, categories, confuse, list_owners
from jobrec.pipeline.synth.tables import Columns, join_sets, spell_missing
from jobrec.pipeline.synth.world import SimulatedBoard

UNKNOWN = 0
SECTORS = 23  # disciplines, and industries too
ROLE_TERMS_PER_OCCUPATION = 30
TERMS_PER_OCCUPATION = 240


class XingProfiles:
    """The vocabulary holds each occupation's role terms, then the common tags, then the rare ones."""

    def __init__(self, rng: Generator, board: SimulatedBoard) -> None:
        self.rng, self.board = rng, board
        self.role_terms = board.occupations * ROLE_TERMS_PER_OCCUPATION
        self.vocabulary = 1 + rng.permutation(board.occupations * TERMS_PER_OCCUPATION)
        self.industries = rng.integers(SECTORS, size=board.occupations)

    def users(self) -> Columns:
        rng, stated = self.rng, stated_users(self.rng, self.board.people, self.board.users)
        years = np.clip(stated.level + rng.integers(0, 4, stated.count), 1, 7)
        owners = list_owners(rng, stated.count, 1.3)
        fields = join_sets(owners, confuse(rng, stated.occupation[owners] % 9, 0.4), np.arange(1, 10), ",")
        return {
            "id": stated.id,
            "jobroles": spell_missing(self._role_lists(stated, 3.4, 0.35), self._some(stated, 0.08), str(UNKNOWN)),
            **self._shared_codes(stated, unknown_share=0.25),
            "region": blur(rng, stated.of_place("region"), 0.15, UNKNOWN),
            "experience_n_entries_class": np.clip(years // 2 + rng.integers(-1, 2, stated.count), 0, 3),
            "experience_years_experience": blur(rng, years, 0.12, UNKNOWN),
            "experience_years_in_current": blur(rng, rng.integers(1, years + 1), 0.2, UNKNOWN),
            "edu_degree": spell_missing(
                categories(rng, (35, 20, 40, 5), stated.count), self._some(stated, 0.1), "NULL"
            ),
            "edu_fieldofstudies": spell_missing(fields, self._some(stated, 0.45), ""),
        }

    def items(self) -> Columns:
        rng, stated = self.rng, stated_jobs(self.rng, self.board.jobs)
        unlocated = self._some(stated, 0.1)
        employment = blur(rng, np.where(stated.level == 0, 4, 1), 0.2, rng.integers(0, 6, stated.count))
        return {
            "id": stated.id,
            "title": spell_missing(self._role_lists(stated, 3.2, 0.2), self._some(stated, 0.01), ""),
            **self._shared_codes(stated, unknown_share=0.05),
            "region": blur(rng, stated.of_place("region"), 0.08, UNKNOWN),
            "latitude": spell_missing(stated.latitude, unlocated, "null"),
            "longitude": spell_missing(stated.longitude, unlocated, "null"),
            "employment": employment,
            "tags": spell_missing(self._tag_lists(stated), self._some(stated, 0.02), ""),
            "created_at": spell_missing(self.board.jobs.posted_at, self._some(stated, 0.04), "null"),
        }

    def _some(self, stated: Stated, share: float) -> Array:
        return self.rng.random(stated.count) < share

    def _shared_codes(self, stated: Stated, unknown_share: float) -> Columns:
        rng = self.rng
        level = blur(rng, 1 + stated.level, unknown_share, UNKNOWN)
        industry = confuse(rng, 1 + self.industries[stated.occupation], 0.45)
        return {
            "career_level": spell_missing(level, self._some(stated, 0.02), "NULL"),
            "discipline_id": blur(rng, confuse(rng, 1 + stated.occupation % SECTORS, 0.2), unknown_share, UNKNOWN),
            "industry_id": blur(rng, industry, unknown_share, UNKNOWN),
            "country": pa.array(stated.of_place("country")),
        }

    def _own_terms(self, occupations: Array) -> Array:
        ranks = categories(self.rng, 1 / (np.arange(ROLE_TERMS_PER_OCCUPATION) + 2), len(occupations))
        terms: Array = occupations * ROLE_TERMS_PER_OCCUPATION + ranks
        return terms

    def _role_lists(self, stated: Stated, mean_length: float, stray_share: float) -> Any:
        owners = list_owners(self.rng, stated.count, mean_length)
        terms = confuse(self.rng, self._own_terms(stated.occupation[owners]), stray_share)
        return join_sets(owners, terms, self.vocabulary, ",")

    def _tag_lists(self, stated: Stated) -> Any:
        rng, common_tags = self.rng, len(self.vocabulary) // 100
        owners = list_owners(rng, stated.count, 15.5)
        occupations = stated.occupation[owners]
        # Each discipline favours its own range of the common tags.
        position = (occupations % SECTORS / SECTORS + rng.normal(0, 0.2, len(owners))) % 1
        terms = self.role_terms + (position * common_tags).astype(np.int32)
        rare = rng.integers(self.role_terms + common_tags, len(self.vocabulary), len(owners), dtype=np.int32)
        terms = blur(rng, blur(rng, terms, 0.1, rare), 0.12, self._own_terms(occupations))
        return join_sets(owners, terms, self.vocabulary, ",")

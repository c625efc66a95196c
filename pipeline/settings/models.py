"""Settings of the recommenders and of what combines them."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from jobrec.pipeline.names import HistoryName
from jobrec.pipeline.settings.base import Section

EnsembleKind = Literal["linear", "evaluation_score", "weighted", "switching", "mixed", "cascade"]


class ModelSettings(Section):
    """One recommender. A kind reads only the settings that apply to it."""

    kind: str | None = Field(None, description="The recommender to run. By default, the one named like the table.")
    prior: float = Field(1.0, ge=0, le=4, description="How strongly the learned prior counts; 0 turns it off.")
    half_life_days: float | None = Field(None, gt=0, description="An event this old counts half. By default, in full.")
    history: int = Field(300, ge=1, description="Only a user's latest this many events are used.")
    neighbours: int = Field(100, ge=1, description="Neighbours kept for each user or job.")
    shrink: float = Field(0.0, ge=0, description="Added to the product of the norms in a cosine.")
    neighbours_from: HistoryName = Field("events", description="The log in which neighbours are found.")
    jobs_from: HistoryName = Field("events", description="The log from which jobs are taken.")
    fields: list[str] | None = Field(None, description="Posting columns that count as concepts. By default, all.")
    max_postings: int = Field(5000, ge=1, description="A term, or a job, shared by more rows than this is not matched.")
    candidates: int = Field(300, ge=1, description="Entries that a re-scorer retrieves for each target and scores.")
    min_score: float | None = Field(None, description="A re-scorer lists only the pairs that it scores above this.")
    centred: bool = Field(True, description="Whether a rating is predicted as a deviation from the mean.")


class FMSettings(Section):
    """Training of the ranking factorization machine."""

    factors: int = Field(32, ge=1, le=1024, description="Length of each feature's vector.")
    learning_rate: float = Field(0.15, gt=0, le=1000, description="Step size of row-wise Adagrad.")
    l2: float = Field(0.05, ge=0, le=1000, description="Weight decay on the rows that a batch touches.")
    batch: int = Field(4096, ge=1, description="Most pairs per step. A small log takes smaller steps.")
    negatives: int = Field(256, ge=2, description="Negatives that each pair is compared with, all from its own period.")
    id_dropout: float = Field(
        0.3, ge=0, le=1, description="Chance that a job is shown without its id, as a new one is."
    )
    max_epochs: int = Field(
        20, ge=1, description="Most passes over the pairs; the held-out slice usually stops sooner."
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="`auto` takes CUDA if it works and has 3 GB free."
    )


class LiveSettings(Section):
    """The ranker of [live lists](live.md), which learns by replaying the log."""

    enabled: bool = Field(True, description="Whether it is trained and scored. If not, live lists use a fixed formula.")
    requests: int = Field(8000, ge=1, description="Most requests that are replayed for training. This bounds the cost.")
    min_requests: int = Field(100, ge=1, description="With fewer to learn from, live lists use the fixed formula.")
    test_requests: int = Field(2000, ge=1, description="Most requests of the test fold that are scored.")
    negatives: int = Field(60, ge=1, description="Negatives sampled from each request's shortlist.")
    depth: int = Field(5, ge=1, le=12, description="Depth of each tree.")
    learning_rate: float = Field(0.1, gt=0, le=1, description="Shrinkage of each tree.")
    max_trees: int = Field(120, ge=1, description="Most trees; a small log gets fewer.")


class ClassifierSettings(Section):
    """The thesis experiment: the FM and XGBoost tell positive events from deletes."""

    enabled: bool = Field(False, description="Whether the experiment runs.")
    targets_only: bool = Field(True, description="Whether the table keeps only what the target files list.")
    min_target_rows: int = Field(2000, ge=0, description="If the targets have fewer events, the table has everyone's.")
    max_rows: int = Field(20_000, ge=10, description="A larger table is cut to this many events, user by user.")
    user_fields: list[str] | None = Field(None, description="By default the thesis's columns; in a plain export, all.")
    job_fields: list[str] | None = Field(None, description="The same for postings.")
    test_share: float = Field(0.2, gt=0, lt=1, description="Share of the rows that each split holds out.")
    factors: int = Field(6, ge=1, le=1024, description="Length of each feature's vector.")
    optimizer: Literal["adam", "adagrad"] = Field(
        "adam",
        description="The thesis's `adam` steps by batch. `adagrad` steps by row on the CPU, and learns far sooner.",
    )
    learning_rate: float = Field(0.01, gt=0, description="Step size. About 0.1 suits `adagrad`.")
    l2: float = Field(0.0, ge=0, description="With `adagrad`, weight decay on a row's features. Try 0.02.")
    epochs: int = Field(50, ge=1, description="Passes over the training rows.")
    batch: int = Field(1024, ge=1, description="Rows per step of `adam`.")
    initial_deviation: float = Field(0.01, gt=0, description="Standard deviation of the initial factors.")
    seed: int = Field(42, ge=0, lt=2**32, description="Seed of the experiment's random choices.")
    sweep: list[PositiveFloat] = Field([0.001, 0.01, 0.02, 0.03, 0.04, 0.05], description="Learning rates to compare.")
    sweep_epochs: int = Field(100, ge=1, description="Passes at each rate of the sweep.")
    trees: int = Field(100, ge=1, description="Boosting rounds of the XGBoost classifier.")


class EnsembleSettings(Section):
    """One ensemble. Its members are recommenders or other ensembles."""

    kind: EnsembleKind = Field(
        "linear", description="`linear`, `evaluation_score`, `weighted`, `switching`, `mixed` or `cascade`."
    )
    members: list[str] | None = Field(None, description="Names of the members. By default, every recommender in `use`.")
    weights: dict[str, NonNegativeFloat] = Field({}, description="Fixed weights of members; the others are fitted.")
    min_entries: int = Field(10, ge=1, description="`switching` takes the first member whose list is this long.")


class RankerSettings(Section):
    """Boosted trees that re-rank a shortlist from the recommenders' lists."""

    enabled: bool = Field(True, description="Whether the ranker is trained.")
    candidates: int = Field(
        200, ge=1, description="Entries of each shortlist, taken from the recommenders' lists in turn."
    )
    screened: int | None = Field(
        None, ge=1, description="To save time, a linear screen passes only this many of those to the trees."
    )
    negatives: int = Field(30, ge=1, description="Negatives sampled from each shortlist in training.")
    min_targets: int = Field(
        100, ge=2, description="No ranker is trained if fewer validation shortlists hold a positive."
    )
    depth: int = Field(4, ge=1, le=12, description="Depth of each tree.")
    learning_rate: float = Field(0.08, gt=0, le=1, description="Shrinkage of each tree.")
    max_trees: int = Field(200, ge=1, description="Most trees; cross-validation usually stops sooner.")

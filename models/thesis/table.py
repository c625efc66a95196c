"""The thesis's table: events merged in Dask with their users' and jobs' profiles, one-hot, with deletes as label 0."""

from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import scipy.sparse as sp

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import POSITIVE, Event
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, scaled
from jobrec.pipeline.settings.loading import suggest_choice
from jobrec.pipeline.settings.models import ClassifierSettings

_BOTH_SIDES = ["career_level", "discipline_id", "industry_id", "region"]
_EXPERIENCE = ["experience_n_entries_class", "experience_years_experience", "experience_years_in_current"]
THESIS_FIELDS = {
    "user": [*_BOTH_SIDES, "premium", *_EXPERIENCE, "edu_degree", "edu_fieldofstudies"],
    "job": [*_BOTH_SIDES, "is_paid", "employment"],
}
PARTITION_ROWS = 1_000_000


@dataclass(frozen=True)
class Labelled:
    """A row per event, in time order."""

    x: Sparse
    labels: Array
    users: Array
    profiles: dict[str, Sparse]  # Every "user" and every "job", in the columns of `x`.
    targets_only: bool

    def splits(self, test_share: float, seed: int) -> dict[str, tuple[Array, Array]]:
        """Training rows and test rows: at random as in the thesis, and with the latest events held out."""
        rows = len(self.labels)
        orders = {"random": np.random.default_rng(seed).permutation(rows), "time": np.arange(rows)}
        cut = round(rows * (1 - test_share))
        splits = {name: (order[:cut], order[cut:]) for name, order in orders.items()}
        for name, parts in splits.items():
            if any(len(np.unique(self.labels[part])) < 2 for part in parts):
                raise InputError(
                    f"The classifier's table has {rows} events, {(self.labels == 0).sum()} of them deletes: too few. "
                    f"In the {name} split, the training and test parts each need a positive event and a delete. "
                    "Set classifier.targets_only=false, raise classifier.max_rows, or use a longer log."
                )
        return splits


def labelled(dataset: Dataset, settings: ClassifierSettings, threads: int = 1) -> Labelled:
    events, targets_only = _events(dataset, settings, threads)
    users = _one_hot(dataset.features["users"], "user", settings.user_fields, dataset)
    jobs = _one_hot(dataset.features["items"], "job", settings.job_fields, dataset)
    width = users.shape[1] + jobs.shape[1]
    profiles = {
        "user": sp.hstack([users, Sparse((users.shape[0], jobs.shape[1]), dtype=np.float32)], format="csr"),
        "job": sp.hstack([Sparse((jobs.shape[0], users.shape[1]), dtype=np.float32), jobs], format="csr"),
    }
    rows = _lazy(events[list(profiles)].assign(row=np.arange(len(events))))
    merged = [rows.merge(_entries(profiles[side], events[side].unique(), side), on=side) for side in profiles]
    ones = dd.concat([side[["row", "feature"]] for side in merged]).compute(scheduler="threads", num_workers=threads)
    x = from_pairs(ones["row"].to_numpy(), ones["feature"].to_numpy(), (len(events), width))
    used = np.unique(x.indices)
    profiles = {side: matrix[:, used] for side, matrix in profiles.items()}
    return Labelled(x[:, used], events["label"].to_numpy(np.int8), events["user"].to_numpy(), profiles, targets_only)


def _events(dataset: Dataset, settings: ClassifierSettings, threads: int) -> tuple[pd.DataFrame, bool]:
    """The labelled events, and whether the target files limited them."""
    history = dataset.by_user
    users, entries = history.entries()
    kinds = history.kind[entries]
    if not (kinds == Event.delete).any():
        raise InputError(
            "The classifier learns to tell positive events from deletes, and this log has no deletes. "
            "Name the event that means a dismissal in jobrec.toml, or set classifier.enabled=false."
        )
    columns = {"time": history.time[entries], "user": users, "job": history.other[entries], "kind": kinds}
    lazy = _lazy(pd.DataFrame(columns))
    lazy = lazy[lazy["kind"].isin([int(kind) for kind in (*POSITIVE, Event.delete)])]
    targeted = lazy
    for side, targets in (("user", dataset.target_users), ("job", dataset.target_items)):
        if settings.targets_only and targets is not None:
            targeted = targeted.merge(pd.DataFrame({side: targets.astype(np.int32)}), on=side)
    events = targeted.compute(scheduler="threads", num_workers=threads)
    if len(events) < settings.min_target_rows:  # Most of 2017's target jobs are new, and have no events yet.
        targeted, events = lazy, lazy.compute(scheduler="threads", num_workers=threads)
    # Whole users are kept, since rows drawn singly from a large log would leave each user one event.
    turn = np.random.default_rng(settings.seed).permutation(dataset.by_job.width)[events["user"].to_numpy()]
    kept = np.lexsort([*(events[name].to_numpy() for name in ("kind", "job", "time")), turn])[: settings.max_rows]
    events = events.iloc[kept].sort_values(list(columns))
    return events.assign(label=events["kind"] != Event.delete), targeted is not lazy


def _one_hot(features: Features, side: str, fields: list[str] | None, dataset: Dataset) -> Sparse:
    """Each row's tokens in the chosen fields, then its id."""
    for name in fields or []:
        if name not in features.fields:
            raise InputError(
                f"Setting classifier.{side}_fields: no feature {name}.{suggest_choice(name, features.fields)}"
            )
    if fields is None and dataset.layout != "plain":
        fields = THESIS_FIELDS[side]
    ids = sp.eye_array(features.tokens.shape[0], dtype=np.float32, format="csr")
    return sp.hstack([scaled(features.tokens, columns=features.columns_of(fields)), ids], format="csr")


def _entries(profiles: Sparse, rows: Array, side: str) -> pd.DataFrame:
    """A line per feature, so that a list column merges like any other."""
    own = profiles[rows]
    return pd.DataFrame({side: rows[entry_rows(own)], "feature": own.indices})


def _lazy(frame: pd.DataFrame) -> dd.DataFrame:
    lazy: dd.DataFrame = dd.from_pandas(frame, npartitions=len(frame) // PARTITION_ROWS + 1)
    return lazy

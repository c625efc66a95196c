"""Faults known from other tools, followed through the ensembles, the ranker and the fallback."""

import shutil

import numpy as np
import pandas as pd
import pytest

from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import run, selection
from jobrec.tasks.steps.artifacts import Artifacts
from tests.tasks.helpers import read


def evaluated(folder, cutoff):
    """The test fold's lists of every model, and the exported ones, as one frame."""
    cutoffs = [(cutoff - pd.Timedelta(days=days)).isoformat() for days in (14, 7, 0)]
    settings = {"folds.cutoffs": cutoffs, "push.enabled": False, "ranker.min_targets": 10}
    for task in ("Evaluate", "Predict"):
        run(folder / "data", folder / "out", config="smoke", task=task, settings=settings)
    report = selection.pipeline(folder / "data", folder / "out", "smoke", settings).upstream["Report"]
    artifacts = Artifacts(report.context(folder))
    users, jobs = (own.ids.to_pandas() for own in artifacts.dataset.ids.values())
    eval_sets, tested = artifacts.eval_sets["jobs"], artifacts.load("Evaluate", "evaluation")["jobs"].lists
    frames = []
    for fold, models in (("test", tested), ("final", {"final": artifacts.load("Predict", "jobs").lists})):
        for model, lists in models.items():
            rows, ranks = np.nonzero(lists.best >= 0)
            pairs = {
                "user": users.to_numpy()[eval_sets[fold].queries[rows]],
                "job": jobs.to_numpy()[eval_sets[fold].pool[lists.best[rows, ranks]]],
            }
            frames.append(
                pd.DataFrame(pairs).assign(fold=fold, model=model, rank=ranks, score=lists.scores[rows, ranks])
            )
    return pd.concat(frames)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Wild salaries, users with no features, and a most popular job that closed the day before the test fold."""
    folder = tmp_path_factory.mktemp("awkward")
    generate(folder / "data", "plain", 0.001, seed=2)
    users, items, events = (
        read(folder / f"data/{name}.csv").astype(str) for name in ("users", "items", "interactions")
    )
    cutoff = pd.Timestamp(events.created_at.max()).floor("D") - pd.Timedelta(days=6)
    items.loc[::3, "salary"] = np.resize(["1e12", "inf", "", "-1e300", "52000"], len(items[::3]))
    users.iloc[::2, 1:] = ""
    posted, seen, closed = ((cutoff - pd.Timedelta(days=days)).isoformat() for days in (3, 2, 1))
    items.loc[len(items)] = {**items.iloc[0], "item_id": "hit", "created_at": posted, "closes_at": closed}
    fans = pd.DataFrame(
        {"user_id": users.user_id[:300], "item_id": "hit", "interaction_type": "click", "created_at": seen}
    )
    for name, table in (("users", users), ("items", items), ("interactions", pd.concat([events, fans]))):
        table.to_csv(folder / f"data/{name}.csv", index=False)
    return folder, cutoff, evaluated(folder, cutoff)


def test_wild_salaries_and_users_with_no_features_get_finite_scores(awkward):
    folder, _, listed = awkward
    assert {"fm", "stack", "ranker"} <= set(listed.model)
    assert np.isfinite(listed.score).all()
    assert len(listed[listed.fold == "final"]) == 30 * len(read(folder / "data/users.csv"))


def test_the_most_popular_job_is_in_no_list_once_it_has_closed(awkward):
    folder, _, listed = awkward
    assert read(folder / "data/interactions.csv").query("interaction_type == 'click'").item_id.mode()[0] == "hit"
    assert "hit" not in set(listed.job)


def test_edits_after_the_cutoff_change_no_list_of_that_fold_not_even_the_rankers(awkward, tmp_path):
    folder, cutoff, before = awkward
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    events = read(tmp_path / "data/interactions.csv")
    later = events.created_at >= cutoff.isoformat()
    events.loc[later, "user_id"] = np.random.default_rng(0).permutation(events.user_id[later].to_numpy())
    events.to_csv(tmp_path / "data/interactions.csv", index=False)
    before, after = (listed[listed.fold == "test"] for listed in (before, evaluated(tmp_path, cutoff)))
    common = set(before.user) & set(after.user)
    assert 20 < len(common) < before.user.nunique()
    pd.testing.assert_frame_equal(*(each[each.user.isin(common)].reset_index(drop=True) for each in (before, after)))

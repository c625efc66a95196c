"""Lift must come from the data: destroy the signal, and it has to go.

The ranker forecasts popularity better than `popular` does, and no shuffle of users or features takes that away. So the
popularity that it must beat here is its own: what its lists earn when they are handed to the wrong targets.
"""

import shutil

import numpy as np
import pandas as pd
import pytest

from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.numeric import store
from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import run
from tests.tasks.helpers import name_postings_without_events

pytestmark = pytest.mark.signals
QUICK = {"folds.max_tune": 4, "ranker.max_trees": 40, "use": ["popular", "past_interactions", "concept_items", "fm"]}


def lift(data, direction):
    settings = QUICK | {f"{'push' if direction == 'jobs' else 'jobs'}.enabled": False, "push.per_job": 10}
    cache = run(data, data.with_name(f"{data.name}-{direction}"), settings=settings, task="Evaluate").out / "cache"
    lists = store.load(next(cache.glob("Evaluate-*/")) / "evaluation")[direction].lists["ranker"].best
    truth = store.load(next(cache.glob("Split-*/")) / "eval_sets")[direction]["test"].ground_truth
    own, *swapped = (
        metrics.ndcg(metrics.listed_hits(np.roll(lists, shift, axis=0), truth), metrics.relevant_counts(truth))
        for shift in range(30)
    )
    return own.mean() / np.mean(swapped)


def shuffled(data, folder, name, keep_together):
    """A copy in which some columns of one file have moved to other rows."""
    shutil.copytree(data, folder)
    table = pd.read_csv(folder / name, dtype=str, keep_default_na=False)
    moved = [column for column in table if column not in keep_together]
    table[moved] = table[moved].to_numpy()[np.random.default_rng(0).permutation(len(table))]
    table.to_csv(folder / name, index=False)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signal")
    generate(folder, "plain", 0.003, seed=2)
    return folder


def test_shuffling_who_did_what_removes_the_lift_over_popularity(data, tmp_path):
    noise = shuffled(data, tmp_path / "noise", "interactions.csv", ["item_id", "interaction_type", "created_at"])
    assert lift(noise, "jobs") < 1.25 < 3 < lift(data, "jobs")


def test_shuffling_features_removes_the_lift_on_new_jobs(data, tmp_path):
    data = shutil.copytree(data, tmp_path / "data")
    name_postings_without_events(data)
    noise = shuffled(data, tmp_path / "noise", "items.csv", ["item_id", "created_at", "closes_at"])
    assert lift(noise, "push") < 1.25 < 3 < lift(data, "push")

"""The shared run again, with each kind of model exported. Only the last tasks are redone."""

import shutil
from functools import cache

import pytest

from jobrec.models import load
from jobrec.tasks import run

POOR = [f'ensembles.{name}.members=["newest"]' for name in ("linear", "evaluation_score", "cf", "cb", "cf_cb")]
NESTED = ['ensembles.stack.members=["inner", "fm"]', 'ensembles.inner.members=["popular", "item_knn"]']
EXPORTED = {
    "ranker": [*POOR, 'ensembles.stack.members=["newest"]', "ranker.min_targets=2"],
    "stack": [*POOR, *NESTED, "ensembles.inner.kind=weighted", "ranker.min_targets=1000000"],
    "mixed": [*POOR, *NESTED, "ensembles.stack.kind=mixed", "ranker.min_targets=1000000"],
}


@pytest.fixture(scope="session")
def exported(first_run, tmp_path_factory):
    """For a kind of model, a folder of its outputs alone: the exports and the cache are gone."""

    @cache
    def outputs(kind):
        folder = tmp_path_factory.mktemp(kind)
        shutil.copytree(first_run, folder / "run", symlinks=True)
        run(folder / "run/data", folder / "run/out", config="smoke", settings=EXPORTED[kind])
        shutil.copytree(folder / "run/out/current", folder / "outputs")
        shutil.rmtree(folder / "run")
        return folder / "outputs"

    return outputs


@pytest.fixture(scope="session")
def model(exported):
    return load(exported("ranker") / "model")

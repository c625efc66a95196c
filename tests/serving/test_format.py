"""What the model format promises: plain data, checked on loading, with the weights apart from users' data."""

import re
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jobrec.models import load
from jobrec.models.serving.formats.folder import PARTS, read_folder, write_folder
from jobrec.pipeline.errors import ModelError, NotListedError, UnknownIdError
from jobrec.pipeline.names import DIRECTIONS
from jobrec.tasks import run
from tests.serving.test_model import same
from tests.tasks.boards import tables


@pytest.fixture
def edited(exported, tmp_path):
    """Loads the model after a change to its parts, with checksums that fit."""

    def edit(change, kind="ranker"):
        parts = read_folder(exported(kind) / "model")
        change(parts)
        write_folder(tmp_path / "model", parts, {})
        return load(tmp_path / "model")

    return edit


def at(parts, path):
    return reduce(lambda tree, key: tree[int(key) if isinstance(tree, list) else key], path.split("."), parts)


def leaves(tree, path=""):
    if isinstance(tree, dict | list):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(child, f"{path}.{key}".lstrip("."))
    else:
        yield path, tree


def test_it_names_no_class_or_module(exported):
    for name in PARTS:
        assert not re.search(r'"class"|jobrec\.', (exported("ranker") / f"model/{name}.json").read_text())


def test_the_docs_name_every_key(exported):
    parts, page = (
        read_folder(exported("ranker") / "model"),
        (Path(__file__).parents[2] / "docs/model-format.md").read_text(),
    )
    keyed = [*parts.values(), *(at(parts, path) for path in ("setup.rules", "setup.fields.items.0", "users.events"))]
    keyed += [
        at(parts, path)
        for path in ("weights.recommenders.fm", "weights.lists.jobs", "weights.lists.jobs.ranker", "pools.jobs")
    ]
    assert [key for table in keyed for key in table if f"`{key}`" not in page] == []


def test_the_setup_the_weights_and_the_jobs_hold_nothing_by_user(exported, model):
    parts, users = read_folder(exported("ranker") / "model"), model.catalogue.fold.users
    assert len(users) != len(model.catalogue.fold.jobs)
    by_user = [path for path, value in leaves(parts) if len(users) in getattr(value, "shape", ())]
    assert {path.split(".")[0] for path in by_user} == {"users", "pools"}
    assert (
        "user_ids" in parts["users"]["states"]["fm"]
        and "user_ids" not in parts["weights"]["recommenders"]["fm"]["state"]
    )


def test_the_order_of_the_rankers_features_and_of_the_fms_vectors_does_not_matter(edited, model):
    def shuffle(parts):
        ranker = parts["weights"]["lists"]["jobs"]["ranker"]
        ranker["features"] = [*reversed(ranker["features"]), "pair retired_and_unused"]
        ranker["splits"] = len(ranker["features"]) - 2 - ranker["splits"]
        for name, unused in (("scales", 1), ("centres", 0), ("weights", 0)):
            ranker[name] = np.append(ranker[name][::-1], np.float32(unused))
        table = parts["users"]["states"]["fm"]["user_ids"]
        table |= {name: values[::-1] for name, values in table.items()}

    users = model.catalogue.fold.users.ids.ids[:30].to_pylist()
    same(edited(shuffle).jobs_for(users), model.jobs_for(users))


@pytest.mark.parametrize(
    "path",
    [
        "users.events.others", "users.events.ends", "users.events.types", "users.events_by_job.others",
        "users.impressions.starts", "users.pair_rows", "items.token_fields", "items.token_terms", "pools.push.rows",
        "weights.lists.jobs.ranker.splits", "items.tokens", "pools.jobs.vectors.item_knn",
        "users.states.user_knn.vectors",
    ],
)  # fmt: skip
@pytest.mark.parametrize("value", [-1, "too large"])
def test_an_index_out_of_range_is_refused_by_name(edited, path, value):
    def spoil(parts):
        indices = getattr(at(parts, path), "indices", at(parts, path))
        indices.ravel()[0] = np.iinfo(indices.dtype).max if value == "too large" else value

    with pytest.raises(ModelError, match=rf"damaged \({re.escape(path)} has an index out of range"):
        edited(spoil)


@pytest.mark.parametrize(
    ("path", "change", "cause"),
    [
        ("items.opens", lambda old: old[:-1], "items.opens has the shape"),
        ("items.ids", lambda old: old[:-1], "has the shape"),
        ("users.events.times", lambda old: old.astype(np.int32), "holds int32, not int64"),
        ("setup.clock", lambda old: "sundial", "setup.clock: Input should be"),
        ("setup.rules", lambda old: {}, "setup.rules lacks matches"),
        ("pools.jobs.vectors.fm", lambda old: old[:, 1:], "columns"),
        ("users.states.user_knn.vectors", lambda old: old[:-1], "columns|filter"),
        ("weights.recommenders.fm.kind", lambda old: "oracle", "'oracle', which this jobrec lacks"),
        ("weights.lists.jobs.ranker.features", lambda old: ["unheard of"] * len(old), "needs the feature 'unheard of'"),
        ("weights.lists.push.ranker.values", lambda old: old[:, :4], "values has the shape"),
    ],
)
def test_parts_that_do_not_fit_are_refused_on_loading(edited, path, change, cause):
    def spoil(parts):
        parent, _, key = path.rpartition(".")
        at(parts, parent)[key] = change(at(parts, path))

    with pytest.raises(ModelError, match=cause):
        edited(spoil)


def test_an_ensemble_with_too_few_weights_is_refused(edited):
    def spoil(parts):
        parts["weights"]["lists"]["jobs"]["ensembles"][0]["weights"] = np.ones(1)

    with pytest.raises(ModelError, match="weights has the shape"):
        edited(spoil, "stack")


def test_errors_tell_an_unknown_id_from_an_entry_that_is_not_listed(model):
    with pytest.raises(UnknownIdError):
        model.jobs_for("nobody")
    closed = np.flatnonzero(~model.catalogue.availability.is_open(model.catalogue.now()))[0]
    with pytest.raises(NotListedError):
        model.explain_job(pd.DataFrame({"user_id": ["new"]}), model.catalogue.fold.jobs.ids.ids[closed].as_py())


@pytest.mark.parametrize("skipped", DIRECTIONS)
def test_the_direction_that_a_run_did_not_make_is_saved_in_a_form_that_loads(tmp_path, skipped):
    """`newest` gives float64 vectors, and in this direction no Recommend task has narrowed them."""
    settings = {"use": ["newest"], "ranker.enabled": False, f"{skipped}.enabled": False}
    model = load(run(tables(), tmp_path, settings=settings).out / "model")
    assert model.jobs_for("seeker0").item_id[0] == "j79"
    assert len(model.candidates_for("j79")) == 60

"""A saved model without some users, in every stored format."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jobrec.models import load
from jobrec.models.serving.formats.erasure import write_without
from jobrec.models.serving.formats.folder import read_folder, write_folder
from jobrec.pipeline.numeric.sparse import column_counts
from jobrec.tasks import forget
from tests.erasure.traces import ID
from tests.serving.stored import STORED


def without(source, ids, target):
    parts = read_folder(source, mapped=True)
    write_without(parts, np.isin(parts["users"]["ids"].to_pylist(), ids), source, target)
    return target


def events_by_id(model):
    fold = model.catalogue.fold
    found = {}
    for name, history, own, other in (
        ("events", fold.users.events, fold.users, fold.jobs),
        ("impressions", fold.users.impressions, fold.users, fold.jobs),
        ("by job", fold.jobs.events, fold.jobs, fold.users),
    ):
        rows, entries = history.entries()
        ids = own.ids.ids.take(rows).to_pylist(), other.ids.ids.take(history.other[entries]).to_pylist()
        users, jobs = ids[::-1] if name == "by job" else ids
        found[name] = list(zip(users, jobs, history.kind[entries], history.time[entries], strict=True))
    return found


@pytest.mark.parametrize("archive", sorted(path.name for path in STORED.glob("*.tar.xz")))
def test_every_format_loses_their_rows_and_keeps_the_others(archive, tmp_path):
    shutil.unpack_archive(STORED / archive, tmp_path, filter="data")
    before = load(tmp_path / "model")
    users = before.catalogue.fold.users
    gone = users.ids.ids.take([0, int(users.events.sizes.argmax()), len(users) - 1]).to_pylist()
    after = load(without(tmp_path / "model", gone, tmp_path / "clean"))

    assert after.catalogue.fold.users.ids.ids.to_pylist() == [
        own for own in users.ids.ids.to_pylist() if own not in gone
    ]
    assert events_by_id(after) == {
        name: [own for own in events if own[0] not in gone] for name, events in events_by_id(before).items()
    }
    assert (after.now, after.catalogue.clock) == (before.now, before.catalogue.clock)
    others = after.catalogue.fold.users.ids.ids.to_pylist()[::20]
    was, now = (set(map(tuple, own.jobs_for(others, count=5).values[:, :2])) for own in (before, after))
    assert len(was & now) > 0.8 * len(was)  # They were someone's neighbours, and counted in the jobs' popularity.
    job = next(iter(now))[1]
    assert set(gone).isdisjoint(after.candidates_for(job).user_id) and len(after.live().jobs_for(others[0])) == 10


def test_the_other_users_vectors_are_theirs_still(marked, tmp_path):
    _, out = marked
    before = load(out / "model")._saved
    after = load(without(out / "model", [ID], tmp_path / "clean"))._saved
    kept = np.array(before.catalogue.fold.users.ids.ids.to_pylist()) != ID
    assert len(before.recommenders) > 2
    for name, own in after.recommenders.items():
        was, now = (each.rows(each.fold.users) for each in (before.recommenders[name], own))
        if name == "user_knn":
            assert (own.state["vectors"] != before.recommenders[name].state["vectors"][kept]).nnz == 0
            was, now = (each.rows(each.fold.jobs) for each in (before.recommenders[name], own))
            assert (was[:, kept] != now).nnz == 0
        else:
            assert abs(was[kept] - now).max() == 0, name


def test_a_word_goes_with_the_last_person_who_has_it(marked, tmp_path):
    _, out = marked
    nurses = [f"seeker{n}" for n in range(1, 60, 4)]

    def names(folder):
        parts = read_folder(folder)
        tables = parts["users"]["token_names"], parts["weights"]["recommenders"]["fm"]["state"]["user_tokens"]["names"]
        return ["skills=nurse" in own.to_pylist() for own in tables], parts

    assert names(without(out / "model", nurses[1:], tmp_path / "one"))[0] == [True, True]
    found, parts = names(without(tmp_path / "one", nurses[:1], tmp_path / "none"))
    assert found == [False, False] and "terms=nurse" in parts["users"]["terms"].to_pylist()  # Postings have it.
    unnamed = [name.startswith("=") for name in parts["users"]["token_names"].to_pylist()]
    assert unnamed == list(column_counts(parts["users"]["tokens"]) == 0)
    live = load(tmp_path / "none").live()
    live.add_users(pd.DataFrame({"user_id": ["new"], "skills": ["Nurse"]}))
    assert len(live.jobs_for("new")) == 10


def test_their_embeddings_and_rare_keywords_leave_the_model_and_the_cache(marked, tmp_path):
    _, out = marked
    model = (out / "model").resolve()
    parts = read_folder(model)
    ids = parts["users"]["ids"].to_pylist()
    table = np.array([[0, 0], [0.6, 0.8], [0.8, 0.6], [1, 0]], np.float16)
    codes = np.array([1 if name == ID else 2 + row % 2 for row, name in enumerate(ids)], np.int32)
    parts["users"]["embeddings"] = {"about": {"space": "text model", "weight": 1.0, "codes": codes, "table": table}}
    words, weights = pa.array(["and", "glassblowing", "rare", "welder"]), np.array([0.1, 1, 3, 3, 3.5], np.float32)
    parts["users"]["keywords"] = {"skills": {"words": words, "weights": weights}}
    shutil.rmtree(model)
    write_folder(model, parts, {})
    with closing(sqlite3.connect(out / "cache/embeddings.sqlite")) as cache, cache:
        cache.execute("create table vectors (key blob primary key, vector blob)")
        cache.executemany("insert into vectors values (?, ?)", [(f"text {n}", table[n].tobytes()) for n in (1, 2, 3)])

    forget(ID, out)

    users, stored = read_folder(model)["users"], (out / "cache/embeddings.sqlite").read_bytes()
    own = users["embeddings"]["about"]
    assert len(own["table"]) == 3 and (own["table"][own["codes"]] == table[codes[codes != 1]]).all()
    assert [f"text {n}".encode() in stored for n in (1, 2, 3)] == [False, True, True]
    assert users["keywords"]["skills"]["words"].to_pylist() == ["and", "welder"]
    assert users["keywords"]["skills"]["weights"].tolist() == weights[[0, 3, 4]].tolist()

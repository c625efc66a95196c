import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.models import load
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.explain import kernels
from jobrec.models.explain.clauses import largest_terms
from jobrec.pipeline.data.history import EventArrays
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import csr_arrays
from tests.tasks.helpers import read

EVENTS = {"viewed": "click", "saved": "bookmark", "applied to": "apply", "were shown": "impression"}
EVENTS["were approached for"] = "recruiter"
VERB = f"(?:you|they) ({'|'.join(EVENTS)})"


@pytest.mark.parametrize("kind", ["ranker", "stack"])
@pytest.mark.parametrize("stem", ["recommendations", "candidates"])
def test_what_a_reason_says_is_true_of_the_exports(first_run, exported, kind, stem):
    users, items, events = (read(first_run / "data" / f"{name}.csv") for name in ("users", "items", "interactions"))
    users, items = users.set_index("user_id").to_dict("index"), items.set_index("item_id").to_dict("index")
    past = events.groupby(["user_id", "interaction_type"]).item_id.agg(set).to_dict()
    checked = 0
    for row in read(exported(kind) / f"{stem}.csv").itertuples():
        user, job, earlier = users[row.user_id], items[row.item_id], []
        for clause in row.reason.split("; "):
            if found := re.fullmatch(f"like (.+), which {VERB}", clause):
                earlier = [items[j] for j in past[row.user_id, EVENTS[found[2]]] if items[j]["title"] == found[1]]
                assert earlier
            elif found := re.fullmatch(f"{VERB} it before", clause):
                assert row.item_id in past[row.user_id, EVENTS[found[1]]]
            elif found := re.fullmatch(f"same (city|company) as a job {VERB}", clause):
                others = past[row.user_id, EVENTS[found[2]]] - {row.item_id}
                assert job[found[1]] in {items[other][found[1]] for other in others}
            elif found := re.fullmatch("same (city|company)", clause):
                assert job[found[1]] in {other[found[1]] for other in earlier}
            elif found := re.fullmatch("same (city|country) as (your|their) profile", clause):
                assert user[found[1]] == job[found[1]]
            elif found := re.fullmatch("(your|their) profile mentions '(.+)'", clause):
                assert found[2] in f"{user['roles']} {user['skills']}".lower()
                assert found[2] in f"{job['title']} {job['skills']}".lower()
            elif found := re.fullmatch("people like (you|them) go for '(.+)'", clause):
                assert found[2] in f"{job['title']} {job['skills']}".lower()
            checked += bool(found)
    assert checked > 500


@pytest.mark.parametrize("kind", ["ranker", "stack", "mixed"])
def test_the_parts_sum_to_the_score_and_the_strongest_clause_opens_the_reason(exported, kind):
    model, batch = load(exported(kind) / "model"), pd.read_parquet(exported(kind) / "recommendations.parquet")[:3000]
    explained = model.explain_job(batch.user_id.unique()).groupby(["user_id", "rank"], sort=False)
    np.testing.assert_allclose(explained.contribution.sum(), batch.score, atol=1e-4)
    strongest = explained.reason.first().to_numpy()
    reasons = batch.reason.str.replace(r"^from \w+: ", "", regex=True)
    assert (strongest != "").mean() > 0.5
    assert all(reason.startswith(clause) for reason, clause in zip(reasons, strongest, strict=True))


def test_a_mixed_list_names_each_entrys_source(exported):
    listed = read(exported("mixed") / "recommendations.csv")
    turn = (1 / listed.score).round().astype(int)
    assert listed.reason.str.extract(r"^from (\w+): ")[0].tolist() == np.where(turn % 2, "inner", "fm").tolist()


def test_explain_says_why_a_job_is_absent(model, first_run):
    items, events = (read(first_run / "data" / f"{name}.csv") for name in ("items", "interactions"))
    still_open = items.item_id[items.closes_at > (model.as_of + pd.Timedelta(days=1)).isoformat()]
    applied = events[(events.interaction_type == "apply") & events.item_id.isin(still_open)].iloc[0]
    with pytest.raises(InputError, match="ruled out"):
        model.explain_job(applied.user_id, applied.item_id)
    closed = items.item_id[(items.closes_at != "") & (items.closes_at < str(model.as_of.date()))].iloc[0]
    with pytest.raises(InputError, match="closed"):
        model.explain_job(applied.user_id, closed)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_largest_term_equals_a_plain_reference(seed):
    random = np.random.default_rng(seed)
    left, right = ((random.normal(size=(5, 9)) * (random.random((5, 9)) < 0.5)).astype(np.float32) for _ in "lr")
    rows, columns = np.indices((5, 5), np.int32).reshape(2, -1)
    terms = left[rows] * right[columns]
    found = largest_terms(DotScorer.dot(Sparse(left), Sparse(right)), rows, columns)
    np.testing.assert_array_equal(found, np.where(terms.max(axis=1) > 0, terms.argmax(axis=1), -1))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_closest_past_job_equals_a_plain_reference(seed):
    random, field_of = np.random.default_rng(seed), np.array([0, 0, 0, 1, 1], np.int32)
    tokens, idf = (random.random((6, 5)) < 0.5).astype(np.float32), random.integers(3, size=5).astype(np.float32)
    other, kind = random.integers(6, size=8, dtype=np.int32), random.integers(1, 6, 8, np.int8)
    jobs, fields = np.indices((6, 2), np.int32).reshape(2, -1)
    matrix, history = (
        csr_arrays(Sparse(tokens)),
        EventArrays(np.array([0]), np.array([8]), other, kind, np.arange(8), 8),
    )
    about, pairs = kernels.JobTokens(field_of, field_of, idf), kernels.FieldPairs(0 * jobs, jobs, jobs, fields)
    found = kernels.closest_event(history, matrix, matrix, about, pairs, scratch(5))
    for job, field, event in zip(jobs, fields, found, strict=True):
        shared = tokens[other] @ (tokens[job] * idf * (field_of == field)) * (kind != Event.delete) * (other != job)
        assert event == (np.flatnonzero(shared == shared.max())[-1] if shared.any() else -1)
    assert not scratch(5).any()


def test_nobody_is_like_a_user_of_whom_nothing_is_known(model):
    blank = model.explain_job(pd.DataFrame({"user_id": ["new"]}))
    assert (blank.query("part == 'fm'").contribution > 0).any()
    assert not blank.reason.str.contains("like you").any()


def test_words_that_mean_nothing_alone_are_not_quoted(model):
    tokens = {"welder": 0, "and": 0, "s": 0, "2": 0, "it": 0, "r": 1, "leeds": 2}
    kinds, field_of = ["text", "list", "category"], np.array([*tokens.values()])
    words = replace(model._words, texts=pa.array(["", *tokens]), kinds=kinds, field_of=field_of)
    quotable = words.are_quotable(np.arange(-1, len(tokens)))
    assert np.array(["none", *tokens])[quotable].tolist() == ["welder", "it", "r"]

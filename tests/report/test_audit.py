import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.models import load
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.profiles import stripped
from jobrec.pipeline.report.groups import by_value, can_show, merged
from jobrec.pipeline.settings.loading import combine, preset
from jobrec.tasks import run
from jobrec.tasks.service.privacy import without_private
from tests.tasks.boards import QUICK, export, tables
from tests.tasks.helpers import read
from tests.tasks.test_leaks import files_with


def labelled(name, values):
    labels, of_row = by_value(name, pa.array([None if value is None else str(value) for value in values], pa.string()))
    return [labels[group] for group in of_row]


def test_numbers_and_dates_are_banded_and_no_label_is_an_extreme():
    ages = labelled("age", [*range(20, 70), 104, None, "n/a"])
    assert [*dict.fromkeys(ages)] == [
        *("under 30", "30 to under 40", "40 to under 50", "50 to under 60", "60 or more", "(unknown)")
    ]
    assert ages[9:11] == ["under 30", "30 to under 40"]
    assert labelled("born", [f"03/04/{year}" for year in range(1950, 2001)])[15] == "1960 to under 1970"
    assert labelled("pay", [f"{pay},50" for pay in range(30_123, 80_000, 997)])[0] == "under 40000"


def test_levels_codes_and_words_are_not_banded():
    assert labelled("level", [1, 2, 2]) == ["1", "2", "2"]
    assert labelled("zip", range(10_000, 10_020))[3] == "10003"
    assert labelled("gender", ["Female", "female", "unknown"]) == ["Female", "Female", "(unknown)"]


def test_a_lone_small_group_takes_another_with_it():
    groups = by_value("gender", pa.array(["f"] * 30 + ["m"] * 25 + ["x"]))
    labels, of_row = merged(groups, np.arange(56), 20)
    assert labels == ["f", "(others)"] and np.bincount(of_row).tolist() == [30, 26]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=8))
def test_neither_a_shown_group_nor_the_rest_is_small(sizes):
    sizes = np.array(sizes)
    shown = can_show(sizes, 20, most=4)
    assert (sizes[shown] >= 20).all() and shown.sum() <= 4
    assert not shown.any() or not 0 < sizes[~shown].sum() < 20


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"audit": {"users": ["gendr"]}}, "audit.users lists 'gendr'.*Did you mean 'gender'"),
        ({"audit": {"users": ["user_id"]}}, "no such column to audit"),
        ({"audit": {"users": ["Gender"]}, "features": {"users": {"gender": "category"}}}, "makes it a feature"),
        ({"audit": {"users": ["gender"]}, "rules": {"match": {"gender": {}}}}, "a rule reads it"),
    ],
)
def test_a_typo_or_a_column_in_use_is_refused(chosen, message):
    with pytest.raises(InputError, match=message):
        stripped(
            pa.table({"id": ["1"], "gender": ["f"]}), "users", "plain", combine([preset("default"), chosen]), False
        )


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    frames = tables()
    users, items = frames["users"], frames["items"]
    users = users.assign(Cohort=["qqrare", *["qqfirst"] * 29, *["qqsecond"] * 18, *["qqthird"] * 12])
    users = users.assign(income=7_700_000 + 13 * np.arange(len(users)))
    items = items.assign(plan=np.where(np.arange(len(items)) % 3, "qqfree", "qqpaid"))
    # The audit must follow ids and not positions, and take the last of a user's rows.
    users = pd.concat([users[:5].assign(Cohort="qqold"), users[::-1]])
    data = export(tmp_path_factory.mktemp("audit") / "data", frames | {"users": users, "items": items})
    chosen = {"audit.users": ["cohort", "income"], "audit.items": ["plan"], "audit.min_group": 10}
    return users[5:], items, run(data, data.parent / "out", settings=QUICK | chosen)


def test_the_audit_equals_a_count_from_the_outputs(audited):
    users, items, result = audited
    users = users.assign(group=users.Cohort.replace(["qqrare", "qqthird"], "(others)"))
    for direction, stem, side, column in (
        ("push", "candidates", users, "users.cohort"),
        ("jobs", "recommendations", users, "users.cohort"),
        ("jobs", "recommendations", items.assign(group=items.plan), "items.plan"),
    ):
        top, groups = read(result.out / f"{stem}.csv").query("rank <= 10"), result.metrics["audit"][direction][column]
        shares = top.merge(side).group.value_counts(normalize=True).to_dict()
        assert {own["group"]: own["places_top_10"] for own in groups} == pytest.approx(shares)
    groups, whole = result.metrics["audit"]["jobs"]["users.cohort"], result.metrics["jobs"]
    assert {own["group"]: own["size"] for own in groups} == users.group.value_counts().to_dict()
    assert sum(own["acted"] for own in groups) == whole["final"]["acted"]
    for model in ("final", "popular"):
        assert sum(own["acted_in_top_10"][model] for own in groups) == whole[model]["acted_in_top_10"]


def test_only_the_names_of_large_groups_reach_any_file(audited):
    out = audited[2].out
    for text in ("qqrare", "qqold", "qqthird", "7700013"):
        assert files_with(out, text) == []
    for text in ("qqfirst", "qqpaid"):
        names = {re.sub(".*/", "", name) for name in files_with(out, text)}
        assert names == {"audits.json", "metrics.json", "report.html"}


def test_the_live_model_and_the_journal_drop_an_audited_column(audited):
    model = load(audited[2].out / "model")
    live, posting = model.live(), {"item_id": "new", "title": "Cook", "plan": "qqpaid"}
    live.add_postings(pd.DataFrame([posting]))
    with pytest.raises(InputError, match="audit"):
        live.jobs_for("seeker1", where={"plan": "qqpaid"})
    assert without_private([posting], "items", model.catalogue) == [posting | {"plan": None}]

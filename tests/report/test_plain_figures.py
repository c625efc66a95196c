import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import binomtest

from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.evaluation import metrics, top_ten
from jobrec.pipeline.names import Event
from jobrec.pipeline.report import makeup
from jobrec.pipeline.report.census import Census
from jobrec.pipeline.report.hit_rates import hit_rates, proportion, verdict
from jobrec.pipeline.report.render import render
from jobrec.pipeline.rules.availability import Availability
from jobrec.tasks import selection
from jobrec.tasks.steps.artifacts import Artifacts
from tests.report.test_render import facts, outcome
from tests.tasks.helpers import read


def opening(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2].partition("<nav>")[0]).split())


def test_a_user_counts_once_and_only_for_the_action_itself():
    # User 0 clicked two listed jobs and applied to the eleventh; 1 applied to a listed one; 2 only dismissed one.
    kinds = np.array([Event.click, Event.click, Event.apply, Event.apply, Event.delete])
    truth = metrics.outcomes(np.array([0, 0, 0, 1, 2]), np.array([0, 9, 10, 3, 0]), kinds, (3, 12))
    assert top_ten.counts(np.tile(np.arange(12), (3, 1)), truth) == {
        **{"clicked": 1, "clicked_in_top_10": 1, "applied": 2, "applied_in_top_10": 1},
        **{"acted": 2, "acted_in_top_10": 2},
    }


@pytest.mark.parametrize(("count", "size"), [(0, 12), (3, 12), (12, 12), (410, 1000)])
def test_the_interval_is_the_exact_one(count, size):
    found = proportion(count, size)
    assert (found.low, found.high) == pytest.approx(tuple(binomtest(count, size).proportion_ci()))


@pytest.mark.parametrize(
    ("wins", "losses", "said"), [(6, 0, "better"), (5, 0, "unclear"), (20, 10, "unclear"), (3, 15, "worse")]
)
def test_only_the_users_on_whom_two_lists_differ_decide(wins, losses, said):
    ours, theirs = np.repeat([[True, False, True], [False, True, True]], [wins, losses, 500], axis=1)
    assert verdict(ours, theirs) == said


def page_for(kinds, models, direction="jobs"):
    """Each of the targets acts on entry 0. It is listed for three in four by `final`, and for so many by the others."""
    size = len(kinds)
    truth = metrics.outcomes(np.arange(size), np.zeros(size, int), np.array(kinds), (size, 2))
    lists = {name: (np.arange(size)[:, None] >= n).astype(int) for name, n in {"final": size * 0.75, **models}.items()}
    return opening(render(facts(replace(outcome(size), direction=direction, hit_rates=hit_rates(lists, truth, {})))))


def test_the_page_opens_with_the_top_ten_and_the_points_follow():
    page = page_for([Event.click] * 36 + [Event.apply] * 4, {"popular": 9, "nearby": 29})
    parts = [
        "83% of the 36 users who clicked had a job that they clicked in their top ten.",
        "These lists 30 83% 67\u201394% Popular jobs 9 25% 12\u201342% Popular jobs near them 29 81%",
        "Clearly better than popular jobs. No clear difference from popular jobs near them.",
        "Of the users who applied, 0 of 4 had a job that they applied to in their top ten. That is too few",
        "Challenge points",
    ]
    assert re.search(".*".join(map(re.escape, parts)), page)


def test_a_log_without_applications_or_places_and_the_other_direction():
    page = page_for([Event.bookmark] * 20, {"popular": 20}, "push")
    assert "75% of the 20 jobs that someone acted on had such a user in their top ten." in page
    assert "The test has no applications." in page and "near" not in page


@pytest.fixture(scope="module")
def figures(first_run):
    return json.loads((first_run / "out/metrics.json").read_text())["jobs"]


def test_the_top_ten_figures_equal_a_count_from_the_exports(first_run, figures):
    task = selection.pipeline(first_run / "data", first_run / "out", "smoke", {}).upstream["Report"]
    artifacts = Artifacts(task.context(first_run))
    users, jobs = (ids.to_pylist() for ids in artifacts.eval_sets["jobs"]["test"].ids(artifacts.dataset, "jobs"))
    events, tops = read(first_run / "data/interactions.csv"), artifacts.load("Evaluate", "evaluation")["jobs"].tops
    is_later = pd.to_datetime(events.created_at) >= pd.Timestamp(artifacts.timeline.cutoffs["test"], unit="s")
    done = events[~is_later & events.interaction_type.isin(["apply", "delete"])]
    events = events[is_later & events.item_id.isin(jobs)]
    events = events[~(events.user_id + " " + events.item_id).isin(done.user_id + " " + done.item_id)]
    assert all((top >= 0).all() for top in tops.values())  # Every model is compared on a full ten.
    for model in ("final", "popular", "item_knn"):
        listed = pd.DataFrame({"user_id": np.repeat(users, 10), "item_id": np.take(jobs, tops[model].ravel())})
        for action, kind in (("clicked", "click"), ("applied", "apply")):
            own = events[events.interaction_type == kind]
            assert figures[model][action] == own.user_id.nunique() > 0
            assert figures[model][f"{action}_in_top_10"] == own.merge(listed).user_id.nunique()


def test_shares_and_variety_equal_a_count_from_the_outputs(first_run, figures):
    items, listed = read(first_run / "data/items.csv"), read(first_run / "out/recommendations.csv")
    now = pd.Timestamp(json.loads((first_run / "out/summary.json").read_text())["as_of"]).tz_localize(None)
    posted, closes = (pd.to_datetime(items[name].replace("", None)) for name in ("created_at", "closes_at"))
    jobs = items.assign(new_postings=posted > now - pd.Timedelta(days=7))[~(closes < now) & ~(posted > now)]
    jobs = jobs.assign(small_employers=jobs.groupby("company").item_id.transform("size") <= 5)
    listed = listed.merge(jobs)
    top = listed[listed["rank"] <= 10]
    expected = {"coverage_top_10": top.item_id.nunique() / len(jobs)}
    for name in ("new_postings", "small_employers"):
        expected |= {
            f"{name}_eligible": jobs[name].mean(),
            f"{name}_top_10": top[name].mean(),
            name: listed[name].mean(),
        }
    for name, column in (("employers", "company"), ("titles", "title"), ("cities", "city")):
        expected[f"{name}_per_top_10"] = top.groupby("user_id")[column].nunique().mean()
    expected["crowded_top_10"] = (top.groupby(["user_id", "company"]).size().groupby("user_id").max() >= 5).mean()
    published = {name[10:]: value for name, value in figures["final"].items() if name.startswith("published_")}
    assert published == pytest.approx(expected)
    assert re.search(r"<small>Company \d+ · \w+, [A-Z]{2}</small>", (first_run / "out/report.html").read_text())


def test_a_crowded_list_and_a_city_with_its_region(tmp_path):
    items = pa.table(
        {
            "id": list("abcdefg"),
            "employer": ["Acme"] * 4 + ["ACME", None, "Bolt"],
            "city": ["Manhattan"] * 7,
            "state": ["KS"] * 6 + ["NY"],
        }
    )
    pq.write_table(items, tmp_path / "rows-0.parquet")
    ingested = {"users": [tmp_path], "items": [tmp_path]}
    census = Census(ingested, IdMaps.of(ingested, 1), {f"items.{name}": "category" for name in items.column_names[1:]})
    always = Availability(np.full(7, np.nan), np.full(7, np.nan), np.ones(7, bool), np.zeros(7, bool), None)
    lists = np.array([[0, 1, 2, 3, 4, 6], [0, 1, 2, 3, 5, -1], [-1] * 6])
    found = makeup.of_jobs(lists, np.arange(7), census, always, 0)
    assert (found.crowded, found.distinct) == (0.5, {"employers": 1.5, "cities": 1.5})
    assert list(found.shares) == ["small_employers"]  # No posting has a date.

"""One whole run under rules and caps, checked against the exports with pandas."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.numeric import store
from jobrec.pipeline.synth.generate import generate
from jobrec.pipeline.synth.words import LEVELS
from jobrec.tasks import GateError, run
from jobrec.tasks.graph import Split
from jobrec.tasks.runtime import gate
from tests.tasks.helpers import read

RULES = f"""
[rules]
exclude = ["click", "apply", "delete"]
max_age_days = 40
match.country = {{}}
match.near = {{ within_km = 400 }}
match.career_level = {{ within = 1, levels = {json.dumps([*LEVELS])} }}
block.users.user_id = "gone.csv"
block.items.city = ["munich"]

[caps]
lists_per_job = 25
lists_per_user = 1

[classifier]
enabled = true
epochs = 1
trees = 2
sweep = []
"""


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    data = tmp_path_factory.mktemp("ruled") / "data"
    generate(data, "plain", 0.001, seed=0)
    (data / "jobrec.toml").write_text(RULES)
    read(data / "users.csv").user_id[::7].to_csv(data / "gone.csv", index=False)
    return data, run(data, data.parent / "out", config="smoke")


def assert_within_rules(pairs, data):
    users, items = (read(data / f"{name}.csv").replace("", None) for name in ("users", "items"))
    user, job = users.set_index("user_id").loc[pairs.user_id], items.set_index("item_id").loc[pairs.item_id]
    user, job = user.reset_index(), job.reset_index()
    assert not (user.country.notna() & job.country.notna() & (user.country != job.country)).any()
    levels = [side.career_level.map([*LEVELS].index, na_action="ignore").astype(float) for side in (user, job)]
    assert not ((levels[0] - levels[1]).abs() > 1).any()
    homes, sites = (np.radians(side[["latitude", "longitude"]].astype(float)).dropna() for side in (user, job))
    both = homes.index.intersection(sites.index)
    (homes, home), (sites, site) = (np.unique(side.loc[both], return_inverse=True, axis=0) for side in (homes, sites))
    assert haversine_distances(homes, sites)[home, site].max() * 6371 <= 400
    assert not user.user_id.isin(read(data / "gone.csv").user_id).any()
    assert not (job.city == "Munich").any()


@pytest.mark.parametrize("name", ["recommendations", "candidates", "classifier_recommendations"])
def test_every_file_keeps_the_rules(ruled, name):
    data, result = ruled
    listed, events, items = read(result.out / f"{name}.csv"), read(data / "interactions.csv"), read(data / "items.csv")
    assert len(listed) > 500
    assert_within_rules(listed, data)
    events = events[events.interaction_type != "impression"]
    assert listed.merge(events[events.interaction_type != "bookmark"], on=["user_id", "item_id"]).empty
    age = pd.Timestamp(events.created_at.max()) - pd.to_datetime(listed.merge(items, on="item_id").created_at)
    assert age.max() <= pd.Timedelta(days=40)


def test_every_model_that_is_scored_keeps_the_rules(ruled):
    data, result = ruled

    def cached(task, name):
        return next(path for path in result.out.glob(f"cache/{task}-*") if path.is_dir()) / name

    ids = [own.ids.to_numpy(zero_copy_only=False) for own in store.load(cached("MapIds", "id_maps")).ids.values()]
    eval_sets, evaluation = store.load(cached("Split", "eval_sets")), store.load(cached("Evaluate", "evaluation"))
    assert {"popular", "fm", "stack", "ranker", "final"} <= evaluation["jobs"].lists.keys()
    for direction, found in evaluation.items():
        eval_set: EvalSet = eval_sets[direction]["test"]
        models: dict[str, TopK] = found.lists
        best = np.hstack([lists.best for lists in models.values()])
        sides = eval_set.queries[np.nonzero(best >= 0)[0]], eval_set.pool[best[best >= 0]]
        users, jobs = sides if direction == "jobs" else sides[::-1]
        assert_within_rules(pd.DataFrame({"user_id": ids[0][users], "item_id": ids[1][jobs]}).drop_duplicates(), data)


def test_caps_hold_in_the_files_and_their_cost_is_reported(ruled):
    _, result = ruled
    assert read(result.out / "recommendations.csv").item_id.value_counts().max() == 25
    assert read(result.out / "candidates.csv").user_id.is_unique
    for scores in (result.metrics["jobs"], result.metrics["push"]):
        assert scores["final"]["recall"] < scores["final_uncapped"]["recall"]
    page = (result.out / "report.html").read_text()
    assert "in at most 25 lists" in page and "within 400 km" in page


def test_the_gate_and_the_headline_judge_the_capped_lists_that_are_published(ruled):
    out, scores = ruled[1].out, ruled[1].metrics
    capped, free = (
        scores["push"][name]["score_2017"] / scores["push"]["popular"]["score_2017"]
        for name in ("final", "final_uncapped")
    )
    assert capped < min(free, 1)
    with pytest.raises(GateError, match=f"push has a lift of {capped:.3f}"):
        gate.check(out, out / "report.html", (capped + min(free, 1)) / 2)
    assert f">{capped - 1:+.0%}</b>" in (out / "report.html").read_text().partition("<nav>")[0]


def test_a_block_list_is_keyed_by_its_content_and_must_exist(ruled, tmp_path):
    data = shutil.copytree(ruled[0], tmp_path / "data")

    def keys():
        split = Split(data=str(data), out=str(tmp_path / "out"))
        return split.key, split.upstream["JoinFeatures"].key

    before = keys()
    (data / "gone.csv").write_text("user_id\nsomeone\n")
    after = keys()
    assert before[0] != after[0] and before[1] == after[1]
    (data / "gone.csv").unlink()
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        keys()

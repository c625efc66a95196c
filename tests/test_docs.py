import re
from pathlib import Path

import numpy as np

from jobrec.pipeline.settings.models import ModelSettings
from jobrec.pipeline.settings.reference import reference
from tests.worlds import EVENTS, build, csv, day, fitted, retrieve

DOCS = Path(__file__).parents[1] / "docs"


def test_the_settings_page_matches_the_settings():
    assert (DOCS / "settings.md").read_text() == reference()


def test_the_architecture_pages_recommender_lists_the_jobs_of_a_company_that_the_user_viewed():
    exec(re.search(r"```python\n(.*?)```", (DOCS / "architecture.md").read_text(), re.S)[1], page := {})
    tables = {
        "users": csv("user_id", ["ann"]),
        "items": csv("item_id,company", [("a", "Acme"), ("b", "Bolt"), ("c", "Acme")]),
        "interactions": csv(EVENTS, [("ann", "a", "apply", day(0))]),
    }
    world, model = build(tables, features={"items": {"company": "category"}}), page["SameCompany"](ModelSettings())
    fold, eval_set = world.fold(), world.eval_set()
    lists = retrieve(fitted(model, fold), "jobs", eval_set, 3).lists
    assert np.take(world.items, eval_set.pool[lists.best[lists.best >= 0]]).tolist() == ["c"]

import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.pipeline.errors import InputError
from tests.tasks.helpers import read


@pytest.fixture(scope="module")
def data(first_run):
    users, items, events = (read(first_run / "data" / f"{name}.csv") for name in ("users", "items", "interactions"))
    return users, items, events


def same(one, other):
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other.reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize("kind", ["ranker", "stack", "mixed"])
def test_known_targets_get_the_batchs_own_lists_scores_and_reasons(exported, kind):
    out = exported(kind)
    made_by = json.loads((out / "model/manifest.json").read_text())["lists"]
    assert {each["model"] for each in made_by.values()} == {"ranker" if kind == "ranker" else "stack"}
    model = load(out / "model")
    for stem, serve in (("recommendations", model.jobs_for), ("candidates", model.candidates_for)):
        batch = pd.read_parquet(out / f"{stem}.parquet")
        targets = batch.iloc[:, 0]
        same(serve(targets.unique()), batch)
        for target in targets.unique()[:10]:
            same(serve(target), batch[targets == target])


def test_a_new_profile_gets_the_list_of_a_known_twin_without_events(model, data):
    users, _, events = data
    idle = users[~users.user_id.isin(events.user_id)][:20]
    assert len(idle)
    later = model.jobs_for(idle.assign(user_id="new " + idle.user_id))
    same(later.assign(user_id=later.user_id.str.removeprefix("new ")), model.jobs_for(idle.user_id))


def test_a_new_posting_gets_the_candidates_of_a_known_twin_without_events(model, data, exported):
    _, items, events = data
    targets = read(exported("ranker") / "candidates.csv").item_id
    twins = items[items.item_id.isin(targets) & ~items.item_id.isin(events.item_id)]
    assert len(twins)
    later = model.candidates_for(twins.assign(item_id="new " + twins.item_id)).groupby("item_id").user_id.agg(set)
    known = model.candidates_for(twins.item_id).groupby("item_id").user_id.agg(set)
    # Not equal: the known twin is itself among the postings that its tokens' appeal was counted on.
    assert min(len(later[f"new {job}"] & users) / len(users) for job, users in known.items()) > 0.8


def test_events_steer_a_new_users_list_and_rule_out_what_was_applied_to(model, data):
    blank = pd.DataFrame({"user_id": ["new"]})
    before = model.jobs_for(blank)
    applied, title = before.item_id[0], data[1].set_index("item_id").title
    events = pd.DataFrame({"user_id": "new", "item_id": [applied], "event": "apply", "created_at": "2031-01-01"})
    after = model.jobs_for("new", events)
    assert len(before) == len(after) == 30
    assert applied not in set(after.item_id)
    assert after.reason.str.contains(f"like {title[applied]}, which you applied to", regex=False).any()
    same(model.jobs_for(blank), before)


def test_a_known_user_keeps_the_columns_that_a_frame_lacks(model, data):
    users = data[0][:40]
    same(model.jobs_for(users[["user_id", "city"]]), model.jobs_for(users.user_id))
    assert not model.jobs_for(users[["user_id"]].assign(roles="Nurse")).equals(model.jobs_for(users.user_id))


def test_an_unseen_category_is_unknown(model):
    def jobs(city):
        return model.jobs_for(pd.DataFrame({"user_id": ["new"], "skills": "python", "city": city}))[
            ["item_id", "score"]
        ]

    same(jobs("Atlantis"), jobs(None))
    assert not jobs("Berlin").equals(jobs(None))


def test_events_on_unknown_postings_are_left_out_with_a_warning(model, data):
    user = data[0].user_id[0]
    events = pd.DataFrame({"user_id": [user], "item_id": "later", "created_at": "2031-01-01"})
    with pytest.warns(UserWarning, match="'later'"):
        same(model.jobs_for(user, events), model.jobs_for(user))


def test_jobs_that_close_after_training_are_out_at_a_later_time(model, data):
    users, items, _ = data
    closes, at = items.set_index("item_id").closes_at, model.as_of + pd.Timedelta(days=20)
    late = set(closes[(closes != "") & (closes < at.isoformat())].index)
    assert late & set(model.jobs_for(users.user_id[:20]).item_id)
    listed = model.jobs_for(users.user_id[:20], at=at)
    assert len(listed) == 20 * 30 and not late & set(listed.item_id)
    assert not late & set(model.jobs_for(users.user_id[:20], at="now").item_id)
    assert not late & set(model.similar_to(items.item_id[:20], at=at).similar_item_id)


def test_a_new_posting_that_has_closed_gets_no_list(model):
    postings = pd.DataFrame({"item_id": ["007", "7"], "closes_at": ["2001-01-01", None]})
    with pytest.warns(UserWarning, match="'007'"):
        assert set(model.candidates_for(postings).item_id) == {"7"}


def test_similar_jobs_are_open_others_and_a_copy_finds_its_original(model, data, exported):
    items, open_jobs = data[1], set(read(exported("ranker") / "recommendations.csv").item_id)
    originals = items[items.item_id.isin(open_jobs)][:20]
    similar = model.similar_to(originals.item_id, count=5)
    assert len(similar) == 100 and (similar.item_id != similar.similar_item_id).all()
    copies = model.similar_to(originals.assign(item_id="copy " + originals.item_id), count=1)
    assert copies.similar_item_id.tolist() == originals.item_id.tolist()
    assert copies.score.tolist() == pytest.approx([0.5] * 20, abs=1e-5)


def test_threads_may_share_a_model(exported, data):
    model, users = load(exported("ranker") / "model"), data[0].user_id[:40]
    with ThreadPoolExecutor(4) as executor:
        same(pd.concat(executor.map(model.jobs_for, users)), model.jobs_for(users))


def test_nobody_gives_an_empty_frame(model):
    assert list(model.jobs_for([])) == ["user_id", "item_id", "rank", "score", "reason"]
    assert model.jobs_for([]).empty and model.candidates_for([]).empty and model.similar_to([]).empty


@pytest.mark.parametrize(
    ("users", "options", "message"),
    [
        ("nobody", {}, "knows no user 'nobody'"),
        (pd.DataFrame({"user_id": ["a", "a"]}), {}, "'a' is given twice"),
        (pd.DataFrame({"user_id": [None], "city": "Berlin"}), {}, "has no id"),
        (pd.DataFrame({"city": ["Berlin"]}), {}, "no user_id column"),
        (pd.DataFrame({"user_id": ["a"], "skils": "go"}), {}, "Did you mean 'skills'"),
        (pd.DataFrame({"user_id": ["a"]}), {"count": 0}, "1 to 100 entries"),
        (pd.DataFrame({"user_id": ["a"]}), {"count": 101}, "1 to 100 entries"),
        (pd.DataFrame({"user_id": ["a"]}), {"at": "03/04/2026"}, "is not a time"),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, users, options, message):
    with pytest.raises(InputError, match=message):
        model.jobs_for(users, **options)

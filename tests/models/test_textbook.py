"""The textbook's worked examples, and XING's baselines against plain restatements."""

import numpy as np
import pytest
import xgboost as xgb

from jobrec.models import registry
from jobrec.models.ensembles.wiring import wiring
from jobrec.models.recommenders import xgboost_baseline
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.settings.loading import combine, preset
from jobrec.pipeline.settings.models import ModelSettings
from tests.worlds import EVENTS, build, csv, day, fitted, generated, retrieve

FILMS = ["Matrix", "Titanic", "Die Hard", "Gump", "Wall-E"]
RATINGS = {"John": [5, 1, None, 2, 2], "Lucy": [1, 5, 2, 5, 5], "Eric": [2, None, 3, 5, 4], "Diane": [4, 3, 5, 3, None]}


def model(kind, **settings):
    return registry.class_of(kind)(ModelSettings(prior=0, **settings))


def listed(world, recommender, direction="jobs"):
    """The score of every (user, job) that is listed when all are eligible."""
    fold, ids = world.fold(), (world.users, world.items)[:: 1 if direction == "jobs" else -1]
    sizes = tuple(map(len, ids))
    eval_set = EvalSet(*(np.arange(size, dtype=np.int32) for size in sizes), PairFilter.nothing(*sizes), Sparse(sizes))
    lists = retrieve(fitted(recommender, fold), direction, eval_set, sizes[1]).lists
    return {
        (ids[0][row], ids[1][lists.best[row, rank]])[:: 1 if direction == "jobs" else -1]: lists.scores[row, rank]
        for row, rank in zip(*np.nonzero(lists.best >= 0), strict=True)
    }


def films(shift=0):
    rows = [
        (user, film, "click", day(n), rating + shift)
        for user, ratings in RATINGS.items()
        for n, (film, rating) in enumerate(zip(FILMS, ratings, strict=True))
        if rating
    ]
    sides = {"users": csv("user_id", RATINGS), "items": csv("item_id", FILMS)}
    return build(sides | {"interactions": csv(f"{EVENTS},rating", rows)})


@pytest.mark.parametrize(
    ("kind", "one", "other", "similarity"),
    [
        ("pearson_knn", "John", "Lucy", -0.938),
        ("pearson_knn", "Eric", "Lucy", 0.922),
        ("pearson_knn", "Eric", "Diane", -0.659),
        ("adjusted_cosine_knn", "Matrix", "Titanic", -0.959),
        ("adjusted_cosine_knn", "Titanic", "Gump", 0.900),
        ("adjusted_cosine_knn", "Titanic", "Wall-E", 0.888),
    ],
)
def test_similarities(kind, one, other, similarity):
    world, knn = films(), model(kind)
    ids = world.users if kind == "pearson_knn" else world.items
    found = knn.similarities(knn.fit(world.fold()), world.fold().users if kind == "pearson_knn" else world.fold().jobs)
    assert found[ids.index(one), ids.index(other)] == pytest.approx(similarity, abs=1e-3)


@pytest.mark.parametrize("direction", ["jobs", "push"])
@pytest.mark.parametrize(
    ("kind", "centred", "rating"),
    [("pearson_knn", False, 1.664), ("pearson_knn", True, 4.629), ("adjusted_cosine_knn", False, 4.503)],
)
def test_erics_rating_of_titanic(kind, centred, rating, direction):
    scores = listed(films(), model(kind, neighbours=2, centred=centred), direction)
    assert scores["Eric", "Titanic"] == pytest.approx(rating, abs=1e-3)


def test_a_rating_of_zero_is_a_rating():
    assert listed(films(-1), model("pearson_knn", neighbours=2))["Eric", "Titanic"] == pytest.approx(3.629, abs=1e-3)


def test_events_stand_in_for_absent_ratings():
    events = [("a", "x", "apply"), ("a", "x", "click"), ("a", "y", "delete")]
    events += [("b", "x", "apply"), ("b", "y", "delete"), ("b", "z", "bookmark")]
    rows = [(*event, day(n)) for n, event in enumerate(events)]
    world = build({"users": csv("user_id", "ab"), "items": csv("item_id", "xyz"), "interactions": csv(EVENTS, rows)})
    assert listed(world, model("pearson_knn"))["a", "z"] == pytest.approx(3 + (4 - 10 / 3))


def categorised(events):
    items = [("v", "red|pink"), ("w", "red|blue"), ("x", "blue|pink"), ("y", "grey|teal"), ("z", "grey|teal")]
    tables = {
        "users": csv("user_id", "abc"),
        "items": csv("item_id,categories,created_at", [(*item, day(0)) for item in items]),
        "interactions": csv(EVENTS, [(user, item, "click", day(1)) for user, item in events]),
    }
    return build(tables, features={"items": {"categories": "list"}})


@pytest.mark.parametrize("direction", ["jobs", "push"])
def test_dice_of_two_categories_among_three(direction):
    scores = listed(categorised(["av", "aw"]), model("dice"), direction)
    assert scores["a", "x"] == pytest.approx(4 / 5)
    assert ("a", "y") not in scores


def test_meta_level_neighbours_need_no_common_job():
    world = categorised(["av", "bw", "cy"])
    assert not listed(world, model("user_knn"))
    assert set(listed(world, model("user_knn_content"))) == {("a", "w"), ("b", "v")}


@pytest.fixture(scope="module")
def xing():
    """A random world in XING's columns, with its users, jobs and events as plain Python."""
    random = np.random.default_rng(0)

    def rows(prefix, size, lists):
        codes = dict.fromkeys(xgboost_baseline.COMPARED, 3) | {"career_level": 5}
        return {
            f"{prefix}{n}": {field: set(random.integers(1, 9, 3).tolist()) for field in lists}
            | {field: int(random.integers(field == "country", most)) for field, most in codes.items()}
            for n in range(size)
        }

    def text(side):
        lines = [["id", *next(iter(side.values()))]]
        for name, row in side.items():
            lines.append([name, *(",".join(map(str, v)) if isinstance(v, set) else str(v) for v in row.values())])
        return "".join("\t".join(line) + "\n" for line in lines)

    users, jobs = rows("", 30, ["jobroles"]), rows("9", 40, ["title", "tags"])
    pairs = [(str(random.choice(list(users))), str(random.choice(list(jobs)))) for _ in range(600)]
    kinds = [1 if random.random() < 0.6 + 0.3 * equal(users[u], jobs[j], "region") else 4 for u, j in pairs]
    events = [(*pair, kind, day(n / 20)) for n, (pair, kind) in enumerate(zip(pairs, kinds, strict=True))]
    tables = {"users": text(users), "items": text(jobs), "interactions": csv(EVENTS, events).replace(",", "\t")}
    return build(tables, "xing2016"), users, jobs, events


def equal(user, job, field):
    return user[field] == job[field] != 0


@pytest.mark.parametrize("direction", ["jobs", "push"])
def test_baseline_points(xing, direction):
    world, users, jobs, _ = xing

    def points(user, job):
        roles = 3 * len(user["jobroles"] & job["title"]) + 2 * len(user["jobroles"] & job["tags"])
        regional = equal(user, job, "region") * (
            2 * equal(user, job, "discipline_id") + equal(user, job, "industry_id")
        )
        return (roles + regional) * ((user["career_level"] or 3) == job["career_level"])

    expected = {(u, j): worth for u in users for j in jobs if (worth := points(users[u], jobs[j]))}
    assert expected
    assert listed(world, model("baseline"), direction) == expected


@pytest.mark.parametrize("direction", ["jobs", "push"])
def test_xgboost_baseline_equals_trees_grown_on_every_event(xing, direction):
    world, users, jobs, events = xing

    def features(u, j):
        flags = [equal(users[u], jobs[j], field) for field in xgboost_baseline.COMPARED]
        return [len(users[u]["jobroles"] & jobs[j]["title"]), *flags]

    data = xgb.DMatrix(np.array([features(u, j) for u, j, *_ in events]), [kind != 4 for _, _, kind, _ in events])
    candidates = [(u, j) for u in users for j in jobs if features(u, j)[0]]
    trees = xgb.train(xgboost_baseline.PARAMETERS, data, 25)
    scores = trees.inplace_predict(np.array([features(*pair) for pair in candidates]))
    expected = {pair: score for pair, score in zip(candidates, scores, strict=True) if score > 0.7}
    assert 0 < len(expected) < len(candidates)
    assert listed(world, model("xgboost_baseline", min_score=0.7), direction) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["baseline", "xgboost_baseline"])
def test_xings_baselines_say_what_a_plain_export_lacks(kind):
    assert model(kind).missing_input(generated().fold()) == "no jobroles and title columns"


@pytest.mark.parametrize("name", ["xing2016", "xing2017", "textbook", "thesis"])
def test_presets_are_wired(name):
    settings = combine([preset("default"), preset(name)])
    assert all(registry.kind_of(settings, used) for used in settings.use)
    assert set(settings.use) <= {member for members in wiring(settings).values() for member in members}

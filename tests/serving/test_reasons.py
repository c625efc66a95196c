import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import haversine_distances

from jobrec.models import load
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.explain import kernels
from jobrec.models.explain.clauses import largest_terms
from jobrec.models.explain.evidence import Evidence
from jobrec.models.explain.subjects import Subject
from jobrec.models.explain.words import IS_CHOICE
from jobrec.pipeline.data.history import EventArrays, History
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import csr_arrays, from_pairs
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.roles import Roles
from jobrec.tasks import run
from tests.serving.fact_check import OF_A_USER, OF_TWO_JOBS, FactCheck
from tests.tasks.boards import QUICK, export, tables
from tests.tasks.helpers import read

GENERATED_COLUMNS = {name: name.replace(" ", "_") for name in ("company", "city", "country", "career level", "salary")}
# Titles in several languages, which share function words and the names of cities, but no trade.
TITLES = [
    "Welder and Fitter for all Shifts in {}",
    "Nurse and Carer for all Wards in {}",
    "Koch oder Köchin für die Kantine (m/w/d) {}",
    "Fahrer oder Fahrerin für die Nacht (m/w/d) {}",
    "Kierowca dla firmy oraz klientów {}",
    "Księgowa dla biura oraz sklepu {}",
    "Cocinero para hotel con {}",
    "Camarero para terraza con {}",
]
SKILLS = ["welder", "nurse|health and safety", "koch", "fahrer", "4711", "księgowa", "para|all", "r"]
PLACES = [("Manhattan", "KS"), ("Manhattan", "NY"), ("Las Vegas", "NV"), ("Buffalo", "NY"), ("Wichita", "KS")]
LATITUDES = [39.2, 45, 30, 45.3, 38.9]  # The two towns of a state are near each other.
EMPTY = "and for all in oder für die m w d dla oraz para con manhattan las vegas buffalo wichita"
ODD_COLUMNS = {name: name for name in ("city", "state")} | {
    "employer": "hiring_organization_id",
    "remote": "is_remote",
    "night work": "is_night_work",
    "industry": "industry_code",
    "pay": "min_amount",
}


def every_list(model, users, jobs):
    live = model.live()
    frames = [model.jobs_for(users), model.candidates_for(jobs, count=20), model.similar_to(jobs)]
    frames += [model.explain_job(users[:5]), model.explain_candidate(jobs[0]), live.explain_job(users[0])]
    frames += [live.jobs_for(user, 30) for user in (*users, "visitor")]
    return frames + [call(job, 30) for job in jobs[:5] for call in (live.similar_to, live.candidates_for)]


@pytest.fixture(scope="module")
def generated_check(first_run, model):
    return FactCheck(first_run / "data", model.as_of, GENERATED_COLUMNS)


@pytest.mark.parametrize("kind", ["ranker", "stack"])
@pytest.mark.parametrize("stem", ["recommendations", "candidates"])
def test_what_a_published_reason_says_is_true_of_the_exports(generated_check, exported, kind, stem):
    listed = read(exported(kind) / f"{stem}.csv").sample(1000, random_state=0)
    generated_check.check(listed)
    assert (listed.reason == "a general suggestion").mean() < 0.2


@pytest.fixture(scope="module")
def odd_board(tmp_path_factory):
    frames, jobs, users = tables(), np.arange(80), np.arange(60)
    city, state = np.take(PLACES, jobs % 5, axis=0).T
    frames["items"] = frames["items"].assign(
        title=[TITLES[job % 8].format(city[job]) for job in jobs],
        skills=np.take(["health and safety", "r|all", "4711", "tig and mig", "", "", ""], jobs % 7),
        city=city,
        state=state,
        hiring_organization_id=jobs % 11,
        industry_code=100 + jobs % 6,
        is_remote=jobs % 3 == 0,
        is_night_work=(jobs % 7 < 2).astype(int),
        min_amount=(jobs % 9) ** 2 * 1000,
        country="US",
        source_id=jobs % 13,
        founded=1950 + jobs % 17,
        latitude=np.take(LATITUDES, jobs % 5),
        longitude=-96.6,
    )
    city, state = np.take(PLACES, users % 5, axis=0).T
    frames["users"] = frames["users"].assign(
        skills=np.take(SKILLS, users % 8),
        city=city,
        state=np.where(users % 2, state, ""),
        latitude=np.where(users % 4, np.nan, np.take(LATITUDES, users % 5)),
        longitude=-96.6,
        is_remote=users % 3 == 0,
        country="US",
    )
    frames["interactions"] = frames["interactions"][::3].assign(interaction_type="click")
    data = export(tmp_path_factory.mktemp("odd") / "data", frames)
    use = ["popular", "item_knn", "user_knn", "concept_items", "profile_match", "nearby", "interests"]
    return data, load(run(data, data.parent / "out", settings=QUICK | {"use": use, "jobs.per_user": 30}).out / "model")


def test_every_kind_of_clause_is_true_in_every_kind_of_list(generated_check, exported, model, odd_board):
    listed = read(exported("ranker") / "candidates.csv")
    for frame in every_list(model, list(listed.user_id.unique()[:15]), list(listed.item_id.unique()[:10])):
        generated_check.check(frame)
    data, odd = odd_board
    check = FactCheck(data, odd.as_of, ODD_COLUMNS, EMPTY.split())
    frames = every_list(odd, [f"seeker{n}" for n in range(20)], [f"j{n}" for n in range(60, 80)])
    for frame in frames:
        check.check(frame)
    assert set(check.kinds + generated_check.kinds) >= {*OF_A_USER, *OF_TWO_JOBS} - {"close"}
    said = "; ".join(pd.concat(frames).reason)
    for clause in ("remote, like a job", "marked 'night work'", "same employer", "same industry", "mentions 'r'"):
        assert clause in said


@pytest.mark.parametrize(
    ("reason", "problem"),
    [
        ("its is remote", "unknown"),
        ("people like you go for its state", "unknown"),
        ("same city as your profile", "untrue"),  # Manhattan, NY is not Manhattan, KS.
        ("your profile mentions 'and'", "untrue"),
    ],
)
def test_the_check_itself_can_fail(odd_board, reason, problem):
    check = FactCheck(odd_board[0], odd_board[1].as_of, ODD_COLUMNS, EMPTY.split())
    with pytest.raises(AssertionError, match=problem):
        check.check(pd.DataFrame({"user_id": ["seeker1"], "item_id": ["j0"], "reason": [reason]}))


def test_a_city_or_a_function_word_that_arrives_later_makes_no_two_jobs_alike(odd_board):
    live, titles = odd_board[1].live(), ["Falconer pour Zell", "Mason pour Zell", "Falconer"]
    live.add_postings(pd.DataFrame({"item_id": list("abc"), "title": titles, "city": "Zell", "state": "KS"}))
    live.add_events(pd.DataFrame({"user_id": ["visitor"], "item_id": ["a"], "created_at": [live.now]}))
    reasons = live.jobs_for("visitor", 100).set_index("item_id").reason
    assert reasons["b"].startswith("same city as a job you viewed")
    assert reasons["c"] == "like Falconer pour Zell, which you viewed; same city"


@pytest.mark.parametrize(
    ("name", "kind", "values", "clause"),
    [
        ("is_remote", "category", {"true", "false"}, "remote, like X"),
        ("remote", "category", {"hybrid", "full"}, "same remote policy as X"),
        ("has_benefits", "number", [0, 1], "marked 'benefits', like X"),
        ("companyname", "category", {"a"}, "same employer as X"),
        ("company.name", "category", {"a"}, "same company as X"),
        ("discipline_id", "category", {"3", "7"}, "same discipline as X"),
        ("bundesland", "category", {"by"}, "same region as X"),
        ("salary_max", "number", [5e4], "similar salary to X"),
        ("company_num_employees", "category", {"10,000+"}, "same company size as X"),
        ("is_paid", "number", [0, 1], None),
        ("established", "number", [1990, 2020], None),
        ("zip", "number", [10115], None),
        ("f17", "category", {"a"}, None),
        ("salary_currency", "category", {"usd"}, None),
    ],
)
def test_how_a_column_is_spoken_of(name, kind, values, clause):
    values, numbers = (set(), np.array(values, float)) if kind == "number" else (values, None)
    subject = Subject.of(Field(name, kind, name, (name,)), Roles.of([name]), False, values, numbers)
    assert (None if subject.style == "silent" else subject.as_job("X")) == clause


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
    # Users with a history may have another model, and an entry that was moved down has another's score.
    listed = read(exported("mixed") / "recommendations.csv").drop_duplicates(["user_id", "score"])
    listed = listed[listed.user_id.isin(listed.user_id[listed.reason.str.startswith("from ")])]
    turn = (1 / listed.score).round().astype(int)
    assert len(listed) > 100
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
    tokens, weights = (random.random((6, 5)) < 0.5).astype(np.float32), np.array([1, 3, 0, 2, 5], np.float32)
    other, kind = random.integers(6, size=8, dtype=np.int32), random.integers(1, 6, 8, np.int8)
    matrix, jobs = csr_arrays(Sparse(tokens)), np.arange(6, dtype=np.int32)
    history = EventArrays(np.array([0]), np.array([8]), other, kind, np.arange(8), 8)
    about, pairs = kernels.JobTokens(field_of, field_of, weights), kernels.JobPairs(0 * jobs, jobs, jobs)
    for field in (0, 1):
        found, own = (
            kernels.closest_event(history, matrix, matrix, about, field, pairs, scratch(5)),
            weights * (field_of == field),
        )
        for job, event, cosine, token in zip(jobs, *found, strict=True):
            shared = tokens[other] * tokens[job] * own * ((kind != Event.delete) & (other != job))[:, None]
            cosines = shared.sum(axis=1) / np.sqrt(np.maximum(tokens[other] @ own * (tokens[job] @ own), 1))
            assert event == (np.flatnonzero(cosines == cosines.max())[-1] if shared.any() else -1)
            assert (cosine, token) == pytest.approx((cosines.max(), shared[event].argmax() if shared.any() else -1))
    assert not scratch(5).any()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_counts_of_choosers_and_the_nearby_job_equal_a_plain_reference(seed):
    random, time = np.random.default_rng(seed), np.arange(20)
    (user, job), kind = random.integers(5, size=(2, 20), dtype=np.int32), random.integers(1, 6, 20, np.int8)
    by_user, by_job = (History.of(*sides, kind, time, (5, 5), 20).arrays for sides in ((user, job), (job, user)))
    chose = from_pairs(user[IS_CHOICE[kind]], job[IS_CHOICE[kind]], (5, 5)).toarray() > 0
    assert kernels.has_choosers(by_job, IS_CHOICE, 2).tolist() == (chose.sum(axis=0) >= 2).tolist()
    users, jobs = np.indices((5, 5), np.int32).reshape(2, -1)
    pairs, places = kernels.JobPairs(users, jobs, jobs), (random.random((5, 2)) + 50).astype(np.float32)
    have_fellows = kernels.fellow_choosers(by_user, by_job, IS_CHOICE, pairs, users, 2, scratch(5))
    nearby, km = (
        kernels.nearby_event(by_user, places, places, pairs, 50.0),
        haversine_distances(np.radians(places)) * 6371,
    )
    for own, listed, has_fellows, event in zip(users, jobs, have_fellows, nearby, strict=True):
        fellows = chose[:, listed] & chose[:, chose[own] & (np.arange(5) != listed)].any(axis=1)
        assert has_fellows == (np.delete(fellows, own).sum() >= 2)
        others = job[(user == own) & (kind != Event.delete) & (job != listed)]
        assert km[listed, by_user.other[event]] < 51 if event >= 0 else (km[listed, others] > 49).all()
    assert not scratch(5).any()


def test_nobody_is_like_a_user_of_whom_nothing_is_known(model):
    blank = model.explain_job(pd.DataFrame({"user_id": ["new"]}))
    assert (blank.query("part == 'fm'").contribution > 0).any()
    assert not blank.reason.str.contains("like you").any()


def test_words_that_mean_nothing_alone_are_not_quoted():
    title = [
        "welder",
        "c#",
        "看護",
        "research",
        "and",
        "2",
        "it",
        "oraz",
        "için",
        "teilzeit",
        "manager",
        "…薬剤",
        "company",
    ]
    texts, fields = [*title, "r", "it", "all", "4711", "health and safety"], np.repeat([0, 1], [len(title), 5])
    shares = np.where(np.array(texts) == "company", 0.9, 0.1)
    found = Evidence.of(pa.array(texts), fields, shares, [Subject("a", "words")] * 2, ["text", "list"])
    assert np.array(texts)[found.quotable > 0].tolist() == [*title[:4], "r", "it", "health and safety"]
    assert np.array(texts)[found.telling > found.quotable].tolist() == ["…薬剤", "4711"]


def test_two_withheld_employers_are_not_the_same():
    texts = pa.array(["confidential", "company confidential", "confidential couriers"])
    found = Evidence.of(texts, np.zeros(3, int), np.full(3, 0.1), [Subject("company", "same")], ["category"])
    assert (found.telling > 0).tolist() == [False, False, True]

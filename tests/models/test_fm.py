"""The FM against the textbook formula and autograd. Needs neither Luigi nor Dask, so it runs on a bare GPU machine."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

from jobrec.models.engine.gpu import choose_device
from jobrec.models.recommenders import priors
from jobrec.models.recommenders.base import Training
from jobrec.models.recommenders.fm.batches import Periods
from jobrec.models.recommenders.fm.embeddings import Embeddings
from jobrec.models.recommenders.fm.inputs import design
from jobrec.models.recommenders.fm.loss import sampled_softmax
from jobrec.models.recommenders.fm.network import Loader, Tower
from jobrec.models.recommenders.fm.recommender import FM
from jobrec.models.recommenders.fm.training import Trainer
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY, DIRECTIONS
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.settings.loading import combine
from jobrec.pipeline.settings.models import ModelSettings
from tests.folds import fold_of_clicks

WEEK, NOW = 7 * DAY, 42 * DAY
TABLES = ("user_tokens", "user_ids", "job_tokens", "job_ids")
TRADES, USERS, JOBS, COLD = 4, 120, 60, 8


def fold_of(user, job, time, users, jobs, now=NOW):
    """Row r of either side has the trade r % TRADES, and one of three tokens that say nothing."""

    def tokens(count):
        rows = np.arange(count)
        return from_pairs(np.tile(rows, 2), np.concatenate([rows % TRADES, TRADES + rows % 3]), (count, TRADES + 3))

    return fold_of_clicks(user, job, time, tokens(users), tokens(jobs), np.zeros(jobs), now)


@pytest.fixture(scope="module")
def fold():
    """Users click jobs of their own trade. The last COLD users and jobs have no events."""
    random = np.random.default_rng(0)
    user = random.integers(USERS - COLD, size=1500)
    job = random.integers((JOBS - COLD) // TRADES, size=1500) * TRADES + user % TRADES
    return fold_of(user, job, np.sort(random.integers(NOW, size=1500)), USERS, JOBS)


def train(fold, checkpoint=None, after_epoch=lambda state: None, earlier=None, **settings):
    small = {"factors": 6, "batch": 128, "negatives": 16, "max_epochs": 4, "device": "cpu"}
    chosen = combine([{"fm": small | settings}]).fm
    tables = {direction: priors.fit(fold, direction) for direction in DIRECTIONS}
    closes = np.full(len(fold.jobs), np.nan)
    return Trainer(fold, Training(chosen, 0, tables, closes, earlier, checkpoint, after_epoch)).fit()


@pytest.fixture(scope="module")
def state(fold):
    return train(fold)


def scores(state, fold):
    model = FM(ModelSettings())
    state = model.prepare(state, fold)
    return model.user_rows(state, fold.users) @ model.job_rows(state, fold.jobs).T


def naive(x, weights, border=None):
    """The sum of w_i x_i, plus the sum over i < j of <v_i, v_j> x_i x_j; given a border, of pairs across it alone."""
    present = [i for i in range(len(x)) if x[i]]
    pairs = [(i, j) for i, j in combinations(present, 2) if border is None or i < border <= j]
    return x @ weights[:, -1] + sum(weights[i, :-1] @ weights[j, :-1] * x[i] * x[j] for i, j in pairs)


def random_side(seed):
    """Six rows, the first of them empty, over nine features, the last of them unused."""
    random = np.random.default_rng(seed)
    x = (random.normal(size=(6, 9)) * (random.random((6, 9)) < 0.5)).astype(np.float32)
    x[0], x[:, -1] = 0, 0
    return torch.tensor(x), torch.tensor(random.normal(0, 0.5, (9, 4)).astype(np.float32))


def forward(x, weights, rows, border):
    batch = Loader(Sparse(x.numpy()), torch.device("cpu")).take(rows.numpy())
    return Tower(weights.detach(), torch.ones(len(weights)), within=border is None).forward(batch)


@pytest.mark.parametrize("border", [None, 9])
@pytest.mark.parametrize("seed", range(3))
def test_the_towers_add_up_to_the_pairwise_formula(seed, border):
    (x, v), (y, w), rows = random_side(seed), random_side(seed + 10), torch.tensor([3, 0, 5, 3, 1])
    users, jobs = forward(x, v, rows, border), forward(y, w, rows, border)
    expected = [[naive(torch.cat([x[user], y[job]]), torch.cat([v, w]), border) for job in rows] for user in rows]
    torch.testing.assert_close(users.sums @ jobs.sums.T + users.own[:, None] + jobs.own, torch.tensor(expected))


def test_the_recommenders_rows_multiply_to_the_pairwise_formula(fold, state):
    users, jobs = Embeddings.of(state, "user", fold.users), Embeddings.of(state, "job", fold.jobs)
    x, y = design(fold.users, users.keys).toarray(), design(fold.jobs, jobs.keys).toarray()
    weights, chosen = np.vstack([users.weights, jobs.weights]), [0, 1, 7, -1]
    expected = [[naive(np.concatenate([x[user], y[job]]), weights, x.shape[1]) for job in chosen] for user in chosen]
    np.testing.assert_allclose(scores(state, fold)[np.ix_(chosen, chosen)], expected, atol=1e-5)


@pytest.mark.parametrize("border", [None, 9])
@pytest.mark.parametrize("seed", range(3))
def test_gradients_equal_autograds(seed, border):
    (x, v), (y, w) = random_side(seed), random_side(seed + 10)
    # Two groups. The second has one pair and padding, and row 2 is a positive and a draw.
    queries, ranked = torch.tensor([[1, 0], [1, -1]]), torch.tensor([[2, 5, 4, 2], [0, -1, 4, 1]])
    offsets = torch.linspace(-1, 1, 8).view(2, 4).masked_fill(ranked < 0, -torch.inf)
    users, jobs = forward(x, v, queries.ravel(), border), forward(y, w, ranked.ravel(), border)
    gains = torch.tensor([[0.5, 2], [1, 0]])
    loss, by_queries, by_ranked = sampled_softmax(users.totals.view(2, 2, 4), jobs.totals.view(2, 4, 4), offsets, gains)
    found = torch.zeros(18, 4)
    found[users.rows.touched] = users.gradient(by_queries.flatten(0, 1))
    found[9 + jobs.rows.touched] = jobs.gradient(by_ranked.flatten(0, 1))

    weights, expected = torch.cat([v, w]).requires_grad_(), 0
    for group, own in (queries >= 0).nonzero():
        user = x[queries[group, own]]
        logits = torch.stack([naive(torch.cat([user, y[job]]), weights, border) for job in ranked[group]])
        expected -= gains[group, own] * (logits + offsets[group]).log_softmax(0)[own]
    expected.backward()
    torch.testing.assert_close(loss, expected.detach())
    torch.testing.assert_close(found, weights.grad)


def test_users_and_jobs_without_events_are_matched_by_their_features(fold, state):
    best = scores(state, fold)[-COLD:, -COLD:].argmax(axis=1) + JOBS - COLD
    assert (best % TRADES).tolist() == (np.arange(USERS - COLD, USERS) % TRADES).tolist()


def test_a_later_profiles_tokens_beyond_the_known_columns_are_ignored(fold, state):
    known, keys = fold.users.features, Embeddings.of(state, "user", fold.users).keys
    wider = Sparse(np.hstack([known.tokens.toarray(), np.ones((USERS, 500), np.float32)]))
    later = replace(fold.users, given=replace(known, tokens=wider))
    assert (design(later, keys) != design(fold.users, keys)).nnz == 0


def test_training_stops_when_the_held_out_loss_does(fold):
    state = train(fold, max_epochs=200)
    losses = [epoch["held_out"] for epoch in state["curve"]]
    assert len(losses) < 50
    assert np.argmin(losses) + 1 == state["epochs"]


def test_resuming_from_any_checkpoint_gives_identical_weights(fold, tmp_path):
    checkpoints = []
    whole = train(fold, after_epoch=checkpoints.append, learning_rate=0.02)
    assert len(checkpoints) > 1
    for number, checkpoint in enumerate(checkpoints):
        store.save(tmp_path / str(number), checkpoint)
        later = []
        resumed = train(fold, store.load(tmp_path / str(number)), later.append, learning_rate=0.02)
        assert len(later) == len(checkpoints) - number - 1
        assert resumed["curve"] == whole["curve"]
        for side in TABLES:
            np.testing.assert_array_equal(resumed[side]["weights"], whole[side]["weights"])


def a_day_later(fold, user, job):
    """With these clicks, and with four more users and jobs."""
    events = fold.users.events
    users, entries = events.entries()
    user, job = np.append(users, user).astype(int), np.append(events.other[entries], job).astype(int)
    time = np.append(events.time[entries], np.full(len(user) - len(users), NOW + 1))
    order = np.argsort(time, kind="stable")
    return fold_of(user[order], job[order], time[order], USERS + 4, JOBS + 4, NOW + DAY)


def test_a_day_without_pairs_leaves_the_weights_as_they_were(fold, state):
    later = train(a_day_later(fold, [], []), earlier=state)
    assert later["cutoff"] == NOW + DAY
    for table in TABLES:
        assert later[table]["names"] == state[table]["names"]
        np.testing.assert_array_equal(later[table]["weights"], state[table]["weights"])


def test_a_day_of_pairs_moves_only_their_vectors_even_if_it_doubles_the_log(fold, state):
    tomorrow = a_day_later(fold, [0, USERS] * 1000, [1, JOBS] * 1000)
    later = train(tomorrow, earlier=state)
    assert later["curve"] == state["curve"]
    for table, active, new in (("user_ids", 0, USERS), ("job_ids", 1, JOBS)):
        before, after = state[table], later[table]
        assert len(after["names"]) == len(before["names"]) + 1
        assert after["names"][-1] == (tomorrow.users if table == "user_ids" else tomorrow.jobs).ids.ids[new]
        assert np.flatnonzero((before["weights"] != after["weights"][:-1]).any(1)).tolist() == [active]
        assert np.isfinite(after["accumulator"]).all()
    lead = [(own := scores(weights, tomorrow)[0])[1] - own.mean() for weights in (state, later)]
    assert lead[1] > lead[0]


@pytest.mark.parametrize("setting", ["learning_rate", "l2"])
@pytest.mark.parametrize("value", [1e3, 1e12, 1e300])
def test_a_huge_step_gives_finite_scores_or_a_clear_error(fold, setting, value):
    try:
        state = train(fold, **{setting: value})
    except InputError as error:
        assert f"fm.{setting}" in str(error)
    else:
        assert np.isfinite(scores(state, fold)).all()


def test_divergence_is_a_clear_error(fold, state):
    overflowing = {side: state[side] | {"weights": state[side]["weights"] * 1e30} for side in TABLES}
    with pytest.raises(InputError, match=r"diverged.*fm\.learning_rate"):
        train(fold, overflowing | {"epochs": 0, "curve": [], "untrained": 1})


def test_training_ends_for_one_user_who_has_seen_both_of_two_jobs():
    fold = fold_of(np.array([0, 0]), np.array([0, 1]), np.array([DAY, NOW - DAY]), 1, 2)
    assert np.isfinite(scores(train(fold), fold)).all()


def batches_of(fold, closes, direction):
    """Under an even prior."""
    periods = Periods(fold, {direction: 0 * priors.fit(fold, direction)}, closes, 0)
    (pairs,) = periods.pairs(periods.times >= 0, periods.starts(NOW))
    return [make() for make in pairs.batches(128, 40, np.random.default_rng(0))]


def test_negatives_were_open_at_the_time(fold):
    closes = np.full(JOBS, np.nan)
    closes[-COLD:] = NOW - 2 * WEEK - 1
    batches = batches_of(fold, closes, "jobs")
    with_cold = {start for own in batches for start in own.starts[own.ranked.max(axis=1) >= JOBS - COLD, 0]}
    assert with_cold == {0, WEEK, 2 * WEEK, 3 * WEEK}


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_an_epoch_has_each_weeks_pairs_once_however_thin_the_weeks(direction):
    random = np.random.default_rng(1)
    user, job, time = random.integers(300, size=600), random.integers(400, size=600), NOW * random.random(600) ** 0.2
    batches = batches_of(fold_of(user, job, time.astype(int), 300, 400), np.full(400, np.nan), direction)
    found = [
        (own.starts[group, 0], own.queries[group, at], own.ranked[group, at])
        for own in batches
        for group, at in zip(*np.nonzero(own.weights), strict=True)
    ]
    sides = (user, job) if direction == "jobs" else (job, user)
    assert sorted(found) == sorted(set(zip(time // WEEK * WEEK, *sides, strict=True)))
    assert all((np.isfinite(own.offsets) == (own.ranked >= 0)).all() for own in batches)


def test_asking_for_cuda_without_one_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match=r"fm\.device.*no CUDA device"):
        choose_device("cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_trains_to_the_cpus_result(fold, state):
    torch.cuda.reset_peak_memory_stats()
    on_cuda = train(fold, device="cuda")
    assert torch.cuda.max_memory_allocated() > 0
    assert on_cuda["epochs"] == state["epochs"]
    np.testing.assert_allclose(scores(on_cuda, fold), scores(state, fold), atol=1e-2)


@pytest.mark.parametrize("size", [0, 10, 4000])
def test_a_batch_holds_its_rows_and_their_transpose_without_hidden_ids(size):
    random = np.random.default_rng(size)
    x = from_pairs(random.integers(30, size=200), random.integers(50, size=200), (30, 50), random.random(200))
    loader = Loader(x, torch.device("cpu"), first_id=40)
    for _ in range(2):
        rows, hidden = random.integers(-1, 30, size), random.random(size) < 0.5
        expected = x.toarray()[rows] * (rows >= 0)[:, None] * ~(hidden[:, None] & (np.arange(50) >= 40))
        touched, bags, transposed = loader.take(rows, hidden)
        assert sorted(touched.tolist()) == np.flatnonzero(expected.any(axis=0)).tolist()
        for (starts, columns, values), matrix in ((bags, expected[:, touched]), (transposed, expected[:, touched].T)):
            np.testing.assert_array_equal(Sparse((values, columns, starts), shape=matrix.shape).toarray(), matrix)

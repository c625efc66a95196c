"""The recommenders `nearby` and `interests`, on small boards whose users have known habits."""

import numpy as np
import pytest

from jobrec.models import registry
from jobrec.models.recommenders.mixture import GUESS_CHOICES, mixture_weights
from tests.worlds import EVENTS, build, csv, day

CITIES = [("Ashby", "KS"), ("Brook", "KS"), ("Corve", "KS"), ("Ashby", "NY"), ("Dale", "NY"), ("Remote", "")]
TRADES = ["Clerk", "Driver", "Nurse", "Cook"]
# Job c * 40 + n is in city c, and of the trade n % 4.
JOBS = [(f"j{n}", f"Senior {TRADES[n % 4]}", *CITIES[n // 40], day(0)) for n in range(40 * len(CITIES))]


def board(next_city, keep_trade=True):
    """Everyone visits once. They move among the cities by `next_city`."""
    random, events = np.random.default_rng(0), []
    for user in range(400):
        city = user % 5
        for step in range(4):
            job = 40 * city + 4 * random.integers(10) + (user // 5 % 4 if keep_trade else random.integers(4))
            events.append((f"u{user}", f"j{job}", "click", day(1 + user / 20) + 60 * step))
            city = next_city(city, random)
    events += [("once", "j0", "click", day(20)), *(("steady", f"j{4 * n}", "click", day(20)) for n in range(20))]
    users = [
        *((f"u{n}", "", "") for n in range(400)),
        ("once", "", ""),
        ("steady", "", ""),
        ("stated", "Dale", "nurse"),
        ("nobody", "", ""),
    ]
    tables = {"users": csv("user_id,location,skills", users), "interactions": csv(EVENTS, events)}
    return build(tables | {"items": csv("item_id,title,city,state,created_at", JOBS)})


@pytest.fixture(scope="module")
def commuters():
    """Those of Ashby, KS and of Brook go back and forth, and the others stay."""
    return board(lambda city, random: random.integers(2) if city < 2 else city)


@pytest.fixture(scope="module")
def wanderers():
    return board(lambda city, random: random.integers(5), keep_trade=False)


def lifts(world, kind, user):
    fold, model = world.fold(), registry.class_of(kind)(registry.model_settings(world.settings, kind))
    state = model.prepare(model.fit(fold), fold)
    own = model.user_rows(state, fold.users.take([world.users.index(user)]))
    return 1 + (own @ model.job_rows(state, fold.jobs).T).toarray().reshape(len(CITIES), 10, len(TRADES))


def test_one_view_places_a_user_in_that_city_and_those_that_its_visitors_go_to(commuters):
    home, commute, same_state, namesake, far, remote = lifts(commuters, "nearby", "once").mean(axis=(1, 2))
    assert min(home, commute, remote) > 10 * same_state >= 10 * namesake == 10 * far == 10


def test_place_counts_for_little_on_a_board_whose_users_go_anywhere(wanderers):
    by_city = lifts(wanderers, "nearby", "once").mean(axis=(1, 2))
    assert by_city[:5].max() < 2 * by_city[:5].min()


def test_a_profile_gives_the_place_and_the_trade_whatever_its_columns_are_called(commuters):
    assert lifts(commuters, "nearby", "stated").mean(axis=(1, 2))[:5].argsort()[-2:].tolist() == [3, 4]
    assert lifts(commuters, "interests", "stated").mean(axis=(0, 1)).argmax() == TRADES.index("Nurse")


def test_interests_follow_the_trade_and_not_the_place(commuters):
    found = lifts(commuters, "interests", "once")
    assert (found[:, :, 0] == found[0, 0, 0]).all() and found[0, 0, 0] > 10 * found[:, :, 1:].max()


def test_a_steady_user_outweighs_a_board_whose_users_wander(wanderers):
    steady, once = (lifts(wanderers, "interests", user).mean(axis=(0, 1)) for user in ("steady", "once"))
    assert steady[0] > 10 * steady[1] and once[0] < 2 * once[1]


@pytest.mark.parametrize("kind", ["nearby", "interests"])
def test_a_user_of_whom_nothing_is_known_has_no_lift(commuters, kind):
    assert (lifts(commuters, kind, "nobody") == 1).all()


def test_em_gives_the_shares_of_components_that_do_not_overlap():
    likelihoods, guess = np.repeat(np.eye(2), [30, 10], axis=0), np.array([0.5, 0.5])
    expected = (np.array([30, 20]) + GUESS_CHOICES / 2) / (50 + GUESS_CHOICES)
    np.testing.assert_allclose(mixture_weights(likelihoods, np.repeat([1, 2], [30, 10]), guess), expected)

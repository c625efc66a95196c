"""Reposts, and pair rules on the place: regions, remote jobs and the learned place."""

import numpy as np
import pytest

from jobrec.pipeline.data.places import remote_fields
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.schema.roles import Roles
from tests.worlds import EVENTS, build, csv, day

JOBS = """item_id,title,company_name,city,state,is_remote,latitude,longitude
ks,Cook,Acme,Manhattan,KS,no,39.18,-96.57
repost, COOK ,acme,manhattan,KS,no,39.19,-96.57
ny,Cook,Acme,Manhattan,NY,no,40.78,-73.97
unnamed,Cook,,Manhattan,NY,no,40.78,-73.97
unnamed2,Cook,,Manhattan,NY,no,40.78,-73.97
flagged,Coder,Acme,Denver,CO,yes,39.74,-104.99
named,Coder,Bolt,"Remote, US",,no,,
"""
REMOTE, KANSAS, NEW_YORK = {"flagged", "named"}, {"ks", "repost"}, {"ny", "unnamed", "unnamed2"}
VIEWS = [("blank", job, "click", day(when)) for job, when in (("ny", 1), ("ks", 20), ("repost", 20), ("flagged", 21))]
VIEWS += [("stated", "ks", "click", day(5)), ("roaming", "flagged", "click", day(5))]
PROFILES = "user_id,city,state\nstated,Manhattan,NY\nblank,,\nroaming,,\n"


def allowed(events=VIEWS, users=PROFILES, jobs=JOBS, fold="final", **rules):
    world = build({"users": users, "items": jobs, "interactions": csv(EVENTS, events)}, rules=rules)
    past = world.dataset.by_user.before(world.timeline.cutoffs[fold])
    stated, seen = world.rules.given_events(world.rules.users, past), world.rules.excluded_pairs(past, past.latest(0))
    barred = world.rules.book.pair_filter(stated, world.rules.jobs, seen)
    rows, columns = np.indices(seen.shape).reshape(2, -1)
    barred = barred.excludes(rows, columns).reshape(seen.shape)
    return {user: set(np.array(world.items)[~own]) for user, own in zip(world.users, barred, strict=True)}


@pytest.mark.parametrize("event", ["apply", "delete"])
def test_an_event_rules_out_the_reposts_but_not_the_job_elsewhere_or_of_an_unknown_employer(event):
    events = [*VIEWS, ("stated", "repost", event, day(6)), ("stated", "unnamed", event, day(6))]
    assert allowed(events)["stated"] == {"ny", "unnamed2", *REMOTE}
    assert "ks" in allowed(events, variety={"merge_reposts": False})["stated"]


def test_an_application_with_a_stray_date_rules_out_the_reposts_too():
    assert not KANSAS & allowed([*VIEWS, ("stated", "repost", "apply", day(9000))])["stated"]


def test_a_remote_column_of_codes_makes_no_job_remote():
    jobs = JOBS.replace(",no,", ",1,").replace(",yes,", ",2,")
    assert allowed(jobs=jobs, match={"city": {}})["stated"] == NEW_YORK | {"named"}
    for kind in ("number", "category"):
        tables = {"users": PROFILES, "items": jobs, "interactions": csv(EVENTS, VIEWS)}
        assert remote_fields(build(tables, features={"items": {"is_remote": kind}}).fold().jobs.side) == ["city"]


def test_a_rule_on_the_city_minds_the_region_and_lets_remote_jobs_pass():
    assert allowed(match={"city": {}})["stated"] == NEW_YORK | REMOTE
    assert allowed(match={"city": {"missing": "bar"}})["blank"] == set()
    spelled_out = PROFILES.replace("NY", "New York")
    assert allowed(users=spelled_out, match={"city": {}})["stated"] == NEW_YORK | KANSAS | REMOTE


@pytest.mark.parametrize("rule", [{"city": {"learned": True}}, {"near": {"within_km": 50, "learned": True}}])
def test_a_rule_learns_the_place_where_the_user_looked_most_before_the_cutoff(rule):
    users = csv("user_id", ["stated", "blank", "roaming"])
    found = allowed(users=users, match=rule)
    assert found["blank"] == KANSAS | REMOTE
    assert found["roaming"] == KANSAS | NEW_YORK | REMOTE
    assert allowed(users=users, fold="test", match=rule)["blank"] == NEW_YORK | REMOTE


def test_a_stated_place_wins_over_the_learned_one():
    assert allowed(match={"city": {"learned": True}})["stated"] == NEW_YORK | REMOTE


@pytest.mark.parametrize(
    ("header", "first", "second", "is_repost"),
    [
        ("title,company,site", "Cook,Acme,Austin", "Cook,Acme,Boston", False),
        ("title,company,site", "Cook,Acme,Austin", "Cook,Acme,Austin", True),
        ("title,company,country,lat,lon", "Cook,Acme,US,30.3,-97.7", "Cook,Acme,US,42.4,-71.1", False),
        ("title,company,city,state", "Cook,Acme,Austin,closed", "Cook,Acme,Austin,open", True),
        ("badge_title,job_title,company,city", "Hot,Cook,Acme,Austin", "Hot,Nurse,Acme,Austin", False),
        ("title,company_id,city", "Cook,7,Austin", "Cook,7.0,Austin", True),
        ("title,company,city", "Cook,Confidential,Austin", "Cook,Confidential,Austin", False),
    ],
)
def test_what_counts_as_a_repost(header, first, second, is_repost):
    jobs = f"item_id,{header}\na,{first}\nb,{second}\n"
    assert allowed([("stated", "a", "apply", day(1))], jobs=jobs)["stated"] == (set() if is_repost else {"b"})


def test_a_limit_on_an_unknown_column_is_refused():
    with pytest.raises(InputError, match=r"rules\.variety\.per_ten.*titel"):
        allowed(variety={"per_ten": {"titel": 2}})


@pytest.mark.parametrize("name", ["company", "employer_name", "hiringorganization.name", "company_id", "firma"])
def test_the_employer_is_found_by_name(name):
    assert Roles.of(["company_size", "company_url", name, "company_industry"]).employer == name

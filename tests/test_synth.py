"""Generated exports have the promised format, dirt and signal, and never replace real data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.synth.folder import MARKER
from jobrec.pipeline.synth.generate import MIN_SCALE, generate

LAYOUTS = ["plain", "xing2016", "xing2017"]
SCALE = 0.005


def generated(layout):
    @pytest.fixture(scope="module")
    def folder(tmp_path_factory):
        path = tmp_path_factory.mktemp(layout)
        generate(path, layout, SCALE, seed=0)
        return path

    return folder


plain, xing2016, xing2017 = map(generated, LAYOUTS)


def read_xing(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t").rename(columns=lambda name: name.rpartition(".")[2])


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def plain_events(plain):
    """Each event beside its job, whose columns end in `_job` where the names clash, and its user."""
    events = pd.read_csv(plain / "interactions.csv", parse_dates=["created_at"])
    jobs = pd.read_csv(plain / "items.csv", parse_dates=["created_at", "closes_at"])
    users = pd.read_csv(plain / "users.csv")
    joined = events.merge(users, on="user_id").merge(jobs, on="item_id", suffixes=("", "_job"))
    assert len(joined) == len(events)
    return joined


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_seed_decides_every_byte(tmp_path, layout):
    for name, seed in {"first": 1, "again": 1, "other": 2}.items():
        generate(tmp_path / name, layout, MIN_SCALE, seed)
    assert contents(tmp_path / "first") == contents(tmp_path / "again")
    assert contents(tmp_path / "first")["interactions.csv"] != contents(tmp_path / "other")["interactions.csv"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_and_progress_are_reported(tmp_path, layout):
    shares = []
    rows = generate(tmp_path, layout, 0.001, 3, shares.append)
    files = contents(tmp_path)
    assert f"format {layout}, scale 0.001, seed 3" in files.pop(MARKER).decode()
    assert rows == {name: data.count(b"\n") - (name != "targetItems.csv") for name, data in files.items()}
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_2016_events_have_the_challenges_shape(xing2016):
    events = read_xing(xing2016 / "interactions.csv")
    assert len(events) == pytest.approx(8_800_000 * SCALE, rel=0.03)
    shares = events.interaction_type.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({1: 0.81, 2: 0.02, 3: 0.05, 4: 0.12}, abs=0.01)
    assert events.duplicated(["user_id", "item_id"]).mean() == pytest.approx(0.22, abs=0.02)
    assert not events.created_at.is_monotonic_increasing
    last = pd.Timestamp(events.created_at.max(), unit="s")
    assert (last.day_name(), last.hour) == ("Sunday", 23)
    targets = read_xing(xing2016 / "target_users.csv").user_id
    assert targets.isin(events.user_id).mean() == pytest.approx(0.74, abs=0.01)


def test_2016_has_its_known_dirt(xing2016):
    users, items, events, impressions = (
        read_xing(xing2016 / f"{name}.csv") for name in ("users", "items", "interactions", "impressions")
    )
    assert (len(users), users.id.nunique(), len(users.drop_duplicates())) == (7500, 6835, 6835)
    assert {line.count("\t") + 1 for line in (xing2016 / "users.csv").read_text().splitlines()} == {11, 12}
    assert impressions.user_id.drop_duplicates().isin(users.id).mean() == pytest.approx(0.5, abs=0.05)
    assert set(impressions.week) == set(range(34, 47))
    assert not impressions.duplicated(["user_id", "week"]).any()
    assert (items.created_at > events.created_at.max()).any()
    assert items.created_at.isna().any()
    assert items.latitude.isna().any()
    assert items.active_during_test.mean() == pytest.approx(0.24, abs=0.04)


def test_2017_has_prefixes_repeats_a_gap_and_cold_targets(xing2017):
    assert (
        (xing2017 / "users.csv").read_text().startswith("recsyschallenge_v2017_users_final_anonym_export_unique.id\t")
    )
    events, items = read_xing(xing2017 / "interactions.csv"), read_xing(xing2017 / "items.csv")
    assert list(items.columns[5:8]) == ["country", "is_payed", "region"]
    assert set(events.interaction_type) == set(Event)
    assert (events.interaction_type == Event.impression).mean() == pytest.approx(0.97, abs=0.005)
    assert events.duplicated().mean() == pytest.approx(0.33, abs=0.05)
    days = np.unique(events.created_at // DAY)
    assert (days[-1] - days[0] + 1, np.diff(days).max() - 1) == (93, 42)
    target_jobs = pd.read_csv(xing2017 / "targetItems.csv", header=None)[0]
    assert target_jobs.isin(items.id).all()
    assert target_jobs.isin(events.item_id).mean() == pytest.approx(0.12, abs=0.05)
    assert read_xing(xing2017 / "targetUsers.csv").user_id.isin(events.user_id).mean() == pytest.approx(0.84, abs=0.01)


def test_plain_events_fall_while_the_job_is_open(plain_events):
    assert set(plain_events.interaction_type) == {"impression", "click", "bookmark", "apply", "delete"}
    assert plain_events.created_at.between(plain_events.created_at_job, plain_events.closes_at, "left").all()


def test_clicks_follow_features_and_deletes_less_so(plain_events):
    events = plain_events.dropna(subset="roles")
    in_title = [any(role in title for role in roles.split("|")) for roles, title in events[["roles", "title"]].values]
    role_match = pd.Series(in_title).groupby(events.interaction_type.values).mean()
    assert role_match["apply"] > role_match["click"] > 1.5 * role_match["delete"]
    clicks = events[events.interaction_type == "click"]
    by_chance = (clicks.city.values == np.random.default_rng(0).permutation(clicks.city_job)).mean()
    assert (clicks.city == clicks.city_job).mean() > 2 * by_chance


def test_young_jobs_draw_more_clicks(plain_events):
    clicks = plain_events[plain_events.interaction_type == "click"]
    by_week_of_age = ((clicks.created_at - clicks.created_at_job).dt.days // 7).value_counts()
    assert by_week_of_age[0] > 1.5 * by_week_of_age[3] > 3 * by_week_of_age[5]


def test_impressions_precede_part_of_the_clicks(plain_events):
    first = plain_events.groupby(["user_id", "item_id", "interaction_type"]).created_at.min().unstack()
    clicked = first.dropna(subset="click")
    assert 0.25 < (clicked.impression < clicked.click).mean() < 0.5


@pytest.mark.parametrize(("scale", "seed"), [(0, 0), (-1, 0), (1e-9, 0), (1000, 0), (float("nan"), 0), (0.001, -1)])
def test_absurd_arguments_are_refused(tmp_path, scale, seed):
    with pytest.raises(InputError, match="must be"):
        generate(tmp_path / "new", "plain", scale, seed)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["users.csv", "targetItems.csv", "interactions.csv.gz"])
@pytest.mark.parametrize("marked", [False, True])
def test_real_data_is_never_replaced(tmp_path, name, marked):
    if marked:
        generate(tmp_path, "plain", MIN_SCALE, 0)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=name):
        generate(tmp_path, "plain", MIN_SCALE, 1)
    assert contents(tmp_path) == before


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="cannot write"):
        generate(tmp_path / "file", "plain", MIN_SCALE, 0)


def test_regenerating_removes_only_the_earlier_generated_files(tmp_path):
    generate(tmp_path, "xing2016", MIN_SCALE, 0)
    (tmp_path / "jobrec.toml").write_text("mine")
    rows = generate(tmp_path, "plain", MIN_SCALE, 0)
    assert set(contents(tmp_path)) == {*rows, MARKER, "jobrec.toml"}


def test_an_interrupted_run_keeps_the_earlier_files(tmp_path):
    def interrupt(share):
        if share > 0.5:
            raise KeyboardInterrupt

    generate(tmp_path, "plain", MIN_SCALE, 0)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        generate(tmp_path, "xing2016", MIN_SCALE, 0, interrupt)
    assert contents(tmp_path) == before


def test_descriptions_have_their_size_and_change_nothing_else(tmp_path):
    for size in (0, 2000):
        generate(tmp_path / str(size), "plain", MIN_SCALE, seed=0, description_bytes=size)
    for name in ("users.csv", "interactions.csv"):
        assert (tmp_path / "0" / name).read_bytes() == (tmp_path / "2000" / name).read_bytes()
    without, described = (pd.read_csv(tmp_path / size / "items.csv", dtype=str) for size in ("0", "2000"))
    texts = described.pop("description")
    pd.testing.assert_frame_equal(without, described)
    counts = texts.str.findall(r"\w+").explode().value_counts()
    assert 1800 < texts.str.len().mean() < 2400 and 0.2 < texts.str.contains("<p>").mean() < 0.6
    assert counts.iloc[:100].sum() > 0.4 * counts.sum() and (counts == 1).mean() > 0.4
    with pytest.raises(InputError, match="needs the format plain"):
        generate(tmp_path / "xing", "xing2016", MIN_SCALE, seed=0, description_bytes=100)

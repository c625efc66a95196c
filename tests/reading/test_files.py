import subprocess
import sys

import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.files import find_files
from jobrec.pipeline.sources.layout import detect_layout
from tests.reading.exports import XING_ITEMS, XING_USERS, tabs, write

USUAL = ("users.csv", "items.csv", "interactions.csv")


def found(folder, *names, **settings):
    for name in names:
        write(folder, "id\n", name)
    files = find_files(folder, DataSettings(**settings))
    return {table: [str(path.relative_to(folder)) for path in paths] for table, paths in files.items()}


def test_aliases_and_formats(tmp_path):
    names = ("Users.TSV", "jobs.csv.gz", "events.parquet", "targetUsers.csv", "target_items.txt", "blocked.zip")
    assert list(found(tmp_path, *names).values()) == [[name] for name in names]


def test_daily_files_and_folders_are_sorted_and_backups_are_left(tmp_path):
    days = ["interactions-2026-01-02.csv", "interactions-2026-01-10.csv.gz"]
    others = ("users.csv", "users_backup.csv", "interactions-old.csv", "items/b.csv", "items/a.csv", "items/._a.csv")
    assert found(tmp_path, *reversed(days), *others) == {
        "users": ["users.csv"],
        "items": ["items/a.csv", "items/b.csv"],
        "interactions": days,
    }


@pytest.mark.parametrize("rival", ["jobs.csv", "items.parquet", "items-2026-01-02.csv", "items/a.csv"])
def test_two_readings_are_an_error(tmp_path, rival):
    with pytest.raises(InputError, match=r"could each be the items.*data\.files\.items"):
        found(tmp_path, *USUAL, rival)


def test_a_day_beside_its_compressed_copy_is_an_error(tmp_path):
    with pytest.raises(InputError, match="copy of"):
        found(tmp_path, "users.csv", "items.csv", "events-1.csv", "events-1.csv.gz")


def test_settings_name_files_and_patterns(tmp_path):
    named = {"items": "ads [new].csv", "interactions": ["log/*.csv"]}
    files = found(tmp_path, *USUAL, "ads [new].csv", "log/2.csv", "log/1.csv", files=named)
    assert files["items"] == ["ads [new].csv"]
    assert files["interactions"] == ["log/1.csv", "log/2.csv"]


def test_missing_files(tmp_path):
    with pytest.raises(InputError, match="cannot read this folder"):
        found(tmp_path / "absent")
    with pytest.raises(InputError, match=r"items\.csv: no such file.*'vacancies\.csv'.*data\.files\.items"):
        found(tmp_path, "users.csv", "vacancies.csv")
    with pytest.raises(InputError, match=r"Did you mean 'vacancies\.csv'"):
        found(tmp_path, files={"items": "vacancys.csv"})


@pytest.mark.parametrize(
    ("users", "items", "layout"),
    [
        (XING_USERS, XING_ITEMS + " active_during_test", "xing2016"),
        (XING_USERS + " recsyschallenge_v2017_users_final.premium", XING_ITEMS + " is_payed", "xing2017"),
        ("id jobroles career_level", XING_ITEMS, "plain"),
    ],
)
def test_layout(tmp_path, users, items, layout):
    files = {"users": [write(tmp_path, tabs(users), "u.csv")], "items": [write(tmp_path, tabs(items), "i.csv")]}
    assert detect_layout(files, DataSettings()) == layout
    assert detect_layout(files, DataSettings(layout="xing2016")) == "xing2016"


def test_a_cached_run_imports_nothing_heavy(tmp_path):
    found(tmp_path, *USUAL)
    code = """
import pathlib, sys
from jobrec.pipeline.sources import files, layout
settings = files.DataSettings()
layout.detect_layout(files.find_files(pathlib.Path(sys.argv[1]), settings), settings)
assert not {"numpy", "pandas", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


def test_a_days_events_add_to_a_full_export(tmp_path):
    events = ["interactions.csv", "interactions-2026-01-02.csv"]
    for name in ("users.csv", "items.csv", *events):
        (tmp_path / name).touch()
    assert [path.name for path in find_files(tmp_path, DataSettings())["interactions"]] == events

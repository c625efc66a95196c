"""A small board with rules, and its runs."""

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.tasks import run
from tests.tasks.boards import export, tables

END = pd.Timestamp("2026-04-11")
SETTINGS = {
    "use": ["popular", "concept_items", "fm"],
    "ranker.enabled": False,
    "fm.max_epochs": 2,
    "folds.max_tune": 2,
    "live.min_requests": 50,
}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The folder of a run with a trained live ranker."""
    folder = tmp_path_factory.mktemp("live")
    run(export(folder / "data", tables(END)), folder / "out", settings=SETTINGS)
    return folder


@pytest.fixture(scope="session")
def saved(trained):
    return load(trained / "out/model")


@pytest.fixture
def live(saved):
    return saved.live()


def later(minutes):
    return END + pd.Timedelta(minutes=minutes)


def events(*rows):
    """From (user, job, minutes after the log's end), with an event type or without."""
    rows = [(user, job, later(minutes), *(kind or ["click"])) for user, job, minutes, *kind in rows]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "created_at", "interaction_type"])


def postings(*rows):
    """From (id, title, city, minutes after the log's end)."""
    rows = [(*cells, later(minutes)) for *cells, minutes in rows]
    return pd.DataFrame(rows, columns=["item_id", "title", "city", "created_at"])

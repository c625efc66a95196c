from datetime import UTC, datetime

import numpy as np
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.joining.plan import cut
from jobrec.pipeline.settings.schema import FoldSettings
from tests.worlds import EVENTS, build, csv, day


def times(days):
    return np.array([day(number) for number in days])


def pinned(*moments):
    return {"cutoffs": [datetime.fromtimestamp(moment, UTC) for moment in moments]}


def test_folds_are_a_horizon_apart_and_skip_empty_weeks():
    cutoffs = cut(times([*range(14), *range(21, 42)]), day(42), FoldSettings())
    expected = {"validation-00": 7, "validation-01": 21, "validation-02": 28, "test": 35, "final": 42}
    assert cutoffs == {name: day(number) for name, number in expected.items()}


@pytest.mark.parametrize(
    ("settings", "folds"), [({"tune_events": 7}, 1), ({"tune_events": 8}, 2), ({"max_tune": 0}, 0)]
)
def test_validation_folds_are_added_until_they_hold_enough(settings, folds):
    assert len(cut(times(range(70)), day(70), FoldSettings(**settings))) == folds + 2


@pytest.mark.parametrize(
    ("cutoffs", "message"), [((day(50),), "after the last event"), ((day(20), day(22)), "a horizon apart")]
)
def test_bad_pinned_cutoffs_are_refused(cutoffs, message):
    with pytest.raises(InputError, match=message):
        cut(times(range(42)), day(42), FoldSettings(**pinned(*cutoffs)))


def test_a_stray_far_future_date_is_rejected_and_moves_no_cutoff():
    tables, events = {"users": "user_id\nu\n", "items": "item_id\na\n"}, [("u", "a", 1, day(n)) for n in range(30)]
    clean = build(tables | {"interactions": csv(EVENTS, events)})
    stray = build(tables | {"interactions": csv(EVENTS, [("u", "a", 1, day(9000)), *events])})
    assert stray.timeline == clean.timeline
    assert stray.dataset.by_user.sizes.tolist() == [30]
    assert stray.rejects[["reason", "rows"]].to_numpy().tolist() == [
        ["dated in the future, or far after the other events", 1]
    ]


def test_a_cutoff_splits_two_events_one_second_apart():
    events = [("u", job, kind, at) for job, at in (("a", 1_700_000_001), ("b", 1_700_000_002)) for kind in (0, 1)]
    tables = {"users": "user_id\nu\n", "items": "item_id\na\nb\n", "interactions": csv(EVENTS, events)}
    users = build(tables, folds=pinned(1_700_000_002)).fold("test").users
    assert users.events.matrix().toarray().tolist() == [[1, 0]]
    assert users.impressions.other[users.impressions.entries()[1]].tolist() == [0]


def test_a_log_with_no_positive_event_is_refused():
    with pytest.raises(InputError, match="no click, bookmark, apply or recruiter event"):
        build({"users": "user_id\nu\n", "items": "item_id\na\n", "interactions": csv(EVENTS, [("u", "a", 4, day(0))])})

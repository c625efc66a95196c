"""The history kernels against plain loops."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import DAY, Event

SHAPE = (4, 5)
WEIGHTS = np.array([0, 1, 2, 3, -1, 5], np.float32)

quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)
moments = st.integers(0, 8).map(lambda days: days * DAY)
logs = st.lists(st.tuples(moments, st.integers(0, 3), st.integers(0, 4), st.integers(0, 5)), max_size=30).map(sorted)


def history_of(events, shape=SHAPE, now=9 * DAY):
    time, row, other, kind = np.array(events, np.int64).reshape(-1, 4).T
    return History.of(row, other.astype(np.int32), kind.astype(np.int8), time, shape, now)


def visible(events, row, since, before):
    return [event for event in events if event[1] == row and since <= event[0] < before]


@quick
@given(logs, moments, moments, st.lists(st.integers(0, 3), max_size=5))
def test_a_window_holds_its_first_moment_and_not_its_last(events, since, before, rows):
    history = history_of(events).since(since).before(before).take(np.array(rows, int))
    places, at = history.entries()
    found = zip(history.time[at], np.array(rows, int)[places], history.other[at], history.kind[at], strict=True)
    windows = [visible(events, row, since, before) for row in rows]
    assert list(found) == [event for window in windows for event in window]
    for first, place in ((True, 0), (False, -1)):
        expected = [(before - window[place][0]) / DAY if window else np.nan for window in windows]
        np.testing.assert_array_equal(history.days_since(first), expected)


@quick
@given(logs, moments, st.sampled_from([None, 0.5, 7]), st.sampled_from([1, 3, 100]))
def test_sums_are_the_decayed_weights_of_the_latest_events(events, cutoff, half_life, latest):
    def plain(limit):
        sums = np.zeros(SHAPE)
        for row in range(SHAPE[0]):
            for time, _, other, kind in visible(events, row, 0, cutoff)[-limit:]:
                sums[row, other] += WEIGHTS[kind] * (0.5 ** ((cutoff - time) / DAY / half_life) if half_life else 1)
        return sums

    history = history_of(events).before(cutoff)
    np.testing.assert_allclose(history.matrix(WEIGHTS, half_life, latest).toarray(), plain(latest), 1e-5, 1e-6)
    np.testing.assert_allclose(history.totals(WEIGHTS, half_life), plain(100).sum(axis=1), 1e-5, 1e-6)


def test_a_very_old_event_does_not_vanish():
    assert history_of([(0, 0, 0, Event.click)], now=5000 * DAY).matrix(half_life_days=1)[0, 0] > 0

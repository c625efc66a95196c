"""The growing structures, against plain Python lists."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from jobrec.models.live.growing import GrowingIds, TokenRows
from jobrec.models.live.timelines import Timelines, pack, unpack
from jobrec.models.ranker.linear import asinh
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.rules.availability import Availability


def test_a_key_gives_back_its_parts_even_before_1970():
    parts = np.array([-5, 0, 1_900_000_000]), np.array([2**26 - 1, 0, 7]), np.array([5, 0, 3])
    np.testing.assert_array_equal(unpack(pack(*parts)), parts)


@pytest.mark.parametrize("seed", range(20))
def test_timelines_stay_sorted_through_late_entries_growth_and_removals(seed):
    random = np.random.default_rng(seed)

    def entries(rows):
        count = random.integers(30)
        return random.integers(rows, size=count), pack(random.integers(12, size=count), random.integers(3, size=count))

    rows, keys = entries(1 + seed % 3)
    timelines, plain = Timelines(rows, keys, 1 + seed % 3), list(zip(rows, keys, strict=True))
    for count in range(3, 15):
        timelines.reserve(count)
        rows, keys = entries(count)
        assert timelines.holds(rows, keys).tolist() == [entry in plain for entry in zip(rows, keys, strict=True)]
        if random.random() < 0.7:
            timelines.add(rows, keys)
            plain += zip(rows, keys, strict=True)
        else:
            timelines.remove(rows, keys)
            for entry in zip(rows, keys, strict=True):
                if entry in plain:
                    plain.remove(entry)
        for row in range(count):
            expected = sorted(key for own, key in plain if own == row)
            assert timelines.row(row).tolist() == expected
            assert timelines.row(row, before=6).tolist() == [key for key in expected if unpack(key)[0] < 6]


def test_later_ids_are_numbered_on_once_each():
    ids = GrowingIds(IdMap.of(pa.array(["a", "b"])))
    assert ids.add(pa.array(["x", "b", "y", "x"])).tolist() == [2, 1, 3, 2]
    assert ids.rows(pa.array(["y", "z"])).tolist() == [3, -1]
    assert ids.names(np.array([3, 0])) == ["y", "a"]


def test_replaced_tokens_leave_the_first_matrix_alone():
    matrix = sp.csr_array(np.eye(2, dtype=np.float32))
    rows = TokenRows(matrix)
    rows.reserve(3)
    rows.replace(np.array([2, 0]), np.array([1, 0, 1, 1]), np.array([9, 4, 5, 9]))
    assert [rows.row(row).tolist() for row in range(3)] == [[5, 9], [1], [4]]
    assert matrix.indices.tolist() == [0, 1]


@pytest.mark.parametrize("max_age_days", [None, 3 / 86_400])
def test_spans_agree_with_is_open(max_age_days):
    random = np.random.default_rng(0)
    opens, closes = random.choice([np.nan, np.inf, *range(8)], (2, 500))
    jobs = Availability(opens, closes, random.random(500) < 0.8, random.random(500) < 0.2, max_age_days)
    first, last = jobs.spans()
    for moment in range(-1, 13):
        np.testing.assert_array_equal((first <= moment) & (moment <= last), jobs.is_open(moment))


def test_the_fast_asinh_is_numpys():
    values = np.array([[-1e15, -3, -0.01, 0, 0.01, 3, 1e15]], np.float32)
    np.testing.assert_allclose(asinh(values), np.arcsinh(values), rtol=1e-4)

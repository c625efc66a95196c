"""The variety rules on ranked lists, with and without caps."""

import numpy as np
import pytest

from jobrec.models.engine.top_k import TopK
from jobrec.models.engine.variety import Groups, spread, varied, varied_lists
from jobrec.models.ranking.caps import capped
from jobrec.pipeline.rules.pair_filter import PairFilter


def groups_of(employers, reposts=None, limit=3):
    reposts = np.full(len(employers), np.nan) if reposts is None else reposts
    return Groups(np.column_stack([reposts, employers]).astype(np.float64), np.array([0, limit]))


def ranked(*rows):
    best = np.array(rows, np.int32)
    return TopK(best, np.broadcast_to(-np.arange(best.shape[1], dtype=np.float32), best.shape).copy())


def plain_varied(entries, groups, length):
    listed, (reposts, employers), limit = [], groups.keys.T, groups.limits[1]
    while len(listed) < length:
        left = [job for job in entries if job not in listed and not (reposts[listed] == reposts[job]).any()]
        fitting = [job for job in left if (employers[listed[-9:]] == employers[job]).sum() < limit]
        if not left:
            break
        listed.append((fitting or left)[0])
    return listed


def most_in_ten(listed, employers):
    return max(np.bincount(employers[listed[at : at + 10]]).max() for at in range(len(listed)))


def test_a_fourth_job_of_one_employer_waits_until_the_first_has_left_the_window():
    employers = np.array([0] * 5 + list(range(1, 11)))
    lists = varied_lists(ranked(range(15)), 12, groups_of(employers), np.arange(15), PairFilter.nothing(1, 15))
    assert lists.best.tolist() == [[0, 1, 2, 5, 6, 7, 8, 9, 10, 11, 3, 4]]
    assert lists.scores.tolist() == [[0, -1, -2, -5, -6, -7, -8, -9, -10, -11, -11, -11]]


@pytest.mark.parametrize("seed", range(20))
def test_the_kernel_equals_the_plain_rule(seed):
    random = np.random.default_rng(seed)
    employers, reposts = (np.where(random.random(60) < 0.1, np.nan, random.integers(n, size=60)) for n in (4, 40))
    groups, entries = groups_of(employers, reposts, random.integers(1, 5)), random.permutation(60).astype(np.int32)
    (positions,), _ = varied(np.append(entries, -1).astype(np.int32)[None], groups, 45)
    assert entries[positions[positions >= 0]].tolist() == plain_varied(entries, groups, 45)


def test_other_employers_are_found_behind_a_bulk_upload():
    employers = np.append(np.zeros(5000, int), np.arange(1, 31))
    groups, nothing = groups_of(employers), PairFilter.nothing(1, len(employers))
    order = spread(np.arange(len(employers), dtype=np.int32), groups)
    (listed,) = varied_lists(ranked(range(100)), 30, groups, order, nothing).best
    assert (listed >= 0).all() and most_in_ten(listed, employers) == 3


def test_the_limit_gives_way_when_no_other_job_is_eligible_but_reposts_never_do():
    groups = groups_of(np.zeros(2000), np.append(np.zeros(1990), np.arange(1, 11)))
    (listed,) = varied_lists(ranked(range(100)), 30, groups, np.arange(2000), PairFilter.nothing(1, 2000)).best
    assert listed[listed >= 0].tolist() == [0, *range(1990, 2000)]


def test_a_cap_that_never_binds_changes_no_list():
    groups, order = groups_of(np.append(np.zeros(100), np.arange(1, 101))), np.arange(200, dtype=np.int32)[::-1]
    lists, nothing = ranked(range(100)), PairFilter.nothing(1, 200)
    found = capped(lists, 30, np.full(200, 1000), nothing, order, groups=groups)
    assert found.best.tolist() == varied_lists(lists, 30, groups, order, nothing).best.tolist()


@pytest.mark.parametrize("employer_count", [2, 12])
def test_capped_lists_are_varied_and_as_full_as_the_cap_allows(employer_count):
    random = np.random.default_rng(0)
    employers, reposts = np.sort(random.integers(employer_count, size=200)), np.arange(200) // 2
    groups, order = groups_of(employers, reposts), np.arange(200, dtype=np.int32)
    lists = capped(ranked(*[range(60)] * 20), 20, np.full(200, 5), PairFilter.nothing(20, 200), order, groups=groups)
    assert (lists.best >= 0).all() and np.bincount(lists.best.ravel()).max() == 5
    assert (np.diff(lists.scores) <= 0).all()
    assert all(len(set(reposts[listed])) == 20 for listed in lists.best)
    assert employer_count == 2 or max(most_in_ten(listed, employers) for listed in lists.best) == 3

"""The list files without some users."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.outputs import erasure
from jobrec.pipeline.outputs.writers import lists_table, write_csv, write_parquet
from jobrec.pipeline.sources.forgotten import Forgotten
from tests.erasure.traces import holders

USERS = ["007", "7", "NA", "=sum(1)", "-x", 'a,"b"', "two\nlines", "żółć", "in-no-list"]


def sieve(*ids):
    return Sieve(Forgotten(b"key", tuple(map(Forgotten(b"key").hash, ids))))


@pytest.mark.parametrize("seed", range(12))
def test_the_files_are_as_if_written_without_them(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(erasure, "CSV_ROWS", 4)  # Lists go on from one batch to the next.
    random = np.random.default_rng(seed)
    best = np.array([random.permutation(8)[:6] for _ in range(5)], np.int32)
    best[np.arange(6) >= random.integers(1, 7, (5, 1))] = -1
    gone = random.choice(np.unique(best[best >= 0]), 3, replace=False)
    scores = random.normal(size=best.shape).astype(np.float32)
    order = np.argsort(np.isin(best, gone), axis=1, kind="stable")
    left = [np.take_along_axis(own, order, 1) for own in (np.where(np.isin(best, gone), -1, best), scores)]
    for name, lists in (("before", (best, scores)), ("expected", left)):
        table = lists_table("push", pa.array(list("abcde")), pa.array(USERS), *lists)
        write_csv(table, tmp_path / f"{name}.csv")
        write_parquet(table, tmp_path / f"{name}.parquet")
    ids = set(np.take(USERS, gone).tolist())

    assert erasure.erase_from_parquet(tmp_path / "before.parquet", tmp_path / "twin.parquet", sieve(*ids), True) == ids
    assert erasure.erase_from_csv(tmp_path / "before.csv", tmp_path / "alone.csv", sieve(*ids)) == ids

    assert {(tmp_path / f"{name}.csv").read_bytes() for name in ("twin", "alone")} == {
        (tmp_path / "expected.csv").read_bytes()
    }
    pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("twin", "expected")))


def test_a_user_who_is_only_in_a_parquet_dictionary_is_found(tmp_path):
    lists = np.array([[0, 1]], np.int32), np.ones((1, 2), np.float32)
    write_parquet(lists_table("push", pa.array(["a"]), pa.array(USERS), *lists), tmp_path / "before.parquet")
    assert erasure.erase_from_parquet(tmp_path / "before.parquet", tmp_path / "after.parquet", sieve(USERS[-1]), False)
    assert holders(tmp_path, USERS[-1:]) == ["before.parquet"]


@pytest.mark.parametrize(("users_are_targets", "left"), [(True, "1\t2,3\n3\t2\n"), (False, "1\t3\n2\t1\n")])
def test_a_submission_keeps_a_job_that_has_the_same_id(users_are_targets, left, tmp_path):
    (tmp_path / "before.tsv").write_text("1\t2,3\n2\t1,2\n3\t2\n")
    assert erasure.erase_from_submission(tmp_path / "before.tsv", tmp_path / "after.tsv", sieve("2"), users_are_targets)
    assert (tmp_path / "after.tsv").read_text() == left

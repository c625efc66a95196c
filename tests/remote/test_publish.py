import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.remote import lists
from jobrec.pipeline.remote.uploads import upload
from jobrec.pipeline.secrets import Address
from tests.remote.servers import PASSWORD, cutting

AWKWARD = "x'); drop table users; --\t\\N\n\"é😀"
STEMS = ("recommendations", "candidates")
CONTENT = " union all ".join(f"select release, count(*) from jobrec_{stem} group by 1" for stem in STEMS)


def release(folder, number, rows, stems=STEMS):
    (folder := folder / f"Outputs-{number:020}").mkdir()
    (folder / "summary.json").write_text(json.dumps({"as_of": "2026-04-11T09:30:00Z"}))
    ids = pa.array([AWKWARD, *(f"{n:03}" for n in range(1, rows))][:rows], pa.string())
    columns = {"rank": np.ones(rows, np.int32), "score": np.full(rows, 0.5, np.float32)}
    reasons = pa.array([f"{AWKWARD}\0", *[None] * rows][:rows], pa.string())
    for stem in stems:
        pq.write_table(
            pa.table({"user_id": ids, "item_id": ids, **columns, "reason": reasons}), folder / f"{stem}.parquet"
        )
    return folder


def load(url, folder):
    lists.load_lists(Address("publish.sql", url), Path(), folder)


def test_rows_arrive_as_they_are_and_all_that_depends_on_the_table_survives(any_db, tmp_path):
    load(any_db.url, release(tmp_path, 1, 5))
    any_db("create index by_job on jobrec_recommendations (item_id)")
    any_db("create view top as select * from jobrec_recommendations where rank = 1")
    any_db("alter table jobrec_recommendations add column seen integer default 0")
    if not any_db.is_sqlite:
        any_db("grant select on jobrec_recommendations to pg_monitor")
    load(any_db.url, second := release(tmp_path, 2, 2))
    rows = any_db("select * from top order by user_id")
    assert [row[:6] for row in rows] == [
        ("001", "001", 1, 0.5, None, second.name),
        (AWKWARD, AWKWARD, 1, 0.5, AWKWARD, second.name),
    ]
    assert str(rows[0][6]) == "2026-04-11T09:30:00Z" if any_db.is_sqlite else rows[0][6].timestamp() == 1775899800
    any_db("drop index by_job")
    if not any_db.is_sqlite:
        assert any_db("select has_table_privilege('pg_monitor', 'jobrec_recommendations', 'select')") == [(True,)]


def test_empty_lists_and_a_kind_that_is_no_longer_made_empty_their_tables(any_db, tmp_path):
    load(any_db.url, release(tmp_path, 1, 5))
    load(any_db.url, release(tmp_path, 2, 0, ["recommendations"]))
    assert any_db(CONTENT) == []


def test_another_programs_table_is_never_touched(any_db, tmp_path):
    load(any_db.url, first := release(tmp_path, 1, 5))
    any_db("create table mine as select * from jobrec_candidates")
    any_db("drop table jobrec_candidates")
    any_db("alter table mine rename to jobrec_candidates")
    with pytest.raises(InputError, match="jobrec_candidates exists"):
        load(any_db.url, release(tmp_path, 2, 3))
    assert any_db(CONTENT) == [(first.name, 5)] * 2
    load(any_db.url, third := release(tmp_path, 3, 3, ["recommendations"]))
    assert any_db(CONTENT) == [(third.name, 3), (first.name, 5)]


def test_a_reader_sees_the_old_lists_or_the_new(any_db, tmp_path, monkeypatch):
    releases = {own.name: (own, size) for size in range(5000, 5004) for own in [release(tmp_path, size, size)]}
    first, *later = (own for own, _ in releases.values())
    load(any_db.url, first)
    seen, done, polled, rows = set(), threading.Event(), threading.Event(), lists._rows

    def poll():
        with closing(any_db.connect()) as reader:
            while not done.wait(0.002):
                seen.add(tuple(reader.execute(CONTENT).fetchall()))
                polled.set()

    def rows_between_polls(*arguments):
        for batch in rows(*arguments):
            yield batch
            polled.clear()
            assert polled.wait(30), "The reader is blocked."

    monkeypatch.setattr(lists, "_rows", rows_between_polls)
    with ThreadPoolExecutor(1) as thread:
        polling = thread.submit(poll)
        try:
            for own in later:
                load(any_db.url, own)
        finally:
            done.set()
        polling.result()
    assert len(seen) >= 3 and seen <= {((name, size),) * 2 for name, (_, size) in releases.items()}


def test_an_older_snapshot_still_has_the_old_lists(db, tmp_path):
    load(db.url, first := release(tmp_path, 1, 5))
    db("begin isolation level repeatable read")
    db("select 1")
    load(db.url, release(tmp_path, 2, 3))
    assert db(CONTENT) == [(first.name, 5)] * 2


def test_a_failed_publish_says_why_and_leaves_the_lists_whole(db, tmp_path):
    load(db.url, first := release(tmp_path, 1, 5))
    second = release(tmp_path, 2, 10_000)

    def fails(url, message):
        with pytest.raises(InputError, match=f"^publish.sql: {message}") as raised:
            load(url, second)
        assert PASSWORD not in str(raised.value) and db(CONTENT) == [(first.name, 5)] * 2

    for sent in (300_000, 1_200_000):  # In the first table, and in the second.
        with cutting(db.url, after=sent) as unsteady:
            fails(unsteady, "cannot replace the lists in postgresql://board@127.0.0.1")
    fails(db.url.replace(PASSWORD, f"not-{PASSWORD}"), "cannot connect to .*password authentication failed")
    db("alter table jobrec_candidates drop column reason")
    fails(db.url, '.*Column "reason" does not exist')


def test_the_pointer_moves_last_and_old_uploads_are_deleted(bucket, tmp_path):
    address, files = Address("publish.url", f"{bucket.url}/lists/"), ["summary.json", "recommendations.parquet"]
    first, second, third = (release(tmp_path, number, 5) for number in range(3))
    bucket.put("lists/releases/mine.txt", "")

    def kept():
        pointer = json.loads(bucket.read("lists/current.json"))
        return pointer["release"], sorted({name.split("/")[2][:28] for name in bucket.names() if "/releases/" in name})

    for own in (first, second, third):
        bucket.requests.clear()
        upload(address, own, files, "0" * 8, forgotten=0)
        assert [path for method, path in bucket.requests if method == "PUT"][-1].endswith("/current.json")
    assert kept() == (third.name, [second.name, third.name, "mine.txt"])
    with pytest.raises(InputError, match="cannot upload"):
        upload(address, first, [*files, "lost.csv"], "0" * 8, forgotten=0)
    assert kept()[0] == third.name
    upload(address, third, files, "0" * 8, forgotten=1)
    assert kept() == (third.name, [third.name, "mine.txt"])
    bucket.put("lists/current.json", "{}")
    with pytest.raises(InputError, match="not written by jobrec"):
        upload(address, first, files, "0" * 8, forgotten=1)
    with pytest.raises(InputError, match="cannot upload to s3://mistyped"):
        upload(Address("publish.url", "s3://mistyped/lists"), first, files, "0" * 8, forgotten=1)
    assert not bucket.system.exists("mistyped")


def test_a_folder_on_disk_takes_uploads_too(tmp_path):
    for number in range(3):
        upload(
            Address("publish.url", f"file://{tmp_path}/to"), release(tmp_path, number, 1), ["summary.json"], "0" * 8, 0
        )
    pointer = json.loads((tmp_path / "to/current.json").read_text())
    assert (tmp_path / "to" / pointer["path"] / "summary.json").exists() and len(list(tmp_path.glob("to/*/*"))) == 2


def test_a_missing_extra_is_named(db, bucket, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "jobrec.pipeline.remote.postgres", raising=False)
    for module in ("adbc_driver_postgresql", "s3fs"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install '\.\[sql\]'"):
        load(db.url, first := release(tmp_path, 1, 1))
    with pytest.raises(InputError, match=r"pip install '\.\[s3\]'"):
        upload(Address("publish.url", bucket.url), first, [], "0" * 8, 0)

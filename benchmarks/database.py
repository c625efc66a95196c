"""Fetching events from PostgreSQL against pandas.read_sql, and publishing lists against DataFrame.to_sql.

It starts a server of its own, with PostgreSQL's default settings. Scale 1 is 10M events and 5M rows of lists. Each side
runs in a fresh process, so that its peak memory is its own.
"""

import json
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import psutil
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy

from benchmarks.results import line, once, same_work
from jobrec.pipeline.outputs import writers
from jobrec.pipeline.remote import postgres  # noqa: F401  Loaded before the clock starts, as the peer's driver is.
from jobrec.pipeline.remote.lists import load_lists
from jobrec.pipeline.remote.mirror import Mirror
from jobrec.pipeline.remote.tables import fetch_tables
from jobrec.pipeline.secrets import Address
from jobrec.pipeline.settings.remote import SourceSettings
from jobrec.pipeline.sources.forgotten import Forgotten
from tests.remote import servers

if TYPE_CHECKING:
    from benchmarks.exports import Export

EVENTS, LISTED, PER_USER, JOBS = 10_000_000, 5_000_000, 30, 100_000
QUERY = "select user_id, item_id, interaction_type, created_at from events"
AS_OF = "2026-04-11T00:00:00Z"
# pandas otherwise builds Python objects for all rows at once.
PEER_CHUNK = 100_000


def rows(export: "Export", threads: int) -> Iterator[str]:
    if not servers.postgres_programs():
        yield line("PostgreSQL", "", "skipped: `initdb` was not found", "", "", "", "")
        return
    events, listed = (round(size * (export.scale or 1)) for size in (EVENTS, LISTED))
    with (
        servers.postgres() as url,
        psycopg.connect(url, autocommit=True) as db,
        tempfile.TemporaryDirectory() as scratch,
    ):
        add_events = partial(_add_events, db, events)
        add_events(1, events)
        db.execute("vacuum analyze events")
        (ours, own, count), (theirs, other, same) = _measure(_fetch, url, scratch, False), _measure(_read_sql, url)
        assert count == same == events
        data, memory = f"{events:,} events", f"peak memory {own:.2f} GB against {other:.2f} GB"
        yield same_work("Fetch from PostgreSQL into Parquet", data, ours, {"pandas.read_sql": theirs}, 3, memory)
        add_events(events + 1, events + events // 365)
        ours, own, count = _measure(_fetch, url, scratch, True)
        yield line("The same in an update, a day later", data, f"{ours:.3g} s", "", "", "", f"{count:,} rows read")

        release = _release(Path(scratch), listed)
        for work, table in (("Publish to a new table", "fail"), ("Publish over the last lists", "delete_rows")):
            times = []
            for publish in (_publish, partial(_to_sql, if_exists=table)):
                db.execute("checkpoint")
                times.append(_measure(publish, url, release))
            (ours, own, _), (theirs, other, _) = times
            for name in ("jobrec_recommendations", "peer"):
                assert db.execute(f"select count(*) from {name}").fetchall() == [(listed,)]
            memory = f"peak memory {own:.2f} GB against {other:.2f} GB; only jobrec's table has an index"
            yield same_work(work, f"{listed:,} rows", ours, {"DataFrame.to_sql": theirs}, 3, memory)
            db.execute("vacuum")


def _add_events(db: psycopg.Connection, per_year: int, first: int, last: int) -> None:
    db.execute(
        "create table if not exists events (user_id text, item_id text, interaction_type text, created_at timestamp)"
    )
    db.execute(
        f"insert into events select 'u' || abs(hashint4(n)) % {per_year // 20}, 'j' || abs(hashint4(-n)) % {JOBS}, "
        "(array['click', 'click', 'click', 'bookmark', 'apply'])[n % 5 + 1], "
        f"timestamp '2025-04-11' + (n * {365 * 86_400 / per_year})::int * interval '1 s' "
        f"from generate_series({first}, {last}) n"
    )


def _release(folder: Path, size: int) -> Path:
    random, users = np.random.default_rng(0), -(-size // PER_USER)
    ids = [pa.array([f"{prefix}{n}" for n in range(count)]) for prefix, count in (("u", users), ("j", JOBS))]
    shape = users, PER_USER
    table = writers.lists_table("jobs", *ids, random.integers(JOBS, size=shape), random.random(shape, np.float32))[
        :size
    ]
    reasons = pa.array([f"Similar to Warehouse Operative {n}, which you viewed" for n in range(1000)])
    (release := folder / f"Outputs-{0:020}").mkdir()
    table = table.append_column("reason", reasons.take(random.integers(1000, size=size)))
    writers.write_parquet(table, release / "recommendations.parquet")
    (release / "summary.json").write_text(json.dumps({"as_of": AS_OF}))
    return release


def _measure(work: Callable[..., tuple[float, int]], *arguments: object) -> tuple[float, float, int]:
    """The seconds, the gigabytes and the rows."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work: Callable[..., tuple[float, int]], *arguments: object) -> tuple[float, float, int]:
    seconds, count = work(*arguments)
    # getrusage would count the parent's memory too. Without /proc, this is only the memory at the end.
    status = Path("/proc/self/status")
    peak = int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 if status.exists() else None
    return seconds, (peak or psutil.Process().memory_info().rss) / 1e9, count


def _fetch(url: str, cache: str, recent: bool) -> tuple[float, int]:
    def work() -> int:
        settings = SourceSettings.model_validate({"sql": {"url": url, "interactions": QUERY}})
        with Mirror(Path(cache)).renewed("bench") as renewal:
            return fetch_tables(Address("url", url), Path(), settings, Forgotten(), renewal, recent)["interactions"]

    return once(work)


def _engine(url: str) -> sqlalchemy.Engine:
    return sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))


def _read_sql(url: str) -> tuple[float, int]:
    engine = _engine(url)
    return once(lambda: len(pd.read_sql(QUERY, engine)))


def _publish(url: str, release: Path) -> tuple[float, int]:
    return once(partial(load_lists, Address("url", url), Path(), release))[0], 0


def _to_sql(url: str, release: Path, if_exists: str) -> tuple[float, int]:
    frame = pq.read_table(release / "recommendations.parquet").to_pandas()
    frame, engine = frame.assign(release=release.name, as_of=pd.Timestamp(AS_OF)), _engine(url)
    return once(partial(frame.to_sql, "peer", engine, if_exists=if_exists, index=False, chunksize=PEER_CHUNK))[0], 0

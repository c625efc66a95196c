"""Speed of `jobrec serve` over HTTP, after live events and postings. The load generator shares the machine.

    python benchmarks/service.py OUT DATA [--times 10]

OUT is a run's --out folder, which is left as it is. DATA is its exports: items.csv and interactions.csv, with jobrec's
column names. The live postings are known ones under new ids. The events come from the log's users, as often as they
acted there, over the day after it; half are on live postings and half on those of the log's last events.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np
import pandas as pd
import psutil

BATCH, LISTS, CLIENTS, SINGLES, DAY = 1000, 2000, 4, 200, 86_400


def ask(connection: HTTPConnection, path: str, body: bytes | None = None) -> Any:
    connection.request("GET" if body is None else "POST", path, body, {"Content-Type": "application/json"})
    answer = connection.getresponse()
    text = answer.read()
    if answer.status != 200:
        sys.exit(f"{path}: {answer.status} {text.decode()}")
    return json.loads(text)


@contextmanager
def service(out: Path) -> Iterator[tuple[str, psutil.Process, float]]:
    """Its address, its process, and the seconds from the command to the first list."""
    command = [Path(sys.executable).with_name("jobrec"), "serve", out, "--port", "0"]
    started, environment = time.perf_counter(), os.environ | {"JOBREC_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            said = ""
            while not (address := re.search(r"http://(\S+)", said)):
                said += (line := process.stderr.readline())
                if not line:
                    sys.exit(said)
            timed(address[1], [("/users/visitor/jobs", None)])
            yield address[1], psutil.Process(process.pid), time.perf_counter() - started
        finally:
            process.kill()


def timed(address: str, requests: Sequence[tuple[str, bytes | None]]) -> np.ndarray:
    """The seconds of each request, sent one after the other on one connection."""
    with closing(HTTPConnection(address)) as connection:
        ticks = [time.perf_counter()]
        for path, body in requests:
            ask(connection, path, body)
            ticks.append(time.perf_counter())
    return np.diff(ticks)


def posts(path: str, rows: pd.DataFrame, size: int) -> list[tuple[str, bytes]]:
    return [
        (path, rows[first : first + size].to_json(orient="records").encode()) for first in range(0, len(rows), size)
    ]


def live_rows(
    items: pd.DataFrame, log: pd.DataFrame, now: int, postings: int, events: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(0)
    start = min(now, int(time.time()) - DAY)  # Under the real clock, the live day is the past one.
    new = items.sample(postings, replace=True, random_state=0).drop(columns=["closes_at", "active"], errors="ignore")
    posted = start + np.sort(random.integers(0, DAY, postings))
    new = new.assign(item_id=[f"live-{number}" for number in range(postings)], created_at=posted)
    times = np.sort(random.integers(posted[0], start + DAY, events))
    up = (random.random(events) * np.searchsorted(posted, times, "right")).astype(int)
    recent = random.choice(log["item_id"].to_numpy()[-len(log) // 10 :], events)
    acted = log.sample(events, replace=True, random_state=0)
    jobs = np.where(random.random(events) < 0.5, new["item_id"].to_numpy()[up], recent)
    return new, acted.assign(item_id=jobs, created_at=times)


def show_latency(label: str, seconds: np.ndarray) -> None:
    p50, p95 = 1000 * np.percentile(seconds, [50, 95])
    print(f"{label}: p50 {p50:.1f} ms, p95 {p95:.1f} ms")


def measure(out: Path, data: Path, postings: int, events: int, column: str) -> None:
    items = pd.read_csv(data / "items.csv", dtype=str, keep_default_na=False)
    log = pd.read_csv(data / "interactions.csv", dtype=str, engine="pyarrow")
    if "interaction_type" in log:
        log = log[log["interaction_type"] != "impression"]
    with service(out) as (address, process, seconds):
        print(f"start with an empty journal: {seconds:.1f} s, {process.memory_info().rss / 1e6:,.0f} MB")
        with closing(HTTPConnection(address)) as connection:
            now = int(pd.Timestamp(ask(connection, "/health")["now"]).timestamp())
        new, acted = live_rows(items, log.sort_values("created_at"), now, postings, events + SINGLES)
        for label, path, rows in (("postings", "/jobs", new), ("events", "/events", acted[:events])):
            rate = len(rows) / timed(address, posts(path, rows, BATCH)).sum()
            print(f"{len(rows):,} {label} in batches of {BATCH:,}: {rate:,.0f} a second")
        show_latency("one event a request", timed(address, posts("/events", acted[events:], 1)))

        users = acted["user_id"].sample(LISTS, replace=True, random_state=1)
        lists = [(f"/users/{quote(user, safe='')}/jobs", None) for user in users]
        show_latency("a list", timed(address, lists))
        values = items[column][items[column] != ""].sample(LISTS, replace=True, random_state=1)
        filters = (urlencode({f"where.{column}": value}) for value in values)
        filtered = [(f"{path}?{where}", None) for (path, _), where in zip(lists, filters, strict=True)]
        show_latency(f"a list filtered by {column}", timed(address, filtered))
        started = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            each = list(pool.map(lambda first: timed(address, lists[first::CLIENTS]), range(CLIENTS)))
        show_latency(
            f"{CLIENTS} clients, {LISTS / (time.perf_counter() - started):.0f} lists a second", np.hstack(each)
        )
        journal = sum(file.stat().st_size for file in (out / "journal").iterdir())
        print(f"memory: {process.memory_info().rss / 1e6:,.0f} MB; journal: {journal / 1e6:,.0f} MB")
    with service(out) as (_, process, seconds):
        print(f"start with that journal, after a kill: {seconds:.1f} s, {process.memory_info().rss / 1e6:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--postings", type=int, default=5000)
    parser.add_argument("--times", type=int, default=1, help="multiplies the events and the postings")
    parser.add_argument("--column", default="city", help="of the postings, for the filtered lists")
    asked = parser.parse_args()
    # Beside OUT, so that the journal is on a real disk: the usual temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=asked.out.absolute().parent) as folder:
        shutil.copytree(asked.out / "current/model", Path(folder, "current/model"))
        measure(Path(folder), asked.data, asked.postings * asked.times, asked.events * asked.times, asked.column)


if __name__ == "__main__":
    main()

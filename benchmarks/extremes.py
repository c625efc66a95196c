"""The default pipeline with and without a user who has 50,000 events and a job that half of all users have seen."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.exports import Export
from benchmarks.results import line
from jobrec.tasks import Pipeline, run

HEAVY_EVENTS, VIRAL_DAYS = 50_000, 28


def add_extremes(source: Path, folder: Path) -> None:
    """The user clicks open jobs all through the log. The job is seen in the last weeks, which every fold feels."""
    shutil.copytree(source, folder)
    users, items, events = (
        pd.read_csv(source / f"{name}.csv", dtype=str) for name in ("users", "items", "interactions")
    )
    random, time, posted = np.random.default_rng(0), *(pd.to_datetime(t["created_at"]) for t in (events, items))
    clicked = items.assign(posted=posted).dropna(subset="posted").sample(HEAVY_EVENTS, replace=True, random_state=0)
    moments = (clicked["posted"] + pd.to_timedelta(random.random(HEAVY_EVENTS) * 7, "D")).clip(time.min(), time.max())
    heavy = pd.DataFrame({"user_id": users["user_id"][0], "item_id": clicked["item_id"], "created_at": moments})
    still_open = (posted < time.max() - pd.Timedelta(days=VIRAL_DAYS)) & (
        pd.to_datetime(items["closes_at"]) > time.max()
    )
    viewers = users["user_id"][::2]
    moments = time.max() - pd.to_timedelta(random.random(len(viewers)) * VIRAL_DAYS, "D")
    viral = pd.DataFrame({"user_id": viewers, "item_id": items["item_id"][still_open].iloc[0], "created_at": moments})
    added = pd.concat([heavy, viral]).assign(interaction_type="click")[events.columns]
    added.to_csv(folder / "interactions.csv", mode="a", header=False, index=False, date_format="%Y-%m-%dT%H:%M:%S")


def costs(data: Path, out: Path) -> pd.DataFrame:
    run(data, out)
    tasks = Pipeline(data=str(data), out=str(out)).upstream
    records = {name: task.output().record() for name, task in tasks.items()}
    table = pd.DataFrame(records).T[["seconds", "peak_bytes"]]
    table.loc["all tasks"] = table["seconds"].sum(), table["peak_bytes"].max()
    return table


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.extremes", description=__doc__)
    parser.add_argument("--scale", type=float, default=0.05, help="of the generated data")
    plain = Export.generated(parser.parse_args().scale).folder
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        add_extremes(plain, scratch / "data")
        before, after = costs(plain, scratch / "without"), costs(scratch / "data", scratch / "with")
    print(line("task", "seconds without", "with", "peak GB without", "with"), "|---" * 5 + "|", sep="\n")
    for task in before.index:
        seconds = (f"{table['seconds'][task]:.1f}" for table in (before, after))
        print(line(task, *seconds, *(f"{table['peak_bytes'][task] / 1e9:.2f}" for table in (before, after))))


if __name__ == "__main__":
    main()

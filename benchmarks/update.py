"""A full run, then six nightly updates, against a full run and script.py on the last night's files.

The lists are scored on a withheld week, and the time is that of the last update.
"""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.end_to_end import SETTINGS, score_of, time_script, withhold_last_week
from benchmarks.exports import Export
from benchmarks.results import once, same_work
from jobrec.tasks import run, update
from jobrec.tasks.runtime.release import history_of

NIGHTS = 6
EFFORTS = {"default settings": [], "the script's three models": SETTINGS}


def rows(export: Export, threads: int) -> Iterator[str]:
    past, truth = withhold_last_week(export)
    with tempfile.TemporaryDirectory() as scratch:
        script = time_script(past, Path(scratch, "script.csv"), threads)
        for effort, settings in EFFORTS.items():
            nightly, options = Path(scratch, effort), {"settings": settings, "workers": threads}
            for night, data in enumerate(_nights(past, Path(scratch, "night"))):
                ours, result = once(partial(update, data, nightly, **options))
                assert night == 0 or result.why_full_run is None, result.why_full_run
            full, result = once(partial(run, past, Path(scratch, f"{effort}, full"), **options))
            own, other = (score_of(out / "recommendations.csv", truth) for out in (nightly, result.out))
            idle = [entry.idle_churn["jobs"].first_changed for entry in history_of(nightly)[1:]]
            check = (
                f"2016 score per user {own:.2f} against {other:.2f} ({own / other:.3f}); "
                f"rank 1 changes for {min(idle):.0%} to {max(idle):.0%} of idle users"
            )
            yield same_work(f"An update ({effort})", export.name, ours, {"a full run": full}, 4, check)
            yield same_work(f"An update ({effort})", export.name, ours, {"script": script}, 4, "")
            for out in (nightly, result.out):
                shutil.rmtree(out)


def _nights(past: Path, folder: Path) -> Iterator[Path]:
    """The export as it was on each night. The last is the whole of it."""
    shutil.copytree(past, folder, dirs_exist_ok=True)
    tables = {name: pd.read_csv(past / f"{name}.csv", dtype=str) for name in ("interactions", "items")}
    times = {name: pd.to_datetime(table["created_at"]) for name, table in tables.items()}
    for days_ago in range(NIGHTS, 0, -1):
        cutoff = times["interactions"].max() - pd.Timedelta(days=days_ago)
        for name, table in tables.items():
            table[~(times[name] > cutoff)].to_csv(folder / f"{name}.csv", index=False)
        yield folder
    yield shutil.copytree(past, folder, dirs_exist_ok=True)

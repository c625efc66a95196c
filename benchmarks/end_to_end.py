"""From CSV files to top-30 lists by kNN, content and an FM, against script.py. Both are scored on a withheld week."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.exports import Export
from benchmarks.results import once, same_work
from jobrec.pipeline.evaluation.metrics import score_2016
from jobrec.tasks import run

PAIR, TARGET_SHARE = ["user_id", "item_id"], 0.11  # The share of XING's users that were targets.
# The script's three models, with no ranker. jobrec also tests their blend, and writes its report and its saved model.
SETTINGS = ['use=["item_knn", "concept_items", "fm"]', "ranker.enabled=false", "live.enabled=false"]
EFFORTS = {"default training": [], "one FM epoch, no validation fold": ["fm.max_epochs=1", "folds.max_tune=0"]}


def rows(export: Export, threads: int) -> Iterator[str]:
    past, truth = withhold_last_week(export)
    with tempfile.TemporaryDirectory() as scratch:
        listed = Path(scratch, "script.csv")
        theirs, other = time_script(past, listed, threads), score_of(listed, truth)
        for effort, settings in EFFORTS.items():
            ours, result = once(
                partial(run, past, Path(scratch, effort), settings=SETTINGS + settings, workers=threads)
            )
            own = score_of(result.out / "recommendations.csv", truth)
            check = f"2016 score per user {own:.2f} against {other:.2f}{'' if own >= other else ': WORSE'}"
            yield same_work(f"CSV files to top-30 lists ({effort})", export.name, ours, {"script": theirs}, 3, check)


def time_script(data: Path, listed: Path, threads: int) -> float:
    command = [sys.executable, "-m", "benchmarks.script", data, listed, str(threads)]
    return once(partial(subprocess.run, command, check=True))[0]


def withhold_last_week(export: Export) -> tuple[Path, pd.DataFrame]:
    """A copy of the export as of a week earlier, with target users, and what those users then did."""
    folder = export.kept("past")
    events, items = (pd.read_csv(export.folder / f"{name}.csv", dtype=str) for name in ("interactions", "items"))
    time = pd.to_datetime(events["created_at"])
    cutoff = time.max() - pd.Timedelta(days=7)
    items = items[~(pd.to_datetime(items["created_at"]) >= cutoff)]
    later = events[(time >= cutoff) & ~events["interaction_type"].isin(["impression", "delete"])]
    users = pd.read_csv(export.folder / "users.csv", dtype=str)["user_id"]
    active = users[users.isin(later["user_id"])]
    targets = active.sample(min(len(active), round(TARGET_SHARE * len(users))), random_state=0)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(export.folder / "users.csv", folder / "users.csv")
    for name, table in {"items": items, "interactions": events[time < cutoff], "target_users": targets}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder, later.loc[later["user_id"].isin(targets), PAIR].drop_duplicates()


def score_of(path: Path, truth: pd.DataFrame) -> float:
    relevant, found = truth["user_id"].value_counts(), pd.read_csv(path, dtype=str).merge(truth, on=PAIR)
    hits = np.zeros((len(relevant), 30), bool)
    hits[relevant.index.get_indexer(found["user_id"]), found["rank"].astype(int) - 1] = True
    return float(score_2016(hits, relevant.to_numpy()).mean())

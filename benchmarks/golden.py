"""Golden lists, for a change that must not move any list.

    python benchmarks/golden.py FOLDER              # before the change
    python benchmarks/golden.py OTHER FOLDER        # after it: records again, and compares with FOLDER

Each case is a run on generated data, and some calls to its saved model. Only documented calls are used, so the script
also runs against an older checkout. Compare on one machine: the last digits of a score depend on the CPU.
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd

from jobrec.models import load
from jobrec.tasks import run

RULES = [
    "rules.max_age_days=45",
    'rules.match.country.missing="bar"',
    "rules.match.near.within_km=300",
    'rules.exclude=["apply", "delete", "click"]',
    "caps.lists_per_job=200",
    "caps.lists_per_user=8",
]
XING_RULES = ['rules.block.items.region=["3"]', 'rules.block.users.region=["2"]', 'rules.block.pairs=[["1", "1"]]']
NO_RESCORER = ['use=["popular", "baseline", "past_impressions", "item_knn", "profile_match", "fm"]']
CASES = {  # Layout, scale, preset and settings.
    "plain": ("plain", 0.003, None, []),
    "plain-rules": ("plain", 0.003, "smoke", RULES),
    "plain-textbook": ("plain", 0.001, "textbook", ["ranker.enabled=false", "classifier.enabled=true"]),
    "xing2016": ("xing2016", 0.005, None, XING_RULES),
    "xing2017": ("xing2017", 0.005, None, []),
    "xing2017-no-rescorer": ("xing2017", 0.005, "smoke", NO_RESCORER),
}


def answers(model_folder, data):
    """What a saved model says of known rows, and of the same rows under new ids."""
    model, separator = load(model_folder), "\t" if "\t" in (data / "users.csv").read_text()[:200] else ","
    users, items, events = (
        pd.read_csv(data / f"{name}.csv", sep=separator, dtype=str).tail(rows).rename(columns=_unprefixed)
        for name, rows in (("users", 40), ("items", 40), ("interactions", 200))
    )
    new_users, new_items = (rows.assign(**{rows.columns[0]: "9000" + rows.iloc[:, 0]}) for rows in (users, items))
    active, known_items = events["user_id"].unique().tolist(), events["item_id"].unique().tolist()
    visitors = events.assign(user_id="9000" + events["user_id"])
    with warnings.catch_warnings(action="ignore"):
        known = model.jobs_for(active)
        candidates = model.candidates_for(known["item_id"].unique()[:30].tolist())
        return {
            "jobs_for": known,
            "jobs_for-new": model.jobs_for(new_users),
            "jobs_for-events": model.jobs_for(visitors["user_id"].unique().tolist(), visitors),
            "jobs_for-later": model.jobs_for(active, at=str(model.as_of + pd.Timedelta(days=9))),
            "candidates_for": candidates,
            "candidates_for-new": model.candidates_for(new_items),
            "similar_to": model.similar_to(known_items),
            "similar_to-new": model.similar_to(new_items),
            "explain_job": model.explain_job(known["user_id"].unique()[:5].tolist()),
            "explain_candidate": model.explain_candidate(candidates["item_id"].unique()[:3].tolist()),
        }


def _unprefixed(column):
    """The 2017 files put a table's name before each column's."""
    return column.rpartition(".")[2]


def record(folder, case):
    layout, scale, preset, settings = CASES[case]
    data = folder / f"data-{layout}-{scale}"
    if not data.exists():
        command = [Path(sys.executable).with_name("jobrec"), "synth", data, "--format", layout, "--scale", str(scale)]
        subprocess.run(command, check=True, capture_output=True)
    out = run(data, folder / case, config=preset, settings=settings).out
    tables = {path.stem: pd.read_csv(path, dtype=str) for path in out.glob("*.csv")} | answers(out / "model", data)
    tables["metrics"] = pd.json_normalize(json.loads((out / "metrics.json").read_text())).T.sort_index().reset_index()
    (folder / "tables" / case).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / "tables" / case / f"{name}.csv", index=False)


def differences(new, old):
    for path in sorted(old.glob("*.csv")):
        before, after = (file.read_text().splitlines() for file in (path, new / path.name))
        if before != after:
            yield f"{path.stem}: {len(set(before) - set(after)):,} of {len(before):,} rows"


def main(folder, golden=None):
    same = True
    for case in CASES:
        record(folder, case)
        if golden:
            found = list(differences(folder / "tables" / case, golden / "tables" / case))
            print(f"{case}: {'; '.join(found) or 'identical'}", flush=True)
            same &= not found
    return same


if __name__ == "__main__":
    sys.exit(not main(*map(Path, sys.argv[1:])))

"""Stores a small model for `test_folder.py`. Run `python -m tests.serving.stored` when the format rises."""

import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from jobrec.models import load

STORED = Path(__file__).with_name("formats")
SETTINGS = {
    "fm.factors": 2,
    "ranker.min_targets": 2,
    "ranker.screened": 100,
    "rules.max_age_days": 45,
    "rules.match.country.missing": "bar",
    "rules.block.items.city": ["Hamburg"],
    "rules.block.pairs": [["1", "1"]],
}


def answers(folder):
    model, users, jobs = (
        load(folder / "model"),
        *(pd.read_csv(folder / f"{n}.csv", dtype=str) for n in ("users", "jobs")),
    )
    found = model.jobs_for(users, count=3), model.candidates_for(jobs, count=3), model.similar_to(jobs, count=3)
    return pd.concat(found, ignore_index=True).fillna("")


def store(scratch):
    from jobrec.pipeline.synth.generate import generate
    from jobrec.tasks import run

    generate(scratch / "data", "plain", 0.0003, seed=0)
    # Ensembles this poor make sure that the ranker is what is exported.
    poor = {
        f"ensembles.{name}.members": ["newest"] for name in ("linear", "evaluation_score", "cf", "cb", "cf_cb", "stack")
    }
    out = run(scratch / "data", scratch / "out", config="smoke", settings=SETTINGS | poor).out
    kept = shutil.copytree(out / "model", scratch / "kept/model").parent
    for name, file, column in (("users", "users", "user_id"), ("jobs", "items", "item_id")):
        rows = pd.read_csv(scratch / f"data/{file}.csv", dtype=str)
        known = rows[rows[column].isin(pd.read_csv(out / "candidates.csv", dtype=str)[column])].head(3)
        pd.concat([known, known.assign(**{column: "new-" + known[column]})]).to_csv(kept / f"{name}.csv", index=False)
    answers(kept).to_csv(kept / "answers.csv", index=False)
    manifest = json.loads((kept / "model/manifest.json").read_text())
    assert [each["model"] for each in manifest["lists"].values()] == ["ranker", "ranker"]
    shutil.make_archive(STORED / f"{manifest['format']}-both-rankers", "xztar", kept)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        store(Path(name))

"""ReadRelease: whether the published model still fits the exports, and the parts of it that an update keeps."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from jobrec.models import registry
from jobrec.models.ranking import continuity
from jobrec.models.serving.formats.folder import refusing_damage
from jobrec.models.serving.formats.reader import read_model
from jobrec.models.serving.saved import SavedModel
from jobrec.pipeline.errors import ModelError
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.context import VERDICT, StepContext
from jobrec.tasks.runtime.release import RUN_RECORD
from jobrec.tasks.steps.artifacts import Artifacts
from jobrec.tasks.steps.published import scores_since

# What only a full run can make, since it comes from the test fold.
CARRIED = ("report.html", "metrics.json", "summary.json", "test_submission.tsv", "test_truth.csv")


def run(context: StepContext) -> None:
    artifacts, release, folder = Artifacts(context), context.release, context.folder
    assert release is not None
    try:
        with refusing_damage(release / "model"):
            saved = read_model(release / "model")
    except ModelError:
        why: str | None = "the published model is damaged"
    else:
        if (why := _why_full_run(artifacts, saved, release)) is None:
            _keep(saved, release, folder)
    scores = {} if why else {direction: asdict(own) for direction, own in scores_since(artifacts, release).items()}
    (folder / VERDICT).write_text(json.dumps({"why_full_run": why, "scores": scores}))


def _why_full_run(artifacts: Artifacts, saved: SavedModel, release: Path) -> str | None:
    fold, trained_until = artifacts.fold("final"), read_table(release / RUN_RECORD)["full_run"]["log_end"]
    if why := continuity.why_retrain(saved.catalogue.fold, fold, trained_until, artifacts.load("Plan", "crawlers")):
        return why
    if artifacts.timeline.clock == "fixed" and artifacts.timeline.as_of < saved.catalogue.fold.cutoff - 1:
        return "the published model has seen events from after --as-of"
    if artifacts.directions != [direction for direction, own in saved.lists.items() if own.evaluated]:
        return "the target files ask for other kinds of list"
    left_out = read_table(release / "summary.json")["left_out"]
    for name in artifacts.settings.use:
        if bool(artifacts.recommender(name).missing_input(fold)) != (name in left_out):
            return f"the input of the recommender {name} was {'added' if name in left_out else 'removed'}"
    return None


def _keep(saved: SavedModel, release: Path, folder: Path) -> None:
    store.save(folder / "models", {direction: own.models for direction, own in saved.lists.items()})
    store.save(folder / "live", saved.live)
    trained = {own.kind: own.saved for own in saved.recommenders.values() if registry.spec_of(own.kind).trainer}
    store.save(folder / "states", trained)
    (folder / "carried").mkdir()
    for name in CARRIED:
        if (release / name).exists():
            shutil.copyfile(release / name, folder / "carried" / name)

"""TrainFM: a state for every fold. A killed fit resumes from its last epoch."""

import shutil
from functools import partial
from pathlib import Path

import torch

from jobrec.models.recommenders.fm.training import State, Trainer
from jobrec.pipeline import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.runtime.disk import sync_tree
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    # Sums vary with the number of threads, and batches this small gain little from a second one.
    torch.set_num_threads(1)
    artifacts, resume, state = Artifacts(context), context.folder / "resume", None
    folds = list(artifacts.timeline.cutoffs)
    for number, fold in enumerate(folds):
        earlier, state = state, _recall(resume / fold / "done")
        if state is None:
            trainer = Trainer(
                artifacts.fold(fold), context.settings.fm, context.settings.seed, with_tokens=context.subject != "mf"
            )
            tables = {direction: artifacts.priors[direction][fold] for direction in artifacts.directions}
            epochs = sorted((resume / fold).glob("epoch-*"))
            checkpoint = _recall(epochs[-1]) if epochs else None
            state = trainer.fit(
                tables, artifacts.dataset.closes, earlier, checkpoint, partial(_keep_epoch, resume / fold)
            )
            _keep(resume / fold / "done", state)
        context.progress((number + 1) / len(folds))
    for fold in folds:
        for file in (resume / fold / "done").iterdir():
            (context.folder / f"{fold}{file.suffix}").hardlink_to(file)


def _recall(folder: Path) -> State | None:
    return store.load(folder / "state", mapped=False) if folder.is_dir() else None


def _keep_epoch(folder: Path, state: State) -> None:
    _keep(folder / f"epoch-{state['epochs']:04}", state)


def _keep(folder: Path, state: State) -> None:
    """The folder appears whole or not at all, and then replaces the fold's earlier checkpoint."""
    unfinished = folder.with_name("unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    store.save(unfinished / "state", state)
    sync_tree(unfinished)
    unfinished.rename(folder)
    for older in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(older)

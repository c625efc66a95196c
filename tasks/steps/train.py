"""Train: a recommender's long fit, fold by fold. After a kill it resumes from its last checkpoint."""

import shutil
from pathlib import Path
from pkgutil import resolve_name

from jobrec.models import registry
from jobrec.models.recommenders.base import State, Training
from jobrec.models.recommenders.spec import location
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.runtime.disk import sync_tree
from jobrec.tasks.steps.artifacts import Artifacts

DONE = "done"


def run(context: StepContext) -> None:
    artifacts, spec = Artifacts(context), registry.spec_of(context.subject)
    assert spec.trainer is not None
    train, settings = resolve_name(location(spec.trainer)), spec.section and getattr(context.settings, spec.section)
    folds = list(artifacts.timeline.cutoffs)
    earlier = artifacts.kept("states").get(context.subject) if artifacts.is_update else None
    for number, name in enumerate(folds):
        saved = _Checkpoints(context.folder / "resume" / name)
        if (state := saved.load(DONE)) is None:
            training = Training(
                settings=settings,
                seed=context.settings.seed,
                prior_weights=artifacts.prior_weights(name),
                closes=artifacts.dataset.closes,
                earlier=earlier,
                checkpoint=saved.load_latest(),
                save_checkpoint=saved.save_next,
            )
            saved.save(DONE, state := train(artifacts.fold(name), training))
        for file in (saved.folder / DONE).iterdir():
            (context.folder / f"{name}{file.suffix}").hardlink_to(file)
        earlier = state
        context.progress((number + 1) / len(folds))


class _Checkpoints:
    """One fold's. Each appears whole or not at all, and then replaces the earlier ones."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def load(self, name: str) -> State | None:
        return store.load(self.folder / name / "state", mapped=False) if (self.folder / name).is_dir() else None

    def load_latest(self) -> State | None:
        return self.load(f"epoch-{self._latest():04}")

    def save_next(self, state: State) -> None:
        self.save(f"epoch-{self._latest() + 1:04}", state)

    def save(self, name: str, state: State) -> None:
        unfinished = self.folder / "unfinished"
        unfinished.mkdir(parents=True, exist_ok=True)
        store.save(unfinished / "state", state)
        sync_tree(unfinished)
        unfinished.rename(self.folder / name)
        for older in set(self.folder.iterdir()) - {self.folder / name}:
            shutil.rmtree(older)

    def _latest(self) -> int:
        return max((int(path.name.removeprefix("epoch-")) for path in self.folder.glob("epoch-*")), default=0)

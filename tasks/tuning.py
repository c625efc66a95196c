"""`jobrec tune`: an Optuna search that is judged on the validation folds alone.

A trial changes one part of the best settings so far, so the other models come from the cache.
"""

import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import optuna
import tomli_w
from optuna.storages.journal import JournalFileBackend

from jobrec.models import registry
from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.pipeline.settings import loading
from jobrec.pipeline.settings.schema import Settings
from jobrec.tasks import selection
from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runner import run
from jobrec.tasks.runtime.disk import keeping_private
from jobrec.tasks.runtime.forgetting import postponed

Choices = Mapping[str, Sequence[Any]]
RANKER: Choices = {"depth": [3, 4, 5, 6, 8], "learning_rate": [0.05, 0.08, 0.12, 0.2], "candidates": [100, 200, 400]}
ENSEMBLE: Choices = {"kind": ["linear", "evaluation_score", "weighted"]}


def search_space(settings: Settings) -> dict[str, Choices]:
    """For each table of settings that this run uses, the values to try."""
    kinds = {name: registry.kind_of(settings, name) for name in settings.use}
    space = {f"models.{name}": own for name, kind in kinds.items() if (own := registry.class_of(kind).search_space)}
    space |= {f"ensembles.{name}": ENSEMBLE for name in ("cf_cb", "stack") if name in settings.ensembles}
    specs = map(registry.spec_of, kinds.values())
    space |= {spec.section: spec.search_space for spec in specs if spec.section and spec.search_space}
    return space | ({"ranker": RANKER} if settings.ranker.enabled else {})


def tune(
    data: Path,
    out: Path,
    config: str | None,
    overrides: Sequence[str],
    seconds: float,
    trials: int | None = None,
    tell: Callable[[str], None] = lambda line: None,
) -> Path:
    """Returns the file with the best settings. The outputs under `out` are left as they are."""

    def graph(changes: dict[str, Any]) -> Pipeline:
        return selection.pipeline(data, out, config, [*overrides, *loading.as_overrides(changes)])

    def keep(best: Pipeline) -> None:
        """Trials push older runs out of the cache, but not the best one, which the next trial builds on."""
        held.close()
        with refusing_os_errors(out):
            held.enter_context(best.held())
            layers = loading.user_layers(data, config, best.overrides)
            written.write_text(
                tomli_w.dumps(best.request.forgotten.cleared_table(loading.flatten(layers))), encoding="utf-8"
            )

    def objective(trial: optuna.Trial) -> float:
        done, part = _finished(study), "the starting settings"
        if done:
            part = str(trial.suggest_categorical("part", list(space)))
            keys = {f"{part}.{name}": values for name, values in space[part].items()}
            changes = study.best_trial.user_attrs | {key: trial.suggest_categorical(key, keys[key]) for key in keys}
            for key, value in changes.items():
                trial.set_user_attr(key, value)
        tasks = graph(trial.user_attrs)
        ndcg = _validated_ndcg(tasks)
        better = not done or ndcg > study.best_value
        tell(f"Trial {done + 1}, {part}: nDCG {ndcg:.4f}{' (best)' if better else ''}")
        if better:
            keep(tasks)
        return ndcg

    start, written = graph({}), out / "tuned.toml"
    space = search_space(start.request.settings)
    if not space:
        raise InputError("None of the models in the setting `use` has anything to tune.")
    with keeping_private(start.request.private), postponed(out, start.request.forgotten), ExitStack() as held:
        study = _study(start)
        if _finished(study):
            keep(graph(study.best_trial.user_attrs))
        study.optimize(objective, n_trials=trials, timeout=max(seconds, 1))
        keep(graph(study.best_trial.user_attrs))  # As the latest run, it outlasts `jobrec clean`.
    return written


def _study(start: Pipeline) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with refusing_os_errors(start.request.out):
        start.request.cache.mkdir(parents=True, exist_ok=True)
        journal = JournalFileBackend(str(start.request.cache / "tuning.journal"))
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(journal),
        study_name=start.upstream["Select"].key,  # Other data, settings or code make another study.
        direction="maximize",
        load_if_exists=True,
    )
    study.sampler = optuna.samplers.TPESampler(seed=(start.request.settings.seed + len(study.trials)) % 2**32)
    return study


def _finished(study: optuna.Study) -> int:
    return len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))


def _validated_ndcg(tasks: Pipeline) -> float:
    run(tasks.data, tasks.out, config=tasks.config, settings=tasks.overrides, task="Select")
    validated = json.loads((tasks.upstream["Select"].entry.folder / "validation.json").read_text()).values()
    if all(figure is None for figure in validated):
        raise InputError("The log is too short to tune on: it has no validation fold with targets.")
    return statistics.geometric_mean([max(figure, 1e-9) for figure in validated if figure is not None])

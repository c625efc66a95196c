"""Turns the options of a command into its tasks."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.secrets import is_url
from jobrec.pipeline.settings.loading import PRESETS, as_overrides, suggest_choice
from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runtime.addresses import local_path
from jobrec.tasks.runtime.step import Step


def pipeline(
    data: str | Path,
    out: str | Path,
    config: str | Path | None,
    settings: Mapping[str, object] | Sequence[str] = (),
    sample: float | None = None,
    as_of: datetime | str | None = None,
    **parameters: object,
) -> Pipeline:
    return Pipeline(**root_parameters(data, out, config, settings, sample, as_of), is_local=True, **parameters)


def root_parameters(
    data: str | Path,
    out: str | Path,
    config: str | Path | None,
    settings: Mapping[str, object] | Sequence[str],
    sample: float | None,
    as_of: datetime | str | None,
) -> dict[str, Any]:
    """Paths become absolute, so that a rerun command works from any folder."""
    overrides = as_overrides(settings) if isinstance(settings, Mapping) else [*settings]
    if sample is not None:
        overrides.append(f"sample={sample}")
    if as_of is not None:
        overrides += as_overrides({"as_of": as_of})
    if config and Path(config).is_file() and not (PRESETS / f"{config}.toml").is_file():
        config = Path(config).absolute()
    folders = {"data": data_name(data), "out": str(local_path(out))}
    return folders | {"config": str(config or ""), "overrides": overrides}


def data_name(data: str | Path) -> str:
    """A URL, or an absolute path. `Path` has turned a URL's two slashes into one."""
    name = re.sub(r"^(?!file:)([a-z][a-z0-9+.-]+):/(?!/)", r"\1://", re.sub("^file:/+", "file:///", str(data)))
    return name if is_url(name) else str(local_path(data))


def named(root: Pipeline, name: str | None) -> list[Step]:
    """A task by its name, a whole family (Recommend), or by its model or file (item_knn). With no name, the root."""
    asked = "ensemble" if name in root.request.settings.ensembles else (name or root.name).lower()
    found = [task for own, task in root.graph.items() if asked in (own.lower(), *own.lower().split(":", 1))]
    if not found:
        raise InputError(f"Unknown task {name}.{suggest_choice(str(name), root.graph)}")
    return found


def forced(root: Pipeline, name: str | None) -> list[Step]:
    """The named tasks and all that depend on them. Forcing the root, which only copies, rebuilds its inputs."""
    tasks = named(root, name) if name else []
    names = {task.name for task in (root.needs() if root in tasks else tasks)}
    return [task for task in root.graph.values() if names & task.graph.keys()]

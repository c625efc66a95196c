"""Runs one step in its task's process, and measures it."""

import resource
import sys
import time
from collections.abc import Collection, Sequence
from importlib import import_module
from typing import Any, cast

from jobrec.pipeline.settings.schema import Settings
from jobrec.tasks.runtime.context import StepContext


def run_step(modules: Sequence[str], context: StepContext) -> dict[str, Any]:
    """The first of the modules has the step's `run`. Returns the rows that it reports, its seconds and its memory."""
    from threadpoolctl import threadpool_limits  # A cached run is spared the import.

    started = time.perf_counter()
    step, *_ = [import_module(module) for module in modules]
    # Steps run their own threads over blocks. BLAS threads inside those would compete with them, and change sums.
    with threadpool_limits(1, user_api="blas"):
        rows = step.run(context)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"rows": rows, "seconds": time.perf_counter() - started, "peak_bytes": peak}


class _KeyedView:
    def __init__(self, settings: Settings, sections: Collection[str]) -> None:
        self._settings, self._sections = settings, sections

    def __getattr__(self, name: str) -> Any:
        if name in Settings.model_fields and name not in self._sections:
            raise AttributeError(f"the step reads the settings {name!r}, which its task does not list in `reads`")
        return getattr(self._settings, name)


def keyed_view(settings: Settings, sections: Collection[str]) -> Settings:
    """Settings that raise an error if a section outside the task's key is read. Its cached result could go stale."""
    return cast(Settings, _KeyedView(settings, sections))

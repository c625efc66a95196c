"""`Update`: new lists from the published model where that is sound, and from a full run where it is not."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from jobrec.tasks.graph import Export, Gated, Pipeline, ReadRelease
from jobrec.tasks.runtime import gate
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.context import VERDICT
from jobrec.tasks.runtime.last_release import LastRelease
from jobrec.tasks.runtime.provenance import input_digests
from jobrec.tasks.runtime.request import Request
from jobrec.tasks.runtime.step import Step


class Refresh(Pipeline):
    """The graph of an update that needs no full run. Ask for `Update`, which checks that first."""

    def for_graph(self, request: Request) -> Request:
        return request if request.base else replace(request, base=LastRelease.of(request.out))

    @property
    def base(self) -> LastRelease:
        assert self.request.base
        return self.request.base

    def needs(self) -> list[Step]:
        return [self.need(Export)]

    def check_gate(self) -> None:
        """Nothing was trained, so there is no new test score. `Update` applies the bound to the published model."""

    def origin(self) -> dict[str, Any]:
        return {"kind": "update", "full_run": self.base.run["full_run"]}

    def has_no_news(self) -> bool:
        """Whether the published lists are from these very inputs, and no job has opened or closed since."""
        run, request = self.base.run, self.request
        is_same = run["inputs"] == input_digests(request) and not self.base.changed_settings(request.settings)
        return is_same and (run["expires"] is None or request.now < run["expires"]) and self.output().is_linked()


class Update(Gated):
    """A nightly update as a Luigi task. It falls back to `Pipeline` when the published model cannot be kept.

    Args:
        data: The folder of exports, or its URL.
        out: The folder for the outputs and the cache.
        config: A TOML file, or the name of a preset.
        overrides: Settings, as in ["fm.factors=64"].
        as_of: The time for which lists are made, or "now".
        dask_address: The scheduler of a Dask cluster that shares the folders.
        fail_under: Keep the published model only while it scores at least this many times popularity, and publish a
            new one only if it does.
    """

    fetches_recent = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._full_runs: dict[str, Pipeline] = {}  # By their reason.

    @cached_property
    def refresh(self) -> Refresh:
        return Refresh(**self.param_kwargs | {"is_local": True}, request=self.request)

    def modules(self) -> list[str]:
        return []

    def key_parts(self) -> dict[str, Any]:
        """It has no cache entry. The key only tells luigid one night's update from the next."""
        return super().key_parts() | {"refresh": self.refresh.key}

    @cached_property
    def _obstacle(self) -> str | None:
        """What rules out an update before any export is read."""
        base = self.refresh.base
        if why := base.why_full_run(self.request.settings, self.request.now):
            return why
        if self.fail_under is not None and (misses := gate.test_misses(base.folder, self.fail_under)):
            return f"the published model is under --fail-under in its test: {misses}"
        return None

    def why_full_run(self) -> str | None:
        """None until ReadRelease has run, unless the reason is plain sooner."""
        if self._obstacle or not (check := self.refresh.need(ReadRelease)).complete():
            return self._obstacle
        verdict = read_table(check.entry.folder / VERDICT)
        if self.fail_under is not None and (misses := gate.recent_misses(verdict["scores"], self.fail_under)):
            return f"the published lists are under --fail-under on the events since: {misses}"
        return None if verdict["why_full_run"] is None else str(verdict["why_full_run"])

    def publisher(self) -> Pipeline:
        """The task that will publish, as far as is known."""
        if not self._has_no_news and (why := self.why_full_run()):
            if why not in self._full_runs:
                self._full_runs[why] = Pipeline(**self.param_kwargs | {"is_local": True}, why=why, request=self.request)
            self._full_runs[why].replaces = self.refresh.replaces
            return self._full_runs[why]
        return self.refresh

    @cached_property
    def _has_no_news(self) -> bool:
        return not self._obstacle and not self.is_forced and self.refresh.has_no_news()

    def stage(self) -> Step | None:
        if self._has_no_news:
            return None
        publisher, check = self.publisher(), self.refresh.need(ReadRelease)
        return check if publisher is self.refresh and not check.complete() else publisher

    def complete(self) -> bool:
        return (stage := self.stage()) is None or stage.complete()

    def output(self) -> list[Any]:
        return []

    def requires(self) -> list[Step]:
        return [] if self._obstacle or self._has_no_news else [self.refresh.need(ReadRelease)]

    def run(self) -> Iterator[Step]:  # type: ignore[override]
        yield self.publisher()

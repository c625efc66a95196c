"""The task graph. Each task names its step, the settings that it reads, and what it needs."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import luigi
from luigi.task_register import Register

from jobrec.models import registry
from jobrec.models.recommenders.spec import Spec, location
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DIRECTIONS, SIDES, Table
from jobrec.pipeline.remote.mirror import Mirror
from jobrec.pipeline.report.facts import BASELINE
from jobrec.pipeline.sources.files import ExportFile
from jobrec.tasks.connecting import Connected, Fetch
from jobrec.tasks.runtime import gate, machine
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.execution import run_step
from jobrec.tasks.runtime.fingerprints import installed_code
from jobrec.tasks.runtime.provenance import published_now, run_record
from jobrec.tasks.runtime.release import RUN_RECORD, Release
from jobrec.tasks.runtime.step import HIDDEN, Step, shared_parameters

LENGTHS = ("jobs.per_user", "push.per_job")


def _ingests(task: Step, *tables: Table) -> list[Step]:
    return [task.need(Ingest, subject) for subject, export in task.request.exports.items() if export.table in tables]


def _recommenders(task: Step) -> list[Step]:
    names, base = task.request.settings.use, task.request.base
    # An update runs only those of the published model. Under a cap, any other may still fill the lists.
    if base and not _is_capped(task):
        names = [name for name in names if name in base.recommenders]
    return [task.need(Recommend, name) for name in names]


def _is_capped(task: Step) -> bool:
    return any(map(task.request.settings.caps.limit, DIRECTIONS))


def _results(task: Step) -> list[Step]:
    classifier = [task.need(Classify)] if task.request.settings.classifier.enabled else []
    live = [task.need(EvaluateLive)] if task.request.settings.trains_live_ranker else []
    audit = [task.need(Audit)] if task.request.settings.audit.is_wanted else []
    return [task.need(Evaluate), task.need(Predict), *classifier, *live, *audit]


def _module(name: str) -> str:
    return name.partition(":")[0]


class Ingest(Step):
    step = "ingest"

    @property
    def priority(self) -> int:
        """The logs take longest, so they start first. Luigi raises the rest to the priority of what needs them."""
        return {"impressions": 31, "interactions": 30}.get(self.export.table, 5)

    @property
    def export(self) -> ExportFile:
        if self.subject not in self.request.exports:
            raise InputError(f"Ingest: {self.subject!r} is not one of the export files.")
        return self.request.exports[self.subject]

    def files_read(self) -> list[Path]:
        return self.export.paths

    def settings_read(self) -> tuple[str, ...]:
        side = self.export.table  # Users and postings keep only the columns that features or rules use.
        if side in SIDES:
            ruled = "rules.match", f"rules.block.{side}", "rules.variety.per_ten", "rules.variety.employer"
            return "data", f"features.{side}", "features.decimal", *ruled, f"audit.{side}"
        return ("data",)

    def key_parts(self) -> dict[str, Any]:
        export = self.export
        kind = {"table": export.table, "series": export.in_series and export.table in SIDES}
        return super().key_parts() | kind | {"forgotten": export.forgotten.digest}


class MapIds(Step):
    step, reads, priority = "map_ids", ("sample",), 5

    def needs(self) -> list[Step]:
        return _ingests(self, "users", "items", "target_users")


class Plan(Step):
    step, reads_clock = "plan", True
    reads = ("folds", "as_of", "checks.max_dropped", "checks.allow_absent_postings", "checks.crawler_ratio")

    def needs(self) -> list[Step]:
        return [*_ingests(self, "interactions"), self.need(MapIds)]


class JoinFeatures(Step):
    step, threaded = "join", True

    def needs(self) -> list[Step]:
        joined = (table for table in get_args(Table) if table not in ("blocked", "sent"))
        return [*_ingests(self, *joined), self.need(Plan)]


class EncodeFeatures(Step):
    step, reads = "encode", ("features",)

    @property
    def threads(self) -> int:
        return machine.cores() if self.request.settings.text.model else 1

    def settings_read(self) -> tuple[str, ...]:
        return *self.reads, "text" if self.request.settings.text.model else "text.model"

    def device_setting(self) -> str | None:
        return "text.device" if self.request.settings.text.model else None

    def key_parts(self) -> dict[str, Any]:
        return super().key_parts() | self.request.settings.text.fingerprint()

    def needs(self) -> list[Step]:
        return [self.need(MapIds)]


class Split(Step):
    step, reads = "split", ("seed", "rules", "event_weights", "jobs.enabled", "push.enabled")
    reads_clock = True

    def needs(self) -> list[Step]:
        return [self.need(JoinFeatures), self.need(EncodeFeatures), *_ingests(self, "blocked")]

    def files_read(self) -> list[Path]:
        return self.request.settings.rules.block.files(self.request.data)

    def key_parts(self) -> dict[str, Any]:
        return super().key_parts() | {"backtest": self.request.base is None}


class _Learning(Step):
    """A task that learns from the log alone, so its result holds whichever jobs are open now."""

    def clocks(self) -> list[Step]:
        return [self.need(Plan)]


class ReadRelease(_Learning):
    """Only in an update. Its key has the published model's checksum, and so has that of every task that uses it."""

    step, reads = "read_release", ("use", "models", "live", "jobs.sent_days")

    def needs(self) -> list[Step]:
        return [self.need(Split), *_ingests(self, "sent")]

    def key_parts(self) -> dict[str, Any]:
        return super().key_parts() | {"release": self.request.base and self.request.base.checksum}


class Train(_Learning):
    """The long fit of a recommender whose spec has a trainer. The subject is its kind."""

    step, priority = "train", 10  # The longest task on one core, so it starts first.

    @property
    def spec(self) -> Spec:
        trained = [kind for kind in registry.RECOMMENDERS if registry.spec_of(kind).trainer]
        if self.subject not in trained:
            raise InputError(f"{self.task_family}: the subject must be one of {', '.join(trained)}.")
        return registry.spec_of(self.subject)

    def settings_read(self) -> tuple[str, ...]:
        return (self.spec.section,) if self.spec.section else ()

    def device_setting(self) -> str | None:
        return self.spec.device

    def modules(self) -> list[str]:
        return [*super().modules(), _module(location(str(self.spec.trainer)))]

    def needs(self) -> list[Step]:
        return [self.need(ReadRelease if self.request.base else Split)]


class TrainFM(Train):
    """`Train`, under the name that the factorization machine's spec gives it."""


class Recommend(Step):
    step = "recommend"

    @property
    def kind(self) -> str:
        return registry.kind_of(self.request.settings, self.subject)

    @property
    def threads(self) -> int:
        return machine.cores() if registry.spec_of(self.kind).trainer else 1  # It starts last, and would run alone.

    def settings_read(self) -> tuple[str, ...]:
        return (f"models.{self.subject}", *LENGTHS)

    def device_setting(self) -> str | None:
        return registry.spec_of(self.kind).device

    def modules(self) -> list[str]:
        search = [_module(registry.GPU_SEARCH)] if self.device_setting() else []
        return [*super().modules(), _module(location(registry.spec_of(self.kind).recommender)), *search]

    def needs(self) -> list[Step]:
        spec = registry.spec_of(self.kind)
        return [self.need(Register.get_task_cls(spec.training_task), self.kind) if spec.trainer else self.need(Split)]


class Ensemble(_Learning):
    step, reads, threaded = "ensemble", ("use", "ensembles"), True

    def needs(self) -> list[Step]:
        return _recommenders(self)


class Ranker(_Learning):
    step, reads, threaded = "rank", ("use", "ranker"), True

    def needs(self) -> list[Step]:
        return _recommenders(self)


class Select(_Learning):
    step, reads = "select", ("ranker.enabled",)

    def needs(self) -> list[Step]:
        return [self.need(Ensemble), *([self.need(Ranker)] if self.request.settings.ranker.enabled else [])]


class Evaluate(Step):
    step, reads, threaded = "evaluate", ("caps",), True

    def needs(self) -> list[Step]:
        return [self.need(Select)]

    def clocks(self) -> list[Step]:
        # The test fold's share of a cap depends on how many lists are published, and so on which jobs are open.
        return super().clocks() if _is_capped(self) else [self.need(Plan)]


class Predict(Step):
    step, reads, threaded = "predict", ("caps", "push.history_in_reasons", "jobs.sent_days"), True
    reads_clock = True  # A job that was sent may be listed again after a time.

    def needs(self) -> list[Step]:
        models = [*_recommenders(self), self.need(ReadRelease)] if self.request.base else [self.need(Select)]
        return [*models, *_ingests(self, "sent")]


class LiveRanker(_Learning):
    step, threaded = "live_ranker", True

    def settings_read(self) -> tuple[str, ...]:
        # With no Recommend task upstream, the step itself must read `models` to see that none is trained.
        return ("use", "live") if registry.first_trained(self.request.settings) else ("use", "live", "models")

    def needs(self) -> list[Step]:
        dense = registry.first_trained(self.request.settings)
        return [self.need(Recommend, dense) if dense else self.need(Split)]


class EvaluateLive(_Learning):
    step = "evaluate_live"

    def needs(self) -> list[Step]:
        return [self.need(LiveRanker), self.need(Select)]


class Classify(Step):
    # Early, so that a log with no deletes is refused before the other models are trained.
    step, reads, priority = "classify", ("classifier", "fm.device", "jobs.per_user"), 20

    def device_setting(self) -> str | None:
        return "fm.device"

    def needs(self) -> list[Step]:
        return [self.need(Split)]


class Audit(Step):
    step, reads = "audit", ("audit",)

    def needs(self) -> list[Step]:
        return [self.need(Evaluate), self.need(Predict)]

    def files_read(self) -> list[Path]:
        audited = [side for side in SIDES if getattr(self.request.settings.audit, side)]
        return [path for own in self.request.exports.values() if own.table in audited for path in own.paths]


class Export(Step):
    step, reads = "export", ("checks.max_empty",)

    def needs(self) -> list[Step]:
        return [self.need(Predict)] if self.request.base else _results(self)


class Report(Step):
    step = "report"

    def needs(self) -> list[Step]:
        return _results(self)

    def key_parts(self) -> dict[str, Any]:
        return super().key_parts() | {"generated": self.request.generated}


class Gated(Step):
    """A task that ends in publishing."""

    is_forced = False  # Whether some of its tasks are to be rebuilt, even from unchanged inputs.
    fail_under = luigi.OptionalFloatParameter(
        default=None, description="The least lift over popularity, as a ratio, that is published.", visibility=HIDDEN
    )
    is_local = luigi.BoolParameter(description="Use the last fetch, and send the release nowhere.", visibility=HIDDEN)

    @classmethod
    def create(cls, *args: Any, **kwargs: Any) -> Step:
        """Under plain Luigi, a run with a database or a bucket is wrapped: its keys depend on what is fetched."""
        if "request" in kwargs or kwargs.get("is_local"):
            return super().create(*args, **kwargs)
        frames = kwargs.pop("frames", None)
        parameters = dict(cls.get_param_values(cls.get_params(), args, kwargs))
        request = Fetch(**shared_parameters(parameters), frames=frames).request
        if request.remote.source or request.remote.destinations:
            return Connected.around(cls, parameters, request)
        return super().create(**parameters, request=request, frames=frames)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.fail_under is not None and BASELINE not in self.request.settings.use:
            raise InputError(f"--fail-under compares with {BASELINE}, which is not in the setting `use`.")


class Pipeline(Gated):
    """The whole run as a Luigi task. It publishes all the outputs together.

    Args:
        data: The folder of exports, or its URL.
        out: The folder for the outputs and the cache.
        config: A TOML file, or the name of a preset.
        overrides: Settings, as in ["fm.factors=64"].
        as_of: The time for which lists are made, or "now".
        dask_address: The scheduler of a Dask cluster that shares the folders.
        fail_under: Publish only if the test score is at least this many times popularity's.
    """

    why = luigi.Parameter(default="", description="Why an update became this full run.", visibility=HIDDEN)
    step, reads = "history", ("models",)

    def needs(self) -> list[Step]:
        return [self.need(Export), self.need(Report)]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.replaces = self.request.base.folder if self.request.base else (self.request.out / "current").resolve()

    def publisher(self) -> "Pipeline":
        return self

    def output(self) -> Release:
        return Release(self.request.out, [need.entry for need in self.needs()])

    def is_outdated(self) -> bool:
        return any(need.is_outdated() for need in self.needs())

    def check_gate(self) -> None:
        if self.fail_under is not None:
            exported, reported = (need.entry.folder for need in self.needs())
            gate.check(exported, reported / "report.html", self.fail_under)

    @property
    def log_end(self) -> int:
        return int(read_table(self.need(Plan).entry.folder / "plan.json")["log_end"])

    def origin(self) -> dict[str, Any]:
        """For run.json: how the outputs were made, and what later updates must know of the last full run."""
        full_run = {"published": published_now(), "log_end": self.log_end, "code": installed_code()}
        full_run["text_model"] = self.request.settings.text.fingerprint()
        return {"kind": "run", "why_full_run": self.why or None, "full_run": full_run}

    def build(self) -> None:
        nightly, release = gate.check_fresh(self.request, self.log_end), self.output()
        gate.check_users(self.request)
        self.check_gate()

        def complete(folder: Path) -> None:
            if (self.why or self.request.base) and release.current.folder.resolve() != self.replaces:
                # Or this would undo a rollback.
                raise InputError(f"The outputs in {self.request.out} were replaced during the update. Run it again.")
            record = self.origin() | run_record(self) | {"nightly": nightly}
            (folder / RUN_RECORD).write_text(json.dumps(record, indent=2) + "\n")
            run_step(self.modules(), replace(self.context(folder), release=release.current.folder.resolve()))

        release.publish(self.labels, complete)
        if not self.request.remote.source:  # The folder has gone over to files.
            Mirror(self.request.cache).delete()

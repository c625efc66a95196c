"""The task graph. Each task names its step, the settings that it reads, and what it needs."""

from pathlib import Path
from typing import Any, get_args

import luigi

from jobrec.models import registry
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import SIDES, Table
from jobrec.pipeline.report.facts import BASELINE
from jobrec.pipeline.report.origin import generated_note
from jobrec.pipeline.sources.files import ExportFile
from jobrec.tasks.runtime import gate
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.provenance import run_record
from jobrec.tasks.runtime.release import Release
from jobrec.tasks.runtime.step import HIDDEN, Step

LENGTHS = ("jobs.per_user", "push.per_job")


def _ingests(task: Step, *tables: Table) -> list[Step]:
    return [task.need(Ingest, subject) for subject, export in task.request.exports.items() if export.table in tables]


def _recommenders(task: Step) -> list[Step]:
    return [task.need(Recommend, name) for name in task.request.settings.use]


def _classifier(task: Step) -> list[Step]:
    return [task.need(Classify)] if task.request.settings.classifier.enabled else []


class Ingest(Step):
    step, priority = "ingest", 5

    @property
    def export(self) -> ExportFile:
        if self.subject not in self.request.exports:
            raise InputError(f"Ingest: {self.subject!r} is not one of the export files.")
        return self.request.exports[self.subject]

    def files_read(self) -> list[Path]:
        return [self.export.path]

    def settings_read(self) -> tuple[str, ...]:
        side = self.export.table  # Users and postings keep only the columns that features or rules use.
        if side in SIDES:
            return "data", f"features.{side}", "features.decimal", "rules.match", f"rules.block.{side}"
        return ("data",)

    def key_parts(self) -> dict[str, Any]:
        export = self.export
        return super().key_parts() | {"table": export.table, "series": export.in_series and export.table in SIDES}


class Plan(Step):
    step, reads_clock = "plan", True
    reads = ("folds", "sample", "as_of", "checks.max_dropped", "checks.allow_absent_postings", "checks.crawler_ratio")

    def needs(self) -> list[Step]:
        return _ingests(self, "interactions", "users", "items", "target_users")


class JoinFeatures(Step):
    step, threaded = "join", True

    def needs(self) -> list[Step]:
        return [*_ingests(self, *(table for table in get_args(Table) if table != "blocked")), self.need(Plan)]


class EncodeFeatures(Step):
    step, reads = "encode", ("features", "sample")

    def needs(self) -> list[Step]:
        return _ingests(self, "users", "items", "target_users")


class Split(Step):
    step, reads = "split", ("seed", "rules", "jobs.enabled", "push.enabled")
    reads_clock = True

    def needs(self) -> list[Step]:
        return [self.need(JoinFeatures), self.need(EncodeFeatures), *_ingests(self, "blocked")]

    def files_read(self) -> list[Path]:
        return self.request.settings.rules.block.files(self.request.data)


class TrainFM(Step):
    # The longest task on one core, so it starts first.
    step, reads, priority = "train_fm", ("fm",), 10
    uses_torch = True

    def needs(self) -> list[Step]:
        return [self.need(Split)]

    def clocks(self) -> list[Step]:
        return [self.need(Plan)]  # It learns from the log, whichever jobs are open now.


class Recommend(Step):
    step = "recommend"

    @property
    def kind(self) -> str:
        return registry.kind_of(self.request.settings, self.subject)

    @property
    def uses_torch(self) -> bool:  # type: ignore[override]
        return self.kind in registry.FACTORIZED

    def settings_read(self) -> tuple[str, ...]:
        return (f"models.{self.subject}", *LENGTHS)

    def modules(self) -> list[str]:
        code = [registry.location(self.kind), *[registry.DEVICE_SEARCH] * self.uses_torch]
        return [*super().modules(), *(location.partition(":")[0] for location in code)]

    def needs(self) -> list[Step]:
        return [self.need(TrainFM, self.kind) if self.kind in registry.FACTORIZED else self.need(Split)]


class Ensemble(Step):
    step, reads = "ensemble", ("use", "ensembles")

    def needs(self) -> list[Step]:
        return _recommenders(self)


class Ranker(Step):
    step, reads, threaded = "rank", ("use", "ranker"), True

    def needs(self) -> list[Step]:
        return _recommenders(self)


class Evaluate(Step):
    step, reads = "evaluate", ("ranker.enabled", "caps")

    def needs(self) -> list[Step]:
        return [self.need(Ensemble), *([self.need(Ranker)] if self.request.settings.ranker.enabled else [])]


class Classify(Step):
    # Early, so that a log with no deletes is refused before the other models are trained.
    step, reads, priority = "classify", ("classifier", "fm.device", "jobs.per_user"), 20
    uses_torch = True

    def needs(self) -> list[Step]:
        return [self.need(Split)]


class Export(Step):
    step, reads, threaded = "export", ("checks.max_empty", "push.history_in_reasons"), True

    def needs(self) -> list[Step]:
        return [self.need(Evaluate), *_classifier(self)]


class Report(Step):
    step = "report"

    def needs(self) -> list[Step]:
        return [self.need(Evaluate), *_classifier(self)]

    def key_parts(self) -> dict[str, Any]:
        return super().key_parts() | {"generated": generated_note(self.request.data)}


class Pipeline(Step):
    """The whole run: puts the outputs in place, all together."""

    fail_under = luigi.OptionalFloatParameter(
        default=None, description="The least lift over popularity, as a ratio, that is published.", visibility=HIDDEN
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.fail_under is not None and BASELINE not in self.request.settings.use:
            raise InputError(f"--fail-under compares with {BASELINE}, which is not in the setting `use`.")

    def needs(self) -> list[Step]:
        return [self.need(Export), self.need(Report)]

    def modules(self) -> list[str]:
        return []

    def output(self) -> Release:
        return Release(self.request.out, [need.entry for need in self.needs()])

    def is_outdated(self) -> bool:
        return any(need.is_outdated() for need in self.needs())

    def check_gate(self) -> None:
        if self.fail_under is not None:
            exported, reported = (need.entry.folder for need in self.needs())
            gate.check(exported, reported / "report.html", self.fail_under)

    def build(self) -> None:
        nightly = gate.check_fresh(self.request, read_table(self.need(Plan).entry.folder / "plan.json")["log_end"])
        self.check_gate()
        self.output().publish(self.labels, run_record(self) | {"nightly": nightly})

"""Report: gathers the run's facts for report.html."""

import pyarrow.parquet as pq

from jobrec.models import registry
from jobrec.models.ranking.outcome import Results
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.report.census import Census
from jobrec.pipeline.report.facts import Cost, Facts
from jobrec.pipeline.report.render import render
from jobrec.pipeline.report.rule_effects import rule_effects
from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts
from jobrec.tasks.steps.list_figures import audits_of, census_of, makeup_of


def run(context: StepContext) -> None:
    (context.folder / "report.html").write_text(render(gather(Artifacts(context))), encoding="utf-8")


def gather(artifacts: Artifacts) -> Facts:
    context, settings, dataset, timeline = artifacts.context, artifacts.settings, artifacts.dataset, artifacts.timeline
    census = census_of(artifacts)
    records = {task: Entry(folder).record() for task, folder in context.upstream.items()}
    return Facts(
        outcomes=[
            _results(artifacts, own, census).outcome(dataset, timeline, census, settings.seed)
            for own in artifacts.directions
        ],
        cutoffs=timeline.cutoffs,
        horizon_days=timeline.horizon / DAY,
        audits=audits_of(artifacts),
        max_targets=settings.folds.max_targets,
        clock=timeline.clock,
        as_of=timeline.as_of,
        crawlers=artifacts.read_json("Plan", "plan.json")["crawlers"],
        generated=context.generated,
        left_out=artifacts.left_out,
        training=_loss_curves(artifacts),
        classifier=artifacts.read_json("Classify", "curves.json") if "Classify" in context.upstream else None,
        live=artifacts.read_json("EvaluateLive", "metrics.json") if "EvaluateLive" in context.upstream else {},
        charts=census.charts(dataset),
        columns=dataset.vocabulary.notes,
        dropped=_dropped(artifacts),
        rules=rule_effects(artifacts.rules, settings.rules, dataset, timeline, artifacts.availability),
        costs=[Cost(task, own["rows"], own["seconds"], own["peak_bytes"]) for task, own in records.items()],
    )


def _results(artifacts: Artifacts, direction: Direction, census: Census) -> Results:
    return Results(
        direction=direction,
        eval_sets=artifacts.eval_sets[direction],
        fits=artifacts.fits(direction),
        selection=artifacts.selection(direction),
        evaluation=artifacts.load("Evaluate", "evaluation")[direction],
        published=artifacts.load("Predict", direction),
        cap=artifacts.cap(direction),
        makeup=makeup_of(artifacts, direction, census),
    )


def _loss_curves(artifacts: Artifacts) -> dict[str, list[dict[str, float]]]:
    """Of each recommender with a trainer, from the latest fold that has one."""
    curves = {}
    for kind in dict.fromkeys(registry.kind_of(artifacts.settings, name) for name in artifacts.settings.use):
        if (spec := registry.spec_of(kind)).trainer:
            for fold in artifacts.timeline.cutoffs:
                if curve := artifacts.load(f"{spec.training_task}:{kind}", fold).get("curve"):
                    curves[kind] = curve
    return curves


def _dropped(artifacts: Artifacts) -> list[tuple[str, str, int]]:
    upstream = artifacts.context.upstream
    unread = [
        (task.partition(":")[2], reason, rows)
        for task in upstream
        if task.startswith("Ingest:")
        for reason, rows in artifacts.read_json(task, "counts.json").items()
        if reason != "rows"
    ]
    rejects = pq.ParquetFile(upstream["JoinFeatures"] / "rejects.parquet").read(["table", "reason", "rows"])
    unjoined = rejects.to_pandas().groupby(["table", "reason"])["rows"].sum()
    return unread + [(table, reason, int(rows)) for (table, reason), rows in unjoined.items()]

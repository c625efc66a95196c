"""Classify: the thesis experiment."""

import json

from jobrec.models.thesis.experiment import recommendations, run_experiment
from jobrec.pipeline.evaluation.eval_sets import EvalSets
from jobrec.pipeline.outputs.writers import write_csv
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> int:
    artifacts, settings = Artifacts(context), context.settings
    dataset = artifacts.dataset
    findings = run_experiment(dataset, settings.classifier, settings.fm.device, context.threads, context.progress)
    final = EvalSets("final", dataset, artifacts.timeline, artifacts.rules, settings).build("jobs")
    lists = recommendations(findings, dataset, final, settings.jobs.per_user, context.threads)
    write_csv(lists, context.folder / "classifier_recommendations.csv")
    (context.folder / "metrics.json").write_text(json.dumps(findings.scores))
    (context.folder / "curves.json").write_text(json.dumps(findings.curves))
    return len(findings.table.labels)

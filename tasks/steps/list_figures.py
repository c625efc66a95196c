"""The figures on the published lists that both Export and Report give."""

from typing import Any

from pydantic import TypeAdapter

from jobrec.pipeline.names import Direction
from jobrec.pipeline.report import makeup
from jobrec.pipeline.report.census import Census
from jobrec.pipeline.report.facts import FINAL, Audit, Makeup
from jobrec.tasks.steps.artifacts import Artifacts


def census_of(artifacts: Artifacts) -> Census:
    return Census(artifacts.context.ingested(), artifacts.id_maps, artifacts.dataset.vocabulary.notes)


def makeup_of(artifacts: Artifacts, direction: Direction, census: Census) -> Makeup:
    best, pool = artifacts.load("Predict", direction).lists.best, artifacts.eval_sets[direction]["final"].pool
    if direction == "push":
        return makeup.of_candidates(best, artifacts.dataset.by_user.sizes[pool])
    return makeup.of_jobs(best, pool, census, artifacts.availability, artifacts.timeline.as_of)


def audits_of(artifacts: Artifacts) -> list[Audit]:
    stored = artifacts.read_json("Audit", "audits.json") if "Audit" in artifacts.context.upstream else []
    return TypeAdapter(list[Audit]).validate_python(stored)


def add_to_metrics(scores: dict[str, Any], artifacts: Artifacts) -> None:
    census = census_of(artifacts)
    for direction in artifacts.directions:
        scores[direction][FINAL] |= makeup_of(artifacts, direction, census).metrics()
    for audit in audits_of(artifacts):
        by_column = scores.setdefault("audit", {}).setdefault(audit.direction, {})
        by_column[f"{audit.side}.{audit.column}"] = [group.metrics() for group in audit.groups]

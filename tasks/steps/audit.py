"""Audit: quality and exposure by the columns that the settings name. Only the groups' totals are saved."""

import json
from dataclasses import asdict

import numpy as np
import pyarrow.compute as pc

from jobrec.pipeline.ingest.audited import read_audited
from jobrec.pipeline.ingest.tables import latest_versions
from jobrec.pipeline.ingest.writer import converter_of
from jobrec.pipeline.names import SIDES, Direction, SideName
from jobrec.pipeline.report.audit import AuditedLists
from jobrec.pipeline.report.facts import Audit
from jobrec.pipeline.report.groups import Groups, by_value
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts


def run(context: StepContext) -> None:
    artifacts, audits, least = Artifacts(context), [], context.settings.audit.min_group
    columns = {side: _groups(artifacts, side) for side in SIDES if getattr(context.settings.audit, side)}
    for direction in artifacts.directions:
        lists = _lists(artifacts, direction)
        for side, by_column in columns.items():
            of_queries = (side == "users") == (direction == "jobs")
            audits += [
                Audit(direction, side, column, least, lists.by_group(groups, of_queries, least))
                for column, groups in by_column.items()
            ]
    (context.folder / "audits.json").write_text(json.dumps([asdict(audit) for audit in audits]))


def _groups(artifacts: Artifacts, side: SideName) -> dict[str, Groups]:
    context, ids = artifacts.context, artifacts.id_maps.ids[side].ids
    exports = [export for export in context.exports.values() if export.table == side]
    table = read_audited(
        (converter_of(own, context.layout, context.settings) for own in exports), side, context.settings
    )
    table = table.filter(latest_versions(table["id"]))
    table = table.take(pc.index_in(ids.cast(table["id"].type), table["id"]))
    return {name: by_value(name, table[name]) for name in table.column_names if name != "id"}


def _lists(artifacts: Artifacts, direction: Direction) -> AuditedLists:
    final, test = (artifacts.eval_sets[direction][fold] for fold in ("final", "test"))
    evaluation, eligible = artifacts.load("Evaluate", "evaluation")[direction], np.ones(len(final.pool), bool)
    if direction == "jobs":
        eligible = artifacts.availability.is_open(artifacts.timeline.as_of)[final.pool]
    published = artifacts.load("Predict", direction).lists.best
    return AuditedLists(final, published, eligible, test, evaluation.tops if evaluation.tested else {})

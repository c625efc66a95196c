"""The last step of publishing: adds the new release to the history, and the history to the report.

It is no task of its own, since it reads the release that is being replaced, and no cached result may depend on that.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from jobrec.models.ranking.hindsight import churn
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import Direction
from jobrec.pipeline.report import history
from jobrec.pipeline.report.render import with_history
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.context import VERDICT, StepContext
from jobrec.tasks.runtime.release import RUN_RECORD, history_of
from jobrec.tasks.steps.artifacts import Artifacts
from jobrec.tasks.steps.published import log_end_of, read_lists, scores_since


def run(context: StepContext) -> None:
    artifacts, folder, previous = Artifacts(context), context.folder, context.release
    dataset, earlier = artifacts.dataset, history_of(folder.parent.parent)
    sizes = {side: len(ids) for side, ids in dataset.ids.items()} | {"events": int(dataset.by_user.sizes.sum())}
    new = _entry(folder, artifacts.timeline.log_end, sizes=sizes)
    if previous is not None and (cutoff := log_end_of(previous)) is not None:
        if all(own.release != previous.name for own in earlier):  # Version 0.1 kept no history.
            earlier.append(_entry(previous, cutoff))
        scores = _scores(artifacts, previous)
        earlier = [replace(own, scores=scores) if own.release == previous.name else own for own in earlier]
        old_lists, new_lists = read_lists(previous, dataset), read_lists(folder, dataset)
        for direction in filter(old_lists.__contains__, new_lists):
            pair = old_lists[direction], new_lists[direction]
            events = dataset.by_user if direction == "jobs" else dataset.by_job
            new.churn[direction] = churn(*pair)
            new.idle_churn[direction] = churn(*pair, among=events.since(cutoff).sizes == 0)
    entries = [*earlier, new][-history.KEPT :]
    history.write(folder / history.FILE, entries)
    report = folder / "report.html"
    report.write_text(with_history(report.read_text("utf-8"), entries), "utf-8")


def _entry(release: Path, log_end: int, **known: Any) -> history.Entry:
    run = read_table(release / RUN_RECORD)
    return history.Entry(
        release=release.name.removesuffix(".scratch"),
        published=run.get("published", ""),
        kind=run.get("kind", "run"),
        why_full_run=run.get("why_full_run"),
        log_end=utc(log_end),
        **known,
    )


def _scores(artifacts: Artifacts, release: Path) -> dict[Direction, history.Scores]:
    if not artifacts.is_update:
        return scores_since(artifacts, release)
    stored = artifacts.read_json("ReadRelease", VERDICT)["scores"]
    return TypeAdapter(dict[Direction, history.Scores]).validate_python(stored)

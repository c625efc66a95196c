"""Stops a run that leaves most of its lists empty, and names the likely cause."""

from collections.abc import Mapping

import numpy as np

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.eval_sets import listable_jobs
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import Direction
from jobrec.pipeline.outputs.writers import FILE_STEMS
from jobrec.pipeline.rules.availability import opening_times
from jobrec.pipeline.rules.rulebook import Rules


def check_lists(
    counts: Mapping[Direction, Mapping[str, int]], dataset: Dataset, timeline: Timeline, rules: Rules, bound: float
) -> None:
    """`counts` has each direction's "targets" and "empty" lists. A week with no new posting needs no candidates."""
    for direction, own in counts.items():
        targets, empty = own["targets"], own["empty"]
        is_optional = not targets and direction == "push" and len(counts) > 1
        if is_optional or (empty / targets if targets else 1) <= bound:
            continue
        found = f"{empty:,} of {targets:,} lists would be empty" if targets else "there is no list"
        raise InputError(
            f"In {FILE_STEMS[direction]}.csv {found}, so nothing is published. "
            f"{_cause(direction, targets, dataset, timeline, rules)} "
            f"The bound is the setting checks.max_empty ({bound:g})."
        )


def _cause(direction: Direction, targets: int, dataset: Dataset, timeline: Timeline, rules: Rules) -> str:
    opens = opening_times(dataset, timeline)
    is_open = ~(opens[listable_jobs(dataset, timeline, rules)] > timeline.as_of)
    if not is_open.any():
        closed = dataset.closes < timeline.as_of
        faults = {
            "closed": closed,
            "inactive or withdrawn": np.zeros(0) if dataset.active is None else ~dataset.active,
            "not up yet": opens > timeline.as_of,
            "blocked or too old": ~closed & ~rules.book.live(rules.jobs, opens, dataset.closes, timeline.as_of),
        }
        found = ", ".join(
            f"{count:,} are {fault}" for fault, rows in faults.items() if (count := np.count_nonzero(rows))
        )
        return f"No posting can be listed at {utc(timeline.as_of)}: of {len(opens):,}, {found or 'none is a target'}."
    if targets:
        return (
            "The rules leave them nothing: check that each rule in rules.match reads the same values on both sides, "
            f"and that the {is_open.sum():,} open postings are all that there should be."
        )
    if direction == "jobs":
        return "Every target user is blocked, inactive or withdrawn."
    return "No open job was posted in the log's last horizon. To choose the jobs, list them in target_items.csv."

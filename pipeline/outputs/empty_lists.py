"""Stops a run that leaves most of its lists empty, and names the likely cause."""

from collections.abc import Mapping

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.eval_sets import final_jobs
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.outputs.writers import FILE_STEMS
from jobrec.pipeline.rules.availability import Availability


def check_lists(
    counts: Mapping[Direction, Mapping[str, int]],
    dataset: Dataset,
    timeline: Timeline,
    availability: Availability,
    bound: float,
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
            f"{_cause(direction, targets, dataset, timeline, availability)} "
            f"The bound is the setting checks.max_empty ({bound:g})."
        )


def _cause(direction: Direction, targets: int, dataset: Dataset, timeline: Timeline, availability: Availability) -> str:
    is_open = availability.is_open(timeline.as_of)[final_jobs(dataset, availability, timeline.as_of)]
    if not is_open.any():
        obstacles = availability.obstacles(timeline.as_of).items()
        found = ", ".join(f"{jobs.sum():,} are {obstacle}" for obstacle, jobs in obstacles if jobs.any())
        return (
            f"No posting can be listed at {utc(timeline.as_of)}: of {len(availability.opens):,}, "
            f"{found or 'none is in target_items.csv'}."
        )
    if targets:
        return (
            "The rules exclude every entry of those lists. "
            "Check that each rule in rules.match reads the same values on both sides, "
            f"and that the {is_open.sum():,} open postings are all that there should be."
        )
    if direction == "jobs":
        return "Every target user is blocked, inactive or withdrawn."
    return (
        f"No open job was posted in the log's last {timeline.horizon / DAY:g} days. "
        "To choose the jobs, list them in target_items.csv."
    )

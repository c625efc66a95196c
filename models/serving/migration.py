"""Brings a model of an earlier format up to the current one, in memory."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from jobrec.models.serving.catalogue import Availability
from jobrec.models.serving.route import Member
from jobrec.pipeline.names import DAY, RECENT_DAYS, SIDES


def from_format_1(trees: dict[str, Any], written: float) -> dict[str, Any]:
    """Its dense indices are laid out for the CPU that wrote them, and it has no clock. `written` is its files' time."""
    for member in (tree for tree in trees.values() if isinstance(tree, Member)):
        for direction, prepared in member.prepared.items():
            if isinstance(prepared.weighted.pool, np.ndarray):
                member.prepared[direction] = replace(
                    prepared, weighted=replace(prepared.weighted, index=None).indexed()
                )
    catalogue = trees["catalogue"]["catalogue"]
    fold = catalogue.fold
    is_recent = min(written, time.time()) < fold.cutoff + RECENT_DAYS * DAY
    availability = Availability(
        clock="real" if is_recent else "history",
        as_of=fold.cutoff,
        opens=fold.jobs.posted if is_recent else np.minimum(fold.jobs.posted, fold.cutoff),
        active_users=np.ones(len(fold.users), bool),
        merged={side: {} for side in SIDES},
    )
    trees["catalogue"]["catalogue"] = replace(catalogue, availability=availability)
    return trees

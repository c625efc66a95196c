"""What the task graph must know of a recommender before it imports it. A cached run imports no recommender."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Spec:
    """Code is named as "module:name", relative to this package."""

    recommender: str
    # For a long fit: a function from a fold and a `base.Training` to the state, which runs as a task of its own.
    trainer: str | None = None
    training_task: str = "Train"  # The name of that task in the graph.
    section: str | None = None  # The table of settings that the trainer reads.
    search_space: Mapping[str, Sequence[Any]] | None = None  # The values that `jobrec tune` tries in that table.
    device: str | None = None  # The setting that names its PyTorch device, if it can use a GPU.


def location(name: str) -> str:
    """As `pkgutil.resolve_name` takes it."""
    return f"{__package__}.{name}"

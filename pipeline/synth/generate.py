"""The entry point: simulate a job board and write its export."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Layout, Progress, no_progress
from jobrec.pipeline.synth.folder import replacing_generated
from jobrec.pipeline.synth.log import SimulatedEvents
from jobrec.pipeline.synth.plain import write_plain
from jobrec.pipeline.synth.shapes import SHAPES
from jobrec.pipeline.synth.world import build_board
from jobrec.pipeline.synth.xing import write_2016, write_2017

MIN_SCALE, MAX_SCALE = 0.0002, 4
MAX_DESCRIPTION_BYTES = 100_000
WRITERS: dict[Layout, Callable[[Path, SimulatedEvents, Progress], dict[str, int]]] = {
    "plain": write_plain,
    "xing2016": write_2016,
    "xing2017": write_2017,
}
SIMULATION_SHARE = 0.25  # of the progress bar


def generate(
    folder: Path, layout: Layout, scale: float, seed: int, progress: Progress = no_progress, description_bytes: int = 0
) -> dict[str, int]:
    """Write an export to `folder`, and return the rows in each file. Scale 1 is the size of the challenge's data."""
    if not MIN_SCALE <= scale <= MAX_SCALE:
        raise InputError(f"scale must be from {MIN_SCALE} to {MAX_SCALE} (1 is the challenge's size), not {scale:g}")
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}")
    if not 0 <= description_bytes <= MAX_DESCRIPTION_BYTES:
        raise InputError(f"description-bytes must be from 0 to {MAX_DESCRIPTION_BYTES:,}, not {description_bytes:,}")
    if description_bytes and layout != "plain":
        raise InputError(f"description-bytes needs the format plain, since {layout} has no text")
    write = partial(write_plain, description_bytes=description_bytes) if description_bytes else WRITERS[layout]
    description = f"This data is generated, not real: format {layout}, scale {scale:g}, seed {seed}."
    with replacing_generated(folder, description) as scratch:
        rng = np.random.default_rng(seed)
        board = build_board(rng, replace(SHAPES[layout], scale=scale))
        log = SimulatedEvents(rng, board, lambda share: progress(SIMULATION_SHARE * share))
        return write(scratch, log, lambda share: progress(SIMULATION_SHARE + (1 - SIMULATION_SHARE) * share))

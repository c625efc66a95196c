"""A release's lists, read back in today's row numbers, and their scores on the events since."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.models.ranking.hindsight import Hindsight, Lists
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DIRECTIONS, Direction
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.outputs.writers import FILE_STEMS, ID_COLUMNS
from jobrec.pipeline.report.history import Scores
from jobrec.pipeline.rules.sent import read_sent
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.steps.artifacts import Artifacts


def log_end_of(release: Path) -> int | None:
    """The manifest calls it `as_of`, and has it in every model format."""
    moment = read_table(release / "model" / "manifest.json").get("as_of")
    return None if moment is None else int(datetime.fromisoformat(moment).timestamp())


def read_lists(release: Path, dataset: Dataset) -> dict[Direction, Lists]:
    """A file that is missing or damaged is passed over: an old release must not stop a new one."""
    found, users, jobs = {}, dataset.ids["users"], dataset.ids["items"]
    for direction in DIRECTIONS:
        columns, sides = ID_COLUMNS[direction], (users, jobs) if direction == "jobs" else (jobs, users)
        with suppress(OSError, KeyError, pa.ArrowException):
            file = pq.ParquetFile(release / f"{FILE_STEMS[direction]}.parquet", read_dictionary=columns)
            table = file.read([*columns, "rank"])
            query, entry = (_rows(table[column], ids) for column, ids in zip(columns, sides, strict=True))
            known, rank = query >= 0, table["rank"].to_numpy()
            is_listed = np.bincount(query[known], minlength=len(sides[0])) > 0
            best = np.full((is_listed.sum(), rank.max(initial=1)), -1, np.int32)
            best[(np.cumsum(is_listed) - 1)[query[known]], rank[known] - 1] = entry[known]
            found[direction] = Lists(np.flatnonzero(is_listed), best)
    return found


def _rows(column: pa.ChunkedArray, ids: IdMap) -> Array:
    found = [ids.rows(chunk.dictionary)[chunk.indices.to_numpy()] for chunk in column.chunks]
    return np.concatenate([np.zeros(0, np.int32), *found])


def scores_since(artifacts: Artifacts, release: Path) -> dict[Direction, Scores]:
    """Empty if the log has not gone on."""
    cutoff, dataset = log_end_of(release), artifacts.dataset
    if cutoff is None or cutoff >= artifacts.timeline.log_end:
        return {}
    hindsight = Hindsight(dataset, artifacts.timeline, artifacts.rules, artifacts.settings, cutoff)
    sent = _sent_before(artifacts, read_table(release / "summary.json").get("as_of", utc(cutoff)))
    return {name: hindsight.scores(name, own, sent) for name, own in read_lists(release, dataset).items()}


def _sent_before(artifacts: Artifacts, as_of: str) -> Sparse | None:
    ingested, days = artifacts.context.ingested(), artifacts.settings.jobs.sent_days
    if "sent" not in ingested or not days:
        return None
    then = replace(artifacts.timeline, clock="fixed", as_of=int(datetime.fromisoformat(as_of).timestamp()))
    return read_sent(ingested, artifacts.id_maps, artifacts.rules.reposts, then, days).pairs

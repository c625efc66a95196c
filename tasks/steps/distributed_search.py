"""The top-k search, with its blocks of queries sent to a Dask cluster."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import dask

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.tasks.runtime.cluster import Cluster

BLOCK = 2048


def distributed_top_k(
    cluster: Cluster, folder: Path, scorer: DotScorer, length: int, pair_filter: PairFilter, threads: int
) -> TopK:
    """As `DotScorer.top`. The workers map the matrices from `folder`, so only the lists cross the network."""
    with TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        Path(scratch).chmod(folder.stat().st_mode)  # Workers may run as another user of the group.
        store.save(stem := Path(scratch) / "search", [scorer.indexed(), pair_filter])
        calls = [dask.delayed(search_block)(stem, rows, length) for rows in blocks(scorer.queries.shape[0], BLOCK)]
        return TopK.stack(cluster.compute(calls))


def search_block(stem: Path, rows: slice, length: int) -> TopK:
    scorer, pair_filter = store.load(stem)
    return cast(TopK, scorer.take(rows).top(length, pair_filter.take(rows)))

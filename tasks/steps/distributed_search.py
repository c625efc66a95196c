"""The engine's search, with its blocks of targets spread over a cluster."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import dask

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline import store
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
        starts = range(0, max(len(pair_filter.queries), 1), BLOCK)
        return TopK.stack(cluster.compute([dask.delayed(search_block)(stem, first, length) for first in starts]))


def search_block(stem: Path, first: int, length: int) -> TopK:
    (scorer, pair_filter), rows = store.load(stem), slice(first, first + BLOCK)
    own: DotScorer = replace(
        scorer, queries=scorer.queries[rows], slope=scorer.slope[rows], intercept=scorer.intercept[rows]
    )
    return own.top(length, pair_filter.take(rows))

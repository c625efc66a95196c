"""The engine's search, with its blocks of targets spread over a cluster."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import dask

from jobrec.models.engine.lists import Lists
from jobrec.models.engine.product import Product
from jobrec.pipeline import store
from jobrec.pipeline.rules import Barred
from jobrec.tasks.cluster import Cluster

BLOCK = 2048


def top(cluster: Cluster, folder: Path, product: Product, length: int, barred: Barred, threads: int) -> Lists:
    """As `Product.top`. The workers map the matrices from `folder`, so only the lists cross the network."""
    with TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        Path(scratch).chmod(folder.stat().st_mode)  # Workers may run as another user of the group.
        store.save(stem := Path(scratch) / "search", [product.indexed(), barred])
        starts = range(0, max(len(barred.targets), 1), BLOCK)
        return Lists.stack(cluster.compute([dask.delayed(search_block)(stem, first, length) for first in starts]))


def search_block(stem: Path, first: int, length: int) -> Lists:
    (product, barred), rows = store.load(stem), slice(first, first + BLOCK)
    own: Product = replace(
        product, targets=product.targets[rows], slope=product.slope[rows], intercept=product.intercept[rows]
    )
    return own.top(length, barred.take(rows))

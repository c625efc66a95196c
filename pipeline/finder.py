"""Looks up a few texts among many, without a pass over the many each time."""

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.pipeline.numeric.arrays import I32


class Finder:
    def __init__(self, distinct: pa.Array) -> None:
        self.index = pd.Index(distinct.to_numpy(zero_copy_only=False), dtype=object)
        self.index.get_indexer(self.index[:1])  # Builds the hash table now: threads that did so at once would race.

    def places(self, texts: pa.Array | pa.ChunkedArray) -> I32:
        """The position of each text, or -1."""
        return np.asarray(self.index.get_indexer(pd.Index(texts.to_pylist(), dtype=object)), np.int32)

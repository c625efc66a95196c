"""The most telling words of a long text, by TF-IDF. Keeping only these bounds the time and memory of every model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.words import count_words
from jobrec.pipeline.numeric.arrays import F32, I64, Array, Mask
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.store import storable

KEYWORDS = 32
# The IDF comes from the oldest quarter of the texts, within these bounds. So it holds for every fold, and for good.
SAMPLE_TEXTS = (20, 1000)
# A word in one text of 50 weighs most. Rarer ones weigh a little less, since there is less for them to match.
PEAK_IDF, SLOPE_PAST_PEAK = np.log(50), 0.1


@storable
@dataclass(frozen=True)
class Keywords:
    words: IdMap  # Those that at least two texts of the sample have.
    weights: F32  # For each, and at the end for any other word.

    @classmethod
    def of(cls, sample: pa.Array) -> Keywords:
        texts = sample.drop_null().unique()
        counted = count_words(texts).words.value_counts()
        counted = counted.filter(pc.greater(counted.field(1), 1))
        counted = counted.take(pc.sort_indices(counted.field(0)))
        idf = np.log((len(texts) + 1) / np.append(counted.field(1).to_numpy(), 1))
        weights = np.minimum(idf, PEAK_IDF) - SLOPE_PAST_PEAK * np.maximum(idf - PEAK_IDF, 0)
        return cls(IdMap.of(counted.field(0)), weights.astype(np.float32))

    def tokens(self, text: pa.Array) -> tuple[Array, pa.Array]:
        """Each text's keywords, with their rows. Of equally telling words, the earlier ones are kept."""
        rows, words, counts = count_words(text)
        scores = (1 + np.log(counts, dtype=np.float32)) * self.weights[self.words.rows(words)]
        kept = _best(rows.searchsorted(np.arange(len(text) + 1, dtype=np.int32)), scores, KEYWORDS)
        return rows[kept], words.filter(kept)


def sample_rows(has_text: Mask, dates: Array) -> Array:
    """The rows that `Keywords` learns from, in order. Undated rows count as the newest."""
    rows = np.flatnonzero(has_text)
    return np.sort(rows[np.argsort(dates[rows], kind="stable")[: np.clip(len(rows) // 4, *SAMPLE_TEXTS)]])


@kernel
def _best(starts: I64, scores: F32, count: int) -> Mask:
    kept, best = np.zeros(len(scores), np.bool_), np.empty(count + 1, np.int64)
    for row in range(len(starts) - 1):
        size = 0
        for entry in range(starts[row], starts[row + 1]):
            at = size
            while at > 0 and scores[best[at - 1]] < scores[entry]:
                best[at] = best[at - 1]
                at -= 1
            best[at], size = entry, min(size + 1, count)
        for at in range(size):
            kept[best[at]] = True
    return kept

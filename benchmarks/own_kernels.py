"""Two pieces of jobrec beside the library calls that could replace them: `Forest`, and `IdMap`."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xgboost as xgb

from benchmarks.results import line, timed
from jobrec.models.ranker.boosting import as_forest
from jobrec.pipeline.data.ids import IdMap

FEATURES, TREES, DEPTH = 200, 150, 5
KNOWN_IDS = 1_500_000


def per_call(call, repeats):
    return timed(lambda: [call() for _ in range(repeats)])[0] / repeats


def row(work, ours, others):
    return line(work, f"{1000 * ours:.3g} ms", *(f"{name} {seconds / ours:.1f}x" for name, seconds in others.items()))


def trees():
    random = np.random.default_rng(0)
    features = random.standard_normal((100_000, FEATURES), np.float32)
    data = xgb.DMatrix(features[:20_000], np.sin(features[:20_000, :20]).sum(axis=1))
    booster = xgb.train({"max_depth": DEPTH, "base_score": 0, "nthread": 1}, data, TREES)
    forest, groups = as_forest(booster, np.arange(FEATURES), DEPTH), np.arange(FEATURES, dtype=np.int32) % 30
    np.testing.assert_allclose(forest.predict(features), booster.inplace_predict(features), atol=1e-4)

    def contributions(pairs):
        return booster.predict(xgb.DMatrix(pairs, nthread=1), pred_contribs=True, approx_contribs=True)

    for pairs, repeats in ((features[:400], 200), (features, 1)):
        ours, theirs = (
            per_call(partial(predict, pairs), repeats) for predict in (forest.predict, booster.inplace_predict)
        )
        yield row(f"scores of {len(pairs):,} pairs", ours, {"XGBoost": theirs})
    for pairs, repeats in ((features[:30], 200), (features[:50_000], 1)):
        ours = per_call(partial(forest.contributions, pairs, groups, 30), repeats)
        yield row(
            f"contributions of {len(pairs):,} pairs",
            ours,
            {"XGBoost": per_call(partial(contributions, pairs), repeats)},
        )


def ids():
    random = np.random.default_rng(0)
    known = pa.array(random.permutation(KNOWN_IDS)).cast(pa.string())
    id_map, index = IdMap.of(known), pd.Index(known.to_numpy(zero_copy_only=False), dtype=object)
    lookups = {
        "Arrow": lambda asked: pc.index_in(asked, known).to_numpy(),
        "pandas": lambda asked: index.get_indexer(pd.Index(asked.to_numpy(zero_copy_only=False), dtype=object)),
    }
    for count, repeats in ((1, 5), (2_000_000, 1)):
        asked = known.take(random.integers(KNOWN_IDS, size=count))
        for lookup in lookups.values():
            np.testing.assert_array_equal(lookup(asked), id_map.rows(asked))
        others = {name: per_call(partial(lookup, asked), repeats) for name, lookup in lookups.items()}
        yield row(f"{count:,} of {KNOWN_IDS:,} ids", per_call(partial(id_map.rows, asked), repeats), others)


if __name__ == "__main__":
    print(*trees(), *ids(), sep="\n")

"""The tables that a live model returns."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.pipeline.numeric.arrays import Array


def list_columns(
    names: tuple[str, str], own: str, entries: list[str], page: slice, scores: Array, reasons: list[str]
) -> dict[str, list[Any]]:
    ids = {names[0]: [own] * len(entries), names[1]: entries}
    ranks = list(range(page.start + 1, page.start + 1 + len(entries)))
    return {**ids, "rank": ranks, "score": scores.astype(np.float32).tolist(), "reason": reasons}


def list_frame(columns: dict[str, list[Any]]) -> pd.DataFrame:
    types = {"rank": pa.int32(), "score": pa.float32()}
    table = pa.table({name: pa.array(values, types.get(name, pa.string())) for name, values in columns.items()})
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    return frame


def parts_frame(
    names: tuple[str, str],
    own: str,
    entries: list[str],
    positions: Array,
    scores: Array,
    parts: list[list[tuple[str, float, str]]],
) -> pd.DataFrame:
    rows = [
        (own, entry, position + 1, score, label, float(value), reason if value > 0 else "")
        for entry, position, score, own_parts in zip(entries, positions, scores, parts, strict=True)
        for label, value, reason in sorted(own_parts, key=lambda part: -part[1])
        if value
    ]
    return pd.DataFrame(rows, columns=[*names, "rank", "score", "part", "contribution", "reason"])

"""Small worlds, built from CSV files by the real ingest, plan, join and encode steps."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from jobrec.models.recommenders import priors
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.data.vocabulary import Vocabulary, encode
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.ingest.tables import read_rows
from jobrec.pipeline.ingest.writer import ingest
from jobrec.pipeline.joining.join import join, on_threads
from jobrec.pipeline.joining.plan import Plan, plan
from jobrec.pipeline.names import DAY, Direction, Layout, SideName
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.loading import read_rules
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.pipeline.settings.loading import combine, preset
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.files import ExportFile
from jobrec.pipeline.synth.generate import generate

START = 1_700_000_000
EVENTS = "user_id,item_id,interaction_type,created_at"


@dataclass(frozen=True)
class World:
    settings: Settings
    timeline: Timeline
    dataset: Dataset
    features: dict[SideName, Features]
    vocabulary: Vocabulary
    users: list[str]  # Ids, by row number.
    items: list[str]
    rejects: pd.DataFrame
    rules: Rules
    plan: Plan

    def fold(self, name: str = "final") -> Fold:
        return Fold.of(self.timeline, name, self.dataset, self.features)

    def eval_set(self, fold: str = "final", direction: Direction = "jobs") -> EvalSet:
        return build_eval_set(self.dataset, self.timeline, fold, direction, self.settings, self.rules)

    def prior(self, fold: str = "final", direction: Direction = "jobs") -> Array:
        return priors.fit(self.fold(fold), direction)


def day(number: float) -> int:
    return START + round(number * DAY)


def csv(header: str, rows: Iterable[Any]) -> str:
    """A row is a tuple of cells, or a single cell."""
    lines = (",".join(map(str, row)) if isinstance(row, tuple) else str(row) for row in rows)
    return "\n".join([header, *lines]) + "\n"


def build(
    tables: Mapping[str, str | list[str]],
    layout: Layout = "plain",
    files: Mapping[str, str] | None = None,
    now: int = START + 1000 * DAY,
    **overrides: Any,
) -> World:
    """From each table's CSV text, or a list of texts for several files. `overrides` go over the default settings.

    `now` is the real clock. Any share of the events may be dropped, unless `checks` says otherwise.
    """
    settings = combine([preset("default"), {"checks": {"max_dropped": 1}}, overrides])
    with tempfile.TemporaryDirectory() as scratch:
        folder, ingested = Path(scratch), {}
        for table, texts in tables.items():
            for number, text in enumerate([texts] if isinstance(texts, str) else texts):
                parts, path = folder / f"{table}-{number}", folder / f"{table}-{number}.csv"
                parts.mkdir()
                path.write_text(text, encoding="utf-8")
                ingest(ExportFile(path, table, path.name, not isinstance(texts, str)), layout, settings, parts)
                ingested.setdefault(table, []).append(parts)
        made = plan(ingested, settings, now)
        join(ingested, made.timeline, made.crawlers, layout, settings, folder, on_threads(2))
        targets = read_rows(ingested["target_users"]) if "target_users" in ingested else None
        users = user_rows(read_rows(ingested["users"]), targets, settings.sample)
        features, vocabulary = encode(
            {"users": users, "items": item_rows(read_rows(ingested["items"]))}, layout, settings.features
        )
        ids = (pd.read_parquet(folder / f"{side}.parquet")["id"].tolist() for side in ("users", "items"))
        rejects = pd.read_parquet(folder / "rejects.parquet")
        for name, text in (files or {}).items():
            (folder / name).write_text(text, encoding="utf-8")
        rules = read_rules(ingested, pq.read_table(folder / "set_aside.parquet"), folder, layout, settings)
        return World(
            settings, made.timeline, store.load(folder / "log"), features, vocabulary, *ids, rejects, rules, made
        )


@cache
def generated_tables(scale: float = 0.001, seed: int = 0, layout: Layout = "plain") -> Mapping[str, str]:
    """The CSV text of a generated export, plain or XING 2016."""
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch) / "data", layout, scale, seed)
        return {path.stem: path.read_text(encoding="utf-8") for path in sorted(Path(scratch).glob("data/*.csv"))}


@cache
def generated(scale: float = 0.001, seed: int = 0, layout: Layout = "plain") -> World:
    """Shared between tests: do not change it."""
    return build(generated_tables(scale, seed, layout), layout)

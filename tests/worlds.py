"""Small worlds, built from CSV files by the real ingest, plan, join and encode steps."""

import io
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from jobrec.models.recommenders import priors
from jobrec.models.recommenders.base import Recommender
from jobrec.models.recommenders.retrieval import FittedRecommender, Pool, Retrieval
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.encoding import Profiles, encode
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.evaluation.eval_sets import EvalSet, EvalSets
from jobrec.pipeline.ingest.writer import ingest
from jobrec.pipeline.joining.join import join, on_threads
from jobrec.pipeline.joining.plan import Plan, plan
from jobrec.pipeline.names import DAY, Direction, Layout
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.availability import Availability, availability_in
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
    rejects: pd.DataFrame
    rules: Rules
    plan: Plan

    @cached_property
    def users(self) -> list[str]:
        """Ids, by row number."""
        return self.dataset.ids["users"].ids.to_pylist()

    @cached_property
    def items(self) -> list[str]:
        return self.dataset.ids["items"].ids.to_pylist()

    @property
    def availability(self) -> Availability:
        return availability_in("final", self.dataset, self.timeline, self.rules)

    def fold(self, name: str = "final") -> Fold:
        return Fold.of(self.dataset, self.timeline, name)

    def eval_set(self, fold: str = "final", direction: Direction = "jobs") -> EvalSet:
        return EvalSets(fold, self.dataset, self.timeline, self.rules, self.settings).build(direction)

    def prior_weights(self, fold: str = "final", direction: Direction = "jobs") -> Array:
        return priors.fit(self.fold(fold), direction)


def pool_of(fold: Fold, direction: Direction, rows: Array) -> Pool:
    ranked = fold.sides(direction)[1].take(rows)
    return Pool(direction, fold, rows, priors.rates(priors.fit(fold, direction), ranked, fold.cutoff, fold.horizon))


def fitted(model: Recommender, fold: Fold) -> FittedRecommender:
    return FittedRecommender.of(type(model).__name__, model, fold, model.fit(fold))


def retrieve(recommender: FittedRecommender, direction: Direction, eval_set: EvalSet, depth: int) -> Retrieval:
    fold = recommender.fold
    retriever = recommender.retriever(pool_of(fold, direction, eval_set.pool))
    return retriever.retrieve(fold.sides(direction)[0].take(eval_set.queries), eval_set.pair_filter, depth)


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
        id_maps = IdMaps.of(ingested, settings.sample)
        made = plan(ingested, id_maps, settings, now)
        join(ingested, id_maps, made.timeline, made.crawlers, layout, settings, folder, on_threads(2))
        encoded = encode(Profiles.of(ingested, id_maps), layout, settings.features)
        dataset = Dataset.of(id_maps, store.load(folder / "joined"), *encoded, settings.event_weights.by_type)
        for name, text in (files or {}).items():
            (folder / name).write_text(text, encoding="utf-8")
        rules = read_rules(ingested, id_maps, pq.read_table(folder / "set_aside.parquet"), folder, layout, settings)
        return World(settings, made.timeline, dataset, pd.read_parquet(folder / "rejects.parquet"), rules, made)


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


def edited_future(layout: Layout) -> dict[str, str]:
    """The generated export, with other users, jobs, types and times in the events after the test cutoff, and fewer."""
    tables, original, random = generated_tables(layout=layout), generated(layout=layout), np.random.default_rng(0)
    cutoff = original.timeline.cutoffs["test"]
    separator, cutoff = (",", str(np.datetime64(cutoff, "s"))) if layout == "plain" else ("\t", str(cutoff))
    events = pd.read_csv(io.StringIO(tables["interactions"]), sep=separator, dtype=str)
    past, future = events[events.created_at < cutoff], events[events.created_at >= cutoff].iloc[:-200].copy()
    future["user_id"] = random.choice(original.users, len(future))
    future["item_id"] = random.choice(original.items, len(future))
    future["interaction_type"] = random.permutation(future.interaction_type.to_numpy())
    future.loc[future.index[:100], "created_at"] = cutoff
    return {**tables, "interactions": pd.concat([future, past]).to_csv(sep=separator, index=False)}

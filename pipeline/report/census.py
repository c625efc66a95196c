"""What is in the data: counts for the charts, and the postings' titles."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.vocabulary import title_column
from jobrec.pipeline.ingest.tables import Ingested
from jobrec.pipeline.names import Event, SideName
from jobrec.pipeline.schema.cells import whole, without_placeholders
from jobrec.pipeline.schema.kinds import is_code

Bars = list[tuple[str, int]]

USUAL: dict[SideName, list[str]] = {"items": ["country", "career_level", "employment"], "users": ["country", "premium"]}
MOST_BARS = 8


class Census:
    def __init__(self, ingested: Ingested, id_maps: IdMaps, kinds: Mapping[str, str]) -> None:
        self.kinds = kinds
        self.charted = {side: self._charted(side) for side in USUAL}
        self.title = title_column(kinds)
        self.tables: dict[SideName, pa.Table] = {
            "items": id_maps.read(ingested, "items", [*self.charted["items"], self.title or "id"]),
            "users": id_maps.read(ingested, "users", self.charted["users"]),
        }

    def charts(self, dataset: Dataset) -> dict[str, Bars]:
        counts = np.bincount(dataset.by_user.kind, minlength=len(Event))
        charts = {
            "Events by type": [(kind.name, int(counts[kind])) for kind in Event if counts[kind]],
            "Distinct users and jobs": [
                ("users", len(dataset.by_user.sizes)),
                ("users with an event", int(np.count_nonzero(dataset.by_user.sizes))),
                ("jobs", len(dataset.by_job.sizes)),
                ("jobs with an event", int(np.count_nonzero(dataset.by_job.sizes))),
            ],
        }
        for side, names in self.charted.items():
            for name in names:
                noun = "Users" if side == "users" else "Jobs"
                charts[f"{noun} by {name.replace('_', ' ')}"] = commonest(
                    without_placeholders(whole(self.tables[side][name]), name)
                )
        return charts

    def job(self, row: int) -> str:
        items = self.tables["items"]
        title = items[self.title][row].as_py() if self.title else None
        return f"{title} ({items['id'][row].as_py()})" if title else f"Job {items['id'][row].as_py()}"

    def _of_kind(self, side: SideName, kind: str) -> list[str]:
        prefix = f"{side}."
        return [
            name.removeprefix(prefix) for name, own in self.kinds.items() if name.startswith(prefix) and own == kind
        ]

    def _charted(self, side: SideName) -> list[str]:
        """The usual columns, with other categories in the place of those that are absent."""
        usual = [name for name in USUAL[side] if self.kinds.get(f"{side}.{name}") in ("category", "number")]
        others = [name for name in self._of_kind(side, "category") if not is_code(name)]  # A code may be a user's id.
        return list(dict.fromkeys(usual + others))[: len(USUAL[side])]


def commonest(column: pa.Array) -> Bars:
    counted = column.drop_null().value_counts()
    table = pa.table({"value": counted.field(0), "rows": counted.field(1)})
    top = table.sort_by([("rows", "descending"), ("value", "ascending")]).slice(0, MOST_BARS).to_pylist()
    bars = [(str(row["value"]), row["rows"]) for row in top]
    others = len(column) - column.null_count - sum(rows for _, rows in bars)
    return bars + [(label, rows) for label, rows in (("(others)", others), ("(unknown)", column.null_count)) if rows]

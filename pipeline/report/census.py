"""What is in the data: counts for the charts, and the postings' titles, employers and places."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.vocabulary import title_column
from jobrec.pipeline.ingest.tables import Ingested
from jobrec.pipeline.names import Event, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.report.facts import Job
from jobrec.pipeline.schema.cells import whole, without_placeholders
from jobrec.pipeline.schema.fields import UNIQUE
from jobrec.pipeline.schema.kinds import is_code
from jobrec.pipeline.schema.roles import Roles

Bars = list[tuple[str, int]]

USUAL: dict[SideName, list[str]] = {"items": ["country", "career_level", "employment"], "users": ["country", "premium"]}
MOST_BARS = 8


class Census:
    def __init__(self, ingested: Ingested, id_maps: IdMaps, kinds: Mapping[str, str]) -> None:
        self.kinds = kinds
        self.charted = {side: self._charted(side) for side in USUAL}
        self.title = title_column(kinds)
        # On a small board each posting may have an employer of its own. That is no feature, but worth showing.
        self.roles = Roles.of([*self._of_kind("items", "category", "text", "list", "number", f"left out: {UNIQUE}")])
        shown = filter(None, [self.title, self.roles.employer, *self.roles.place])
        self.tables: dict[SideName, pa.Table] = {
            "items": id_maps.read(ingested, "items", [*self.charted["items"], *shown]),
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

    def job(self, row: int) -> Job:
        items = self.tables["items"].slice(row, 1)

        def cell(name: str | None) -> str:
            value = without_placeholders(whole(items[name]), name)[0].as_py() if name else None
            return f"{name} {value}" if value and value.isdecimal() else value or ""

        title, item_id = cell(self.title), items["id"][0].as_py()
        details = filter(None, [cell(self.roles.employer), ", ".join(filter(None, map(cell, self.roles.place)))])
        return Job(f"{title} ({item_id})" if title else f"Job {item_id}", " · ".join(details))

    def codes(self) -> dict[str, Array]:
        """A number for each job's employer, title and city, or -1 for a blank. A column that is absent has none."""
        roles, items, found = self.roles, self.tables["items"], {}
        columns = {"employers": [roles.employer], "titles": [self.title], "cities": [roles.city, roles.region]}
        for subject, names in columns.items():
            if names[0]:
                first, *rest = (pc.utf8_lower(without_placeholders(whole(items[own]), own)) for own in names if own)
                text = pc.binary_join_element_wise(first, *(own.fill_null("") for own in rest), "\n")
                if text.null_count < len(text):
                    found[subject] = text.dictionary_encode().indices.fill_null(-1).to_numpy()
        return found

    def _of_kind(self, side: SideName, *kinds: str) -> list[str]:
        prefix = f"{side}."
        return [
            name.removeprefix(prefix) for name, own in self.kinds.items() if name.startswith(prefix) and own in kinds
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

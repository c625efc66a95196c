"""Gives every user and job its row number. This is decided once, and all later steps go by it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.ingest.tables import Ingested, in_sample, latest_versions, read_rows, stream_column
from jobrec.pipeline.names import SIDES, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.store import storable


@storable
@dataclass(frozen=True)
class IdMaps:
    ids: dict[SideName, IdMap]
    unsampled_users: IdMap  # Also those that the setting `sample` leaves out.
    kept: dict[SideName, Array]  # Which rows of the ingested files are used. They come first, in their order.

    @classmethod
    def of(cls, ingested: Ingested, sample: float) -> IdMaps:
        """Of several rows with one id, the last is used. A target user with no profile gets a row at the end."""
        profiles, postings = (read_rows(ingested[side], ["id"])["id"] for side in SIDES)
        users = profiles
        if "target_users" in ingested:
            targets = read_rows(ingested["target_users"], ["id"])["id"]
            without_profile = targets.filter(pc.invert(pc.is_in(targets, profiles)))
            users = pa.chunked_array([*profiles.chunks, *without_profile.chunks], profiles.type)
        distinct, kept_jobs = latest_versions(users), latest_versions(postings)
        sampled = distinct & in_sample(users, sample)
        ids: dict[SideName, IdMap] = {
            "users": IdMap.of(users.filter(sampled)),
            "items": IdMap.of(postings.filter(kept_jobs)),
        }
        unsampled = ids["users"] if sample == 1 else IdMap.of(users.filter(distinct))
        return cls(ids, unsampled, {"users": sampled[: len(profiles)], "items": kept_jobs})

    def read(self, ingested: Ingested, side: SideName, columns: Sequence[str] | None = None) -> pa.Table:
        """The users or items table in the order of the row numbers: its `id`, and these columns or all.

        Long texts are abridged, so that the table is small whatever they hold. `stream` has them in full.
        """
        names = None if columns is None else list(dict.fromkeys(["id", *columns]))
        table = read_rows(ingested[side], names).filter(self.kept[side])
        without_profile = pa.table({"id": self.ids[side].ids[len(table) :].cast(table["id"].type)})
        return pa.concat_tables([table, without_profile], promote_options="default") if len(without_profile) else table

    def stream(self, ingested: Ingested, side: SideName, column: str) -> Iterator[pa.Table]:
        """One column of text in the order of the row numbers, some rows at a time."""
        done = 0
        for table in stream_column(ingested[side], column):
            yield table.filter(self.kept[side][done : done + len(table)])
            done += len(table)
        yield pa.table({column: pa.nulls(len(self.ids[side]) - self.kept[side].sum(), pa.string())})

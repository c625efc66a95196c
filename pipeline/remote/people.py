"""Keeps forgotten users out of the local copies."""

from collections.abc import Sequence

import pyarrow as pa

from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.names import Table
from jobrec.pipeline.schema.cells import trimmed
from jobrec.pipeline.schema.columns import match_columns
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.typed import text_batch


def user_column(header: Sequence[str], table: Table, settings: DataSettings) -> int | None:
    return match_columns(header, table, settings).get("user_id")


def without_people(batch: pa.RecordBatch, user: int | None, sieve: Sieve) -> pa.RecordBatch:
    """The ids are compared as Ingest will read them."""
    if user is None or not sieve.forgotten:
        return batch
    return batch.filter(~sieve.mask(trimmed(text_batch(batch.select([user]), "the user ids").cells[0])))

"""Folds tables with several rows for each user or posting, such as skills or past jobs, into columns of lists."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.derived import table_batches
from jobrec.pipeline.ingest.frames import export_source
from jobrec.pipeline.messages import quoted
from jobrec.pipeline.names import SIDES, Layout
from jobrec.pipeline.schema import cells
from jobrec.pipeline.schema.columns import REQUIRED, match_columns, normalise
from jobrec.pipeline.schema.limits import MAX_COLUMNS, MAX_FIELD_LENGTH, MAX_LIST_LENGTH
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.batch import Batch, Source
from jobrec.pipeline.sources.files import ExportFile, bare_name
from jobrec.pipeline.sources.series import batch_of


def with_details(source: Source, export: ExportFile, layout: Layout, settings: DataSettings) -> Source:
    """The column `title` of past_jobs.csv becomes `past_jobs.title`, with a line for each of an id's values."""
    position, by_name = source.names.index("id"), defaultdict(list)
    for file in export.details:
        by_name[normalise(file.table if file.frame else bare_name(file.path))].append(file)
    ids = [cells.trimmed(batch.cells[position]) for batch in source.batches()]
    own = pa.chunked_array(ids, pa.string()).drop_null().unique()
    tables = {name: _newest_rows(files, layout, settings) for name, files in by_name.items()}
    for name, rows in tables.items():
        # One file of a series may well have no id in common with the details.
        if len(rows) and len(own) and not export.in_series and not pc.any(pc.is_in(rows["id"], own)).as_py():
            file = by_name[name][-1]
            raise InputError(
                f"{file.name}: none of its ids, such as {quoted(rows['id'][0].as_py())}, is among the {export.table}, "
                f"such as {quoted(own[0].as_py())}. Name its id column in the setting data.columns.{file.table}."
            )
    if export.events and export.table == "users":  # Someone with skills and no event yet should get a list too.
        every = [own, *(chunk for rows in tables.values() for chunk in rows["id"].chunks)]
        own = pa.chunked_array(every, pa.string()).unique().sort()
        source = _on_ids(source, own, f"{export.name}, user_id")
    folded = {
        f"{name}.{column}": _folded(
            pc.index_in(rows["id"], own), rows[column], own, f"{by_name[name][-1].name}, {column}"
        )
        for name, rows in tables.items()
        for column in rows.column_names
        if column != "id"
    }
    if repeated := folded.keys() & set(source.names):
        raise InputError(f"{export.name}: has a column {quoted(min(repeated))}, and so have its details. Rename one.")
    if (width := len(source.names) + len(folded)) > MAX_COLUMNS:
        raise InputError(f"{export.name}: {width:,} columns with its details; the limit is {MAX_COLUMNS:,}.")

    def batches() -> Iterator[Batch]:
        parts = list(source.batches())
        every = pa.chunked_array([cells.trimmed(part.cells[position]) for part in parts], pa.string())
        at, done = pc.index_in(every, own), 0
        for part in parts:
            rows = at.slice(done, len(part.cells[0])).combine_chunks()
            yield replace(part, cells=[*part.cells, *(cells.whole(text.take(rows)) for text in folded.values())])
            done += len(rows)

    return Source([*source.names, *folded], batches)


def _on_ids(source: Source, ids: pa.Array, place: str) -> Source:
    """With a row for each of these, in their order. The id is the source's first column."""
    schema = pa.schema([(name, pa.large_string()) for name in source.names])
    table = pa.Table.from_batches([pa.record_batch(part.cells, schema) for part in source.batches()], schema)
    table = table.take(pc.index_in(ids.cast(pa.large_string()), table["id"])).set_column(0, "id", ids)
    return replace(source, batches=partial(table_batches, table, place))


def _newest_rows(files: Sequence[ExportFile], layout: Layout, settings: DataSettings) -> pa.Table:
    """An id's rows come from the newest date that has any. Files with one date, or none, are parts of one export."""
    kept: list[pa.Table] = []
    for _, parts in groupby(reversed(files), lambda file: batch_of(file.name)):
        rows = pa.concat_tables([_read(file, layout, settings) for file in parts], promote_options="default")
        newer = pa.chunked_array([chunk for table in kept for chunk in table["id"].chunks], pa.string())
        kept.append(rows.filter(pc.invert(pc.is_in(rows["id"], newer))))
    return pa.concat_tables(kept, promote_options="default")


def _read(file: ExportFile, layout: Layout, settings: DataSettings) -> pa.Table:
    source = export_source(file, layout, settings)
    # A name that is the id in both main tables, such as `id` or `pk`, here only numbers the rows.
    shared = [
        own for own in source.header if all(REQUIRED[side][0] in match_columns([own], side, settings) for side in SIDES)
    ]
    if len(match_columns([own for own in source.header if own not in shared], "blocked", settings)) == 2:
        raise InputError(
            f"{file.name}: has both a user's and a posting's id, so it holds events, and as features they would give "
            f"the answers away. List it in data.files.interactions or data.unused, not in data.files.{file.table}."
        )
    names = {
        n: name for n, name in enumerate(source.names) if name == "id" or (name and source.header[n] not in shared)
    }
    schema = pa.schema([(name, pa.string()) for name in names.values()])
    parts = [pa.record_batch([cells.trimmed(batch.cells[n]) for n in names], schema) for batch in source.batches()]
    return pa.Table.from_batches(parts, schema).filter(pc.field("id").is_valid())


def _folded(rows: pa.ChunkedArray, text: pa.ChunkedArray, ids: pa.Array, place: str) -> pa.Array:
    """For each id, its distinct values in alphabetical order, so that the order of the rows changes nothing."""
    values = pa.chunked_array(map(cells.without_nulls, text.chunks), pa.string()).cast(pa.large_string())
    pairs = pa.table({"row": rows, "value": values}).drop_null().group_by(["row", "value"]).aggregate([])
    pairs = pairs.sort_by([("row", "ascending"), ("value", "ascending")])
    counts = np.bincount(pairs["row"].to_numpy(), minlength=len(ids))
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(counts)), pairs["value"].combine_chunks())
    joined = pc.binary_join(lists, pa.scalar("\n", pa.large_string()))
    too_long = (counts > MAX_LIST_LENGTH) | (pc.utf8_length(joined).to_numpy() > MAX_FIELD_LENGTH)
    if too_long.any():
        raise InputError(
            f"{place}: the rows of {quoted(ids[too_long.argmax()].as_py())} pass the limit of {MAX_LIST_LENGTH:,} "
            f"entries or {MAX_FIELD_LENGTH:,} characters."
        )
    return joined

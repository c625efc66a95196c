"""Copies of the list files without the forgotten users. Every other line stays as it was, but for a candidate's rank.

Each function returns the forgotten ids that the file had, and writes the copy only if there are any.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.outputs.writers import CSV_ROWS, FORMULA, csv_blocks
from jobrec.pipeline.schema.cells import whole

USER = "user_id"


def erase_from_parquet(source: Path, target: Path, sieve: Sieve, with_csv: bool) -> set[str]:
    """`with_csv` also writes the same rows as CSV, which is quicker than reading that file."""
    if USER not in pq.read_schema(source).names:
        return set()
    # Its dictionary can name users who are in no row.
    with pq.ParquetFile(source, read_dictionary=[USER]) as file:
        groups = (file.read_row_group(number, [USER])[USER] for number in range(file.num_row_groups))
        found = {name for group in groups for chunk in group.chunks for name in sieve.found(chunk.dictionary)}
    if found:
        with pq.ParquetFile(source, pre_buffer=False) as file, ExitStack() as held:
            writer = held.enter_context(pq.ParquetWriter(target, file.schema_arrow, store_schema=False))

            def tables() -> Iterator[pa.Table]:
                for table in _without(file.iter_batches(CSV_ROWS), found):
                    writer.write_table(table)
                    yield table

            if with_csv:
                _write_csv(file.schema_arrow, tables(), target.with_suffix(".csv"))
            else:
                for _ in tables():
                    pass
    return found


def erase_from_csv(source: Path, target: Path, sieve: Sieve) -> set[str]:
    with source.open(encoding="utf-8") as file:
        names = [name.strip('"') for name in file.readline().rstrip("\r\n").split(",")]
    if USER not in names:
        return set()
    schema = pa.schema({name: pa.int32() if name == "rank" else pa.string() for name in names})

    def batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        types = csv.ConvertOptions(column_types=schema, include_columns=columns)
        yield from csv.open_csv(
            source, csv.ReadOptions(block_size=16 << 20), csv.ParseOptions(newlines_in_values=True), types
        )

    found, cells = set[str](), set[str]()
    for batch in batches([USER]):
        found.update(own := sieve.found(batch[USER]))
        # An id that a spreadsheet would run was written after an apostrophe.
        marked = batch[USER].filter(pc.match_substring_regex(batch[USER], f"^'{FORMULA[1:]}"))
        found.update(bare := sieve.found(pc.utf8_slice_codeunits(marked, 1)))
        cells.update(own, (f"'{name}" for name in bare))
    if found:
        _write_csv(schema, _without(batches(names), cells), target)
    return found


def erase_from_submission(source: Path, target: Path, sieve: Sieve, users_are_targets: bool) -> set[str]:
    lines = [line.split("\t") for line in source.read_text(encoding="utf-8").split("\n") if line]
    lists = [(query, entries.split(",")) for query, entries in lines]
    users = {query for query, _ in lists} if users_are_targets else {own for _, entries in lists for own in entries}
    if found := set(filter(sieve.is_forgotten, users)):
        if users_are_targets:
            lists = [(query, entries) for query, entries in lists if query not in found]
        else:
            lists = [(query, [own for own in entries if own not in found]) for query, entries in lists]
        text = "".join(f"{query}\t{','.join(entries)}\n" for query, entries in lists if entries)
        target.write_text(text, encoding="utf-8")
    return found


def _without(batches: Iterable[pa.RecordBatch], users: set[str]) -> Iterator[pa.Table]:
    """Later entries of a list move up, also where the list goes on in the next batch."""
    unwanted, gap = pa.array(sorted(users), pa.string()), 0
    for batch in filter(len, batches):
        table = pa.Table.from_batches([batch])
        gone = pc.is_in(whole(table[USER]), unwanted).to_numpy(zero_copy_only=False)
        if "rank" in table.column_names:
            ranks, so_far = table["rank"].to_numpy(), gap + np.cumsum(gone)
            gaps = so_far - np.maximum.accumulate(np.where(ranks == 1, so_far - gone, 0))
            moved = pa.array((ranks - gaps).astype(ranks.dtype))
            table, gap = table.set_column(table.column_names.index("rank"), table.field("rank"), moved), gaps[-1]
        yield table.filter(~gone) if gone.any() else table


def _write_csv(schema: pa.Schema, tables: Iterable[pa.Table], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(csv_blocks(schema.empty_table()))
        for table in tables:
            file.writelines(islice(csv_blocks(table), 1, None))  # Without the header.

"""Turns a column into `Vectors`. A run encodes each distinct text once, and keeps it for the next run."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.text_model import Encoder
from jobrec.pipeline.data.vectors import Embedded, Vectors, unit_length
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import quoted
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.schema import values
from jobrec.pipeline.schema.cells import trimmed, whole, without_placeholders
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.kinds import vector_entries

# In characters. Sentence models read a few hundred tokens at most, and tokenizing the rest would be wasted.
LONGEST_TEXT = 2000
# New texts are stored this many at a time, so that a run which is killed loses little.
STORED_AT_ONCE = 2048
# From texts to their unit vectors.
Encode = Callable[[Sequence[str]], Array]


def embed(column: Embedded, field: Field | None, tables: Iterable[pa.Table], encode: Encode | None) -> Vectors:
    """From the blocks of a column. `field` is that of a column of texts."""
    positions, distinct, done = [], [], 0
    for table in tables:
        cells = whole(table[column.name])
        encoded = (_texts(cells, field) if field else without_placeholders(cells)).dictionary_encode()
        if len(encoded.dictionary):
            distinct.append(
                encode(encoded.dictionary.to_pylist()) if field and encode else _parse(encoded.dictionary, column)
            )
        positions.append(pc.add(encoded.indices, pa.scalar(done, pa.int32())))
        done += len(encoded.dictionary)
    return Vectors.of(column, pa.chunked_array(positions, pa.int32()), distinct)


def _texts(cells: pa.Array, field: Field) -> pa.Array:
    text = pc.binary_join(values.entries(cells, field), ", ") if field.kind == "list" else without_placeholders(cells)
    return trimmed(pc.utf8_slice_codeunits(text, 0, LONGEST_TEXT))


def _parse(cells: pa.Array, column: Embedded) -> Array:
    lists = vector_entries(cells)
    sizes = pc.list_value_length(lists).to_numpy()
    if (sizes != column.width).any():
        found = sizes[sizes != column.width][0]
        raise InputError(
            f"Column {quoted(column.name)}: one vector has {found} numbers, and others have {column.width}."
        )
    try:
        numbers = lists.flatten().cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InputError(f"Column {quoted(column.name)}: a vector holds something that is not a finite number.")
    return unit_length(numbers.reshape(len(cells), column.width)).astype(np.float16)


class CachedEncoder:
    """An SQLite file of vectors by the hash of their text. It holds no text, and only one model's vectors."""

    def __init__(self, encoder: Encoder, path: Path) -> None:
        self.encoder, self._used = encoder, set[bytes]()
        try:
            self._database = self._open(path)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:  # It is damaged, and is only a cache.
            path.unlink()
            self._database = self._open(path)

    def __call__(self, texts: Sequence[str]) -> Array:
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        found, missing = np.empty((len(texts), len(self.encoder.probe)), np.float16), []
        for row, key in enumerate(keys):
            if stored := self._database.execute("select vector from vectors where key = ?", [key]).fetchone():
                found[row] = np.frombuffer(stored[0], "<f2")
            else:
                missing.append(row)
        for rows in filter(None, (missing[own] for own in blocks(len(missing), STORED_AT_ONCE))):
            found[rows] = self.encoder([texts[row] for row in rows])
            with self._database:
                new = [(keys[row], found[row].astype("<f2").tobytes()) for row in rows]
                self._database.executemany("insert or replace into vectors values (?, ?)", new)
        self._used.update(keys)
        return found

    def prune(self) -> None:
        """Drops the vectors of texts that this run did not have, such as a deleted profile's."""
        self._database.create_function("is_used", 1, self._used.__contains__)
        with self._database:
            self._database.execute("delete from vectors where not is_used(key)")

    def close(self) -> None:
        self._database.close()

    def _open(self, path: Path) -> sqlite3.Connection:
        database = sqlite3.connect(path)
        try:
            database.executescript(
                "pragma secure_delete = on; create table if not exists model (probe blob);"
                "create table if not exists vectors (key blob primary key, vector blob);"
            )
            if database.execute("pragma quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("damaged")
            stored = database.execute("select probe from model").fetchone()
            if not (stored and self.encoder.agrees_with(np.frombuffer(stored[0], "<f4"))):
                with database:
                    database.execute("delete from vectors")
                    database.execute("delete from model")
                    database.execute("insert into model values (?)", [self.encoder.probe.astype("<f4").tobytes()])
        except sqlite3.Error:
            database.close()
            raise
        return database

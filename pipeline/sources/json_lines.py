"""JSON Lines: an object on each line. Nested values become columns as a Parquet file's do.

The standard library parses it. pyarrow's reader gives each column one type, so it refuses ids that are sometimes
quoted, and rounds long ones.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.schema.limits import MAX_COLUMNS, MAX_LINE_LENGTH
from jobrec.pipeline.sources.batch import Batch, float_text, from_rows
from jobrec.pipeline.sources.text import open_text

_BLOCK_LENGTH = 1 << 20
_DECODER = json.JSONDecoder(parse_int=str, parse_float=float_text, parse_constant=lambda _: None)
_PLAIN = {str, type(None)}
Record = dict[str, Any]


@dataclass(frozen=True)
class JsonLines:
    path: Path

    def names(self, most_blocks: int | None = None) -> list[str]:
        """Every key, since a row may leave out those that it has no value for."""
        seen: Record = {}
        filled: set[str] = set()
        for lines, records, _ in islice(self._blocks(), most_blocks):
            for line, record in zip(lines, records, strict=True):
                seen |= record
                if len(seen) > MAX_COLUMNS:
                    raise self._error(line, f"there are more columns than the limit of {MAX_COLUMNS:,}")
            filled |= {name for name in seen.keys() - filled if any(record.get(name) for record in records)}
        if not seen:
            raise self._error(1, "the file is empty; it needs at least one row")
        # An object that is null in some rows is no column of its own.
        parents = {name[: dot.start()] for name in seen for dot in re.finditer(r"\.", name)}
        return [name for name in seen if name in filled or name not in parents]

    def batches(self, names: list[str]) -> Iterator[Batch]:
        for lines, records, share in self._blocks(len(names)):
            yield from_rows([tuple(map(own.get, names)) for own in records], partial(self._place, lines), share)

    def _blocks(self, width: int = 0) -> Iterator[tuple[list[int], list[Record], float]]:
        """Some rows' lines and cells, and the share of the file read. Each row will fill `width` cells."""
        lines, records, size = [], [], 0
        with open_text(self.path, "utf-8-sig") as (text, share):
            for line, content in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH), ""), 1):
                if len(content) == MAX_LINE_LENGTH:
                    raise self._error(line, f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
                if content := content.strip():
                    lines.append(line)
                    records.append(self._record(content, line))
                    size += len(content) + width
                if size >= _BLOCK_LENGTH:
                    yield lines, records, share()
                    lines, records, size = [], [], 0
        if records:
            yield lines, records, 1.0

    def _record(self, content: str, line: int) -> Record:
        advice = "JSON Lines has one whole object on each line"
        try:
            record, end = _DECODER.raw_decode(content)
            if not isinstance(record, dict) or end < len(content):
                raise self._error(line, f"not one object. {advice}")
            return record if _PLAIN.issuperset(map(type, record.values())) else _flattened("", record)
        except json.JSONDecodeError as error:
            raise self._error(line, f"not JSON ({error.msg}: character {error.colno}). {advice}") from None
        except RecursionError:
            raise self._error(line, "the values are nested too deeply") from None

    def _place(self, lines: list[int], row: int) -> str:
        return f"{self.path}, line {lines[row]}"

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}.")


def _flattened(name: str, value: object) -> Record:
    """An object gives a column for each key, such as `location.city`. A list has a line for each entry."""
    if isinstance(value, dict) and (value or not name):
        cells: Record = {}
        for key, own in value.items():
            cells |= _flattened(f"{name}.{key}" if name else key, own)
        return cells
    if isinstance(value, list) and value:
        entries = [_flattened(name, own) for own in value]
        keys = dict.fromkeys(key for entry in entries for key in entry)
        # Past the limit the file is refused, so the other keys need no work.
        return {key: "\n".join(own.get(key) or "" for own in entries) for key in islice(keys, MAX_COLUMNS + 1)}
    return {name: str(value).lower() if isinstance(value, bool) else value or None}

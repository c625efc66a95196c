"""Streams delimited text in blocks of whole lines.

pyarrow parses each block. It gives no line numbers and does not report an unclosed quote, so a block that it rejects
or may have misread is parsed again by the standard library's strict reader.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.schema.limits import MAX_FIELD_LENGTH, MAX_LINE_LENGTH
from jobrec.pipeline.sources.batch import Batch
from jobrec.pipeline.sources.header import Header
from jobrec.pipeline.sources.text import open_text

BLOCK_LENGTH = 1 << 22
# Both parsers take the character after a backslash as it is. These are the pairs to which MySQL gives another meaning.
_ESCAPES = {"\\N": "", "\\0": "", "\\Z": "", "\\b": "", "\\r": "", "\\n": "\\\n", "\\t": "\\\t"}


@dataclass(frozen=True)
class DelimitedFile:
    path: Path
    encoding: str
    header: Header
    last_field_optional: bool = False
    backslash_escapes: bool = False

    def batches(self) -> Iterator[Batch]:
        with open_text(self.path, self.encoding) as (text, share):
            lines = iter(partial(text.readline, MAX_LINE_LENGTH), "")
            for _ in range(self.header.line):
                next(lines, None)
            line = self.header.line + 1
            while block := text.read(BLOCK_LENGTH):
                rest = next(lines, "")
                block += rest
                if len(rest) == MAX_LINE_LENGTH:
                    last = line + block.count("\n", 0, -1)
                    raise self._error(last, f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
                count = block.count("\n") + (not block.endswith("\n"))
                if (cells := self._parse_fast(self._utf8(block, line))) is not None:
                    yield Batch(cells, partial(self._place_in_block, block, line), share())
                else:
                    with self._suspecting_escapes(block):
                        starts, rows, count = self._parse_strictly(chain(io.StringIO(block), lines), line, count)
                    if rows:
                        cells = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
                        yield Batch(cells, partial(self._place, starts), share())
                line += count

    @contextmanager
    def _suspecting_escapes(self, block: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self.backslash_escapes or not any(f"\\{own}" in block for own in ('"', "\n", self.header.separator)):
                raise
            raise InputError(f"{error} If MySQL wrote the file, set data.backslash_escapes = true.") from None

    def _parse_fast(self, block: bytes) -> list[pa.Array] | None:
        if b'"' in block.rpartition(b"\n")[2]:  # The file may have been cut inside its last quoted field.
            return None
        escaped = self.backslash_escapes and b"\\" in block
        if escaped:
            block = _literal_escapes(block.decode()).encode()
        elif b"\\" in block and b'\\"' in block:  # If that is an escaped quote, pyarrow would garble the value.
            return None
        names = [str(position) for position in range(len(self.header.names))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.header.separator, escape_char=escaped and "\\"),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        cells = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        quoted = escaped or b'"' in block
        for column in cells:
            if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_FIELD_LENGTH:
                return None
            # An unclosed quote leaves a line break in a value; a quote after padding is not seen as a quote.
            if quoted and pc.any(pc.match_substring_regex(column, r'\n|^ +"')).as_py():
                return None
        return cells

    def _parse_strictly(self, lines: Iterable[str], first: int, count: int) -> tuple[list[int], list[list[str]], int]:
        """The records that start in the first `count` lines: the line of each, its cells, and the lines used."""
        csv.field_size_limit(MAX_FIELD_LENGTH)
        escape, lines = ("\\", map(_literal_escapes, lines)) if self.backslash_escapes else (None, lines)
        reader = csv.reader(
            lines, delimiter=self.header.separator, escapechar=escape, skipinitialspace=True, strict=True
        )
        width = len(self.header.names)
        starts, rows = [], []
        while reader.line_num < count:
            line = first + reader.line_num
            try:
                row = next(reader)
            except csv.Error as error:
                raise self._error(line, _csv_cause(error, one_line=first + reader.line_num == line + 1)) from None
            if len(row) != width:
                if not "".join(row).strip():
                    continue
                if len(row) != width - 1 or not self.last_field_optional:
                    advice = " Put quotes around a value that holds the separator" if len(row) > width else ""
                    raise self._error(
                        line, f"the header has {width} fields, but this row has {len(row):,}.{advice}".rstrip(".")
                    )
                row.append("")
            starts.append(line)
            rows.append(row)
        if reader.line_num > count:  # The last record ran past the block, into text that is not checked yet.
            self._utf8("".join(rows[-1]) if rows else "", line)
        return starts, rows, reader.line_num

    def _utf8(self, text: str, line: int) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            cause = f"not {self.encoding} text. Repair the character, or name the encoding in the setting data.encoding"
            raise self._error(line + text.count("\n", 0, error.start), cause) from None

    def _place_in_block(self, block: str, first: int, row: int) -> str:
        # In a block that pyarrow read, each line that is not empty is one row.
        return self._place([first + n for n, text in enumerate(block.split("\n")) if text], row)

    def _place(self, starts: list[int], row: int) -> str:
        return f"{self.path}, line {starts[row]}"

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}.")


def _literal_escapes(text: str) -> str:
    return re.sub(r"\\.", lambda pair: _ESCAPES.get(pair[0], pair[0]), text)


def _csv_cause(error: csv.Error, one_line: bool) -> str:
    if "field limit" in str(error):
        too_long = f"a field is longer than the limit of {MAX_FIELD_LENGTH:,} characters"
        return too_long if one_line else f"a quote is not closed, or {too_long}"
    return 'a quote is not closed where its field ends. Write a quote inside a quoted value as ""'

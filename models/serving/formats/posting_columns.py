"""Writes and reads the postings' columns, and rebuilds them for a model that was saved without."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.explain.words import TITLE_LENGTH
from jobrec.models.live.column import Column, ColumnKind, Notation
from jobrec.models.live.columns import DATES, PostingColumns, left_out_columns
from jobrec.models.live.places import Places
from jobrec.models.serving.catalogue import Catalogue
from jobrec.models.serving.formats.checked import Checked
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import fields
from jobrec.pipeline.schema.cells import null_where
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.numerals import decide_decimal
from jobrec.pipeline.schema.times import DateOrder

NOT_SAVED = "an earlier jobrec saved the model without it; use `jobrec run` again"
# What a 32-bit float is sure to give back: six digits, or a whole number below this.
_DIGITS, _WHOLE_BELOW = 6, 2**24


def columns_part(columns: PostingColumns) -> dict[str, Any]:
    """The keys that go into the part `items`."""
    return {
        "columns": {
            name: {
                "kind": column.notation.kind,
                "separators": column.notation.separators,
                "decimal": column.notation.decimal,
                "date_order": column.notation.date_order,
                "codes": column.codes,
                "texts": column.stored.texts,
            }
            for name, column in columns.stored.items()
        },
        "coordinates": {name: places.degrees for name, places in columns.places.items()},
        "unstored_columns": columns.unstored,
    }


def read_columns(items: Checked, catalogue: Catalogue, titles: pa.Array) -> PostingColumns:
    jobs = catalogue.fold.jobs
    columns = PostingColumns(jobs.ids, catalogue.reading["items"], catalogue.merged["items"], {}, {}, {})
    if "columns" not in items.value:
        _rebuild(columns, catalogue, titles)
        return columns
    for name, own in items["columns"].items():
        notation = Notation(
            kind=own["kind"].valid(ColumnKind),
            separators=own["separators"].of_type(str),
            decimal=own["decimal"].valid(Literal[".", ",", ""]),
            date_order=own["date_order"].valid(DateOrder | None),
        )
        texts = own["texts"].text()
        own["texts"].require(texts[:1].to_pylist() == [""], "does not start with the blank")
        columns.stored[name] = Column(name, notation, own["codes"].array(np.int32, len(jobs), below=len(texts)), texts)
    by_name = {field.name: field for field in catalogue.vocabulary.fields["items"] if field.kind == "coordinates"}
    for name, degrees in items["coordinates"].items():
        degrees.require(name in by_name, "is not a field of coordinates")
        columns.places[name] = Places(by_name[name], degrees.array(np.float32, len(jobs), 2))
    columns.unstored = items["unstored_columns"].valid(dict[str, str])
    return columns


def _rebuild(columns: PostingColumns, catalogue: Catalogue, titles: pa.Array) -> None:
    """Fills in the columns that the features and the titles give back exactly, but for letter case."""
    side, vocabulary = catalogue.fold.jobs.side, catalogue.vocabulary
    columns.unstored = dict.fromkeys(catalogue.merged["items"].keys() - set(DATES), NOT_SAVED)
    for name, reason in left_out_columns(vocabulary).items():
        columns.unstored[name] = NOT_SAVED if fields.is_filterable(reason) else reason
    field_of_entry = side.field_of.astype(np.int16)[side.tokens.indices]
    for number, field in enumerate(vocabulary.fields["items"]):
        found: list[Column | None] = []
        if field.kind == "number":
            found = [_from_numbers(field.name, side.numbers[:, side.number_fields.index(field.name)], field.decimal)]
        elif field.kind == "coordinates" and not columns.places:  # The features hold only the first.
            columns.places[field.name] = Places(field, side.places)
            if len(field.columns) == 2:
                found = [_from_numbers(name, side.places[:, axis], ".") for axis, name in enumerate(field.columns)]
        elif field.kind in ("category", "list"):
            found = [_from_tokens(field, side, number, np.flatnonzero(field_of_entry == number))]
        elif field.kind == "text" and field.name == vocabulary.title:
            found = [_from_titles(field.name, titles, columns.ids.ids)]
        columns.stored |= {column.name: column for column in found if column}
        columns.unstored |= {name: NOT_SAVED for name in field.columns if name not in columns.stored}


def _from_numbers(name: str, numbers: Array, decimal: str) -> Column | None:
    encoded = pa.array(numbers, from_pandas=True).dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    texts = pa.array([np.format_float_positional(number, trim="-") for number in distinct], pa.string())
    digits = pc.utf8_length(pc.utf8_ltrim(pc.replace_substring(texts, ".", ""), "-0")).to_numpy()
    if not ((np.abs(distinct) < _WHOLE_BELOW) & ((digits <= _DIGITS) | (distinct % 1 == 0))).all():
        return None
    text = pc.replace_substring(texts, ".", decimal).take(encoded.indices)
    return Column.of(name, Notation("number", decimal=decimal), text)


def _from_tokens(field: Field, side: Features, number: int, entries: Array) -> Column | None:
    """`entries` are the field's positions in the matrix of tokens."""
    is_own = side.field_of == number
    names = pc.utf8_slice_codeunits(side.token_ids.ids.filter(is_own), len(field.name) + 1)
    positions = (np.cumsum(is_own, dtype=np.int32) - 1)[side.tokens.indices[entries]]
    starts = entries.searchsorted(side.tokens.indptr).astype(np.int32)
    if field.kind == "category":
        codes = np.zeros(len(starts) - 1, np.int32)
        codes[np.diff(starts) > 0] = positions + 1
        notation = Notation("category", decimal=decide_decimal(names) or "")
        return Column(field.name, notation, codes, pa.concat_arrays([pa.array([""]), names]))
    if pc.match_substring(names, " ").true_count:  # The words of a phrase are tokens too, and look like entries.
        return None
    text = pc.binary_join(pa.ListArray.from_arrays(starts, names.take(positions)), field.separator)
    return Column.of(field.name, Notation("list", separators=field.separator), null_where(pc.equal(text, ""), text))


def _from_titles(name: str, titles: pa.Array, ids: pa.Array) -> Column | None:
    """Reasons cut a long title short, and call a job that has none by its id."""
    if pc.and_(pc.equal(pc.utf8_length(titles), TITLE_LENGTH), pc.ends_with(titles, "...")).true_count:
        return None
    has_none = pc.equal(titles, pc.binary_join_element_wise("job", ids, " "))
    return Column.of(name, Notation("text"), null_where(has_none, titles))

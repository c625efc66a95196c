"""Which columns are features, and of what kind."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import quoted, suggestion
from jobrec.pipeline.names import FieldKind, Layout, SideName
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.schema import kinds, marks, personal, xing
from jobrec.pipeline.schema.cells import mean_bytes, spread_sample, without_placeholders
from jobrec.pipeline.schema.columns import OPTIONAL, normalise
from jobrec.pipeline.schema.numerals import decide_decimal
from jobrec.pipeline.schema.roles import Roles
from jobrec.pipeline.settings.inputs import FeatureSettings

TERMS = "terms"
DATES, UNIQUE, EMPTY = "it holds dates", "nearly every row has a value of its own", "it is empty"
UNCLEAR_DECIMAL = 'values such as 1,234 or 1.234 can be read in two ways; set features.decimal to "." or ","'
READ_AS = "it is read as"
# The mean size of a cell from which only a text's keywords count, and from which its column is read back in blocks.
LONG_BYTES = 300
# The mean size up to which words also get their fragments. Past it, words alone find enough, at a sixth of the cost.
SHORT_BYTES = 120
# "whole" splits at spaces and signs. "words" also splits scripts with no spaces, and "subword" adds each word's
# fragments. "keywords" keeps only the most telling words.
Tokenizer = Literal["whole", "words", "subword", "keywords"]
_Choices = dict[str, FieldKind | Literal["ignore"]]


@storable
@dataclass(frozen=True)
class Field:
    """A feature. Values match across fields and sides when they share a `space`."""

    name: str
    kind: FieldKind
    space: str
    columns: tuple[str, ...]
    separator: str = ","
    decimal: str = "."
    region: str = ""  # For a city: the column of its region, which is part of its token.
    tokenizer: Tokenizer = "whole"
    width: int = 0  # The numbers in each cell of a column of vectors.


def infer_fields(
    table: pa.Table, side: SideName, layout: Layout, settings: FeatureSettings
) -> tuple[list[Field], dict[str, str]]:
    """The fields of an ingested users or items table, and the reason for each column that is left out."""
    names = [name for name in table.column_names if name not in ("id", *OPTIONAL.get(side, ()))]
    chosen = _choices(names, side, settings)
    fields, left_out, marked, long = [], {}, marks.left_out(table.schema), marks.long_columns(table.schema)
    pairs = coordinate_pairs([name for name in names if chosen.get(name, "coordinates") == "coordinates"])
    for name in names:
        if chosen.get(name) == "ignore":
            result: Field | str = f"features.{side} says to ignore it"
        elif name in marked and name not in chosen:
            result = marked[name]
        elif table[name].null_count == len(table) and name not in chosen:
            result = EMPTY
        elif name in pairs:
            result = pairs[name]
        elif layout != "plain" and (fixed := _xing_field(name)) and chosen.get(name, fixed.kind) == fixed.kind:
            result = fixed
        elif long.get(name) and chosen.get(name, "vector") == "vector":
            result = Field(name, "vector", name, (name,), width=long[name])
        elif name in long and chosen.get(name, "text") == "text":
            result = Field(name, "text", TERMS, (name,), tokenizer="keywords")
        else:
            result = _judge(name, table[name], chosen, side, settings)
        if isinstance(result, str):
            left_out[name] = result
        elif result not in fields:
            fields.append(result)
    return _with_region(fields), left_out


def _with_region(fields: list[Field]) -> list[Field]:
    roles = Roles.of(field.name for field in fields if field.kind == "category")
    return [replace(field, region=roles.region or "") if field.name == roles.city else field for field in fields]


def find_long_columns(table: pa.Table, side: SideName, layout: Layout, settings: FeatureSettings) -> dict[str, int]:
    """For `marks.with_long_columns`. They are judged here, since later steps see only the start of each cell."""
    texts = (field.name for field in table.schema if field.type == pa.string())
    large = table.select([name for name in texts if mean_bytes(table[name]) > LONG_BYTES])
    found, _ = infer_fields(large, side, layout, settings)
    return {field.name: field.width for field in found if field.kind in ("text", "vector")}


def is_filterable(reason: str) -> bool:
    """Whether a posting's column that is left out for this reason is still kept, for the filters of live lists."""
    return reason in (UNIQUE, UNCLEAR_DECIMAL) or reason.startswith((DATES, READ_AS))


def _choices(names: list[str], side: SideName, settings: FeatureSettings) -> _Choices:
    """The kinds that the settings give to these columns. A struct's fields inherit its kind unless given their own."""
    given = sorted((normalise(name), kind) for name, kind in getattr(settings, side).items())
    return {column: kind for name, kind in given for column in names if _covers(name, column)}


def _covers(name: str, column: str) -> bool:
    return f"{column}.".startswith(f"{name}.")


def check_names(table: pa.Table, side: SideName, settings: FeatureSettings) -> None:
    """Refuse a setting for a column that is not there: after a typo, the column that was meant would be used."""
    names = [name for name in table.column_names if name != "id"]
    for name in getattr(settings, side):
        if not any(_covers(normalise(name), column) for column in names):
            raise InputError(
                f"The setting features.{side} lists {quoted(name)}, but the {side} have no such feature column."
                + suggestion(normalise(name), names)
            )


def coordinate_pairs(names: list[str]) -> dict[str, Field]:
    """The shared field of each latitude column and its longitude column, under both names."""
    pairs = {}
    for latitude in names:
        if match := re.fullmatch(r"(.*[_.])?lat(?:itude)?", latitude):
            prefix = match[1] or ""
            for longitude in (prefix + ending for ending in ("longitude", "lon", "lng", "long")):
                if longitude in names and latitude not in pairs:
                    name = latitude if f"{prefix}coordinates" in names else f"{prefix}coordinates"
                    pairs[latitude] = pairs[longitude] = Field(name, "coordinates", name, (latitude, longitude))
    return pairs


def _xing_field(name: str) -> Field | None:
    if name in xing.LISTS:
        return Field(name, "list", TERMS if name in xing.TERM_LISTS else name, (name,))
    return Field(name, "category", name, (name,)) if name in xing.CATEGORIES else None


def _judge(
    name: str, column: pa.ChunkedArray, chosen: _Choices, side: SideName, settings: FeatureSettings
) -> Field | str:
    """The column's field, or the reason to leave it out."""
    sample = spread_sample(column)
    if len(real := without_placeholders(sample).drop_null()):
        sample = real
    kind, words_of_name = chosen.get(name), name.replace(".", "_")
    if kind is None or kind == "ignore":
        # A nested column has a line for each of the rows that were folded into it.
        entries = kinds.lines(sample) if "." in name else sample
        if personal.is_personal(name, entries, side):
            return f"it looks personal; list it in features.{side} to use it"
        if kinds.is_date(words_of_name, entries):
            hint = "; name a posting or closing date in data.columns.items as created_at or closes_at"
            return DATES + (hint if side == "items" else "")
        kind = kinds.infer_kind(words_of_name, sample)
        is_folded = len(entries) > len(sample) and kind not in ("vector", "coordinates")
        if is_folded:
            kind = "text" if kinds.infer_kind(words_of_name, entries) == "text" else "list"
        if kinds.is_unique(entries) if is_folded and kind == "list" else kind == "category" and kinds.is_unique(column):
            # A link may carry a secret, and nobody filters by one.
            is_private = side == "items" and (kinds.are_links(entries) or personal.has_email(column))
            return UNIQUE + (", and it holds links or e-mail addresses" if is_private else "")
    size = mean_bytes(sample)
    tokenizer: Tokenizer = "subword" if size <= SHORT_BYTES else "words"
    if kind == "list":
        field = Field(name, kind, name, (name,), separator=kinds.list_separator(sample))
        return replace(field, space=TERMS, tokenizer=tokenizer) if kinds.share(sample, r"\pL") >= 0.5 else field
    if kind == "vector":
        if not (width := kinds.vector_width(sample)):
            raise InputError(f"Column {quoted(name)} of the {side} holds no vectors, which are lists of numbers.")
        return Field(name, kind, name, (name,), width=width)
    if kind == "number":
        if decimal := decide_decimal(sample) or settings.decimal:
            return Field(name, kind, name, (name,), decimal=decimal)
        if name in chosen:
            raise InputError(f"Column {quoted(name)} of the {side}: {UNCLEAR_DECIMAL}.")
        return UNCLEAR_DECIMAL
    if kind == "text":
        return Field(name, kind, TERMS, (name,), tokenizer="keywords" if size > LONG_BYTES else tokenizer)
    return Field(name, kind, name, (name,))

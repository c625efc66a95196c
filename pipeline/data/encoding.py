"""Encodes a run's feature columns as one sparse matrix per side. Tokens are only numbered; each fold weighs its own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from jobrec.pipeline.data.cities import Gazetteer
from jobrec.pipeline.data.embedding import CachedEncoder, Encode, embed
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.keywords import Keywords, sample_rows
from jobrec.pipeline.data.text_model import TextModel
from jobrec.pipeline.data.tokens import Tokens, field_numbers, field_places
from jobrec.pipeline.data.vectors import TEXT_SPACE, Embedded, Vectors
from jobrec.pipeline.data.vocabulary import Vocabulary, prefixed
from jobrec.pipeline.data.words import fragments
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.tables import Ingested, seconds
from jobrec.pipeline.messages import quoted, suggestion
from jobrec.pipeline.names import SIDES, Layout, SideName
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.schema import marks
from jobrec.pipeline.schema.cells import whole
from jobrec.pipeline.schema.columns import normalise
from jobrec.pipeline.schema.fields import Field, check_names, infer_fields
from jobrec.pipeline.settings.inputs import FeatureSettings

# Of a column that is tokenized at once. Words take several times the room of their text.
BLOCK_BYTES, WORDS_BLOCK_BYTES = 128 << 20, 8 << 20
WORDED_KINDS = ("text", "list", "category")
# What any other text weighs in a row's embedding.
BESIDE_TITLE = 0.5
_NO_NAMES = pa.array([], pa.string())


@dataclass(frozen=True)
class Profiles:
    """A run's users and postings."""

    tables: dict[SideName, pa.Table]
    # If `tables` has only the start of each long text: reads a side's column in full, some rows at a time.
    stream: Callable[[SideName, str], Iterable[pa.Table]] | None = None

    @classmethod
    def of(cls, ingested: Ingested, id_maps: IdMaps) -> "Profiles":
        return cls({side: id_maps.read(ingested, side) for side in SIDES}, partial(id_maps.stream, ingested))

    def blocks(self, side: SideName, columns: list[str], limit: int = WORDS_BLOCK_BYTES) -> Iterator[pa.Table]:
        """Some rows at a time, of about `limit` bytes."""
        whole_table = self.tables[side].select(columns)
        is_abridged = columns[0] in marks.long_columns(whole_table.schema)
        for table in self.stream(side, columns[0]) if is_abridged and self.stream else [whole_table]:
            size = max(len(table) * limit // max(table.nbytes, 1), 1)
            yield from (table[rows] for rows in blocks(len(table), size))


class _Encoded(NamedTuple):
    """One field."""

    matrix: Sparse
    tokens: pa.Array  # By column.


def encode(
    profiles: Profiles,
    layout: Layout,
    settings: FeatureSettings,
    encoder: CachedEncoder | None = None,
    text_columns: list[str] | None = None,
) -> tuple[dict[SideName, Features], Vocabulary]:
    """`encoder` is the text model, if there is one. It reads `text_columns`, or else all words."""
    vocabulary = _vocabulary(profiles, layout, settings)
    if encoder:
        vocabulary = _with_text_model(vocabulary, TextModel(encoder.encoder.name, encoder.encoder.probe), text_columns)
    words = {
        side: [_encode_field(_tokens(profiles, vocabulary, side, field)) for field in vocabulary.fields[side]]
        for side in profiles.tables
    }
    parts = {
        side: [_fragments(*each) for each in zip(words[side], vocabulary.fields[side], strict=True)] for side in words
    }
    names = [
        _names(own[side], [field.space for field in vocabulary.fields[side]]) for own in (words, parts) for side in own
    ]
    vocabulary = replace(vocabulary, terms=IdMap.of(pa.concat_arrays(names).unique().sort()))
    features = {}
    for side, table in profiles.tables.items():
        fields = vocabulary.fields[side]
        has_fragments = any(field.tokenizer == "subword" for field in fields)
        features[side] = replace(
            _stacked(words.pop(side), len(table), fields, vocabulary.terms),
            number_fields=[field.name for field in fields if field.kind == "number"],
            numbers=field_numbers(table, fields),
            places=field_places(table, fields),
            fragments=_stacked(parts.pop(side), len(table), fields, vocabulary.terms) if has_fragments else None,
            vectors={own.name: _embed(profiles, side, own, fields, encoder) for own in vocabulary.embedded[side]},
        )
    return features, vocabulary


def _vocabulary(profiles: Profiles, layout: Layout, settings: FeatureSettings) -> Vocabulary:
    """With no terms yet."""
    fields, embedded, notes = {}, {}, dict[str, str]()
    for side, table in profiles.tables.items():
        check_names(table, side, settings)
        fields[side], left_out = infer_fields(table, side, layout, settings)
        notes |= {f"{side}.{field.name}": str(field.kind) for field in fields[side]}
        notes |= {f"{side}.{name}": f"left out: {reason}" for name, reason in left_out.items()}
        # Columns of one width are taken to come from one model, whatever they are called.
        widths = {field.name: field.width for field in fields[side] if field.kind == "vector"}
        embedded[side] = [Embedded(name, f"{width} numbers", width, 1.0) for name, width in widths.items()]
        fields[side] = [field for field in fields[side] if field.name not in widths]
    keywords = {
        side: {field.name: _keywords(profiles, side, field) for field in fields[side] if field.tokenizer == "keywords"}
        for side in fields
    }
    return Vocabulary(fields, IdMap.of(_NO_NAMES), notes, _gazetteer(profiles.tables, fields), keywords, embedded, None)


def _with_text_model(vocabulary: Vocabulary, model: TextModel, chosen: list[str] | None) -> Vocabulary:
    usable = {side: [field for field in own if field.kind in WORDED_KINDS] for side, own in vocabulary.fields.items()}
    known = {field.name for own in usable.values() for field in own}
    for name in chosen or ():
        if normalise(name) not in known:
            raise InputError(
                f"Setting text.columns: {quoted(name)} is no column of text.{suggestion(normalise(name), known)}"
            )
    names = {
        side: [
            field.name
            for field in own
            if (field.tokenizer != "whole" if chosen is None else field.name in map(normalise, chosen))
        ]
        for side, own in usable.items()
    }
    if not names["items"]:
        raise InputError("Setting text.model: the postings have no column of text for it to read.")
    embedded = {
        side: own
        + [
            Embedded(name, TEXT_SPACE, len(model.probe), 1.0 if name == vocabulary.title else BESIDE_TITLE)
            for name in names[side]
        ]
        for side, own in vocabulary.embedded.items()
    }
    return replace(vocabulary, embedded=embedded, text_model=model)


def _embed(profiles: Profiles, side: SideName, column: Embedded, fields: list[Field], encode: Encode | None) -> Vectors:
    field = next((field for field in fields if field.name == column.name), None)
    return embed(column, field, profiles.blocks(side, [column.name]), encode)


def _gazetteer(tables: dict[SideName, pa.Table], fields: dict[SideName, list[Field]]) -> Gazetteer:
    spaces = {field.space for own in fields.values() for field in own if field.region}
    city = next(
        (field for field in fields.get("items", ()) if field.kind == "category" and field.space in spaces), None
    )
    cities = Gazetteer(city.space if city else "", {})
    if city:
        cities.add(tables["items"], city)
    return cities


def _keywords(profiles: Profiles, side: SideName, field: Field) -> Keywords:
    table, sample, done = profiles.tables[side], [_NO_NAMES], 0
    dates = (
        seconds(table["created_at"]) if "created_at" in table.column_names and side == "items" else np.zeros(len(table))
    )
    rows = sample_rows(table[field.name].is_valid().to_numpy(), dates)
    for block in profiles.blocks(side, [field.name]):
        sample.append(whole(block[field.name].take(rows[(rows >= done) & (rows < done + len(block))] - done)))
        done += len(block)
        if done > rows.max(initial=0):
            break
    return Keywords.of(pa.concat_arrays(sample))


def _tokens(profiles: Profiles, vocabulary: Vocabulary, side: SideName, field: Field) -> Iterator[tuple[int, Tokens]]:
    limit = BLOCK_BYTES if field.tokenizer == "whole" else WORDS_BLOCK_BYTES
    for block in profiles.blocks(side, [*field.columns, *filter(None, [field.region])], limit):
        yield len(block), vocabulary.tokens(block, side, field)


def _encode_field(found: Iterable[tuple[int, Tokens]]) -> _Encoded:
    """From each block's size and tokens. Only a block's distinct tokens are kept as text."""
    rows, codes, distinct, done, known = [], [], [], 0, 0
    for size, (found_in, tokens) in found:
        encoded = tokens.dictionary_encode()
        rows.append((found_in + done).astype(np.int32))
        codes.append(encoded.indices.to_numpy() + known)
        distinct.append(encoded.dictionary)
        done, known = done + size, known + len(encoded.dictionary)
    numbers, names = _number(pa.chunked_array(distinct))
    return _Encoded(from_pairs(np.concatenate(rows), numbers[np.concatenate(codes)], (done, len(names))), names)


def _fragments(words: _Encoded, field: Field) -> _Encoded:
    if field.tokenizer != "subword":
        return _Encoded(Sparse((words.matrix.shape[0], 0), dtype=np.float32), _NO_NAMES)
    lists = fragments(words.tokens)
    spelling = _encode_field([(len(lists), (pc.list_parent_indices(lists).to_numpy(), lists.flatten()))])
    return _Encoded(words.matrix @ spelling.matrix, spelling.tokens)


def _names(encoded: list[_Encoded], prefixes: list[str]) -> pa.Array:
    return pa.concat_arrays([_NO_NAMES, *map(prefixed, prefixes, (own.tokens for own in encoded))])


def _stacked(encoded: list[_Encoded], rows: int, fields: list[Field], terms: IdMap) -> Features:
    matrix = sp.hstack([Sparse((rows, 0), dtype=np.float32), *(own.matrix for own in encoded)], format="csr")
    matrix.data[:] = 1
    matrix.sort_indices()
    names = [field.name for field in fields]
    field_of = np.repeat(np.arange(len(fields), dtype=np.int32), [len(own.tokens) for own in encoded])
    term_of = terms.rows(_names(encoded, [field.space for field in fields]))
    return Features.of_tokens(matrix, IdMap.of(_names(encoded, names)), names, field_of, term_of, len(terms))


def _number(tokens: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Codes in sorted order, so that a token added later never reorders the others."""
    distinct = tokens.unique().sort()
    return pc.index_in(tokens, distinct).to_numpy(), distinct.cast(pa.string())

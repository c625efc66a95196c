"""Writes and reads the vocabulary and each side's features. A key that earlier models lack is optional."""

from dataclasses import replace
from typing import Any

import numpy as np

from jobrec.models.serving.formats.checked import Checked
from jobrec.pipeline.data.cities import Gazetteer
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.keywords import Keywords
from jobrec.pipeline.data.text_model import TextModel
from jobrec.pipeline.data.vectors import Embedded, Vectors
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.names import SIDES, FieldKind, SideName
from jobrec.pipeline.schema.fields import Field, Tokenizer


def vocabulary_part(vocabulary: Vocabulary) -> dict[str, Any]:
    """The keys that go into the part `setup`."""
    return {
        "columns": vocabulary.notes,
        "fields": {side: [_field_part(field) for field in fields] for side, fields in vocabulary.fields.items()},
        "cities": {"space": vocabulary.cities.space, "regions": vocabulary.cities.regions},
        "text_model": vocabulary.text_model
        and {"name": vocabulary.text_model.name, "probe": vocabulary.text_model.probe},
    }


def features_part(features: Features, vocabulary: Vocabulary, side: SideName) -> dict[str, Any]:
    """The keys that go into a side's part."""
    return _tokens_part(features) | {
        "numbers": features.numbers,
        "places": features.places,
        "fragments": features.fragments and _tokens_part(features.fragments),
        "embeddings": {name: _vectors_part(own) for name, own in features.vectors.items()},
        "keywords": {
            name: {"words": own.words.ids, "weights": own.weights} for name, own in vocabulary.keywords[side].items()
        },
    }


def read_vocabulary(parts: Checked) -> Vocabulary:
    setup = parts["setup"]
    model = setup.get("text_model", None)
    cities = setup.get("cities", {"space": "", "regions": {}})
    fields = {side: [_read_field(field) for field in setup["fields"][side]] for side in SIDES}
    return Vocabulary(
        fields=fields,
        terms=IdMap.of(parts["users"]["terms"].text()),
        notes=setup["columns"].valid(dict[str, str]),
        cities=Gazetteer(cities["space"].of_type(str), cities["regions"].valid(dict[str, list[str]])),
        keywords={side: _read_keywords(parts[side], fields[side]) for side in SIDES},
        embedded={
            side: [_read_embedded(*each) for each in parts[side].get("embeddings", {}).items()] for side in SIDES
        },
        text_model=None
        if model.value is None
        else TextModel(model["name"].of_type(str), model["probe"].array(np.float32, None)),
    )


def read_features(part: Checked, rows: int, vocabulary: Vocabulary, side: SideName) -> Features:
    number_fields = [field.name for field in vocabulary.fields[side] if field.kind == "number"]
    fragments = part.get("fragments", None)
    return replace(
        _read_tokens(part, rows, vocabulary, side),
        number_fields=number_fields,
        numbers=part["numbers"].array(np.float32, rows, len(number_fields)),
        places=part["places"].array(np.float32, rows, 2),
        fragments=None if fragments.value is None else _read_tokens(fragments, rows, vocabulary, side),
        vectors={own.name: _read_vectors(part["embeddings"][own.name], own, rows) for own in vocabulary.embedded[side]},
    )


def _vectors_part(vectors: Vectors) -> dict[str, Any]:
    column = vectors.column
    return {"space": column.space, "weight": column.weight, "codes": vectors.codes, "table": vectors.table}


def _read_embedded(name: str, part: Checked) -> Embedded:
    width = part["table"].array(np.float16, None, None).shape[1]
    return Embedded(name, part["space"].of_type(str), width, part["weight"].valid(float))


def _read_vectors(part: Checked, column: Embedded, rows: int) -> Vectors:
    table = part["table"].array(np.float16, None, column.width)
    return Vectors(column, part["codes"].array(np.int32, rows, below=len(table)), table)


def _tokens_part(features: Features) -> dict[str, Any]:
    return {
        "tokens": features.tokens,
        "token_names": features.token_ids.ids,
        "token_fields": features.field_of,
        "token_terms": features.term_of,
    }


def _read_tokens(part: Checked, rows: int, vocabulary: Vocabulary, side: SideName) -> Features:
    names, fields, terms = part["token_names"].text(), vocabulary.fields[side], len(vocabulary.terms)
    return Features.of_tokens(
        tokens=part["tokens"].sparse(rows, len(names)),
        token_ids=IdMap.of(names),
        fields=[field.name for field in fields],
        field_of=part["token_fields"].array(np.int32, len(names), below=len(fields)),
        term_of=part["token_terms"].array(np.int32, len(names), below=terms),
        term_count=terms,
    )


def _read_keywords(part: Checked, fields: list[Field]) -> dict[str, Keywords]:
    found = {}
    for name in (field.name for field in fields if field.tokenizer == "keywords"):
        words = part["keywords"][name]["words"].text()
        found[name] = Keywords(IdMap.of(words), part["keywords"][name]["weights"].array(np.float32, len(words) + 1))
    return found


def _field_part(field: Field) -> dict[str, Any]:
    return {
        "name": field.name,
        "kind": field.kind,
        "space": field.space,
        "columns": field.columns,
        "separator": field.separator,
        "decimal": field.decimal,
        "region": field.region,
        "tokenizer": field.tokenizer,
    }


def _read_field(field: Checked) -> Field:
    return Field(
        name=field["name"].of_type(str),
        kind=field["kind"].valid(FieldKind),
        space=field["space"].of_type(str),
        columns=field["columns"].valid(tuple[str] | tuple[str, str]),
        separator=field["separator"].of_type(str),
        decimal=field["decimal"].of_type(str),
        region=field.get("region", "").of_type(str),
        tokenizer=field.get("tokenizer", "whole").valid(Tokenizer),
    )

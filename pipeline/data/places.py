"""What the encoded features say about where jobs and users are."""

import numpy as np
import pyarrow as pa

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.tokens import buckets
from jobrec.pipeline.data.vocabulary import unprefixed
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema.roles import Roles, holds_codes, is_place, means_remote

YES_BUCKETS = buckets(np.array([1, 100])).cast(pa.string()).to_pylist()  # A flag, or a share in per cent.


def place_fields(features: Features) -> list[str]:
    return [name for name in features.fields if is_place(name)]


def remote_tokens(features: Features) -> Array:
    """Which tokens say that a job is remote: a value of the remote column, or a city such as "Remote"."""
    found = np.zeros(len(features.field_of), bool)
    for field in remote_fields(features):
        tokens = np.flatnonzero(features.columns_of([field]))
        found[tokens] = say_remote(features, field, features.token_ids.ids.take(tokens))
    return found


def remote_fields(features: Features) -> list[str]:
    roles = Roles.of(features.fields)
    flag = None if roles.remote and holds_codes(_values(features, roles.remote)) else roles.remote
    return [field for field in (roles.city, flag) if field]


def _values(features: Features, field: str) -> pa.Array:
    if field in features.number_fields:
        return pa.array(np.unique(features.numbers[:, features.number_fields.index(field)])).cast(pa.string())
    return unprefixed(features.token_ids.ids.filter(features.columns_of([field])))


def say_remote(features: Features, field: str, tokens: pa.Array) -> Array:
    """For the names of some tokens of one of those fields."""
    values = unprefixed(tokens)
    if field in features.number_fields:  # Its tokens are buckets.
        return np.isin(np.array(values.to_pylist(), str), YES_BUCKETS) & (field != Roles.of(features.fields).city)
    return means_remote(values, is_flag=field == Roles.of(features.fields).remote)

"""What the encoded features say about where jobs and users are."""

import numpy as np

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.vocabulary import unprefixed
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema.roles import Roles, is_place, means_remote


def place_fields(features: Features) -> list[str]:
    return [name for name in features.fields if is_place(name)]


def remote_tokens(features: Features) -> Array:
    """Which tokens say that a job is remote: a value of the remote column, or a city such as "Remote"."""
    roles, found = Roles.of(features.fields), np.zeros(len(features.field_of), bool)
    for name in filter(None, (roles.city, roles.remote)):
        tokens = np.flatnonzero(features.columns_of([name]))
        values = unprefixed(features.token_ids.ids.take(tokens))
        if name in features.number_fields:  # A flag of 0 and 1, whose tokens are buckets.
            found[tokens] = np.array(values.to_pylist(), str) != "0"
        else:
            found[tokens] = means_remote(values, is_flag=name == roles.remote)
    return found

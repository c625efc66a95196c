"""Hashes of ids and values. Rules compare these, and a saved model stores them, so they must never change."""

import hashlib
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.pipeline.numeric.arrays import Array

HashName = Literal["blake2b", "pandas"]


def fingerprints(text: pa.Array, hash_name: HashName) -> Array:
    """For each text a 53-bit hash, which a float holds exactly; NaN for null."""
    encoded = text.dictionary_encode()
    if hash_name == "blake2b":
        values = encoded.dictionary.cast(pa.binary()).to_pylist()
        hashes = np.frombuffer(b"".join(hashlib.blake2b(value, digest_size=8).digest() for value in values), "<u8")
    else:  # A model of format 1 holds these, and a hash cannot be converted.
        hashes = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(np.append((hashes >> 11).astype(np.float64), np.nan)[encoded.indices.fill_null(-1).to_numpy()])

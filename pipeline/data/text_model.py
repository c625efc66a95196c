"""The optional text model, from sentence-transformers. It is loaded only when there is text to encode."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from jobrec.pipeline.errors import InputError, ModelError
from jobrec.pipeline.numeric.arrays import F32, Array
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.settings.text import check_installed

# Where a saved model finds its text model, if that has moved.
LOCATION_VARIABLE = "JOBREC_TEXT_MODEL"
# Two models are the same if they agree on this text. Their names and files can differ, and so can their rounding.
PROBE, SAME_COSINE = "Senior night nurse, Krankenpflegerin, 软件工程师, C++ developer (part-time)", 0.9995
BATCH = {"cpu": 32, "cuda": 256}
_LOADING = threading.Lock()


class Encoder:
    def __init__(self, name: str, device: str) -> None:
        """`name` is a folder or a name on the Hugging Face hub. A copy from an earlier download needs no network."""
        check_installed()
        self.name, self._batch, self._lock = (
            str(Path(name).resolve()) if Path(name).is_dir() else name,
            BATCH[device],
            threading.Lock(),
        )
        try:
            self._model = _load(self.name, device)
            self.probe: F32 = self._encode([PROBE])[0]
        except Exception as error:  # The libraries raise many types, for a wrong name, a damaged file or no network.
            cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
            raise InputError(
                f"The text model {name!r} is neither a model's folder nor one to download: {cause}."
            ) from error

    def __call__(self, texts: Sequence[str]) -> Array:
        """Unit vectors in 16 bits."""
        return self._encode(texts).astype(np.float16)

    def agrees_with(self, probe: Array) -> bool:
        return probe.shape == self.probe.shape and bool(probe @ self.probe >= SAME_COSINE)

    def _encode(self, texts: Sequence[str]) -> Array:
        with self._lock:  # Its tokenizer must not be shared between threads.
            found = self._model.encode(
                list(texts), batch_size=self._batch, normalize_embeddings=True, show_progress_bar=False
            )
        return np.asarray(found, np.float32)


@storable
@dataclass(frozen=True)
class TextModel:
    """What a saved model keeps of its text model: not the weights, but enough to find and to recognise it."""

    name: str
    probe: F32

    def encode(self, texts: Sequence[str]) -> Array:
        """For rows that arrive after training. A single text is often asked for again, so it is remembered."""
        name = os.environ.get(LOCATION_VARIABLE) or self.name
        advice = (
            f"Known rows still work by their ids. Set {LOCATION_VARIABLE} to its folder, or use `jobrec run` again."
        )
        try:
            with _LOADING:
                encoder = _encoder(name)
        except InputError as error:
            raise ModelError(
                f"New text needs the text model that this model was trained with. {error} {advice}"
            ) from None
        if not encoder.agrees_with(self.probe):
            raise ModelError(f"The text model {name!r} is not the one that this model was trained with. {advice}")
        return _remembered(encoder, texts[0]) if len(texts) == 1 else encoder(texts)


@lru_cache(2)
def _encoder(name: str) -> Encoder:
    return Encoder(name, "cpu")


@lru_cache(4096)
def _remembered(encoder: Encoder, text: str) -> Array:
    return encoder([text])


def _load(name: str, device: str) -> Any:
    # By name, since serving must not depend on PyTorch unless the model has embeddings.
    model_class = import_module("sentence_transformers").SentenceTransformer
    import_module("transformers.utils.logging").disable_progress_bar()
    logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
    hub = import_module("huggingface_hub")
    is_local = Path(name).is_dir() or isinstance(hub.try_to_load_from_cache(name, "modules.json"), str)
    try:
        return model_class(name, device=device, local_files_only=is_local)
    except OSError:
        if not is_local or Path(name).is_dir():
            raise
        return model_class(name, device=device)  # An earlier download was cut short.

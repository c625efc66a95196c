"""A real text model. This file imports neither luigi nor dask, so it also runs from a checkout on a GPU image."""

import sys

import numpy as np
import pytest
import torch

from jobrec.pipeline.data import text_model
from jobrec.pipeline.data.embedding import CachedEncoder
from jobrec.pipeline.data.text_model import Encoder, TextModel
from jobrec.pipeline.errors import InputError, ModelError
from jobrec.pipeline.settings.text import TextSettings

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Physician", "Medical doctor", "Truck driver", "Lorry operator"]


@pytest.fixture(scope="module")
def encoder():
    return text_model._encoder(NAME)


def test_texts_that_share_no_word_are_close_in_meaning(encoder):
    vectors = encoder(TEXTS).astype("f4")
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=2e-3)
    assert (vectors @ vectors.T - 2 * np.eye(4)).argmax(axis=1).tolist() == [1, 0, 3, 2]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_gives_the_cpus_vectors_and_counts_as_the_same_model(encoder):
    before, on_gpu = torch.cuda.memory_allocated(), Encoder(NAME, "cuda")
    assert torch.cuda.memory_allocated() > before and on_gpu.agrees_with(encoder.probe)
    np.testing.assert_allclose(on_gpu(TEXTS * 100), encoder(TEXTS * 100), atol=2e-3)


def test_the_cache_outlasts_a_run_but_not_a_text_another_model_or_damage(encoder, tmp_path, monkeypatch):
    path, asked, plain = tmp_path / "cache", [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda self, texts: asked.extend(texts) or plain(self, texts))

    def run(texts):
        asked.clear()
        cached = CachedEncoder(encoder, path)
        np.testing.assert_allclose(cached(texts), plain(encoder, texts), atol=1e-3)
        cached.prune()
        cached.close()
        return list(asked)

    assert [run(TEXTS[:3]), run(TEXTS[:0:-1]), run(TEXTS[:2])] == [TEXTS[:3], TEXTS[3:], TEXTS[:1]]
    monkeypatch.setattr(encoder, "probe", -encoder.probe)
    assert run(TEXTS[:2]) == TEXTS[:2]
    path.write_bytes(b"damaged" * 100)
    assert run(TEXTS[:2]) == TEXTS[:2]


def test_a_saved_model_says_when_its_text_model_is_gone_or_changed(encoder, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="not the one that this model was trained with"):
        TextModel(NAME, np.roll(encoder.probe, 1)).encode(TEXTS)
    moved = TextModel(str(tmp_path), encoder.probe)
    with pytest.raises(ModelError, match="JOBREC_TEXT_MODEL"):
        moved.encode(TEXTS)
    monkeypatch.setenv("JOBREC_TEXT_MODEL", NAME)
    np.testing.assert_array_equal(moved.encode(TEXTS), encoder(TEXTS))


def test_a_missing_folder_or_extra_is_refused_before_the_run(tmp_path, monkeypatch):
    before = TextSettings(model=str(tmp_path)).fingerprint()
    (tmp_path / "weights").write_text("new")
    assert TextSettings(model=str(tmp_path)).fingerprint() != before
    with pytest.raises(InputError, match="no such folder"):
        TextSettings(model=str(tmp_path / "absent")).fingerprint()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert TextSettings().fingerprint() == {}
    with pytest.raises(InputError, match=r"\.\[text\]"):
        TextSettings(model=NAME).fingerprint()

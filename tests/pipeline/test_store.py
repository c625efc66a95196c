from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Sparse


@pytest.fixture
def round_trip(tmp_path):
    def save_and_load(tree):
        store.save(tmp_path / "tree", tree)
        return store.load(tmp_path / "tree")

    return save_and_load


@pytest.mark.parametrize(
    "array",
    [
        np.array([2**62, -1]),
        np.array([[np.nan, np.inf, 0.1]], np.float32),
        np.array([True, False, True]),
        np.arange(12, dtype=np.int8).reshape(3, 4).T,
        np.arange(10.0)[::3],
        np.zeros((2, 0), np.int32),
        np.array(7),
    ],
)
def test_an_array_comes_back_as_it_was(round_trip, array):
    _, loaded = round_trip([np.ones(3, np.int8), array])
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.aligned and loaded.flags.c_contiguous


@pytest.mark.parametrize("dense", [np.array([[0, 2, 0], [1, 0, 0]], np.float32), np.zeros((0, 3), np.float32)])
def test_a_sparse_matrix_comes_back_as_it_was(round_trip, dense):
    np.testing.assert_array_equal(round_trip(Sparse(dense)).toarray(), dense, strict=True)


@pytest.mark.parametrize("text", [pa.array([], pa.string()), pa.array([""]), pa.array(["a", "", "Köchin", "b"])[1:3]])
def test_text_comes_back_as_it_was(round_trip, text):
    assert round_trip(text).equals(text)


def test_nested_values_come_back_even_under_the_formats_own_key_names(round_trip):
    tree = {
        "array": [1, 2.5, "é", None],
        "class": {"dict": Timeline(7, {"test": 1, "final": 2}, "history", 2)},
        "n": np.int64(3),
    }
    assert round_trip(tree) == tree


def test_changing_a_loaded_array_leaves_the_file_alone(round_trip, tmp_path):
    round_trip(np.zeros(3))[:] = 1
    assert store.load(tmp_path / "tree").tolist() == [0, 0, 0]


def test_only_marked_classes_are_built(round_trip):
    @dataclass
    class Unmarked:
        value: int

    with pytest.raises(KeyError, match="Unmarked"):
        round_trip(Unmarked(1))


def test_an_unmapped_tree_holds_no_file_open(tmp_path):
    """On NFS, a mapped checkpoint could not be removed."""
    store.save(tmp_path / "tree", np.arange(5000))
    loaded = store.load(tmp_path / "tree", mapped=False)
    (tmp_path / "tree.bin").write_bytes(bytes((tmp_path / "tree.bin").stat().st_size))
    assert loaded.tolist() == list(range(5000)) and loaded.ctypes.data % store.ALIGNMENT == 0


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "i4", "f4", "i8", "f8"])
@pytest.mark.parametrize("rows", [0, 400, 100_001])
def test_packed_arrays_come_back_exactly_and_one_part_can_be_read_alone(tmp_path, dtype, rows):
    array = (np.random.default_rng(rows).normal(size=(3, rows)) * 40).astype(dtype).T
    store.save(tmp_path / "tree", {"one": {"array": array}, "again": array, "ids": pa.array(["id"] * 900)}, packed=True)
    for found in (store.load(tmp_path / "tree")["again"], store.load(tmp_path / "tree", keys=["one", "array"])):
        np.testing.assert_array_equal(found, array, strict=True)
    assert b"id" * 900 in (tmp_path / "tree.bin").read_bytes()


def test_packing_shrinks_row_numbers_and_damage_to_them_is_an_error(tmp_path):
    store.save(tmp_path / "tree", np.random.default_rng(0).integers(250, size=50_000, dtype=np.int32), packed=True)
    size = (tmp_path / "tree.bin").stat().st_size
    assert size < 52_000
    (tmp_path / "tree.bin").write_bytes(bytes(size))
    with pytest.raises(ValueError, match="cannot be unpacked"):
        store.load(tmp_path / "tree")


def test_equal_packed_arrays_are_stored_once_and_read_apart(tmp_path):
    array = np.random.default_rng(0).integers(256, size=100_000, dtype=np.uint8)
    nearly = array.copy()
    nearly[1] ^= 1
    store.save(tmp_path / "tree", [array, array.copy(), nearly], packed=True)
    assert (tmp_path / "tree.bin").stat().st_size < 201_000
    found = store.load(tmp_path / "tree")
    np.testing.assert_array_equal(found, [array, array, nearly])
    assert not np.shares_memory(found[0], found[1])

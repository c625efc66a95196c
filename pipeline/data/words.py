"""Splits text of any script into words, and words into fragments, so that compounds and inflections match."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.ids import GOLDEN, text_buffers
from jobrec.pipeline.numeric.arrays import I8, I32, Array
from jobrec.pipeline.numeric.jit import inline, kernel
from jobrec.pipeline.schema.cells import mask

# Starts a token that is only part of a word, and so must never be quoted. NFKC leaves it in no text.
PART = "\u2026"
FRAGMENT_LENGTH = 4
# Longer "words" are keys, links or encoded images. Measured in UTF-8 bytes.
LONGEST_WORD = 80
# A longer run of Chinese characters is a phrase, which nothing would match whole.
LONGEST_HAN_WORD = 4

# Classes of characters. From HAN on, a script does not mark where each word ends, or (in Korean) each part of one.
BREAK, MARK, LETTER, HAN, HANGUL, KATAKANA, HIRAGANA, SOUTHEAST_ASIAN = range(8)
_CLASSES = {
    LETTER: r"[\pL\pN+#]",  # The signs keep C++ and C# apart.
    HAN: r"\p{Han}",
    HANGUL: r"\p{Hangul}",
    KATAKANA: "[\\p{Katakana}\u30fc]",
    HIRAGANA: r"\p{Hiragana}",
    SOUTHEAST_ASIAN: r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]",
    MARK: r"\pM",
    BREAK: r"[^\pL\pM\pN+#]",
}
_PART_BYTES = np.frombuffer(PART.encode(), np.int8)
# Accents, and the optional vowels of Hebrew and Arabic. The marks of other scripts are letters in their own right.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670]")
# Letters that Unicode does not decompose, and that people type without their stroke or dots.
_PLAIN_LETTERS = str.maketrans("\u0131\u00f8\u0142\u0111\u0629\u0649", "iold\u0647\u064a")


class WordCounts(NamedTuple):
    """The distinct words of each text, in the order in which they first occur."""

    rows: I32
    words: pa.Array
    counts: I32


def count_words(text: pa.Array) -> WordCounts:
    """Case and width are folded. A script with no spaces gives overlapping pairs of characters, as Lucene's does."""
    rows, starts, letters, counts = _count(*text_buffers(_folded(text.fill_null(""))), _class_table())
    return WordCounts(rows, pa.StringArray.from_buffers(len(rows), pa.py_buffer(starts), pa.py_buffer(letters)), counts)


def are_single_characters(tokens: pa.Array) -> Array:
    """Which tokens are one character of a longer run."""
    return mask(pc.and_(pc.starts_with(tokens, PART), pc.equal(pc.utf8_length(tokens), 2)))


def fragments(tokens: pa.Array) -> pa.ListArray:
    """The character n-grams of each token's words, without accents. Numbers, phrases and parts have none."""
    found: list[list[str]] = [[] for _ in range(len(tokens))]
    rows, words, _ = count_words(tokens)
    is_plain = ~mask(pc.or_(pc.match_substring(tokens, " "), pc.starts_with(tokens, PART)))
    chosen = np.flatnonzero(is_plain[rows])
    for row, word in zip(rows[chosen].tolist(), words.take(chosen).to_pylist(), strict=True):
        found[row] += _fragments(word)
    return pa.array(found, pa.list_(pa.string()))


def _fragments(word: str) -> list[str]:
    if not word[0].isalpha() or _class_table().take(ord(word[0]), mode="clip") != LETTER:
        return []
    if not word.isascii():
        word = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word)).translate(_PLAIN_LETTERS)
    word = f"<{word}>"
    return [PART + word[at : at + FRAGMENT_LENGTH] for at in range(max(len(word) - FRAGMENT_LENGTH + 1, 1))]


def _folded(text: pa.Array) -> pa.Array:
    text = pc.ascii_lower(text)
    if not (is_other := pc.invert(pc.string_is_ascii(text))).true_count:
        return text
    # A soft hyphen only says where a word may be broken.
    others = (unicodedata.normalize("NFKC", own).replace("\u00ad", "") for own in text.filter(is_other).to_pylist())
    return pc.replace_with_mask(text, is_other, pa.array(map(str.casefold, others), pa.string()))


@cache
def _class_table() -> I8:
    """By code point, for the basic plane."""
    points = np.arange(0x10000, dtype="<u4")
    points[0xD800:0xE000] = 0  # Surrogates are not characters.
    characters, table = pa.array(list(points.tobytes().decode("utf-32-le"))), np.zeros(len(points), np.int8)
    for kind, pattern in _CLASSES.items():
        table[mask(pc.match_substring_regex(characters, pattern))] = kind
    return table


@inline
def _character(text: I8, at: int, classes: I8) -> tuple[int, int]:
    """The class of the UTF-8 character that starts here, and where it ends."""
    first = text[at] & 0xFF
    if first < 0x80:
        return np.int64(classes[first]), at + 1  # type: ignore[return-value]
    size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    point = first & (0x7F >> size)
    for byte in range(1, size):
        point = point << 6 | text[at + byte] & 0x3F
    if point < len(classes):
        return np.int64(classes[point]), at + size  # type: ignore[return-value]
    return (LETTER if point < 0x1F000 else HAN if 0x20000 <= point < 0x40000 else BREAK), at + size


@inline
def _spans(text: I8, at: int, stop: int, classes: I8, spans: Array) -> int:
    """Fills `spans` with the start, the end and whether it is a part, for each word of one text. Returns how many."""
    size, script, first, length, previous, before_that = 0, BREAK, at, 0, -1, -1
    while at <= stop:
        kind, end = _character(text, at, classes) if at < stop else (BREAK, at + 1)
        if kind == LETTER and script == LETTER:
            at = end
            continue
        if kind == MARK:
            kind = LETTER if script == LETTER else BREAK
        while kind >= HAN and end < stop and _character(text, end, classes)[0] == MARK:
            end = _character(text, end, classes)[1]
        if kind != script:
            is_word = script in (LETTER, HANGUL, KATAKANA) or (script == HAN and 1 < length <= LONGEST_HAN_WORD)
            if is_word and at - first <= LONGEST_WORD:
                spans[size, 0], spans[size, 1], spans[size, 2] = first, at, 0
                size += 1
            script, first, length = kind, at, 0
        length += 1
        # These characters mean something alone.
        if kind in (HAN, HANGUL):
            spans[size, 0], spans[size, 1], spans[size, 2] = at, end, 1
            size += 1
        # Thai and its neighbours are alphabets, in which a pair says too little.
        start = before_that if kind == SOUTHEAST_ASIAN else previous
        if kind >= HAN and start >= 0:
            spans[size, 0], spans[size, 1], spans[size, 2] = start, end, 1
            size += 1
        previous, before_that = (at, previous) if kind >= HAN else (-1, -1)
        at = end
    return size


@kernel
def _count(starts: I32, text: I8, classes: I8) -> tuple[I32, I32, I8, I32]:
    """Words are told apart by a 64-bit hash."""
    longest = np.diff(starts).max() if len(starts) > 1 else 0
    # A text has at most one word for each byte. Memory that is never written to costs nothing.
    rows, counts, ends = np.empty(len(text), np.int32), np.empty(len(text), np.int32), np.empty(len(text) + 1, np.int32)
    letters, spans = np.empty(7 * len(text), np.int8), np.empty((longest + 1, 3), np.int32)
    keys, entries, size = np.empty(4 * longest + 1, np.uint64), np.empty(4 * longest + 1, np.int32), 0
    ends[0] = 0
    for row in range(len(starts) - 1):
        found, slots = _spans(text, int(starts[row]), int(starts[row + 1]), classes, spans), 1
        while slots < 2 * found:
            slots *= 2
        entries[:slots] = -1
        for span in range(found):
            start, end, is_part = spans[span, 0], spans[span, 1], spans[span, 2]
            key = np.uint64(is_part + 1)
            for at in range(start, end):
                key = (key ^ np.uint64(text[at] & 0xFF) ^ (key >> np.uint64(29))) * np.uint64(GOLDEN)
            slot = np.int64(key >> np.uint64(32)) & (slots - 1)
            while entries[slot] >= 0 and keys[slot] != key:
                slot = (slot + 1) & (slots - 1)
            if entries[slot] >= 0:
                counts[entries[slot]] += 1
                continue
            keys[slot], entries[slot], rows[size], counts[size], used = key, size, row, 1, ends[size]
            for at in range(len(_PART_BYTES) * is_part):
                letters[used] = _PART_BYTES[at]
                used += 1
            for at in range(start, end):
                letters[used] = text[at]
                used += 1
            size += 1
            ends[size] = used
    return rows[:size], ends[: size + 1], letters[: ends[size]], counts[:size]

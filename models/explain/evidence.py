"""Which of the postings' tokens a reason may rest on, and which it may quote."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso

from jobrec.models.explain.subjects import YES, Subject
from jobrec.pipeline.data.words import PART
from jobrec.pipeline.numeric.arrays import F32, Array, Sparse
from jobrec.pipeline.numeric.sparse import column_counts, from_pairs
from jobrec.pipeline.schema.cells import mask
from jobrec.pipeline.schema.roles import WITHHELD

# A value that this share of all postings have tells a reader nothing.
COMMON = 2 / 3
# What advertisements say beside the job itself.
BOILERPLATE = """
    job jobs position positions role opening openings opportunity opportunities career careers vacancy hiring hire
    needed wanted apply urgent immediate immediately full time fulltime parttime hour hours day days week weekly start
    seasonal temporary temp permanent experience experienced required level entry junior senior lead great top other
    others misc general stelle stellenangebot gesucht sofort vollzeit teilzeit minijob mwd wmd all genders emploi poste
    offre cdi cdd temps plein partiel empleo oferta puesto tiempo completo parcial lavoro cercasi vaga vacature praca
    city town area county downtown mall plaza north south east west
"""
# Words for a rank, which most trades have. Two titles need more than one of these to be alike.
RANKS = """
    assistant associate manager director supervisor coordinator specialist representative rep officer agent consultant
    partner worker staff team member crew trainee intern head chief mitarbeiter mitarbeiterin leiter leiterin fachkraft
    helfer assistent assistentin referent responsable chargé ayudante auxiliar asistente addetto medewerker
"""
RANK_WEIGHT = 0.3
# The lists of function words also hold these, which say what a job is.
TRADES = "air bank bar car care computer front home net pet research sap sea system test web"
SHORT_SKILLS = ("ai", "c", "go", "hr", "it", "pr", "qa", "r", "ui", "ux")
# In a script without spaces, a pair of characters is as good as a word. One with hiragana is mostly grammar.
_TELLING_PAIR = r"^.[\p{Han}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー\pM]+$"
_TOO_SHORT = r"^(.|[\p{Latin}\p{Cyrillic}\p{Greek}]{2})$"
_COARSE_AREAS = r"^\d{8,}$"  # The cells of a whole degree.


class Evidence(NamedTuple):
    """For some tokens, a weight that grows with rarity, or 0. Each array is 0 wherever the one before it is."""

    content: F32  # For comparing two titles. It leaves out function words, and the names of places and employers.
    telling: F32  # Enough for a clause of its own.
    quotable: F32  # A whole word or phrase.

    @classmethod
    def of(
        cls, texts: pa.Array, fields: Array, shares: Array, subjects: Sequence[Subject], kinds: Sequence[str]
    ) -> Evidence:
        """From each token's text, its field, and the share of the postings that have it."""

        def matches(pattern: str) -> Array:
            return mask(pc.match_substring_regex(texts, pattern))

        def among(values: Sequence[str]) -> Array:
            return mask(pc.is_in(texts, pa.array(values, pa.string())))

        style, kind = np.array([own.style for own in subjects], "U7"), np.array(kinds, "U11")
        is_text, is_list = (((style == "words") & (kind == own))[fields] for own in ("text", "list"))
        has_letter, is_part = matches(r"\pL"), matches(f"^{PART}")
        is_empty = mask(pc.is_in(texts, _empty_words())) | (has_letter & matches(_TOO_SHORT) & ~matches("[+#]"))
        is_empty = np.where(is_part, ~matches(_TELLING_PAIR), is_empty)
        says_nothing = (
            (style == "silent")[fields]
            | (is_text & (is_empty | ~has_letter))
            | (is_list & is_empty & ~among(SHORT_SKILLS))
            | (((style == "flag") & (kind == "category"))[fields] & ~among(YES))
            | ((kind == "category")[fields] & matches(WITHHELD))
            | ((kind == "number")[fields] & among(["0"]))
            | ((kind == "coordinates")[fields] & matches(_COARSE_AREAS))
        )
        is_rank = (is_text | is_list) & among(RANKS.split())
        content = (np.log1p(1 / shares) * np.where(is_rank, RANK_WEIGHT, 1) * ~says_nothing).astype(np.float32)
        telling = content * ((shares <= COMMON) & ~is_rank)
        return cls(content, telling, telling * ((is_text | is_list) & has_letter & ~is_part))

    def without(self, tokens: Array) -> Evidence:
        return Evidence(*(np.where(tokens, np.float32(0), own) for own in self))


def repeats_of_names(tokens: Sparse, texts: pa.Array, is_name: Array, is_word: Array) -> Array:
    """The words that mostly repeat their own posting's place or employer, as in "Cashier - Macy's, Las Vegas"."""
    names, words = np.flatnonzero(is_name), np.flatnonzero(is_word)
    parts = pc.split_pattern_regex(texts.take(names), r"[^\pL\pM\pN]+")
    distinct = parts.flatten().dictionary_encode()
    part_of_word = pc.index_in(texts.take(words), distinct.dictionary).fill_null(-1).to_numpy()
    words, part_of_word, size = words[part_of_word >= 0], part_of_word[part_of_word >= 0], len(distinct.dictionary)
    by_name = from_pairs(pc.list_parent_indices(parts).to_numpy(), distinct.indices.to_numpy(), (len(names), size))
    to_words = from_pairs(part_of_word, np.arange(len(words)), (size, len(words)))
    having = tokens[:, words]
    repeating = Sparse(having.multiply(tokens[:, names] @ (by_name @ to_words)))
    found = np.zeros(len(is_word), bool)
    found[words] = 2 * column_counts(repeating) >= np.maximum(column_counts(having), 1)
    return found


@cache
def _empty_words() -> pa.Array:
    """Of all languages at once: a board may mix them, and leaving out a good word costs little."""
    listed = {word.casefold() for word in stopwordsiso.stopwords(stopwordsiso.langs())}
    return pa.array(sorted(listed.union(BOILERPLATE.split()).difference(TRADES.split())))

"""Long descriptions for the generated postings. Their words are made up, but are spread as in real ones."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from jobrec.pipeline.synth.sampling import Array
from jobrec.pipeline.synth.tables import join_lists

VOCABULARY = 200_000
# Zipf-Mandelbrot: the word of rank r has the weight 1 / (r + 2.7) ** 1.1.
ZIPF_SHIFT, ZIPF_POWER = 2.7, 1.1
COMMONEST = (
    "and the to of a in with for you our is we as or will are your be on team work experience an that skills have "
    "at all ability this role new from by job company support including other working required"
)
LEGAL_NOTICE = (
    "We are an equal opportunity employer, and all qualified applicants will receive consideration for employment."
)
# A description opens with its company's own words, the same each time. The rest has this share of its trade's jargon.
COMPANY_SHARE, JARGON_SHARE, JARGON_WORDS = 0.15, 0.12, 60
HTML_SHARE = 0.4
SENTENCE_WORDS, PARAGRAPH_WORDS = 12, 48
_SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]
_TABLE_SIZE = 1 << 22
# After a word, for plain text and for HTML: nothing, a comma, a sentence's end, a paragraph's end.
_GAPS = pa.array([" ", ", ", ". ", ".\n", " ", ", ", ". ", '.</p><p class="text">'])


class Descriptions:
    def __init__(self, rng: Generator, jargon: Sequence[Sequence[str]], mean_bytes: int) -> None:
        """`jargon` has some real words for each occupation. Made-up ones are added."""
        real = list(dict.fromkeys([*COMMONEST.split(), *(word for words in jargon for word in words)]))
        common = COMMONEST.split()
        self.rng, self.words = rng, pa.array([*common, *map(_made_up, range(VOCABULARY)), *real[len(common) :]])
        weights = np.cumsum((np.arange(1, VOCABULARY + 1) + ZIPF_SHIFT) ** -ZIPF_POWER)
        # Drawing from a table of quantiles is several times as fast as searching the weights for every word.
        self.table = weights.searchsorted(rng.random(_TABLE_SIZE) * weights[-1]).astype(np.int32)
        self.jargon = rng.integers(2000, VOCABULARY // 4, (len(jargon), JARGON_WORDS), np.int32)
        for own, words in zip(self.jargon, jargon, strict=True):
            own[: len(words)] = [VOCABULARY + real.index(word) for word in words]
        self.mean_words = mean_bytes / (pc.binary_length(self.words).to_numpy()[self.table].mean() + 1.7)

    def of(self, occupations: Array, companies: Array) -> pa.Array:
        """One for each posting, quoted for a CSV file."""
        rng, count = self.rng, len(occupations)
        sizes = 1 + (self.mean_words * rng.lognormal(-0.08, 0.4, count)).astype(np.int64)
        starts, rows = np.cumsum(sizes) - sizes, np.repeat(np.arange(count), sizes)
        positions = np.arange(len(rows)) - starts[rows]
        is_opening = positions < COMPANY_SHARE * self.mean_words
        draws = np.where(is_opening, companies[rows] * 1009 + positions, rng.integers(_TABLE_SIZE, size=len(rows)))
        words = self.table[draws % _TABLE_SIZE]
        special = np.flatnonzero(~is_opening & (rng.random(len(rows)) < JARGON_SHARE))
        ranks = (JARGON_WORDS * rng.random(len(special)) ** 2).astype(np.int64)
        words[special] = self.jargon[occupations[rows[special]], ranks]
        is_html = rng.random(count) < HTML_SHARE
        gaps = np.select([(positions + 1) % every == 0 for every in (PARAGRAPH_WORDS, SENTENCE_WORDS, 7)], [3, 2, 1])
        spaced = pc.binary_join_element_wise(self.words.take(words), _GAPS.take(gaps + 4 * is_html[rows]), "")
        before = pc.if_else(is_html, "<h2>About&nbsp;us</h2><p>", "About us\n")
        after = pc.if_else(is_html, f"</p><p><em>{LEGAL_NOTICE}</em></p>", f"\n{LEGAL_NOTICE}")
        texts = pc.binary_join_element_wise(before, join_lists(spaced, starts, ""), after, "")
        return pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")


def _made_up(rank: int) -> str:
    """Rarer words are longer."""
    number, syllables = rank * 41 + len(_SYLLABLES), []
    while number:
        number, digit = divmod(number, len(_SYLLABLES))
        syllables.append(_SYLLABLES[digit])
    return "".join(syllables)

"""Turns HTML, also escaped HTML, into the text that a browser would show. Other text stays as it is."""

import html
import re

import pyarrow as pa
import pyarrow.compute as pc
from selectolax.lexbor import LexborHTMLParser

from jobrec.pipeline.schema.cells import map_distinct, trimmed

_BLOCKS = (
    "p|div|br|hr|li|ul|ol|dl|dt|dd|h[1-6]|table|tr|td|th|section|article|header|footer|blockquote|pre|center|html|body"
)
_INLINE = "a|b|i|u|em|strong|span|font|img|small|sub|sup|style|script"
# A tag must be a known one or an end tag, and have only real attributes. So "a<b and c>d" is text.
_TAG = rf"(?i)<(({_BLOCKS}|{_INLINE})(\s+[\w:-]+\s*=[^<>]*)?\s*/?>|/[a-z][\w:]*>|!--|!doctype)"
# Only with its semicolon, since a link may have "&copy=1".
_ENTITY = r"&(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});"
_TAGS, _ENTITIES, _BLOCK_TAGS = re.compile(_TAG), re.compile(_ENTITY), re.compile(rf"(?i)<(?=/?(?:{_BLOCKS})\b)")
# HTML that was escaped twice takes three rounds.
_ROUNDS = 3


def without_markup(column: pa.Array) -> pa.Array:
    content = column.buffers()[2].to_pybytes() if len(column) else b""
    if b"<" not in content and b"&" not in content:  # A cheap prefilter for the regex.
        return column
    if not (is_marked := pc.match_substring_regex(column, f"{_ENTITY}|{_TAG}").fill_null(False)).true_count:
        return column
    return trimmed(pc.replace_with_mask(column, is_marked, map_distinct(column.filter(is_marked), _plain, pa.string())))


def _plain(text: str) -> str:
    for _ in range(_ROUNDS):
        if "<" in text and _TAGS.search(text):
            page = LexborHTMLParser(_BLOCK_TAGS.sub("\n<", text))  # Or the words of two paragraphs would be joined.
            page.strip_tags(["script", "style", "head", "template"])
            text = "\n".join(filter(None, map(str.strip, page.text().split("\n"))))
        elif "&" in text:
            text = _ENTITIES.sub(lambda entity: html.unescape(entity[0]), text)
    return text

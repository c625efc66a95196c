"""What a column of a plain export holds, judged by its name and a sample of its values."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.names import FieldKind
from jobrec.pipeline.schema.cells import trimmed
from jobrec.pipeline.schema.numerals import parse_numbers
from jobrec.pipeline.schema.times import look_like_dates

POINT = r"^[(\[]?\s*(?P<latitude>[+-]?\d+(?:[.,]\d+)?)\s*[,; ]\s*(?P<longitude>[+-]?\d+(?:[.,]\d+)?)\s*[)\]]?$"

_LIST_NAME = r"(tags|skills|roles|keywords|categories|languages|interests|benefits|_ids|_codes)$"
_TEXT_NAME = (
    r"(^|_|job)(title|description|summary|headline|bio|about|text|body|requirements|resume|cv)$"
    r"|^(job_?)?(name|titel|vacancy)$|^((job|desired|current)_?)?(position|occupation|profession)$"
)
_CODE_NAME = r"(^|_)(id|code|zip|zipcode|postcode|plz|ref|no)$"
_LABEL_NAME = r"(^|_)(company|employer|city|town|state|country|region|location)(_name)?$"
_DATE_NAME = r"_(at|on)$|(^|_)(date|time|timestamp|created|updated|modified|posted|expires)(_|$)"
_GROUPED = r"^[^,]*(\d(,\d\d\d)+([^,\d][^,]*)?)+$"
_QUALIFIED_NAME = r"^[^\p{Ll},\n][^,\n]{0,40}(, ?[\p{Lu}\p{Lo}][^,\n]{0,40}){1,3}$"
_VECTOR = r"^[\[{(]?\s*([+-]?[\d.]+([eE][+-]?\d+)?[\s,]*)+[\]})]?$"
_VECTOR_NAME = r"embed|vector|(^|_)(emb|vec)(_|$)"
_ENOUGH_ROWS = 20


def is_code(name: str) -> bool:
    return bool(re.search(_CODE_NAME, name))


def is_label(name: str) -> bool:
    return bool(re.search(_LABEL_NAME, name))


def has_date_name(name: str) -> bool:
    return bool(re.search(_DATE_NAME, name))


def are_links(sample: pa.Array) -> bool:
    return share(sample, r"^(https?://|www\.)\S+$") > 0.5


def is_date(name: str, sample: pa.Array) -> bool:
    if has_date_name(name) and share(sample, r"^(1\d{9}(\d{3}){0,3}|(19|20)\d{6})(\.\d+)?$") > 0.8:
        return True
    return bool(look_like_dates(sample).true_count > 0.8 * len(sample))


def is_unique(column: pa.Array) -> bool:
    """Whether nearly every row has a value of its own, from which nothing can be learned."""
    count = len(column) - column.null_count
    return bool(count >= _ENOUGH_ROWS and pc.count_distinct(column).as_py() > 0.95 * count)


def infer_kind(name: str, sample: pa.Array) -> FieldKind:
    if _are_vectors(name, sample):
        return "vector"
    if are_links(sample) or is_code(name):
        return "category"
    if share(sample, POINT) > 0.8 and share(sample, r"\d\.\d.*\d\.\d") > 0.8:
        return "coordinates"
    if re.search(_LIST_NAME, name) and _mean_words(_entries(sample)) <= 5:
        return "list"
    if is_label(name):
        return "category"
    if _are_numbers(sample):
        return "category" if share(sample, r"^0\d+$") > 0 else "number"
    if re.search(_TEXT_NAME, name):
        return "text"
    if list_separator(sample) == "," and (_are_amounts(sample) or _are_qualified_names(sample)):
        return "category"
    if _are_lists(sample):
        return "list"
    varied = pc.count_distinct(sample).as_py() > 0.5 * len(sample)
    return "text" if _mean_words(sample) >= (2 if varied and len(sample) >= _ENOUGH_ROWS else 6) else "category"


def lines(sample: pa.Array) -> pa.Array:
    found = trimmed(pc.split_pattern(sample, "\n").flatten()).drop_null()
    return found if len(found) else sample


def list_separator(sample: pa.Array) -> str:
    """The separator in most rows. Commas lose a tie, as they also occur inside entries."""
    best = max("|;,", key=lambda separator: pc.match_substring(sample, separator).true_count)
    return best if pc.match_substring(sample, best).true_count else ","


def share(sample: pa.Array, pattern: str) -> float:
    return float(pc.match_substring_regex(sample, pattern).true_count / max(len(sample), 1))


def vector_entries(cells: pa.Array) -> pa.ListArray:
    """The numbers of each cell, as text. They come a line each from Parquet, or in brackets from a CSV file."""
    return pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(cells, ",", " "), "[]{}() \n"))


def vector_width(sample: pa.Array) -> int:
    """The usual length, or 0 if most cells are not lists of numbers."""
    if share(sample, _VECTOR) <= 0.5:
        return 0
    return int(np.bincount(pc.list_value_length(vector_entries(sample)).to_numpy()).argmax())


def _are_vectors(name: str, sample: pa.Array) -> bool:
    """Lists of one length, with fractions or under a telling name. Two numbers are more likely a place."""
    if (width := vector_width(sample)) < 3:
        return False
    if re.search(_VECTOR_NAME, name):
        return True
    alike = pc.equal(pc.list_value_length(vector_entries(sample)), width).true_count
    return bool(alike > 0.9 * len(sample) and share(sample, r"(?s)\.\d.*\.\d") > 0.8)


def _are_numbers(sample: pa.Array) -> bool:
    readable = max((np.isfinite(parse_numbers(sample, decimal)) for decimal in ".,"), key=np.sum)
    # 12,5 may be a number, but not in a column that also has 12,5,40.
    lists = share(sample.filter(~readable), r"^\d+([,;|\n] ?\d+)+$") > 0.5
    return bool(readable.mean() >= 0.75 and not lists)


def _are_amounts(sample: pa.Array) -> bool:
    """Whether the commas only group digits, as in "1,001 to 5,000". In "101,202" they may separate codes."""
    with_comma = sample.filter(pc.match_substring(sample, ","))
    return share(with_comma, _GROUPED) > 0.9 and share(with_comma, r"[^\d,]") > 0.5 and _mean_words(sample) < 6


def _are_qualified_names(sample: pa.Array) -> bool:
    """Whether what follows a comma only says which one is meant, as in "Boston, MA" and "Acme, Inc.".

    In a list, any entry may come first or last, and the first does not decide the last.
    """
    with_comma = sample.filter(pc.match_substring(sample, ",")).unique()
    if share(sample, ",") < 0.2 or share(with_comma, _QUALIFIED_NAME) < 0.9:
        return False
    ends = {(cell.partition(",")[0], cell.rpartition(",")[2].strip()) for cell in with_comma.to_pylist()}
    firsts, lasts = ({pair[end] for pair in ends if pair[0] != pair[1]} for end in (0, 1))
    has_codes = share(with_comma, r", ?\p{Lu}{2}( \d{5})?(,|$)") > 0.8  # States, among which namesakes abound.
    return len(firsts & lasts) <= 0.1 * len(lasts) and (has_codes or len(ends) <= 1.3 * len(firsts) + 1)


def _are_lists(sample: pa.Array) -> bool:
    entries = _entries(sample)
    repeat = len(sample) < _ENOUGH_ROWS or pc.count_distinct(entries).as_py() < 0.7 * len(entries)
    several = share(sample, f"[{list_separator(sample)}\n]") >= 0.2
    return bool(several and repeat and _mean_words(entries) <= 3)


def _entries(sample: pa.Array) -> pa.Array:
    return trimmed(pc.split_pattern_regex(sample, f"[{list_separator(sample)}\n]").flatten()).drop_null()


def _mean_words(text: pa.Array) -> float:
    return float(pc.mean(pc.count_substring(text, " ")).as_py() or 0) + 1

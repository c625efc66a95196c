import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.models.live.board import Board
from jobrec.models.live.features import field_cosines
from jobrec.models.live.interests import token_weights
from jobrec.models.recommenders.content import ConceptItems, ProfileMatch
from jobrec.models.serving.similar import Similarity
from jobrec.pipeline.data import encoding, keywords
from jobrec.pipeline.data.words import count_words, fragments
from jobrec.pipeline.ingest import writer
from jobrec.pipeline.schema.kinds import infer_kind
from jobrec.pipeline.schema.markup import without_markup
from jobrec.pipeline.settings.models import ModelSettings
from jobrec.pipeline.synth.descriptions import Descriptions
from tests.reading.exports import read_frame
from tests.worlds import EVENTS, build, csv, day, fitted


def words(text):
    return count_words(pa.array([text])).words.to_pylist()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.text("aAbÄßé\uff21яΣ7+# ,-\n\U0001f600", max_size=30) | st.none(), max_size=5))
def test_words_equal_a_plain_split(texts):
    rows, found, counts = count_words(pa.array([None, *texts], pa.string())[1:])
    folded = (unicodedata.normalize("NFKC", text or "").casefold() for text in texts)
    expected = [
        (row, *each) for row, text in enumerate(folded) for each in Counter(re.findall(r"[\w+#]+", text)).items()
    ]
    assert list(zip(rows, found.to_pylist(), counts, strict=True)) == expected


def test_scripts_with_no_spaces_give_marked_parts_and_few_whole_words():
    assert words("Java开发") == ["java", "…开", "…发", "…开发", "开发"]
    assert [word for word in words("新宿のｴﾝｼﾞﾆｱ") if word[0] != "…"] == ["新宿", "エンジニア"]
    assert words("ครูสอน") == ["…ครูส", "…รูสอ", "…สอน"]
    assert words("शिक्षक Kranken\u00adpfleger") == ["शिक्षक", "krankenpfleger"]


def test_fragments_lose_accents_and_numbers_and_phrases_have_none():
    found = fragments(pa.array(["café", "2026", "line cook", "…开发", "r"])).to_pylist()
    assert found == [["…<caf", "…cafe", "…afe>"], [], [], [], ["…<r>"]]


# A word, then a title that has it only as a part or in another form. No two pairs are alike.
PAIRS = [
    ("Pfleger", "Altenpflegerin"), ("薬剤師", "新宿の薬剤師募集"), ("会计", "高级会计经理"), ("개발자", "웹개발자를"),
    ("พยาบาล", "รับสมัครพยาบาลวิชาชีพ"), ("mecanico", "MECÁNICOS"), ("hoitaja", "Sairaanhoitajia"),
    ("مهندس", "المُهَنْدِسين"), ("водитель", "Водителя"), ("\uff33\uff31\uff2c", "sql"),
]  # fmt: skip


@pytest.fixture(scope="module")
def languages():
    """User n has word n in their profile, and has viewed the job whose title is that word. Job n is its other form."""
    titles = [title for _, title in PAIRS] + [word for word, _ in PAIRS]
    return build(
        {
            "users": csv("user_id,skills", [(n, word) for n, (word, _) in enumerate(PAIRS)]),
            "items": csv("item_id,title,created_at", [(n, title, day(0)) for n, title in enumerate(titles)]),
            "interactions": csv(EVENTS, [(n, len(PAIRS) + n, "click", day(1)) for n in range(len(PAIRS))]),
        }
    )


def assert_only_pairs_match(scores):
    np.testing.assert_array_equal(np.reshape(scores, (len(PAIRS), -1)) > 0, np.eye(len(PAIRS)))


@pytest.mark.parametrize("kind", [ProfileMatch, ConceptItems])
def test_content_recommenders_match_parts_of_words(languages, kind):
    fold = languages.fold()
    model = fitted(kind(ModelSettings()), fold)
    assert_only_pairs_match((model.rows(fold.users) @ model.rows(fold.jobs.take(slice(len(PAIRS)))).T).toarray())


def test_one_shared_character_does_not_match_a_profile():
    tables = {"users": "user_id,skills\nu,薬剤師\n", "items": "item_id,title\na,夜勤薬剤師募集\nb,夜勤看護師募集\n"}
    sides = build(tables | {"interactions": csv(EVENTS, [("u", "a", 1, day(0))])}).dataset.features.values()
    users, jobs = (own.by_term(own.all_tokens) for own in sides)
    assert (users @ jobs.T).toarray().tolist() == [[2, 0]]


def test_a_new_posting_of_unseen_words_finds_similar_jobs(languages):
    fold, count = languages.fold(), len(PAIRS)
    table = read_frame(pd.DataFrame({"item_id": range(count), "title": [f"{word}s" for word, _ in PAIRS]}), "items")
    jobs = fold.jobs.take(slice(count))
    new = type(jobs)(**vars(jobs) | {"given": languages.dataset.vocabulary.encode(table, "items", fold.jobs.side)})
    assert_only_pairs_match(
        Similarity.of(fold, jobs).scorer(new).pairs(*np.indices((count, count), "i4").reshape(2, -1))
    )


def test_a_live_posting_matches_by_parts_and_an_update_replaces_them(languages):
    fold, rows = languages.fold(), np.array([1])
    board = Board(fold, languages.dataset.vocabulary, languages.rules, languages.availability, np.ones(10, bool))
    table = read_frame(pd.DataFrame({"item_id": ["1"], "title": ["Krankenpfleger"]}), "items")
    board.lexicon.apply("items", rows, board.lexicon.tokenize("items", table), board.users.tokens, board.jobs.tokens)
    board.reserve()
    cosines = field_cosines(board, token_weights(board, rows, np.ones((1, 1), "f4")), 1, np.arange(20))
    assert np.flatnonzero(cosines).tolist() == [0, 1, 10]
    own = board.jobs.tokens.row(1)
    assert [board.lexicon.word(token) for token in own[~board.lexicon.is_fragment[own]]] == ["krankenpfleger"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ('<div class="a"><b>W</b>elder</div><ul><li>TIG</li><li>MIG</li></ul>', "Welder\nTIG\nMIG"),
        ("&lt;p class=&quot;a&quot;&gt;Caf&amp;eacute; &amp;lt; 5 km&lt;/p&gt;", "Café < 5 km"),
        ("&amp;lt;p&amp;gt;Cook&amp;lt;/p&amp;gt;", "Cook"),
        ("<style>p {color: red}</style><script>go()</script><!-- x -->Cook<br>", "Cook"),
        ("<p> </p>", None),
        ("R&amp;D", "R&D"),
        *((text, text) for text in ("salary < 50k", "C++ <3", "a<b and c>d", "List<String>", "x.org?a&copy=1", "R&D;")),
    ],
)
def test_markup_is_not_text(given, expected):
    assert without_markup(pa.array([given, None, "plain"])).to_pylist() == [expected, None, "plain"]


def test_a_block_list_still_finds_a_value_with_an_entity():
    tables = {"users": "user_id\nu\n", "items": "item_id,company\na,AT&amp;T\nb,Acme\n"}
    tables["interactions"] = csv(EVENTS, [("u", "a", 1, day(0))])
    assert build(tables, rules={"block": {"items": {"company": ["AT&amp;T"]}}}).rules.jobs.blocked.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["Boston, MA", "Springfield, MA", "Springfield, IL", "Springfield, OR", "Remote"], "category"),
        (["Berlin, Germany", "Lyon, Rhône, France", "Singapore, Singapore"], "category"),
        ([f"Town {n}, MA" for n in range(100)], "category"),
        (["Acme, Inc.", "Brook, Inc.", "Corve"], "category"),
        (["1,001 to 5,000", "10,000+", "51 to 200", "$1,000,000 - $2,000,000"], "category"),
        (["Python, SQL", "SQL, Java", "Java, Python", "Go"], "list"),
        (["CAD, Excel", "CAD, SAP", "CAD, Word", "BIM, Word", "BIM, SAP"], "list"),
        (["python, sql", "java, go"], "list"),
        (["101,202,303", "5,7,101", "7,303,5"], "list"),
    ],
)
def test_a_comma_does_not_make_a_list(cells, kind):
    assert infer_kind("other", pa.array(cells * 8)) == kind


@pytest.mark.parametrize(("length", "tokenizer"), [(10, "subword"), (30, "words"), (100, "keywords")])
def test_longer_texts_get_fewer_kinds_of_token(length, tokenizer):
    assert described(["nurse " * length]).dataset.vocabulary.fields["items"][0].tokenizer == tokenizer


def described(texts, **more):
    jobs = [(n, text, day(n / 100)) for n, text in enumerate(texts)]
    tables = {"users": "user_id\nu\n", "interactions": csv(EVENTS, [("u", 0, "click", day(2))])}
    return build(tables | {"items": csv("item_id,description,created_at", jobs)} | more)


@pytest.fixture(scope="module")
def texts():
    trades = [[f"{trade}{n}" for n in range(4)] for trade in ("weld", "nurse", "bake", "drive", "teach")]
    return Descriptions(np.random.default_rng(0), trades, 3000).of(np.arange(120) % 5, np.arange(120) % 7).to_pylist()


def names(features):
    rows = np.split(features.tokens.indices, features.tokens.indptr[1:-1])
    return [
        {name.removeprefix("description=") for name in features.token_ids.ids.take(row).to_pylist()} for row in rows
    ]


def test_a_long_text_keeps_its_telling_words_whenever_it_arrives(texts):
    world = described(texts)
    features, vocabulary = world.dataset.features["items"], world.dataset.vocabulary
    found = names(features)
    assert set(map(len, found)) == {keywords.KEYWORDS} and features.fragments is None
    assert not {"and", "the", "employer", "opportunity", "class", "nbsp"} & set().union(*found)
    assert sum("weld0" in own for own in found[::5]) > 20
    frame = pd.DataFrame({"item_id": ["new"], "description": [texts[100][1:-1].replace('""', '"')]})
    assert names(vocabulary.encode(read_frame(frame, "items"), "items", features)) == [found[100]]


def test_later_postings_change_no_earlier_ones_keywords(texts):
    before, after = (described(own).dataset.features["items"] for own in (texts, texts[:30] + texts[:1] * 90))
    assert names(before)[:30] == names(after)[:30]


def test_blocks_and_repeated_ids_change_no_token(texts, monkeypatch):
    expected = names(described(texts).dataset.features["items"])
    monkeypatch.setattr(writer, "_GROUP_BYTES", 50_000)
    monkeypatch.setattr(encoding, "WORDS_BLOCK_BYTES", 20_000)
    rows = [(n, text, day(n / 100)) for n, text in [(7, texts[0]), *enumerate(texts)]]
    world = described([], items=csv("item_id,description,created_at", rows))
    assert names(world.dataset.features["items"]) == expected

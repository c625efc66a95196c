"""Embeddings from a column of vectors, through a run, the saved model and live lists."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jobrec.models import load
from jobrec.models.live.features import EMBEDDINGS, describe
from jobrec.models.live.request import Request
from jobrec.models.ranker.embedding_features import CLOSEST, LATEST, PROFILE, embedding_features
from jobrec.pipeline.data.embedding import CachedEncoder
from jobrec.pipeline.data.encoding import Profiles, encode
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.inputs import FeatureSettings
from jobrec.tasks import run
from tests.worlds import EVENTS, build, csv, day

TOPICS, WIDTH = 4, 48


def vector(topic):
    return (np.eye(WIDTH)[topic] + 0.1 * np.random.default_rng(topic).normal(size=WIDTH).clip(-0.3, 0.3)).astype("f4")


def topics(ids):
    return {int(name[1:]) % TOPICS for name in ids}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Nothing but its vector says what a job is about. User n views only jobs of topic n."""
    folder, random = tmp_path_factory.mktemp("vectors"), np.random.default_rng(0)
    (data := folder / "data").mkdir()
    jobs = pd.DataFrame({"item_id": [f"j{n}" for n in range(80)], "created_at": day(0)})
    jobs.assign(e5=[vector(n % TOPICS) for n in range(79)] + [None]).to_parquet(data / "items.parquet")
    pd.DataFrame({"user_id": [f"u{n}" for n in range(40)], "cv": [vector(0)] + [None] * 39}).to_parquet(
        data / "users.parquet"
    )
    events = [(f"u{n % 40}", f"j{n % TOPICS + TOPICS * random.integers(10)}", 1, day(n / 10)) for n in range(240)]
    (data / "interactions.csv").write_text(csv(EVENTS, events))
    settings = {"use": ["embedding"], "ranker.enabled": False, "live.enabled": False, "folds.max_tune": 1}
    run(data, folder / "out", settings=settings)
    return load(folder / "out/model")


def test_vectors_make_the_lists_of_known_and_new_rows(model):
    posting = pd.DataFrame({"item_id": ["new"], "e5": [vector(2)]})
    assert topics(model.jobs_for("u1", count=15).item_id) == {1}
    assert topics(model.jobs_for(pd.DataFrame({"user_id": ["new"], "cv": [vector(3)]}), count=15).item_id) == {3}
    assert topics(model.candidates_for(posting, count=8).user_id) == {2}
    similar = model.similar_to(posting, count=15)
    assert topics(similar.similar_item_id) == {2} and similar.score.between(0, 1).all()
    assert not similar.reason.str.contains("people").any()
    assert topics(model.similar_to(pd.DataFrame({"item_id": ["j61"], "active": [1]}), count=15).similar_item_id) == {1}


def test_a_live_posting_is_found_by_its_vector_and_an_erased_profile_has_none(model):
    live = model.live()
    live.add_postings(pd.DataFrame({"item_id": ["j102", "j61"], "e5": [vector(2), str(vector(2).tolist())]}))
    found = set(live.similar_to("j102", count=21).similar_item_id)
    assert "j61" in found and topics(found - {"j61"}) == {2}

    def cosines():
        described = describe(Request.of(live._board, 0, day(30)), np.array([60, 61]))
        return [described.column(feature).round().tolist() for feature in EMBEDDINGS]

    assert cosines() == [[1, 0]] * 5
    live.forget_users("u0")
    assert cosines() == [[0, 0]] * 5


@pytest.mark.parametrize(("cell", "cause"), [([1.0, 2.0], "has 2 numbers"), ([np.inf] * WIDTH, "finite")])
def test_a_bad_vector_is_refused(model, cell, cause):
    with pytest.raises(InputError, match=f"'e5'.*{cause}"):
        model.live().add_postings(pd.DataFrame({"item_id": ["bad"], "e5": [cell]}))


def test_the_rankers_cosines():
    jobs = [("a", "1 0 0"), ("b", "0 1 0"), ("c", "4 3 0"), ("blank", ""), ("deleted", "4 3 0")]
    events = [("u", "a", "click", day(0)), ("u", "deleted", "delete", day(1)), ("u", "b", "click", day(2))]
    tables = {"users": csv("user_id,vector", [("u", "0 3 4"), ("cold", "")]), "items": csv("item_id,vector", jobs)}
    fold = build(tables | {"interactions": csv(EVENTS, events)}).fold()
    found = embedding_features(fold.users, fold.jobs, np.int32([0, 0, 0, 1]), np.int32([2, 1, 3, 2]))
    expected = {LATEST: [0.6, np.nan], CLOSEST: [0.8, np.nan], PROFILE: [0.36, 0.6]}
    for feature, values in expected.items():
        np.testing.assert_allclose(found[feature], [*values, np.nan, np.nan], atol=1e-3)


class Lengths:
    """Stands for a text model: a text's vector marks its length."""

    name, probe = "lengths", np.eye(20, dtype="f4")[0]

    def __init__(self):
        self.asked = []

    def __call__(self, texts):
        self.asked += texts
        return np.eye(20, dtype="f2")[list(map(len, texts))]

    def agrees_with(self, probe):
        return True


def test_each_distinct_text_is_encoded_once_and_the_title_counts_double(tmp_path):
    jobs = pa.table({"id": list("abc"), "title": ["cook", "cook", "n/a"], "skills": ["Soup|Fish", None, None]})
    profiles, lengths = Profiles({"users": pa.table({"id": ["u"], "skills": ["Cook"]}), "items": jobs}), Lengths()
    encoder = CachedEncoder(lengths, tmp_path / "cache")
    features, _ = encode(profiles, "plain", FeatureSettings(), encoder)
    assert lengths.asked == ["cook", "soup, fish"]
    found = features["items"].embeddings(np.arange(3))
    np.testing.assert_allclose(found[:, [4, 10]], [np.divide([2, 1], 5**0.5), [1, 0], [0, 0]], atol=1e-6)
    assert list(encode(profiles, "plain", FeatureSettings(), encoder, ["Title"])[0]["items"].vectors) == ["title"]
    with pytest.raises(InputError, match="Did you mean"):
        encode(profiles, "plain", FeatureSettings(), encoder, ["titel"])
    encoder.close()

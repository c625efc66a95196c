"""Every kind of recommender. They are named as text, so that a cached run imports none of them."""

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.loading import suggestion
from jobrec.pipeline.settings.models import ModelSettings
from jobrec.pipeline.settings.schema import Settings

RECOMMENDERS = {
    "popular": "recency:Popular",
    "newest": "recency:Newest",
    "past_interactions": "past:PastInteractions",
    "past_impressions": "past:PastImpressions",
    "user_knn": "knn:UserKNN",
    "item_knn": "knn:ItemKNN",
    "concept_profile": "content:ConceptProfile",
    "concept_items": "content:ConceptItems",
    "profile_match": "content:ProfileMatch",
    "dice": "dice:Dice",
    "user_knn_content": "meta:ContentUserKNN",
    "pearson_knn": "ratings:PearsonKNN",
    "adjusted_cosine_knn": "ratings:AdjustedCosineKNN",
    "baseline": "baseline:Baseline",
    "xgboost_baseline": "xgboost_baseline:XGBoostBaseline",
    "fm": "fm.recommender:FM",
    "mf": "fm.recommender:FM",
}
# Kinds whose state comes from a TrainFM task.
FACTORIZED = ("fm", "mf")
DEVICE_SEARCH = "jobrec.models.engine.torch_search:search_on"


def model_settings(settings: Settings, name: str) -> ModelSettings:
    return settings.models.get(name, ModelSettings())


def kind_of(settings: Settings, name: str) -> str:
    kind = model_settings(settings, name).kind or name
    if kind not in RECOMMENDERS:
        raise InputError(f"Unknown recommender {kind}.{suggestion(kind, RECOMMENDERS)}")
    return kind


def location(kind: str) -> str:
    """As `pkgutil.resolve_name` takes it."""
    return f"jobrec.models.recommenders.{RECOMMENDERS[kind]}"

"""Every kind of recommender. They are named as text, so that a cached run imports none of them."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from jobrec.models.recommenders.fm import FM_SPEC, MF_SPEC
from jobrec.models.recommenders.spec import Spec, location
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.loading import suggest_choice
from jobrec.pipeline.settings.models import ModelSettings
from jobrec.pipeline.settings.schema import Settings

if TYPE_CHECKING:
    from jobrec.models.recommenders.base import Recommender

# A recommender that needs no training task or GPU is just its "module:class" in `recommenders`.
RECOMMENDERS: dict[str, str | Spec] = {
    "popular": "recency:Popular",
    "newest": "recency:Newest",
    "past_interactions": "past:PastInteractions",
    "past_impressions": "past:PastImpressions",
    "user_knn": "knn:UserKNN",
    "item_knn": "knn:ItemKNN",
    "concept_profile": "content:ConceptProfile",
    "concept_items": "content:ConceptItems",
    "profile_match": "content:ProfileMatch",
    "nearby": "nearby:Nearby",
    "interests": "interests:Interests",
    "embedding": "embedding:Embedding",
    "dice": "dice:Dice",
    "user_knn_content": "meta:ContentUserKNN",
    "pearson_knn": "ratings:PearsonKNN",
    "adjusted_cosine_knn": "ratings:AdjustedCosineKNN",
    "baseline": "baseline:Baseline",
    "xgboost_baseline": "xgboost_baseline:XGBoostBaseline",
    "fm": FM_SPEC,
    "mf": MF_SPEC,
}
# The top-k search of a recommender whose spec has a device.
GPU_SEARCH = "jobrec.models.engine.torch_search:search_on"


def model_settings(settings: Settings, name: str) -> ModelSettings:
    return settings.models.get(name, ModelSettings())


def kind_of(settings: Settings, name: str) -> str:
    kind = model_settings(settings, name).kind or name
    if kind not in RECOMMENDERS:
        raise InputError(f"Unknown recommender {kind}.{suggest_choice(kind, RECOMMENDERS)}")
    return kind


def spec_of(kind: str) -> Spec:
    entry = RECOMMENDERS[kind]
    return entry if isinstance(entry, Spec) else Spec(entry)


def device_settings() -> set[str]:
    return {spec.device for spec in map(spec_of, RECOMMENDERS) if spec.device} | {"text.device"}


def class_of(kind: str) -> type[Recommender]:
    return cast("type[Recommender]", resolve_name(location(spec_of(kind).recommender)))


def first_trained(settings: Settings) -> str | None:
    """The first recommender in `use` that has a trainer, such as the FM."""
    return next((name for name in settings.use if spec_of(kind_of(settings, name)).trainer), None)

"""From a `SavedModel` to the parts of the current format. Keys are spelled out, so no rename can change them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jobrec.models.ensembles.stack import Node, Stack
from jobrec.models.live.ranker import Trained
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.linear import Linear
from jobrec.models.ranker.screen import Screen
from jobrec.models.ranker.tree_ranker import Trees
from jobrec.models.serving.catalogue import Catalogue
from jobrec.models.serving.formats.features import features_part, vocabulary_part
from jobrec.models.serving.formats.folder import Parts, write_folder
from jobrec.models.serving.formats.posting_columns import columns_part
from jobrec.models.serving.saved import SavedModel, model_name
from jobrec.pipeline.data.history import History
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import SideName
from jobrec.pipeline.rules.matching import Match


def write_model(folder: Path, saved: SavedModel) -> None:
    catalogue = saved.catalogue
    summary = {
        "as_of": utc(catalogue.fold.cutoff),
        "clock": catalogue.clock,
        "lists": {
            direction: {"model": model_name(own.models.default), "evaluated": own.evaluated}
            for direction, own in saved.lists.items()
        },
        "recommenders": list(saved.recommenders),
    }
    write_folder(folder, parts_of(saved), summary)


def parts_of(saved: SavedModel) -> Parts:
    pools = {
        direction: {
            "rows": own.pool.rows,
            "prior": own.pool.prior,
            "vectors": {name: retriever.pool_rows for name, retriever in own.retrievers.items()},
        }
        for direction, own in saved.lists.items()
    }
    return {
        "setup": _setup(saved),
        "weights": _weights(saved),
        "items": _items(saved) | columns_part(saved.columns),
        "users": _users(saved),
        "pools": pools,
    }


def _setup(saved: SavedModel) -> dict[str, Any]:
    catalogue, rules = saved.catalogue, saved.catalogue.rules
    return {
        "layout": catalogue.layout,
        "log_end": catalogue.fold.cutoff,
        "horizon": catalogue.fold.horizon,
        "clock": catalogue.clock,
        "as_of": catalogue.as_of,
        "reading": {
            table: own.model_dump(mode="json", exclude_defaults=True) for table, own in catalogue.reading.items()
        },
        "merged_columns": catalogue.merged,
        **vocabulary_part(catalogue.vocabulary),
        "rules": {
            "exclude": rules.exclude,
            "max_age_days": rules.max_age_days,
            "hash": rules.book.hash_name,
            "matches": [_match(match) for match in rules.book.matches],
            "same_job": rules.book.variety.same_job,
            "per_ten": rules.book.variety.per_ten,
        },
        "verbs": saved.words.verbs,
        "history_in_reasons": saved.words.history_in_reasons,
    }


def _match(match: Match) -> dict[str, Any]:
    return {
        "setting": match.setting,
        "columns": match.columns,
        "decimals": match.decimals,
        "within": match.within,
        "within_km": match.within_km,
        "levels": match.levels,
        "unknown": match.unknown,
        "missing": match.missing,
        "learned": match.learned,
        "remote": match.remote,
    }


def _weights(saved: SavedModel) -> dict[str, Any]:
    return {
        "recommenders": {
            name: {
                "kind": own.kind,
                "settings": own.model.settings.model_dump(mode="json"),
                "score_kind": own.score_kind,
                "state": {key: value for key, value in own.saved.items() if key in own.model.impersonal},
            }
            for name, own in saved.recommenders.items()
        },
        "lists": {
            direction: {
                **_model(own.models.default),
                "evaluated": own.evaluated,
                "length": own.length,
                "depth": own.depth,
                "recommenders": list(own.retrievers),
                "returning": None if own.models.returning is None else _model(own.models.returning),
            }
            for direction, own in saved.lists.items()
        },
        "live": None if saved.live is None else _live(saved.live, saved.dense_name),
    }


def _model(model: Stack | Trees) -> dict[str, Any]:
    return {
        "model": model_name(model),
        "ensembles": [_node(*each) for each in model.nodes.items()] if isinstance(model, Stack) else [],
        "ranker": _ranker(model) if isinstance(model, Trees) else None,
    }


def _node(name: str, node: Node) -> dict[str, Any]:
    return {
        "name": name,
        "kind": node.kind,
        "members": node.members,
        "weights": node.weights,
        "decays": node.decays,
        "min_entries": node.min_entries,
    }


def _ranker(trees: Trees) -> dict[str, Any]:
    (fit,) = trees.fits
    screen = trees.screen and _screen(trees.screen)
    return {"shortlist": trees.shortlist, "screen": screen} | _stages(fit.linear, fit.forest, trees.features)


def _screen(screen: Screen) -> dict[str, Any]:
    return {"kept": screen.kept, "recommenders": screen.recommenders, "features": screen.features} | _linear(
        screen.linear
    )


def _linear(linear: Linear) -> dict[str, Any]:
    return {"scales": linear.scales, "centres": linear.centres, "weights": linear.weights}


def _live(trained: Trained, recommender: str | None) -> dict[str, Any]:
    return _stages(trained.linear, trained.forest, trained.features) | {"recommender": recommender}


def _stages(linear: Linear, forest: Forest, features: Sequence[str]) -> dict[str, Any]:
    return _linear(linear) | {
        "features": features,
        "splits": forest.features,
        "thresholds": forest.thresholds,
        "values": forest.means,
        "gains": forest.split_gains,
    }


def _items(saved: SavedModel) -> dict[str, Any]:
    catalogue = saved.catalogue
    return _side(catalogue, "items") | {
        "groups": catalogue.rules.jobs.groups,
        "titles": saved.words.titles,
        "posted": catalogue.fold.jobs.posted,
        "opens": catalogue.availability.opens,
        "closes": catalogue.availability.closes,
        "active": catalogue.availability.active,
    }


def _users(saved: SavedModel) -> dict[str, Any]:
    catalogue, fold = saved.catalogue, saved.catalogue.fold
    return _side(catalogue, "users") | {
        "active": catalogue.active_users,
        "terms": catalogue.vocabulary.terms.ids,
        "events": _history(fold.users.events),
        "events_by_job": _history(fold.jobs.events),
        "impressions": _history(fold.users.impressions),
        "blocked_pairs": catalogue.rules.book.pairs,
        "states": {
            name: {key: value for key, value in own.saved.items() if key not in own.model.impersonal}
            for name, own in saved.recommenders.items()
        },
    }


def _side(catalogue: Catalogue, side: SideName) -> dict[str, Any]:
    entities, attributes, book = catalogue.entities(side), catalogue.attributes(side), catalogue.rules.book
    return {
        "ids": entities.ids.ids,
        **features_part(entities.side, catalogue.vocabulary, side),
        "rule_points": attributes.points,
        "blocked": attributes.blocked,
        "blocked_values": book.blocked[side],
        "pair_hashes": book.pair_ids[side],
        "pair_rows": attributes.pair_rows,
    }


def _history(history: History) -> dict[str, Any]:
    return {
        "starts": history.start,
        "ends": history.end,
        "others": history.other,
        "types": history.kind,
        "times": history.time,
    }

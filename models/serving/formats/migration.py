"""Converts a model of format 1 or 1.1 to the parts of format 2, in memory.

Those formats were dumps of the classes of the time. They are read here as dicts of their fields, so this module alone
knows those names, and needs none of the classes. Their indexes depended on the CPU, and are dropped.
"""

import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Tree = dict[str, Any]
OLD_SIDES = {"users": "users", "items": "jobs"}  # With their names in format 1.
# A log that ended less than this long before the model was written followed the real clock.
RECENT_SECONDS = 30 * 86_400
# In the texts of reasons, the jobs' titles came after this many others.
FIRST_TITLE = 102
RENAMED_FEATURES = {
    "prior": "pair prior",
    "sources": "pair sources",
    "km_from_profile": "pair km_from_profile",
    "km_from_history": "pair km_from_history",
    "active at posting hour": "pair active_at_hour",
    "active at posting weekday": "pair active_on_weekday",
    "user crowd": "user log_popularity",
    "user shown": "user impressions",
    "job shown": "job impressions",
    "job people_1": "job users_1",
    "job people_4": "job users_4",
    "job newcomers_1": "job new_users_1",
    "job newcomers_4": "job new_users_4",
    "job people_per_day": "job users_per_day",
}
RENAMED_BY_RECOMMENDER = {
    "{} score": "pair score:{}",
    "{} rank": "pair rank:{}",
    "{} with prior": "pair score_with_prior:{}",
}
RENAMED_BY_FIELD = {
    "profile {} match": "pair profile_match:{}",
    "job {}_appeal": "job target_encoding:{}",
    "job {}_demand": "job demand:{}",
    "job {}_size": "job tokens:{}",
} | {
    f"history {{}} {name}": f"pair history_{name}:{{}}"
    for name in ("share", "recent_share", "latest", "deleted", "best_share", "lift")
}


def part_names(manifest: Tree) -> list[str]:
    return ["catalogue", "similar", *(f"recommender-{n:02}" for n in range(len(manifest.get("recommenders", ()))))]


def as_fields(module: str, name: str, fields: Tree) -> Tree:
    return fields


def from_format_1(old: Tree, manifest: Tree, written: float) -> Tree:
    """`written` is the time of the folder's files."""
    catalogue, words, routes = (old["catalogue"][name] for name in ("catalogue", "words", "routes"))
    members = {own["name"]: own for name, own in old.items() if name.startswith("recommender-")}
    fold, book = catalogue["fold"], catalogue["rules"]["book"]
    status = catalogue.get("availability") or _guessed_status(fold, written)
    users, items = _side(catalogue, "users"), _side(catalogue, "items")
    return {
        "setup": {
            "layout": catalogue["layout"],
            "log_end": fold["cutoff"],
            "horizon": fold["horizon"],
            "clock": status["clock"],
            "as_of": status["as_of"],
            "reading": catalogue["reading"],
            "merged_columns": status["merged"],
            "columns": catalogue["vocabulary"]["notes"],
            "fields": catalogue["vocabulary"]["fields"],
            "rules": {
                "exclude": catalogue["exclude"],
                "max_age_days": book["max_age_days"],
                "hash": "pandas",
                "matches": book["matches"],
            },
            "verbs": words["verbs"],
            "history_in_reasons": routes["push"].get("history_in_reasons", False),
        },
        "weights": {
            "recommenders": {name: _recommender(member) for name, member in members.items()},
            "lists": {
                direction: _list(route, members, catalogue) | {"evaluated": manifest["lists"][direction]["evaluated"]}
                for direction, route in routes.items()
            },
        },
        "items": items
        | {
            "titles": words["texts"][FIRST_TITLE : FIRST_TITLE + len(items["ids"])],
            "posted": fold["jobs"]["posted"],
            "opens": status["opens"],
            "closes": catalogue["closes"],
            "active": catalogue["active"],
        },
        "users": users
        | {
            "active": status["active_users"],
            "terms": catalogue["vocabulary"]["labels"],
            "events": _history(fold["users"]["events"]),
            "events_by_job": _history(fold["jobs"]["events"]),
            "impressions": _history(fold["users"]["impressions"]),
            "blocked_pairs": book["pairs"],
            "states": {name: _state(member, users, items) for name, member in members.items()},
        },
        "pools": {direction: _pool(route, members) for direction, route in routes.items()},
    }


def _guessed_status(fold: Tree, written: float) -> Tree:
    """Format 1 had no clock and no inactive users."""
    cutoff, posted = fold["cutoff"], fold["jobs"]["posted"]
    is_recent = min(written, time.time()) < cutoff + RECENT_SECONDS
    return {
        "clock": "real" if is_recent else "history",
        "as_of": cutoff,
        "opens": posted if is_recent else np.minimum(posted, cutoff),
        "active_users": np.ones(len(fold["users"]["rows"]), bool),
        "merged": {side: {} for side in OLD_SIDES},
    }


def _side(catalogue: Tree, side: str) -> Tree:
    features, rules = catalogue["fold"][OLD_SIDES[side]]["side"], catalogue["rules"]
    book, attributes, vocabulary = rules["book"], rules[OLD_SIDES[side]], catalogue["vocabulary"]
    # A token's name was that of its term, "space=token". Now it is "field=token".
    terms, names = vocabulary["labels"].take(features["term_of"]), [pa.array([], pa.string())]
    for number, field in enumerate(vocabulary["fields"][side]):
        own = terms.filter(features["field_of"] == number)
        names.append(pc.utf8_replace_slice(own, 0, len(field["space"]), field["name"]))
    # With a block list, the points had one more column, which stood for `blocked`.
    points = attributes["points"][:, :-1] if any(book["blocked"].values()) else attributes["points"]
    return {
        "ids": catalogue["ids"][side],
        "tokens": features["tokens"],
        "token_names": pa.concat_arrays(names),
        "token_fields": features["field_of"],
        "token_terms": features["term_of"],
        "numbers": features["numbers"],
        "places": features["places"],
        "rule_points": np.ascontiguousarray(points),
        "blocked": attributes["blocked"],
        "blocked_values": book["blocked"][side],
        "pair_hashes": book["pair_ids"][side],
        "pair_rows": attributes["named"],
    }


def _history(old: Tree) -> Tree:
    return {
        "starts": old["start"],
        "ends": old["end"],
        "others": old["other"],
        "types": old["kind"],
        "times": old["time"],
    }


def _recommender(member: Tree) -> Tree:
    """Every model with dense vectors had the prior's log added, whether or not its scores were log-odds."""
    is_dense = any(isinstance(own["plain"]["pool"], np.ndarray) for own in member["prepared"].values())
    score_kind = "log_odds" if is_dense else "similarity"
    return {"kind": member["kind"], "settings": member["settings"], "score_kind": score_kind, "state": {}}


def _state(member: Tree, users: Tree, items: Tree) -> Tree:
    state = dict(member["state"])
    if member["kind"] in ("fm", "mf"):
        return _embeddings("user", state["users"], users) | _embeddings("job", state["jobs"], items)
    if member["kind"] in ("user_knn", "item_knn", "user_knn_content"):
        state["vectors"] = (state.pop("everyone", None) or state.pop("profiles"))["product"]["pool"]
    return state


def _embeddings(name: str, old: Tree, side: Tree) -> Tree:
    """A key was a token's column, or a row plus the number of tokens."""
    keys, tokens = old["keys"], len(side["token_names"])
    is_id = keys >= tokens
    tables = {
        "tokens": (side["token_names"].take(keys[~is_id]), ~is_id),
        "ids": (side["ids"].take(keys[is_id] - tokens), is_id),
    }
    return {
        f"{name}_{table}": {"names": names, "weights": old["weights"][rows], "accumulator": old["squares"][rows]}
        for table, (names, rows) in tables.items()
    }


def _list(route: Tree, members: Tree, catalogue: Tree) -> Tree:
    ranker = None
    if old := route["ranker"]:
        renamed, forest = _feature_names(route["members"], catalogue["vocabulary"]["fields"]), old["forest"]
        ranker = {
            "shortlist": old["candidates"],
            "features": [renamed.get(name, name) for name in old["names"]],
            "splits": forest["features"],
            "thresholds": forest["thresholds"],
            "values": forest["means"],
            "gains": forest["split_gains"],
        }
    return {
        "model": route["chosen"],
        "length": route["length"],
        "depth": route["depth"],
        "recommenders": list(_prepared(route, members)),
        "ensembles": [node | {"name": name} for name, node in route["nodes"].items()],
        "ranker": ranker,
    }


def _feature_names(recommenders: list[str], fields: Tree) -> dict[str, str]:
    renamed = dict(RENAMED_FEATURES)
    job_fields = [field["name"] for field in fields["items"]]
    for patterns, subjects in ((RENAMED_BY_RECOMMENDER, recommenders), (RENAMED_BY_FIELD, job_fields)):
        renamed |= {old.format(subject): new.format(subject) for old, new in patterns.items() for subject in subjects}
    for side, noun in (("users", "user"), ("items", "job")):
        numbers = [field["name"] for field in fields[side] if field["kind"] == "number"]
        renamed |= {f"{noun} number_{number}": f"{noun} number:{name}" for number, name in enumerate(numbers, 1)}
    return renamed


def _prepared(route: Tree, members: Tree) -> Tree:
    direction = route["direction"]
    return {
        name: members[name]["prepared"][direction]
        for name in route["members"]
        if direction in members[name]["prepared"]
    }


def _pool(route: Tree, members: Tree) -> Tree:
    prepared = _prepared(route, members)
    powers = {name: power for name in prepared if (power := members[name]["settings"]["prior"])}
    if route["ranker"]:
        prior = route["ranker"]["describer"]["prior"]
    elif powers:  # Only the prior's powers were kept. The first is exact.
        name = min(powers, key=lambda name: abs(powers[name] - 1))
        prior = prepared[name]["weighted"]["scale"] ** (1 / powers[name])
    else:  # Nothing uses more of it than its order.
        prior = (len(route["order"]) - np.argsort(route["order"])).astype(np.float32)
    vectors = {name: own["plain"]["pool"] for name, own in prepared.items()}
    return {"rows": route["pool"]["rows"].astype(np.int32), "prior": prior, "vectors": vectors}

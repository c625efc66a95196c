"""A copy of a model folder without some users. It works on the stored parts, so it builds no index.

Users are removed, and later rows move up. Tokens and terms keep their numbers, which every recommender's vectors go
by, so those that nobody has any longer lose only their names.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from jobrec.models import registry
from jobrec.models.serving.formats.folder import MANIFEST, Parts, write_folder
from jobrec.pipeline.data.vocabulary import prefixed
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.numeric.arrays import I32, Array, Mask, Sparse
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.pipeline.rules.hashing import fingerprints
from jobrec.pipeline.schema.cells import mask

# Which axis of a state's value has the users, by the recommender's kind. For any other, the lengths decide.
_USER_KNN: dict[str, int | None] = {"vectors": 0, "by_job": 1}
STATE_AXES: dict[str, dict[str, int | None]] = {
    "user_knn": _USER_KNN,
    "user_knn_content": _USER_KNN,
    "item_knn": {"vectors": 1},
    "pearson_knn": {"deviations": 0, "by_other": 1, "means": 0},
    "adjusted_cosine_knn": {"deviations": 1, "by_other": 0, "means": None},
}
# A keyword that only a few texts had weighs within this of an unknown word.
RARE_KEYWORD = np.log(3)


def write_without(parts: Parts, gone: Mask, source: Path, target: Path) -> None:
    """In the current format. `parts` were read from `source`, and are used up. `gone` marks rows of its users."""
    for own in parts["weights"]["recommenders"].values():
        if own["kind"] not in registry.RECOMMENDERS:
            raise InputError(f"{source}: this jobrec lacks its recommender {own['kind']}. Use the one that wrote it.")
    manifest = json.loads((source / MANIFEST).read_bytes())
    summary = {key: value for key, value in manifest.items() if key not in ("format", "jobrec", "files")}
    erasure = _Erasure(parts, ~gone)
    makers = {"setup": erasure.setup, "weights": erasure.weights, "users": erasure.users, "pools": erasure.pools}
    write_folder(target, cast(Parts, _OneAtATime(parts, makers)), summary)


@dataclass(frozen=True)
class _OneAtATime(Mapping[str, Any]):
    """Makes each part when it is asked for, so that only one copy is in memory."""

    parts: Parts
    makers: Mapping[str, Callable[[], Any]]

    def __getitem__(self, name: str) -> Any:
        return self.makers[name]() if name in self.makers else self.parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)


@dataclass(frozen=True)
class _Erasure:
    parts: Parts
    kept: Mask  # By user.

    def setup(self) -> Parts:
        """A rule on cities has a twin, whose `unknown` values go on with the regions that only profiles name."""
        setup, matches, stated = self.parts["setup"], [], dict[str, list[str]]()
        for match in setup["rules"]["matches"]:
            own = stated.setdefault(match["setting"], match["unknown"])
            matches.append(match | {"unknown": [name for name in match["unknown"] if name in own or self._stays(name)]})
        return dict(setup | {"rules": setup["rules"] | {"matches": matches}})

    def weights(self) -> Parts:
        weights = self.parts["weights"]
        recommenders = {
            name: own | {"state": self._with_tables(own["state"])} for name, own in weights["recommenders"].items()
        }
        return dict(weights | {"recommenders": recommenders})

    def users(self) -> Parts:
        users, kept = self.parts["users"], self.kept
        changed = {name: users[name][kept] for name in ("numbers", "places", "active", "blocked", "rule_points")}
        changed |= self._tokens(users, 0) | self._rules()
        changed |= {
            "ids": self._ids,
            "terms": self._terms(),
            "embeddings": {name: self._embeddings(own) for name, own in users.get("embeddings", {}).items()},
            "keywords": {name: self._keywords(name, own) for name, own in users.get("keywords", {}).items()},
            "events": self._history(users["events"]),
            "impressions": self._history(users["impressions"]),
            "events_by_job": self._history_by_job(users["events_by_job"]),
            "states": {name: self._state(name, own) for name, own in _drained(users["states"])},
        }
        if fragments := users.get("fragments"):
            changed["fragments"] = self._tokens(fragments, len(users["token_names"]))
        return {name: changed[name] if name in changed else self._by_length(own) for name, own in users.items()}

    def pools(self) -> Parts:
        pools = {}
        for direction, pool in self.parts["pools"].items():
            listed = self.kept[pool["rows"]] if direction == "push" else None
            if listed is not None:
                pool = pool | {"rows": self._numbers[pool["rows"][listed]], "prior": pool["prior"][listed]}
            vectors = {name: self._vectors(name, own, listed) for name, own in _drained(pool["vectors"])}
            pools[direction] = pool | {"vectors": vectors}
        return pools

    def _vectors(self, recommender: str, vectors: Any, listed: Mask | None) -> Any:
        vectors = vectors if listed is None else vectors[listed]
        has_user_columns = registry.class_of(self._kind(recommender)).explanation_kind == "neighbours"
        return self._columns(vectors) if has_user_columns else vectors

    @cached_property
    def _ids(self) -> pa.Array:
        return self.parts["users"]["ids"].filter(self.kept)

    @cached_property
    def _numbers(self) -> I32:
        """The new row of each user who stays."""
        return (np.cumsum(self.kept) - 1).astype(np.int32)

    @cached_property
    def _token_names(self) -> tuple[pa.Array, pa.Array]:
        """Those that someone who stays has, and the others."""
        users = self.parts["users"]
        in_use = self._in_use(users)
        return users["token_names"].filter(in_use), users["token_names"].filter(~in_use)

    def _stays(self, value: str) -> bool:
        staying, leaving = (pc.match_substring(own, value, ignore_case=True).true_count for own in self._token_names)
        return bool(staying or not leaving)

    def _in_use(self, part: Parts) -> Mask:
        """For each token or fragment, whether someone who stays has it."""
        tokens, in_use = part["tokens"], np.zeros(len(part["token_names"]), bool)
        in_use[tokens.indices[np.repeat(self.kept, np.diff(tokens.indptr))]] = True
        return in_use

    def _tokens(self, part: Parts, first: int) -> Parts:
        """Fragments are numbered on from the tokens, since live lists look both up in one table."""
        names = _unnamed(part["token_names"], self._in_use(part), first)
        same = {name: part[name] for name in ("token_fields", "token_terms")}
        return {"tokens": part["tokens"][self.kept], "token_names": names, **same}

    def _terms(self) -> pa.Array:
        users, items = self.parts["users"], self.parts["items"]
        in_use = np.zeros(len(users["terms"]), bool)
        for part in filter(None, (items, items.get("fragments"))):
            in_use[part["token_terms"]] = True
        for part in filter(None, (users, users.get("fragments"))):
            in_use[part["token_terms"][self._in_use(part)]] = True
        return _unnamed(users["terms"], in_use, 0)

    def _keywords(self, field: str, stored: Parts) -> Parts:
        """A text keeps only its best words as tokens, so a rare word that is nobody's token may be theirs too."""
        names, weights = prefixed(field, stored["words"]), stored["weights"]
        staying, leaving = (mask(pc.is_in(names, own)) for own in self._token_names)
        kept = staying | ~(leaving | (weights[:-1] >= weights[-1] - RARE_KEYWORD))
        return {"words": stored["words"].filter(kept), "weights": weights[np.append(kept, True)]}

    def _embeddings(self, stored: Parts) -> Parts:
        codes, in_use = stored["codes"][self.kept], np.zeros(len(stored["table"]), bool)
        in_use[0] = in_use[codes] = True
        return stored | {"codes": (np.cumsum(in_use) - 1).astype(np.int32)[codes], "table": stored["table"][in_use]}

    def _rules(self) -> Parts:
        """Block lists hold hashes of ids, and blocked pairs may stand for applications."""
        users = self.parts["users"]
        theirs = fingerprints(users["ids"].filter(~self.kept), self.parts["setup"]["rules"]["hash"])
        kept = np.append(~np.isin(users["pair_hashes"], theirs), True)
        blocked = users["blocked_values"]
        return {
            "pair_hashes": users["pair_hashes"][kept[:-1]],
            "pair_rows": (np.cumsum(kept) - 1).astype(np.int32)[users["pair_rows"][self.kept]],
            "blocked_pairs": users["blocked_pairs"][kept],
            "blocked_values": blocked | ({"id": np.setdiff1d(blocked["id"], theirs)} if "id" in blocked else {}),
        }

    def _history(self, history: Parts) -> Parts:
        """Entries that lie outside every row are dropped too, since they may be theirs."""
        starts, ends = history["starts"][self.kept], history["ends"][self.kept]
        edges = np.zeros(len(history["others"]) + 1, np.int8)
        edges[starts[starts < ends]] += 1
        edges[ends[starts < ends]] -= 1
        kept, sizes = np.cumsum(edges[:-1], dtype=np.int8).view(bool), ends - starts
        return _entries(history, kept) | {"starts": np.cumsum(sizes) - sizes, "ends": np.cumsum(sizes)}

    def _history_by_job(self, history: Parts) -> Parts:
        kept = self.kept[history["others"]]
        starts, ends = (_moved(history[name], kept) for name in ("starts", "ends"))
        entries = _entries(history, kept)
        return entries | {"starts": starts, "ends": ends, "others": self._numbers[entries["others"]]}

    def _kind(self, recommender: str) -> str:
        return str(self.parts["weights"]["recommenders"][recommender]["kind"])

    def _state(self, recommender: str, state: Parts) -> Parts:
        """A converted model has its impersonal keys here too."""
        kind = self._kind(recommender)
        axes = dict.fromkeys((*registry.class_of(kind).impersonal, "user_ids")) | STATE_AXES.get(kind, {})
        return {
            key: self._along(own, axes[key]) if key in axes else self._by_length(own)
            for key, own in _drained(self._with_tables(state))
        }

    def _with_tables(self, state: Parts) -> Parts:
        """The FM's tables go by name."""
        for key, names in (("user_ids", self._ids), ("user_tokens", self._token_names[0])):
            if key in state:
                kept = mask(pc.is_in(state[key]["names"], names))
                state[key] = {name: _rows(own, kept) for name, own in state[key].items()}
        return state

    def _by_length(self, value: Any) -> Any:
        """Without them along every axis that is as long as the users."""
        if isinstance(value, dict):
            return {key: self._by_length(own) for key, own in value.items()}
        if isinstance(value, pa.Array):
            return value.filter(self.kept) if len(value) == len(self.kept) else value
        for axis, length in enumerate(getattr(value, "shape", ())):
            value = self._along(value, axis) if length == len(self.kept) else value
        return value

    def _along(self, value: Any, axis: int | None) -> Any:
        if axis is None:
            return value
        if not sp.issparse(value):
            return np.compress(self.kept, value, axis)
        return value[self.kept] if axis == 0 else self._columns(value)

    def _columns(self, matrix: Sparse) -> Sparse:
        kept = self.kept[matrix.indices]
        columns = self._numbers[matrix.indices[kept]]
        return from_parts(_moved(matrix.indptr, kept), columns, matrix.data[kept], len(self._ids))


def _entries(history: Parts, kept: Mask) -> Parts:
    return {name: own if name in ("starts", "ends") else own[kept] for name, own in _drained(history)}


def _drained(table: Parts) -> Iterator[tuple[str, Any]]:
    """Its items, which it gives up one by one, so that each large array is freed as soon as it has been copied."""
    for name in list(table):
        yield name, table.pop(name)


def _moved(positions: Array, kept: Mask) -> Array:
    """Positions among some entries, once only the kept ones are left."""
    return np.asarray(positions - np.flatnonzero(~kept).searchsorted(positions))


def _rows(value: Any, kept: Mask) -> Any:
    return value.filter(kept) if isinstance(value, pa.Array) else value[kept]


def _unnamed(names: pa.Array, in_use: Mask, first: int) -> pa.Array:
    """The others get distinct names that match no word, since every field has a name before its "="."""
    numbers = pa.array(first + np.flatnonzero(~in_use))
    return pc.replace_with_mask(names, pa.array(~in_use), prefixed("", numbers))

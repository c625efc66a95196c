"""The users who were forgotten for good. Their ids are kept only as keyed hashes."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.schema.columns import names_the_id, squeezed
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.settings.rules import BlockSettings
from jobrec.pipeline.settings.schema import Settings

FORGOTTEN = "forgotten.json"


@dataclass(frozen=True)
class Forgotten:
    key: bytes = b""  # Random, so that the hashes of two folders cannot be compared.
    hashes: tuple[str, ...] = ()  # Oldest first.
    erased: int = 0  # How many of them are known to be gone from the folder's other files.

    @classmethod
    def read(cls, out: Path) -> Forgotten:
        """A damaged file is an error, since going on without it would bring people back."""
        try:
            stored = json.loads((out / FORGOTTEN).read_bytes())
            hashes = tuple(bytes.fromhex(own).hex() for own in stored["hashes"])
            return cls(bytes.fromhex(stored["key"]), hashes, int(stored["erased"]))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValueError, LookupError, TypeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged"
            raise InputError(
                f"{out / FORGOTTEN} cannot be read: {cause}. It keeps forgotten users out, so restore it, or else "
                "delete it and run `jobrec forget` again for every one of them."
            ) from None

    def text(self) -> str:
        return json.dumps({"key": self.key.hex(), "erased": self.erased, "hashes": self.hashes}, indent=2) + "\n"

    def __len__(self) -> int:
        return len(self.hashes)

    def __contains__(self, user_id: str) -> bool:
        return self.hash(user_id) in self._hash_set

    def hash(self, user_id: str) -> str:
        return hashlib.blake2b(user_id.encode(), key=self.key, digest_size=16).hexdigest()

    @property
    def is_pending(self) -> bool:
        return self.erased < len(self)

    @cached_property
    def digest(self) -> str:
        """Changes when someone is added."""
        return hashlib.sha256("".join(self.hashes).encode()).hexdigest()[:20]

    @cached_property
    def _hash_set(self) -> frozenset[str]:
        return frozenset(self.hashes)

    def cleared(self, settings: Settings) -> Settings:
        """Without their ids in the block lists, since settings are recorded in the cache and in run.json."""
        if not self:
            return settings
        block = BlockSettings(**self._cleared_block(settings.rules.block.model_dump(), settings.data))
        return settings.model_copy(update={"rules": settings.rules.model_copy(update={"block": block})})

    def cleared_table(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The same for valid settings as TOML or JSON has them."""
        if not self or "block" not in settings.get("rules", {}):
            return settings
        data = DataSettings(columns=settings.get("data", {}).get("columns", {}))
        return settings | {
            "rules": settings["rules"] | {"block": self._cleared_block(settings["rules"]["block"], data)}
        }

    def _cleared_block(self, block: dict[str, Any], data: DataSettings) -> dict[str, Any]:
        cleared = dict(block)
        for name, values in block.get("users", {}).items():
            if isinstance(values, list) and (squeezed(name) in ("id", "userid") or names_the_id(name, "users", data)):
                cleared["users"] = cleared["users"] | {name: [own for own in values if str(own).strip() not in self]}
        if "pairs" in block:
            cleared["pairs"] = [pair for pair in block["pairs"] if str(pair[0]).strip() not in self]
        return cleared

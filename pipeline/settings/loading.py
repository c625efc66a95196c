"""Merges the settings from their layers, in order: presets, DATA/jobrec.toml, --config, then --set."""

import difflib
import json
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any, get_args

import chardet
from pydantic import BaseModel, ValidationError

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.secrets import conceal, concealed
from jobrec.pipeline.settings.schema import Settings

Layer = dict[str, Any]
PRESETS = Path(str(resources.files("jobrec.configs")))
ADDRESSES = ("data.sql.url", "publish.sql", "publish.url")


def preset(name: str) -> Layer:
    return _read(PRESETS / f"{name}.toml")


def user_layers(data: Path | None, config: str | None, overrides: Sequence[str]) -> list[Layer]:
    """`data` is None for a run on data frames, which has no DATA/jobrec.toml."""
    layers = [_read(data / "jobrec.toml")] if data and (data / "jobrec.toml").is_file() else []
    if config:
        presets = sorted(path.stem for path in PRESETS.glob("*.toml"))
        if config not in presets and not Path(config).is_file():
            raise InputError(f"{config}: no such file, and the presets are {', '.join(presets)}.")
        layers.append(preset(config) if config in presets else _read(Path(config)))
    return layers + [_concealed(_override(text)) for text in overrides]


def parse(raw: bytes, place: object) -> Layer:
    try:
        return dict(_concealed(tomllib.loads(raw.decode(chardet.detect(raw)["encoding"] or "utf-8"))))
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{place}: {error}") from None


def _concealed(value: Any, path: tuple[str, ...] = ()) -> Any:
    """No layer holds a password, so nothing that is made from the settings can."""
    if isinstance(value, dict):
        return {key: _concealed(own, (*path, key)) for key, own in value.items()}
    return conceal(name, value) if (name := ".".join(path)) in ADDRESSES and isinstance(value, str) else value


def as_overrides(settings: Mapping[str, object]) -> list[str]:
    """Python values as `--set` takes them. Strings, numbers, booleans and lists are the same in JSON and TOML."""
    return [f"{key}={json.dumps(value, default=str)}" for key, value in settings.items()]


def flatten(layers: Iterable[Layer]) -> Layer:
    """Later layers win. Tables merge; lists are replaced."""
    return reduce(_merge, layers, {})


def combine(layers: Iterable[Layer]) -> Settings:
    try:
        return Settings.model_validate(flatten(layers))
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]]
        if first["type"] == "extra_forbidden":
            raise InputError(
                f"Unknown setting {'.'.join(path)}.{suggest_choice(path[-1], _names(path[:-1]))}"
            ) from None
        raise InputError(f"Setting {'.'.join(path)} = {concealed(repr(first['input']))}: {first['msg']}.") from None


def suggest_choice(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name: the closest known one, or else all of them."""
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    return f" Did you mean {close[0]}?" if close else f" The choices are {', '.join(names)}."


def _names(path: list[str]) -> Iterable[str]:
    section: Any = Settings
    for part in path:
        is_section = isinstance(section, type) and issubclass(section, BaseModel)
        section = section.model_fields[part].annotation if is_section else get_args(section)[1]
    return list(section.model_fields)


def _read(path: Path) -> Layer:
    try:
        return parse(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: {error}") from None


def _override(text: str) -> Layer:
    key, equals, raw = text.partition("=")
    if not equals:
        raise InputError(f"--set {concealed(text)}: write it as key=value.")
    try:
        value = tomllib.loads(f"value = {raw}")["value"]
    except tomllib.TOMLDecodeError:
        value = raw.strip()  # A string whose quotes the shell has removed.
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return dict(value)


def _merge(base: Layer, over: Layer) -> Layer:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged

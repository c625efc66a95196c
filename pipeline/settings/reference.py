"""Prints docs/settings.md from the settings' own definitions: `python -m jobrec.pipeline.settings.reference`."""

import json
from typing import get_args

from pydantic import BaseModel

from jobrec.pipeline.settings.schema import Settings

INTRODUCTION = """# Settings

Later layers win: the `default` preset, the XING preset if the headers are XING's, `DATA/jobrec.toml`, `--config` (a
file, or a preset from `configs/`), then each `--set key=value`. Tables merge and lists are replaced. The default preset
sets `use`, the models' own values and the ensembles. This page is printed by
`python -m jobrec.pipeline.settings.reference`."""


def reference() -> str:
    return "\n\n".join([INTRODUCTION, *_sections("Top level", Settings)]) + "\n"


def _sections(title: str, section: type[BaseModel], parent: str = "") -> list[str]:
    rows, below = ["| setting | default | meaning |", "|---|---|---|"], []
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            below += _sections(f"`[{parent}{name}]`", type(field.default), f"{name}.")
        elif field.description is None:
            below += _sections(f"`[{parent}{name}.NAME]`", get_args(field.annotation)[1])
        else:
            default = "" if field.default in (None, {}, [], ()) else f"`{json.dumps(field.default)}`"
            rows.append(f"| `{name}` | {default} | {field.description} |")
    return [f"## {title}", str(section.__doc__), "\n".join(rows), *below]


if __name__ == "__main__":
    print(reference(), end="")

"""Reads the query string of a request for a list."""

import re
from collections.abc import Container, Iterable
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import quoted, suggestion
from jobrec.pipeline.schema.columns import normalise

_WHERE = "where."
_OPERATORS = ("min", "max", "near", "km")


def list_arguments(pairs: Iterable[tuple[str, str]], columns: Container[str] | None) -> dict[str, Any]:
    """The keyword arguments of the live model's call. `columns` is None for a list that takes no filter."""
    arguments: dict[str, Any] = {}
    for name, value in pairs:
        if name.startswith(_WHERE) and columns is not None:
            _add_condition(arguments.setdefault("where", {}), name, value, columns)
        elif name in arguments and name != "where":
            raise InputError(f"The parameter {quoted(name)} is given twice.")
        elif name in ("count", "offset"):
            if not re.fullmatch("[0-9]{1,9}", value):
                raise InputError(f"{name} must be a whole number, not {quoted(value)}.")
            arguments[name] = int(value)
        elif name == "at":
            arguments[name] = value
        else:
            known = ["count", "offset", "at", *([] if columns is None else ["where.COLUMN"])]
            raise InputError(
                f"Unknown parameter {quoted(name)}. This list takes {', '.join(known)}.{suggestion(name, known)}"
            )
    return arguments


def _add_condition(where: dict[str, Any], name: str, value: str, columns: Container[str]) -> None:
    whole = name.removeprefix(_WHERE)
    column, _, operator = whole.rpartition(".")
    # A column may itself be called salary.min. Its own range is then salary.min.min.
    is_value = not column or operator not in _OPERATORS or normalise(whole) in columns
    column = whole if is_value else column
    condition = where.setdefault(column, [] if is_value else {})
    if isinstance(condition, list) != is_value:
        raise InputError(f"Filter {quoted(column)} by values or by a range or distance, not by both.")
    if is_value:
        condition.append(value)
    elif operator in condition:
        raise InputError(f"The parameter {quoted(name)} is given twice.")
    elif operator == "near" and value.count(",") != 1:
        raise InputError(f"{quoted(name)} must be a latitude and a longitude, such as 39.74,-104.99.")
    else:
        condition[operator] = tuple(value.split(",")) if operator == "near" else value

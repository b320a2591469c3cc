"""A policy as text: `name(argument, setting=value, ...)`."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from reranker.errors import InputError, suggestion

_CALL = re.compile(r"\s*([\w.+-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_SETTING = re.compile(r'\s*(?:(\w+)\s*=\s*)?("(?:[^"\\]|\\.)*"\s*|[^,"=]+)(?:,|$)')


def read(text: str, keys: Collection[str]) -> tuple[str, dict[str, Any]]:
    """The name and the settings. One without a key is the `argument`."""
    call = _CALL.fullmatch(text)
    inside = (call[2] or "").strip() if call else ""
    found = list(_SETTING.finditer(inside))
    if not call or "".join(setting[0] for setting in found) != inside:
        raise InputError(f"Cannot read the policy {text!r}. Write it like epsilon(0.25, b=0.4).")
    settings: dict[str, Any] = {}
    for setting in found:
        key = setting[1] or "argument"
        if setting[1] and key not in keys:
            raise InputError(f"A policy has no setting {key!r}.{suggestion(key, keys)}")
        if key in settings:
            raise InputError(f"The policy {text!r} has more than one {key}.")
        settings[key] = _unquoted(setting[2].strip())
    return call[1], settings


def write(name: str, argument: float | str | None, settings: Mapping[str, Any]) -> str:
    parts = [] if argument is None else [str(argument)]
    parts += [f"{key}={_written(value)}" for key, value in settings.items()]
    return f"{name}({', '.join(parts)})" if parts else name


def _unquoted(value: str) -> str:
    try:
        return str(json.loads(value)) if value.startswith('"') else value.strip("'")
    except ValueError as error:
        raise InputError(f"Cannot read the quoted text {value}: {error}") from error


def _written(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(" ".join(value) if isinstance(value, tuple) else value, ensure_ascii=False)

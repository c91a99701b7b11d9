"""The JSON Schema of recipes, for editors."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from cudaview.recipes import verbs
from cudaview.recipes.verbs import VERBS, Keys

_STEPS = {"type": "array", "items": {"$ref": "#/$defs/step"}}


def _of(kind: type[Keys]) -> dict[str, Any]:
    _, components = msgspec.json.schema_components([kind], schema_hook=lambda value: dict(vars(value)["SCHEMA"]))
    schema: dict[str, Any] = components[kind.__name__]
    for name, field in schema["properties"].items():
        nullable = field.get("anyOf", [{}])[-1] == {"type": "null"}
        schema["properties"][name] = (
            _STEPS if name in ("steps", "on_exception") else field["anyOf"][0] if nullable else field
        )
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def render() -> str:
    forms, bare = {}, []
    for verb, (kind, description) in VERBS.items():
        keys = _of(kind)
        short = [keys["properties"][kind.SHORT]] if kind.SHORT else []
        optional = not keys["required"] and verb not in ("focus", "expect")
        forms[verb] = {"description": description, "anyOf": [keys, *short, *[{"type": "null"}] * optional]}
        bare += [verb] * optional
    mapping = {
        "type": "object",
        "properties": forms | _of(verbs.Beside)["properties"],
        "additionalProperties": False,
        "oneOf": [{"required": [verb]} for verb in VERBS],
    }
    top = _of(verbs.Top)
    top["properties"] |= {"target": _of(verbs.Target), "version": {"const": 1}}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A cudaview recipe"}
    return json.dumps(head | top | {"$defs": {"step": {"anyOf": [{"enum": bare}, mapping]}}}, indent=1)

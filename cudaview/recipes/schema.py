"""The JSON Schema of recipes, for editors."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from cudaview.recipes import verbs
from cudaview.recipes.verbs import VERBS, Keys

_STEPS = {"type": "array", "items": {"$ref": "#/$defs/step"}}
_NULL = {"type": "null"}
_NEED_SOME_KEY = ("focus", "expect")  # though no one key is required

Schema = dict[str, Any]


def render() -> str:
    recipe = of_keys(verbs.Top)
    recipe["properties"] |= {"target": of_keys(verbs.Target), "version": {"const": 1}}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A cudaview recipe"}
    return json.dumps(head | recipe | {"$defs": {"step": _of_step()}}, indent=1)


def _of_step() -> Schema:
    """Describes a step: either a verb alone, or a mapping with exactly one verb in it."""
    of_verbs, may_stand_alone = {}, []
    for name, verb in VERBS.items():
        keys = of_keys(verb.kind)
        forms = [keys]
        if verb.kind.SHORT:
            forms.append(keys["properties"][verb.kind.SHORT])
        if not keys["required"] and name not in _NEED_SOME_KEY:
            forms.append(_NULL)
            may_stand_alone.append(name)
        of_verbs[name] = {"description": verb.description, "anyOf": forms}
    mapping = {
        "type": "object",
        "properties": of_verbs | of_keys(verbs.Beside)["properties"],
        "additionalProperties": False,
        "oneOf": [{"required": [name]} for name in VERBS],
    }
    return {"anyOf": [{"enum": may_stand_alone}, mapping]}


def of_keys(kind: type[Keys]) -> Schema:
    _, components = msgspec.json.schema_components([kind], schema_hook=lambda value: dict(vars(value)["SCHEMA"]))
    schema = components[kind.__name__]
    properties = schema["properties"]
    for name, field in properties.items():
        if name in ("steps", "on_exception"):
            properties[name] = _STEPS
        elif _NULL in field.get("anyOf", []):  # an optional key may be left out, but not left empty
            properties[name] = field["anyOf"][0]
    return {key: value for key, value in schema.items() if key not in ("title", "description")}

"""The kinds of value in a recipe. Each is made from the text that its author typed, not from YAML's guess at it.

Each has `of`, which makes one or raises ValueError with the end of a sentence, and `SCHEMA`, its JSON Schema.
"""

from __future__ import annotations

import re
from typing import Any, ClassVar

from cudaview.model.gpu import Dim3

YES, NO = ("true", "yes", "on"), ("false", "no", "off")
_SECONDS_IN = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}
_SCALAR = {"type": ["string", "number", "boolean"]}


def _scalar(value: object) -> str:
    if isinstance(value, str):
        return value
    raise ValueError(
        "needs a value" if value is None else "takes one value. Put quotes round text with `: `, `{` or `[`"
    )


def _matching(pattern: str, value: object, wanted: str) -> re.Match[str]:
    text = _scalar(value)
    match = re.fullmatch(pattern, text)
    if not match:
        raise ValueError(f"takes {wanted}, not `{text}`")
    return match


def integer(text: str) -> int:
    """Reads a number in decimal, whatever zeros lead it, or with 0x or 0b."""
    return int(text, 0 if re.match(r"[-+]?0[a-zA-Z]", text) else 10)


class Text(str):
    SCHEMA: ClassVar[dict[str, Any]] = _SCALAR

    @classmethod
    def of(cls, value: object) -> Text:
        text = _scalar(value)
        if "\0" in text:
            raise ValueError("cannot hold a NUL character")
        return cls(text)


class Texts(tuple[str, ...]):
    SCHEMA: ClassVar[dict[str, Any]] = {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}

    @classmethod
    def of(cls, value: object) -> Texts:
        return cls(map(Text.of, value if isinstance(value, list) else [value]))


class Whole(int):
    SCHEMA: ClassVar[dict[str, Any]] = {"type": ["integer", "string"], "minimum": 0}

    @classmethod
    def of(cls, value: object) -> Whole:
        digits = _matching(r"0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|\d{1,20}(_\d{3})*", value, "a whole number")
        return cls(integer(digits[0]))


class Amount(float):
    SCHEMA: ClassVar[dict[str, Any]] = {"type": ["number", "string"], "minimum": 0}

    @classmethod
    def of(cls, value: object) -> Amount:
        return cls(_matching(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value, "a number such as 0.5 or 1e-3")[0])


class Seconds(float):
    SCHEMA: ClassVar[dict[str, Any]] = {"type": ["number", "string"], "examples": [30, "500ms", "2m"]}

    @classmethod
    def of(cls, value: object) -> Seconds:
        pattern = r"(?P<number>(\d+\.?\d*|\.\d+)(e-?\d)?) ?(?P<unit>ms|s|m|min|h|)"
        time = _matching(pattern, value, "a time such as 30, 500ms, 90s or 2m")
        return cls(float(time["number"]) * _SECONDS_IN[time["unit"]])


class Flag(int):
    SCHEMA: ClassVar[dict[str, Any]] = {"type": ["boolean", "string"]}

    @classmethod
    def of(cls, value: object) -> Flag:
        text = _scalar(value).lower()
        if text not in (*YES, *NO, "0", "1"):
            raise ValueError(f"takes true or false, not `{value}`")
        return cls(text in (*YES, "1"))


class Numbers(tuple[int, ...]):
    """A number, or up to three in a list or as `(1,0,0)`."""

    SCHEMA: ClassVar[dict[str, Any]] = {
        "anyOf": [Whole.SCHEMA, {"type": "array", "items": Whole.SCHEMA, "maxItems": 3}]
    }

    @classmethod
    def of(cls, value: object) -> Numbers:
        parts = value if isinstance(value, list) else re.split(r"\s*,\s*", _scalar(value).strip("() "))
        if not 1 <= len(parts) <= 3:
            raise ValueError("takes one to three numbers, as in [1, 0, 0]")
        return cls(int(Whole.of(part)) for part in parts)

    @property
    def dim3(self) -> Dim3:
        return Dim3(*self)


class Sizes(str):
    """A shape or strides, as `ArrayRequest` takes them: 16x20, MxN, or a list of numbers or expressions."""

    SCHEMA: ClassVar[dict[str, Any]] = Texts.SCHEMA

    @classmethod
    def of(cls, value: object) -> Sizes:
        text = ",".join(Texts.of(value)).strip()
        if not text:
            raise ValueError("takes numbers or expressions, as in [16, 20], 16x20 or MxN")
        if re.fullmatch(r"[\d_\s,xX×()]+", text):  # gdb would take 010 for octal
            return cls(",".join(str(integer(part)) for part in re.findall(r"^0[xX]\d+|[\d_]+", text)))
        return cls(text)


class Table(dict[str, str]):
    SCHEMA: ClassVar[dict[str, Any]] = {"type": "object", "additionalProperties": _SCALAR}

    @classmethod
    def of(cls, value: object) -> Table:
        if not isinstance(value, dict):
            raise ValueError("takes `NAME: value` pairs")
        return cls({name: Text.of("" if text is None else text) for name, text in value.items()})

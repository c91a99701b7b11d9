"""Lines of MI to records and back.

pygdbmi's parser loops forever on a cut-off list and on `script={"a"}`, so it is given only text that was checked.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

from pygdbmi.gdbmiparser import parse_response

Payload = dict[str, Any]

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_HEAD = re.compile(r"(\d{0,18})([\^*=])([a-z][\w-]*)(?=,|$)", re.ASCII)
_STREAM = re.compile(rf"[~&@]{_STRING}")
_TOKEN = re.compile(rf"(?P<string>{_STRING})|(?P<name>[\w-]+=)|[][{{}},]", re.DOTALL)
_TABLE = re.compile(r',(\w+Table)=\{nr_rows="\d+",nr_cols="\d+",hdr=\[[^\]]*\],body=\[\w+=\{')
_LONGEST_SHAPE = 1 << 14
_DEEPEST = 60  # pygdbmi recurses


class Record(NamedTuple):
    kind: str  # ^ result, * or = notification, ~ console, & log, @ program; empty for a line that is not MI
    text: str  # a result's or notification's class, else the text
    payload: Payload = {}
    token: int | None = None


class Malformed(ValueError):
    """A line that starts as a result or a notification and is not one."""

    def __init__(self, token: int | None, unfinished: bool = False) -> None:
        self.token = token
        self.unfinished = unfinished  # it ends inside a string, so the next line may complete it


def quote(text: str) -> str:
    """Makes one MI argument of any text."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\{ord(match[0]):03o}", escaped) + '"'


def console(command: str) -> str:
    return f"-interpreter-exec console {quote(command)}"


def last(value: Any) -> Any:
    """Gives the last value of a field that cuda-gdb may repeat, of which pygdbmi then makes a list."""
    return value[-1] if isinstance(value, list) else value


def parse(line: str) -> Record:
    head = _HEAD.match(line)
    token = int(head[1]) if head and head[1] else None
    try:
        if head:
            body = line[head.end() :]
            return Record(head[2], head[3], _flat_table(body) or _by_shape(body) or _parsed(body, token), token)
        if _STREAM.fullmatch(line):
            # pygdbmi takes quadratic time over what follows the last escape.
            end = min(line.rfind("\\") + 4, len(line) - 1)
            return Record(line[0], (parse_response(f'{line[:end]}"')["payload"] or "") + line[end:-1])
    except Malformed:
        raise
    except (ValueError, TypeError) as error:  # an escape that pygdbmi does not know
        if head:
            raise Malformed(token) from error
    return Record("", line + "\n")


def _parsed(body: str, token: int | None) -> Payload:
    return parse_response("^done" + _checked(body, token))["payload"] or {}


def _by_shape(body: str) -> Payload | None:
    # Most replies differ from an earlier one only in their strings, so pygdbmi reads each shape once.
    pieces = body.split('"') if len(body) < _LONGEST_SHAPE and "\\" not in body else ()
    if len(pieces) % 2 and (template := _template(tuple(pieces[::2]))):
        return dict(json.loads(template.format(*pieces[1::2]), strict=False))
    return None


@lru_cache(512)
def _template(between: tuple[str, ...]) -> str:
    # JSON with a field for each string. Empty if that is no reply.
    numbered = "".join(f'{text}"<{n}>"' for n, text in enumerate(between[:-1])) + between[-1]
    try:
        shape = json.dumps(_parsed(numbered, None))
    except Malformed:
        return ""
    return shape.translate({ord("{"): "{{", ord("}"): "}}", ord("<"): "{", ord(">"): "}"})


def _checked(body: str, token: int | None) -> str:
    """The same results in the strict grammar: nameless strings get a name, and `{"a"}` becomes a list."""
    strict: list[str] = []
    nesting: list[tuple[str, str]] = []  # the closing bracket to expect, and the one to write
    previous, at = "value", 0
    while at < len(body):
        match = _TOKEN.match(body, at)
        if not match:
            raise Malformed(token, unfinished=body[at] == '"')
        text, kind, at = match[0], match.lastgroup, match.end()
        in_list = bool(nesting) and nesting[-1][1] == "]"
        if text == ",":
            allowed, previous = previous == "value", "comma"
        elif kind == "name":
            allowed, previous = previous in ("comma", "open"), "name"
        elif text in ("]", "}"):
            allowed = previous in ("value", "open") and bool(nesting) and nesting[-1][0] == text
            text, previous = nesting.pop()[1] if allowed else "", "value"
        else:
            allowed = previous != "value" and len(nesting) < _DEEPEST
            if previous != "name" and not in_list:
                strict.append("text=")
            if kind == "string":
                text, previous = text.replace("\n", "\\n"), "value"
            else:
                is_list = text == "[" or body.startswith('"', at)
                nesting.append(("]" if text == "[" else "}", "]" if is_list else "}"))
                text, previous = "[" if is_list else "{", "open"
        if not allowed:
            raise Malformed(token)
        strict.append(text)
    if nesting or previous != "value":
        raise Malformed(token)
    return "".join(strict)


def _flat_table(body: str) -> Payload | None:
    """The rows of a table of plain strings, 50 times faster than pygdbmi: a full GPU's warps are 1.4 MB."""
    start = _TABLE.match(body)
    if not start or "\\" in body or not body.endswith('"}]}'):
        return None
    pieces = body[start.end() : -3].split('"')
    between, values = pieces[:-1:2], pieces[1::2]
    width = next((n for n, text in enumerate(between) if text.startswith("},")), len(between))
    names = [text.lstrip(",").removesuffix("=") for text in between[:width]]
    row_name = start[0].rpartition("[")[2]
    later_row = [f"}},{row_name}{names[0]}=", *between[1:width]]
    if not all(map(str.isidentifier, names)) or between[width:] != later_row * (len(values) // width - 1):
        return None
    rows = [dict(zip(names, values[n : n + width], strict=True)) for n in range(0, len(values), width)]
    return {start[1]: {"body": rows}}

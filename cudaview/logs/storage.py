"""Undoes what is done to a log as it is stored: by Docker, journald, Kubernetes, pdsh or a terminal.

Each line keeps its number, and its time, host and process become a prefix that lines.py knows.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import msgspec

from cudaview.logs.lines import HOST_MARK
from cudaview.model.times import Stamp

_HEAD = 1 << 14  # bytes that decide a block's form
_IN_JSON = re.compile(rb'\{\s*(?:"(?:log|time|stream)" ?: ?"|[^\n]{0,4000}?"__REALTIME_TIMESTAMP")|\[\s*\{\s*"')
_OF_CLOUD = re.compile(rb'(?m)^ *"textPayload": (".*"),?$|^.+')
_CRI = re.compile(rb"\d{4}-\d\d-\d\dT\S{8,30} std(?:out|err) [FP] ")
_OF_HOST = re.compile(rb"(?m)^([a-z][a-z\d.-]{0,62}|\d{1,3}(?:\.\d{1,3}){3}):(?: |$)")
_NO_HOST = re.compile(rb"(?:epoch|step|iter|rank|layer|cuda|fold|test|batch|case|run|trial|python)[\d.-]*|\D*")
_NARROWEST, _WIDEST = 72, 300  # columns of a terminal


class _Stored(msgspec.Struct):
    log: str | None = None  # Docker's
    time: str = ""
    MESSAGE: str | list[int] | None = None  # journald's. A line with colours is a list of bytes
    microseconds: str = msgspec.field(default="0", name="__REALTIME_TIMESTAMP")
    host: str = msgspec.field(default="localhost", name="_HOSTNAME")
    pid: str = msgspec.field(default="", name="_PID")
    SYSLOG_IDENTIFIER: str = "unknown"


_decode = msgspec.json.Decoder(_Stored).decode


def as_printed(block: bytes) -> bytes:
    """Gives a block of whole lines as its job printed them."""
    if _IN_JSON.match(block):
        block = (
            _OF_CLOUD.sub(_of_cloud, block) if b'"textPayload"' in block else _joined(map(_of_json, block.split(b"\n")))
        )
    elif _CRI.match(block):
        block = _joined(map(_of_cri, block.split(b"\n")))
    return block


def _of_cloud(line: re.Match[bytes]) -> bytes:
    try:
        return msgspec.json.decode(line[1] or b'""', type=str).encode(errors="replace").replace(b"\n", b"\r")
    except (msgspec.DecodeError, UnicodeError):
        return line[0]


def _of_json(line: bytes) -> tuple[bytes, bytes, bool]:
    try:
        stored = _decode(line)
        if stored.log is not None:
            return (
                f"{stored.time} ".lstrip().encode(),
                stored.log.removesuffix("\n").encode(),
                stored.log.endswith("\n"),
            )
        if stored.MESSAGE is None:
            return b"", line, True
        time, pid = Stamp(int(stored.microseconds) / 1e6, has_zone=True), f"[{stored.pid}]" * bool(stored.pid)
        name = "kernel" if stored.SYSLOG_IDENTIFIER == "kernel" else "job"
        text = stored.MESSAGE.encode() if isinstance(stored.MESSAGE, str) else bytes(stored.MESSAGE)
        return f"{time} {stored.host} {name}{pid}: ".encode(), text, True
    except (ValueError, OverflowError, RecursionError):  # it is cut, or is some other JSON
        return b"", line, True


def _of_cri(line: bytes) -> tuple[bytes, bytes, bool]:
    if not (start := _CRI.match(line + b" ")):
        return b"", line, True
    return line[: line.index(b" ") + 1], line[start.end() :], start[0].endswith(b"F ")


def _joined(parts: Iterable[tuple[bytes, bytes, bool]]) -> bytes:
    """Makes lines of parts, each with its prefix, its text and whether it ends its line."""
    lines, open_line = [], list[bytes]()
    for prefix, text, is_last in parts:
        open_line.append((b"" if open_line else prefix) + text.replace(b"\n", b"\r" + prefix))
        if is_last:
            lines += [b"".join(open_line), *[b""] * (len(open_line) - 1)]
            open_line = []
    return b"\n".join([*lines, b"".join(open_line)] if open_line else lines)


def with_hosts_marked(block: bytes) -> bytes:
    """Marks the `HOST: ` of pdsh. A program's name looks the same, so most lines must have one."""
    if not (_OF_HOST.match(block) or _OF_HOST.match(block, block.rfind(b"\n", 0, min(len(block), _HEAD) - 1) + 1)):
        return block
    head = block[:_HEAD]
    names = Counter(name for name in _OF_HOST.findall(head) if not _NO_HOST.fullmatch(name))
    if names.total() <= len(head.strip().split(b"\n")) / 2:
        return block
    mark = HOST_MARK.encode()
    return _OF_HOST.sub(lambda start: start[0] if _NO_HOST.fullmatch(start[1]) else mark + start[1] + mark, block)


def unwrapped(block: bytes) -> bytes:
    """Joins the lines that a terminal has broken at its edge."""
    if _has_a_wider_line(block):
        return block
    lines = block.decode(errors="replace").split("\n")
    width = max(map(len, lines))
    broken = [(line, following) for line, following in pairwise(lines) if len(line) == width]
    if not _NARROWEST <= width <= _WIDEST or len(broken) < 2 or not all(map(_goes_on, broken)):
        return block
    return _joined((b"", line.encode(), len(line) < width) for line in lines)


def _has_a_wider_line(block: bytes) -> bool:
    """Says so too if no line near the start is broken, which is quicker to see."""
    lines = block[:_HEAD].decode(errors="replace").split("\n")
    width = max(map(len, lines))
    return width > _WIDEST or not all(_goes_on(pair) for pair in pairwise(lines) if len(pair[0]) == width)


def _goes_on(lines: tuple[str, str]) -> bool:
    # A table's rows are of one width too, but they start alike.
    first, second = (re.sub(r"[\d\s]", "", line[:24])[:4] for line in lines)
    return first != second and "\r" not in lines[0] and len(set(lines[0])) > 3

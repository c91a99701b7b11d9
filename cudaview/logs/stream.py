"""Turns a log as people have it into pieces, each from one family and one process."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from cudaview.errors import CudaviewError

BLOCK = 1 << 20  # characters at a time
LONGEST_PIECE = 1 << 14
_COLOR = re.compile(r"(?:\x1b|\ufffd|\\u001b|\\x1b|\\033|\^\[|#033)\[[0-9;?]{0,30}[A-Za-z]")
# A record is found by its anchor anywhere in a line, so a progress bar glued to it or a lost newline does no harm.
ANCHOR = re.compile(r"=========(?<!==========)(?= |$)|coredump: (?<!GPU coredump: )|NVRM: Xid ", re.MULTILINE)
_FAMILIES = {"=": "sanitizer", "c": "coredump", "N": "xid"}
_PROCESS = (
    r"\[rank(?P<torch>\d+)\]:|\[\d+,(?P<mpi>\d+)\]<std\w{3}>:|(?P<slurm>\d{1,5}):(?= )|\[(?P<hydra>\d{1,5})\](?= )"
    r"|\[default(?P<elastic>\d+)\]:|(?P<name>[\w.-]{1,60} {1,30}\|(?= )|\([\w .-]{0,60}pid=\d+[^()]{0,40}\))"
)
_NOISE = (
    r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]{0,10}(?:Z|[+-]\d\d:?\d\d)?\]?|\[\d\d:\d\d:\d\d(?:\.\d{1,9})?\]"
    r"|(?:ERROR|INFO|WARNING) \d\d-\d\d [\d:]{8} \[[\w.]{1,60}:\d+\]|[>|│-](?= )|>"
    r"|\[ {0,9}\d{1,9}\.\d{1,9}\]"
)
_PREFIX = re.compile(rf"(?:[ \t]{{0,40}}(?:{_PROCESS}|{_NOISE})){{0,8}}")
_LINE_NUMBER = re.compile(r"(?m)^\d{1,9}[:-](?!\d\d[:-])")
_TAIL = re.compile(rf"(?:[ \t]{{1,9}}(?:{_PROCESS}|{_NOISE})){{1,8}}[ \t]{{0,9}}$")
_WHO = re.compile(rf"(?:^|(?<=[\s>:\]]))(?<![\d:]:)(?:{_PROCESS})")


class Origin(NamedTuple):
    key: str = ""  # tells the processes of one log apart
    rank: int | None = None


class Piece(NamedTuple):
    family: str  # `text` if it has no anchor
    text: str  # what follows the anchor
    origin: Origin
    before: str  # what stood in front of it


@lru_cache(4096)
def origin_of(prefix: str) -> Origin:
    marks = list(_WHO.finditer(prefix + " "))
    ranks = [mark[mark.lastgroup] for mark in marks if mark.lastgroup and mark.lastgroup != "name"]
    ranks += re.findall(r"(?:_TP|rank)(\d{1,5})\b", prefix) * bool(marks and not ranks)
    return Origin("".join(mark[0] for mark in marks), int(ranks[-1]) if ranks else None)


def split_tail(text: str) -> tuple[str, str]:
    """Where newlines were lost, some text ends with the prefix of the next line."""
    start = max(0, len(text) - 160)
    tail = _TAIL.search(text, start)
    return (text[: tail.start()], tail[0]) if tail else (text, "")


def _without_line_numbers(block: str) -> str:
    """Those of `grep -n`. Slurm's ranks look the same, but a space always follows them."""
    numbers = [_LINE_NUMBER.match(line) for line in block.split("\n", 50)[:50] if line.strip("-")]
    unspaced = all(numbers) and any(found.string[found.end() :][:1].strip() for found in numbers if found)
    return _LINE_NUMBER.sub("", block) if unspaced else block


def pieces(block: str) -> Iterator[Piece]:
    for line in _without_line_numbers(block).split("\n"):
        anchor = ANCHOR.search(line)
        lead = line[: anchor.start()] if anchor else line
        prefix = lead and _PREFIX.match(lead)[0]  # type: ignore[index]
        if lead[len(prefix) :].strip():
            text, tail = split_tail(lead[len(prefix) :]) if anchor else (lead[len(prefix) :], "")
            yield Piece("text", text, origin_of(prefix), prefix)
            prefix = tail if origin_of(tail).key else prefix
        while anchor:
            following = ANCHOR.search(line, anchor.end())
            text, tail = split_tail(line[anchor.end() : following.start()]) if following else (line[anchor.end() :], "")
            yield Piece(_FAMILIES[anchor[0][0]], text, origin_of(prefix), lead[-80:])
            anchor, prefix, lead = following, tail, text + tail


def blocks(path: str, progress: Callable[[int], None] = lambda done: None) -> Iterator[str]:
    """Whole lines, without colours. A line that is too long is cut between two records."""
    try:
        with contextlib.ExitStack() as stack:
            raw = stack.enter_context(open(0 if path == "-" else path, "rb", closefd=path != "-"))
            packed = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            if packed.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise CudaviewError(f"{path} is UTF-16. Convert it: iconv -f UTF-16 -t UTF-8 FILE | cudaview explain -")
            text, rest = io.TextIOWrapper(packed, "utf-8-sig", "replace"), ""
            with contextlib.suppress(EOFError):  # gzip that was cut short
                while more := text.read(BLOCK >> 4):
                    if len(rest := rest + more) >= BLOCK:
                        cut = rest.rfind("\n") + 1 or _between_records(rest)
                        yield _plain(rest[:cut])
                        rest = rest[cut:]
                        progress(raw.tell() if raw.seekable() else 0)
            yield _plain(rest)
    except (OSError, zlib.error) as error:
        raise CudaviewError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _plain(text: str) -> str:
    return _COLOR.sub("", text).replace("\u00a0", " ")  # web pages keep their spacing with these


def _between_records(text: str) -> int:
    starts = re.compile(rf"{ANCHOR.pattern}|\d\d:\d\d:\d\d[:.]\d{{3}}\||(?<=` failed\.)")
    last = max((start.start() for start in starts.finditer(text, len(text) - LONGEST_PIECE)), default=len(text))
    return last if text[last : last + 1].isdigit() else len(split_tail(text[:last])[0])  # NVLOG has no prefix


def number(text: str) -> int:
    """With any locale's thousands separators."""
    return int(re.sub(r"\D", "", text)[:30] or 0)


NUMBER = r"\d(?:[,.'\u00a0\u202f ]?\d){0,24}"

"""Takes launchers' prefixes off a line, and cuts it into pieces that are each from one tool and one process."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cudaview.logs.times import MONTHS, time_in
from cudaview.model.gpu import Dim3
from cudaview.model.logs import Origin
from cudaview.model.times import Stamp

LONGEST_PIECE = 1 << 14
NUMBER = r"\d(?:[,.'\u00a0\u202f ]?\d){0,24}"
TRIPLE = r"\d{1,10}, ?\d{1,10}, ?\d{1,10}"
HOST_MARK = "\x02"  # stands round the name of a host that storage.py has found in front of a line
HEX = r"0x[0-9a-fA-F]{1,16}"

# A record is found by its anchor anywhere in a line, so a progress bar glued to it or a lost newline does no harm.
ANCHOR = re.compile(r"=========(?<!==========)(?= |$)|coredump: (?<!GPU coredump: )|NVRM: Xid ", re.MULTILINE)
_SPELLED_COLOR = re.compile(r"(?:\ufffd|\\u001b|\\x1b|\\033|\^\[|#033)\[[0-9;?]{0,30}[A-Za-z]")
_PROCESS = (
    r"\[rank(?P<torch>\d{1,9})\]:|\[(?:\d{1,9},)?(?P<mpi>\d{1,9})\]<std\w{3}>:|(?P<slurm>\d{1,5}):(?= )"
    r"|\[(?P<hydra>\d{1,5})\](?= )|\[default(?P<elastic>\d{1,9})\]:"
    r"|(?P<name>[\w.-]{1,60} {1,30}\|(?= )|\([\w .=\[\]-]{0,60}pid=\d{1,9}[^()]{0,40}\))"
    r"|\[\d{4}-\d\d-\d\d [\d:.]{8,12} (?P<sglang>(?:[A-Z_]{2,8}\d{1,5} ?){1,6})\]"
)
_DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]{0,10}(?:Z|[+-]\d\d:?\d\d)?"
_MACHINE = (
    rf"(?:(?:{MONTHS}) [ \d]\d \d\d:\d\d:\d\d[\d.]{{0,7}}|{_DATE}) (?P<syslog>[\w.-]{{1,64}}) "
    rf"(?:kernel|job|[\w.@/-]{{1,64}}\[(?P<pid>\d{{1,9}})\]): ?"
    rf"|{HOST_MARK}(?P<marked>[^{HOST_MARK}]{{1,64}}){HOST_MARK}"
    r"|\[pod/(?P<pod>[\w.-]{1,200})/[\w.-]{1,64}\] ?"
)
_NOISE = (
    rf"\[?{_DATE}\]?(?::(?= [IWEF] ))?(?: std(?:out|err) [FP](?= ))?|#\d{{1,4}} \d{{1,6}}\.\d{{1,3}}(?= )"
    r"|\[\d\d:\d\d:\d\d(?:\.\d{1,9})?\]"
    r"|(?:ERROR|INFO|WARNING) \d\d-\d\d [\d:.]{8,12} \[?[\w./]{1,80}:\d{1,9}\]|[>|│-](?= )|>"
    r"|\[ {0,9}\d{1,9}\.\d{1,9}\]"
)
_OF_CI = rf"[^\t]{{1,80}}\t[^\t]{{1,80}}\t(?={_DATE})"  # the job and the step, from `gh run view --log`
_PREFIX = re.compile(rf"(?:{_OF_CI})?(?:[ \t]{{0,40}}(?:{_MACHINE}|{_PROCESS}|{_NOISE})){{0,8}}")
_TAIL = re.compile(rf"(?:[ \t]{{1,9}}(?:{_PROCESS}|{_NOISE})){{1,8}}[ \t]{{0,9}}$")
_WHO = re.compile(rf"(?:^|(?<=[\s>:\]{HOST_MARK}]))(?<![\d:]:)(?:{_PROCESS})")
_WHERE = re.compile(_MACHINE)
_PID_AND_HOST = re.compile(r"pid=(\d{1,9})(?:, ip=([\d.]{7,15}))?")
_MAY_NAME_A_PROCESS = re.compile(rf"[\[(|{HOST_MARK}]|:(?!\d)")
_RANK_IN_NAME = re.compile(r"(?:(?<![A-Z])TP|rank=?)(\d{1,5})(?!\d)")
_OTHER_DIMENSION = re.compile(r"(?<![A-Z])[PD]P[1-9]")  # then the number within a TP group is not the rank
_LONGEST_PREFIX = 160


class Piece(NamedTuple):
    anchor: str  # empty for plain text
    text: str  # what follows the anchor
    origin: Origin
    before: str  # what stood in front of it
    at: int  # its offset in the log

    @property
    def time(self) -> Stamp | None:
        return time_in(self.before + self.text[:_LONGEST_PREFIX])


class Split(NamedTuple):
    text: str
    next_prefix: str


@lru_cache(4096)
def origin_of(prefix: str) -> Origin:
    if not _MAY_NAME_A_PROCESS.search(prefix):  # most are only a time, which differs on every line
        return Origin()
    host, pid = "", 0
    if where := _WHERE.search(prefix):
        host, pid = where["syslog"] or where["marked"] or where["pod"], int(where["pid"] or 0)
        prefix = prefix[: where.start()] + prefix[where.end() :]
    if named := _PID_AND_HOST.search(prefix):
        host, pid = host or named[2] or "", int(named[1])
    marks = list(_WHO.finditer(prefix + " "))
    if of_torch := [mark for mark in marks if mark["torch"]]:  # what stands in front of it is no more exact
        return Origin(of_torch[-1][0], int(of_torch[-1]["torch"]), host=host)
    process = "".join(mark["sglang"] or mark[0] for mark in marks)
    ranks = [mark[mark.lastgroup] for mark in marks if mark.lastgroup and mark.lastgroup not in ("name", "sglang")]
    if not ranks and not _OTHER_DIMENSION.search(process):
        ranks = _RANK_IN_NAME.findall(process)
    return Origin(process, int(ranks[-1]) if ranks else None, host=host, pid=pid)


def prefix_of(text: str) -> str:
    match = _PREFIX.match(text)
    return match[0] if match else ""


def split_tail(text: str) -> Split:
    """Where newlines were lost, some text ends with the prefix of the next line. This splits that off."""
    tail = _TAIL.search(text, max(0, len(text) - _LONGEST_PREFIX))
    return Split(text[: tail.start()], tail[0]) if tail else Split(text, "")


def pieces(line: str, at: int) -> Iterator[Piece]:
    if "[" in line:
        line = _SPELLED_COLOR.sub("", line)
    anchor = ANCHOR.search(line)
    lead = line[: anchor.start()] if anchor else line
    prefix = prefix_of(lead) if lead else ""
    if (text := lead[len(prefix) :]).strip():
        text, next_prefix = split_tail(text) if anchor else Split(text, "")
        yield Piece("", text, origin_of(prefix), prefix, at)
        if origin_of(next_prefix).process:
            prefix = next_prefix
    while anchor:
        following = ANCHOR.search(line, anchor.end())
        text = line[anchor.end() : following.start() if following else None]
        text, next_prefix = split_tail(text) if following else Split(text, "")
        yield Piece(anchor[0], text, origin_of(prefix), lead[-80:], at + anchor.start())
        anchor, prefix, lead = following, next_prefix, text + next_prefix


def without_numbers(text: str) -> str:
    """Gives what the lines of one print statement have in common."""
    return re.sub(r"0x[0-9a-f]+|\d+", "N", text)


def number(text: str) -> int:
    """Reads a number with any locale's thousands separators."""
    return int(re.sub(r"\D", "", text)[:30] or 0)


@lru_cache(4096)
def dim3(text: str) -> Dim3:
    return Dim3(*map(int, text.split(",")))

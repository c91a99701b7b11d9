"""The grammar of compute-sanitizer and cuda-memcheck. A name can hold anything, so a place is read from its ends."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

from cudaview.logs.lines import HEX, NUMBER, TRIPLE, dim3, number
from cudaview.model.gpu import Dim3
from cudaview.model.logs import Record, Unread
from cudaview.model.logs.tools import (
    ApiFailure,
    Defect,
    NearestAllocation,
    RaceSide,
    SanitizerReport,
    SanitizerStarted,
    SanitizerStatus,
    SanitizerTotal,
)
from cudaview.model.program import Place

_LEVEL = r"(?P<level>WARN(?:ING)?|Warning|ERROR|Error|INFO|Info): ?(?:\([^()]{0,60}\) ?)?"
_SPACE = r"(?:__(?P<space>\w{1,20})__ )?"
_DEFECTS = [
    (
        Defect.ACCESS,
        rf"(?:(?P<potential>Potential i)|I)nvalid {_SPACE}(?P<verb>[a-z][a-z -]{{2,24}}?) of size (?P<size>{NUMBER})",
    ),
    (Defect.UNINITIALIZED_READ, rf"Uninitialized {_SPACE}memory read of size (?P<size>{NUMBER})"),
    (
        Defect.UNINITIALIZED_COPY,
        rf"Host API (?:uninitialized )?memory access error at host access "
        rf"to (?P<copy>{HEX}) of size (?P<size>{NUMBER})",
    ),
    (Defect.LEAK, rf"Leaked (?P<size>{NUMBER}) bytes? (?:from CUDA \w{{1,9}} )?at (?P<address>{HEX})"),
    (Defect.LEAK, r"Leaked an (?P<headline>\w{1,60}) with handle"),
    (Defect.UNUSED, rf"Unused {_SPACE}memory in allocation\b(?: (?P<address>{HEX}))?"),
    (Defect.RACE, rf"{_LEVEL}Race reported between (?P<side>(?:Read|Write) access at .*)"),
    (
        Defect.RACE,
        rf"{_LEVEL}(?:Potential )?(?:RAW|WAR|WAW) hazard detected (?:\([^()]{{0,40}}\) )?at __\w+__ (?P<address>{HEX}) "
        rf"in block \((?P<block>{TRIPLE})\)",
    ),
    (Defect.STREAM_RACE, r"(?P<headline>Use-(?:after-free|before-alloc)) on allocation of size"),
    (
        Defect.BARRIER,
        r"Barrier error detected\. (?P<headline>Divergent thread\(s\) in \w+|Invalid arguments|[^.]{0,100})",
    ),
    (
        Defect.DEADLOCK,
        rf"Deadlock detected(?: in (?P<headline>.{{1,60}}?) called by threads starting at \((?P<thread>{TRIPLE})\) "
        rf"in block \((?P<block>{TRIPLE})\).{{0,200}}? at (?P<place>.*))?",
    ),
    (
        Defect.TENSOR_MEMORY,
        r"(?P<headline>(?:Tensor Memory |Invalid column allocation|Illegal for a CTA to perform tcgen05)"
        r"[^=]{1,200}?(?:allocated are: [\d, -]{0,80}\d|(?=\.? *$)))",
    ),
    (Defect.UVM, r"(?P<headline>Fatal UVM [CG]PU fault[a-z ]{0,100})"),
    (
        Defect.HARDWARE,
        r"(?P<headline>Illegal [iI]nstruction|(?:Misaligned|Out-of-range) Shared or Local Address|Invalid PC"
        r"|(?:Warp|Lane|Device) [a-zA-Z -]{3,40}|(?:Hardware |User )?[sS]tack [oO]verflow|Trace/breakpoint trap"
        r"|Invalid parameter passed to TMA tensor operation|Invalid [\w -]{4,24} operation(?: \(permission denied\))?"
        r"|Malloc/Free (?:error|warning) encountered ?: [\w ]{0,40})",
    ),
]
_API = re.compile(
    r"Program hit (?:(?:(?P<name>\w{1,80})|(?P<said>[^()]{1,200})) \()?error (?P<number>\d{1,6})\)?"
    r'(?: due to "(?P<text>[^"]{0,300})")? on CUDA API call to (?P<call>\w{1,200})'
)
_TOTAL = re.compile(
    rf"(?P<tool>ERROR|LEAK|RACECHECK) SUMMARY: (?P<count>{NUMBER})(?P<unprinted> errors? (?:was|were) not printed)?"
)
_STATUS = re.compile(
    r"(?P<target>Error: process didn't|Target application returned|The application may have hit)"
    r"|Error: |Warning: |Internal Sanitizer |Target application"
)
_ASIDE = re.compile(
    r"COMPUTE-SANITIZER|CUDA-MEMCHECK|Tracking kernels launched|Default timeout can be|No CUDA-MEMCHECK results"
    r"|This tool is deprecated|(?:Barrier|Syncwarp|Cuda::barrier \w+) called by threads|Launch #|Generating coredump"
)
_HEADLINES = [*(re.compile(pattern) for _, pattern in _DEFECTS), _API, _TOTAL, _STATUS, _ASIDE]
_DEFECT_OF = {re.compile(pattern): defect for defect, pattern in _DEFECTS}

# Pastes lose their indentation, so a detail is known by its words too.
DETAIL = re.compile(
    r"(?:at|by thread|and|in|Address|Access (?:at|to)|Saved host|Host Frame|Device Frame|Read Thread|Write Thread"
    r"|Current Value|Not written|These unused|Uninitialized access|during|Sync mask)\b|[\d.]{1,7}% of"
)
_THREAD = re.compile(rf"by thread \(({TRIPLE})\) in block \(({TRIPLE})\)")
_ADDRESS = re.compile(
    rf"(?:Address|(?:Access|Uninitialized access) (?:at|to)|during \w+ access to address) ({HEX})"
    r"(?: is (out of bounds|misaligned|not \w+(?:/writable)?|located in a block that might [a-z ]{1,20}(?:yet|exited)"
    r"|potentially accessed (?:after it is free'd|before it is allocated)))?"
)
_NEAREST = re.compile(
    rf"and is (?:(?P<distance>{NUMBER}) bytes? )?(?P<side>before|after|inside) the nearest allocation "
    rf"at (?P<start>{HEX}) of size (?P<size>{NUMBER})"
)
_SIDE = re.compile(rf"(?:and )?(Read|Write) (?:access|Thread \(({TRIPLE})\)(?: \(block rank \d+\))?) at (.*)")
_FILE_LINE = re.compile(r"((?:[A-Za-z]:)?[^:()<>,]{1,500}):(\d{1,9})")
_MOST_FRAMES, _MOST_SIDES = 32, 8


def headline(text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(text) for pattern in _HEADLINES)), None)


@lru_cache(1024)
def place(text: str) -> Place:
    """Reads `0xOFFSET in [FILE:LINE:]FUNCTION`, or since 2023.3 `FUNCTION+0xOFFSET[ in FILE:LINE]`."""
    if old := re.match(rf"{HEX} in ", text):
        where = _FILE_LINE.match(text, old.end())
        if where and text[where.end() : where.end() + 1] == ":":
            return Place(function=_function(text[where.end() + 1 :]), file=where[1], line=int(where[2]))
        return Place(function=_function(text[old.end() :]))
    if not (offset := re.search(rf"(?:[+:]{HEX}| \[{HEX}\])(?: in )?", text)):
        return Place(function="" if text.startswith("0x") else _function(text))
    function = text[: offset.start()].strip()
    if offset[0].endswith(" in ") and (where := _FILE_LINE.match(text, offset.end())):
        return Place(function=function, file=where[1], line=int(where[2]))
    return Place(function=function)


def _function(text: str) -> str:
    """Takes off a count of hazards, or whatever the program printed next."""
    text = re.split(r" \[\d[\d,.]{0,20} hazard", text, maxsplit=1)[0]
    return (text[: text.rindex(")") + 1] if ")" in text else text.split(" ")[0]).strip()


@lru_cache(1024)
def _host_frame(text: str) -> Place:
    """Reads `FUNCTION[ in FILE:LINE][ [0xADDRESS]][ in MODULE]`, or cuda-memcheck's `MODULE (FUNCTION + 0xN) [..]`."""
    if old := re.match(rf"(/\S{{1,500}}) (?:\((.{{1,2000}}) \+ {HEX}\) )?\[{HEX}\]", text):
        return Place(function=old[2] or "", library=old[1])
    function, *after = re.split(rf" ?\[{HEX}\]", text, maxsplit=1)
    library = "".join(after).strip().removeprefix("in ").partition(" ")[0]
    if where := re.search(r" in ([^ :]{1,500}):(\d{1,9})\b", function):
        return Place(function=function[: where.start()], file=where[1], line=int(where[2]), library=library)
    return Place(function=function, library=library)


@dataclass
class OpenRecord:
    """A record whose lines are still coming."""

    first_line: str
    at: int
    headline: re.Match[str] | None = None
    lacks_start: bool = False
    stack: list[Place] = field(default_factory=list)
    host: list[Place] = field(default_factory=list)
    sides: list[RaceSide] = field(default_factory=list)
    thread: Dim3 | None = None
    block: Dim3 | None = None
    address: int | None = None
    reason: str = ""
    nearest: NearestAllocation | None = None
    details: int = 0

    def take(self, text: str) -> None:
        if text.startswith(("Host Frame", "Saved host", "in ")):
            if text.startswith("Host") and len(self.host) < _MOST_FRAMES:
                self.host.append(_host_frame(text.partition(":")[2].strip()))
            return
        self.details += 1
        if text.startswith("at "):
            self.stack = self.stack or [place(text[3:])]
        elif match := _THREAD.match(text):
            self.thread, self.block = dim3(match[1]), dim3(match[2])
        elif match := _ADDRESS.match(text):
            self.address, self.reason = int(match[1], 16), match[2] or ""
        elif match := _NEAREST.match(text):
            distance = number(match["distance"] or "")
            self.nearest = NearestAllocation(int(match["start"], 16), number(match["size"]), match["side"], distance)
        elif (match := _SIDE.match(text)) and len(self.sides) < _MOST_SIDES:
            self.sides.append(RaceSide(match[1].lower(), place(match[3])))
            if match[2] and not self.thread:
                self.thread = dim3(match[2])
        elif text.startswith("Device Frame:") and len(self.stack) < _MOST_FRAMES:
            self._take_caller(text.partition(":")[2].strip())

    def _take_caller(self, frame: str) -> None:
        is_old = "+0x" not in frame and " [0x" not in frame
        caller = place(f"0x0 in {frame}" if is_old else frame)
        # cuda-memcheck and synccheck list the place itself again, as the first frame.
        repeats = len(self.stack) == 1 and caller.file_line == self.stack[0].file_line
        if caller.line and not repeats:
            self.stack.append(caller)

    def closed(self) -> Record | None:
        if not (match := self.headline):
            if self.lacks_start:
                return Unread("the sanitizer", self.first_line[:200], is_partial=True) if self.details else None
            return Unread("the sanitizer", self.first_line[:200] + "".join(at.phrase for at in self.stack[:1]))
        words = match.groupdict("")
        if match.re is _API:
            text = words["text"] or words["said"]
            return ApiFailure(words["call"], int(words["number"]), words["name"], text, tuple(self.host))
        if match.re is _TOTAL:
            return SanitizerTotal(0 if words["tool"] == "LEAK" else number(words["count"]), bool(words["unprinted"]))
        if match.re is _STATUS:
            return SanitizerStatus(self.first_line[:300], is_about_target=bool(words["target"]))
        if match.re is _ASIDE:
            return SanitizerStarted()
        return self._report(_DEFECT_OF[match.re], words)

    def _report(self, defect: Defect, words: dict[str, str]) -> SanitizerReport:
        sides, stack = self.sides, self.stack
        if first_side := _SIDE.match(words.get("side", "")):
            sides = [RaceSide(first_side[1].lower(), place(first_side[3])), *sides]
        if sides:
            stack = [sides[0].place]
        elif words.get("place"):
            stack = [place(words["place"]), *stack]
        return SanitizerReport(
            defect,
            headline=words.get("headline", "").strip(),
            verb=words.get("verb", ""),
            space=words.get("space", ""),
            size=number(words.get("size", "")),
            is_potential=bool(words.get("potential")),
            is_error=words.get("level", "error").lower() == "error",
            stack=tuple(stack),
            host=tuple(self.host),
            block=dim3(words["block"]) if words.get("block") else self.block,
            thread=dim3(words["thread"]) if words.get("thread") else self.thread,
            address=int(words["address"], 16) if words.get("address") else self.address,
            reason=self.reason,
            nearest=self.nearest,
            sides=tuple(sides),
            copy_start=int(words["copy"], 16) if words.get("copy") else None,
        )

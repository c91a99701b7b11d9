"""The grammar of compute-sanitizer and cuda-memcheck. A name can hold anything, so a place is read from its ends."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

from cudaview.logs.stream import NUMBER
from cudaview.logs.tally import TRIPLE, dim3
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place

HEX = r"0x[0-9a-fA-F]{1,16}"
_LEVEL = r"(?P<level>WARN(?:ING)?|Warning|ERROR|Error|INFO|Info): ?(?:\([^()]{0,60}\) ?)?"
HEADLINES = {
    "access": rf"Invalid (?:__(?P<space>\w+)__ )?(?P<verb>read|write|atomic|\w+) of size (?P<size>{NUMBER})",
    "uninitialized": rf"Uninitialized (?:__(?P<space>\w+)__ )?memory read of size (?P<size>{NUMBER})",
    "api": (
        r'Program hit (?:(?P<name>\w+) \()?error (?P<code>\d{1,6})\)?(?: due to "(?P<text>[^"]{0,300})")? '
        r"on CUDA API call to (?P<call>\w+)"
    ),
    "leak": rf"Leaked (?P<size>{NUMBER}) bytes? at (?P<address>{HEX})",
    "unused": rf"Unused (?:__\w+__ )?memory in allocation (?P<address>{HEX})",
    "race": rf"{_LEVEL}Race reported between (?P<verb>Read|Write) access at (?P<place>.*)",
    "hazard": (
        rf"{_LEVEL}(?:Potential )?(?P<hazard>RAW|WAR|WAW) hazard detected at __\w+__ (?P<address>{HEX}) "
        rf"in block \((?P<block>{TRIPLE})\)"
    ),
    "barrier": r"Barrier error detected\. (?P<reason>Divergent thread\(s\) in \w+|Invalid arguments|[^.]{0,100})",
    "host copy": rf"Host API memory access error at host access to (?P<address>{HEX}) of size (?P<size>{NUMBER})",
    "uvm": r"(?P<reason>Fatal UVM [CG]PU fault[a-z ]{0,100})",
    "hardware": r"(?P<reason>Illegal [iI]nstruction|Misaligned Shared or Local Address|Out-of-range "
    r"Shared or Local Address|Invalid PC"
    r"|Warp [a-zA-Z -]{3,40}|(?:Hardware |User )?[sS]tack [oO]verflow|Malloc/Free (?:error|warning) "
    r"encountered ?: [\w ]{0,40}|Deadlock detected)",
    "total": (
        rf"(?P<tool>ERROR|LEAK|RACECHECK) SUMMARY: (?P<size>{NUMBER})(?P<unprinted> "
        r"errors? (?:was|were) not printed)?"
    ),
    "status": (
        r"(?P<reason>(?:Error: |Internal Sanitizer Error|Target application|The application may have hit).{0,200})"
    ),
    "aside": (
        r"COMPUTE-SANITIZER|CUDA-MEMCHECK|Tracking kernels launched|Default timeout can be|No "
        r"CUDA-MEMCHECK results|This tool is deprecated"
    ),
}
_HEADLINES = [(kind, re.compile(pattern)) for kind, pattern in HEADLINES.items()]
# Pastes lose their indentation, so a detail is known by its words too.
DETAIL = re.compile(
    r"(?:at|by thread|and|in|Address|Access (?:at|to)|Saved host|Host Frame|Device Frame|Read "
    r"Thread|Write Thread|Current Value"
    r"|Not written|Uninitialized access|during)\b|[\d.]{1,7}% of"
)
_THREAD = re.compile(rf"by thread \(({TRIPLE})\) in block \(({TRIPLE})\)")
_ADDRESS = re.compile(
    rf"(?:Address|Access at|Access to|Uninitialized access at|during \w+ access to address) ({HEX})(?: "
    r"is ((?:out of bounds|misaligned|not \w+(?:/writable)?)))?"
)
_NEAREST = re.compile(
    rf"and is (?:({NUMBER}) bytes? (before|after)|inside) the nearest allocation at ({HEX}) of size ({NUMBER})"
)
_SIDE = re.compile(rf"(?:and )?(Read|Write) (?:access|Thread \(({TRIPLE})\)) at (.*)")
_FILE_LINE = re.compile(r"((?:[A-Za-z]:)?[^:()<>,]{1,500}):(\d{1,9})")


def headline(text: str) -> tuple[str, re.Match[str]] | None:
    return next(((kind, match) for kind, pattern in _HEADLINES if (match := pattern.match(text))), None)


@lru_cache(1024)
def place(text: str) -> Place:
    """Either `0xOFFSET in [FILE:LINE:]FUNCTION`, or since 2023.3 `FUNCTION+0xOFFSET[ in FILE:LINE]`."""
    if old := re.match(rf"{HEX} in ", text):
        where = _FILE_LINE.match(text, old.end())
        if where and text[where.end() : where.end() + 1] == ":":
            return Place(None, _function(text[where.end() + 1 :]), where[1], int(where[2]))
        return Place(function=_function(text[old.end() :]))
    if not (offset := re.search(rf"(?:[+:]{HEX}| \[{HEX}\])(?: in )?", text)):
        return Place(function=_function(text))
    where = _FILE_LINE.match(text, offset.end()) if offset[0].endswith(" in ") else None
    return Place(None, text[: offset.start()].strip(), *((where[1], int(where[2])) if where else ()))


def _function(text: str) -> str:
    """Without a count of hazards, or whatever the program printed next."""
    text = re.split(r" \[\d[\d,.]{0,20} hazard", text, maxsplit=1)[0]
    return (text[: text.rindex(")") + 1] if ")" in text else text.split(" ")[0]).strip()


@dataclass
class Record:
    kind: str  # empty if its headline is missing or not known
    words: dict[str, str | None]
    text: str
    place: Place | None = None
    callers: list[Place] = field(default_factory=list)
    host: Place | None = None  # the first host frame with a line
    thread: Dim3 | None = None
    block: Dim3 | None = None
    address: int | None = None
    reason: str = ""
    nearest: tuple[str | None, ...] = ()
    sides: list[tuple[str, Place]] = field(default_factory=list)
    details: int = 0

    def take(self, text: str) -> None:
        if text.startswith(("Host Frame", "Saved host", "in ")):
            if not self.host and text[0] == "H" and (where := re.search(r" in ([^ :]{1,500}):(\d{1,9})\b", text)):
                self.host = Place(file=where[1], line=int(where[2]))
            return
        self.details += 1
        if text.startswith("at "):
            self.place = self.place or place(text[3:])
        elif match := _THREAD.match(text):
            self.thread, self.block = dim3(match[1]), dim3(match[2])
        elif match := _ADDRESS.match(text):
            self.address, self.reason = int(match[1], 16), match[2] or ""
        elif match := _NEAREST.match(text):
            self.nearest = match.groups()
        elif (match := _SIDE.match(text)) and len(self.sides) < 8:
            self.sides.append((match[1].lower(), place(match[3])))
            self.thread = self.thread or (dim3(match[2]) if match[2] else None)
        elif text.startswith("Device Frame:") and len(self.callers) < 32:
            frame = text.partition(":")[2].strip()
            old = None if "+0x" in frame or " [0x" in frame else place(f"0x0 in {frame}")
            self.callers.append(old or place(frame))

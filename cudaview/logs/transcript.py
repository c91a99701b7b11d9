"""cuda-gdb's console. Its frames run over several lines, and pastes lose newlines, so it is read as one line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from cudaview import catalogue
from cudaview.logs.cues import CUES, TRANSCRIPT
from cudaview.logs.family import Family
from cudaview.logs.lines import HEX, TRIPLE, Piece, dim3
from cudaview.model.logs import Log, Origin, Record, TooMany
from cudaview.model.logs.tools import (
    DumpOpened,
    GpuStop,
    HostStacks,
    HostStop,
    KnownMessage,
    RunningKernel,
    Seat,
    ThreadsAt,
    ThreadTable,
)
from cudaview.model.program import Place

_KEPT, _AFTER_A_CUE, _LONGEST_STOP = 2 << 20, 1 << 15, 1 << 14  # characters
_MOST_STOPS = 200
_PROMPT = re.compile(r" \((?:cuda-)?gdb\)")
# Without one of these, a line such as `ptrace: Operation not permitted` is not from cuda-gdb.
_OF_DEBUGGER = re.compile("cuda-gdb|CUDA Exception|to CUDA kernel|internal-error|Fatal signal: |GPU coredump:|CUDBG_E")
_STOP = re.compile(
    r"CUDA Exception: (?P<exception>(?:Warp|Lane|Device|Cluster|Invalid|Non-migratable|TMA) [\w -]{3,50}?)"
    r"(?= The | Thread | Program | \[| #| \(| 0x|$)"
    r"|(?P<assertion>Assertion failed\.)(?= The exception| Thread| \[| #0)"
    r"|(?:received|terminated with) signal (?P<signal>SIG[A-Z]{2,6}|CUDA_EXCEPTION_\d+), (?P<meaning>[\w /-]{3,60})\."
)
_FOCUS = re.compile(
    rf"ocus (?:set )?to CUDA kernel \d+, grid \d+, (?:cluster (?:dim )?\({TRIPLE}\), ){{0,2}}"
    rf"block \((?P<block>{TRIPLE})\), thread \((?P<thread>{TRIPLE})\), "
    r"device (?P<device>\d{1,4}), sm (?P<sm>\d{1,4}), warp (?P<warp>\d{1,4})"
)
_AT = re.compile(r"\) (?:at (?P<file>[^ :]{1,500}):(?P<line>\d{1,9})|from (?P<library>\S{1,500}))")
_THREAD_ROW = re.compile(
    rf"\({TRIPLE}\) \({TRIPLE}\) \({TRIPLE}\) \({TRIPLE}\) (\d{{1,9}}) {HEX} (\S{{1,500}}) (\d{{1,9}})"
)
_KERNEL_ROW = re.compile(
    rf"(?P<device>\d{{1,4}}) -?\d{{1,20}} Active 0x[0-9a-f]{{1,80}} \((?P<grid>{TRIPLE})\) \((?P<block>{TRIPLE})\) "
    r"(?P<name>[^()]{1,4000})\("
)


@dataclass
class _Console:
    at: int
    lines: list[str] = field(default_factory=list)


class Transcript(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._consoles: dict[Origin, _Console] = {}
        self._room = _KEPT

    def take(self, piece: Piece) -> None:
        has_cue = any(cue in piece.text for cue in CUES[TRANSCRIPT])
        if has_cue and self._room > 0:
            self.listens_until = piece.at + len(piece.text) + _AFTER_A_CUE
            self._consoles.setdefault(piece.origin, _Console(piece.at))
        elif has_cue:
            self.log.add(TooMany(), piece.origin, piece.at)
        if (console := self._consoles.get(piece.origin)) and self._room > 0 and (has_cue or not piece.anchor):
            console.lines.append(piece.text[: self._room])
            self._room -= len(piece.text)

    def finish(self) -> None:
        for origin, console in self._consoles.items():
            lines = "\n".join(console.lines)
            text = " ".join(re.sub(r"\[rank\d{1,9}\]:", "", lines).split())  # lost newlines leave prefixes inside
            messages = _messages(lines, "log" if _OF_DEBUGGER.search(text) else "program")
            for record in (*_stops(text), *_backtraces(text), *_tables(text), *_dumps_opened(text), *messages):
                self.log.add(record, origin, console.at, _key(record))


def _key(record: Record) -> object:
    if isinstance(record, GpuStop):
        return record.exception, record.signal, record.error_place.file_line, record.frames[:1]
    if isinstance(record, HostStop):
        return record.signal, record.frames
    return record.entry if isinstance(record, KnownMessage) else record


def _messages(lines: str, source: str) -> Iterator[KnownMessage]:
    for entry, match in catalogue.all_in(lines, source):
        start = max(lines.rfind("\n", 0, match.start()) + 1, match.start() - 60)
        yield KnownMessage(entry.id, lines[start : match.end() + 100].partition("\n")[0].strip())


def _dumps_opened(text: str) -> Iterator[DumpOpened]:
    has_focus = bool(_FOCUS.search(text))
    return (DumpOpened(path, has_focus) for path in re.findall(r"Opening GPU coredump: (\S{1,4096})", text))


def _frame(text: str) -> Place:
    text = re.sub(rf"^{HEX} in ", "", _PROMPT.split(text, maxsplit=1)[0].strip())
    name = re.split(r"<<<| \((?=\w+=|\))", text, maxsplit=1)[0][:4000]
    function = "" if name == "??" else name
    if not (where := _AT.search(text)):
        return Place(function=function)
    if where["library"]:
        return Place(function=function, library=where["library"])
    return Place(function=function, file=where["file"], line=int(where["line"]))


def _frames(text: str) -> tuple[Place, ...]:
    """Reads the first backtrace, or else the frame that the stop printed."""
    numbered = re.split(r"(?:^| )#(\d{1,4}) ", text)
    frames: list[Place] = []
    for level, frame in zip(numbered[1::2], numbered[2::2], strict=True):
        if level == "0" and len(frames) <= 1:
            frames = []
        if int(level) != len(frames):
            break
        frames.append(_frame(frame))
    if frames:
        return tuple(frames)
    stop = re.search(rf"(?:^ ?|\] )((?:{HEX} in )?[A-Za-z_?][^\[]{{0,4000}}?(?:<<<| \().*)", text)
    return (_frame(stop[1]),) if stop else ()


def _announcements(text: str) -> list[re.Match[str]]:
    """Finds each stop once. A live exception is announced twice: by name, and then as a signal."""
    found: list[re.Match[str]] = []
    for match in _STOP.finditer(text):
        follows_name = found and not found[-1]["signal"] and match.start() - found[-1].end() < 5000
        if found and match["exception"] and not text[found[-1].end() : match.start()].strip():
            found[-1] = match  # the software's check has named it, and now the hardware does
        elif not (follows_name and (match["signal"] or "").startswith("CUDA")):
            found.append(match)
    return found[:_MOST_STOPS]


def _stops(text: str) -> Iterator[GpuStop | HostStop]:
    announcements = _announcements(text)
    ends = [*(match.start() for match in announcements[1:]), len(text)]
    for match, end in zip(announcements, ends, strict=False):
        before = text[max(0, match.start() - 300) : match.start()]
        after = text[match.end() : min(match.end() + _LONGEST_STOP, end)]
        signal = match["signal"] or ""
        if match["assertion"]:
            yield _gpu_stop("Warp Assert", signal, before, after)
        elif match["exception"] or signal.startswith("CUDA"):
            yield _gpu_stop(match["exception"] or match["meaning"], signal, before, after)
        elif _FOCUS.search(after[:300]) or "<<<" in after[:300].partition("#1")[0] or _focus_leads(before):
            yield _gpu_stop("", signal, before, after)
        else:
            yield HostStop(signal, match["meaning"], _frames(after), "<optimized out>" in after)


def _backtraces(text: str) -> Iterator[GpuStop | HostStacks]:
    """Reads the answers to `bt`, which may be all that a paste holds."""
    starts = [match.start() for match in islice(re.finditer(r"(?<!\S)#0 ", text), _MOST_STOPS)]
    host_stacks, has_stop = [], bool(_STOP.search(text))
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        frames = _PROMPT.split(text[start : min(end, start + _LONGEST_STOP)], maxsplit=1)[0]
        if "<<<" not in frames:
            host_stacks.append(_frames(frames))
        elif not has_stop:
            yield _gpu_stop("", "", text[max(0, start - 2000) : start], frames)
    if any(host_stacks) and "gdb)" in text:
        yield HostStacks(tuple(stack for stack in host_stacks if stack))


def _focus_leads(before: str) -> bool:
    # A dump prints its focus, and then its signal.
    return bool(_FOCUS.search(before)) and before.endswith("] Program ") and "gdb)" not in before.rpartition("ocus")[2]


def _gpu_stop(exception: str, signal: str, before: str, after: str) -> GpuStop:
    own_part = _PROMPT.split(after, maxsplit=1)[0]
    later_focus = _FOCUS.search(own_part)
    focus = later_focus or _FOCUS.search(before)
    error_place, frames_start = Place(), 0
    if pc := re.search(rf"triggered at PC ({HEX})", own_part):
        said = re.split(r" Thread \d| Program rec| \[| #0 ", own_part[pc.end() :], maxsplit=1)[0]
        line = re.search(r"\(([^ ():]{1,500}):(\d{1,9})\)", said)
        error_place = Place(int(pc[1], 16))
        if line:
            error_place = Place(int(pc[1], 16), said[: line.start()].strip(), line[1], int(line[2]))
        frames_start = pc.end() + len(said)
    if later_focus:
        frames_start = max(frames_start, after.find("]", later_focus.end()))
    elif announced := _STOP.search(own_part):
        frames_start = max(frames_start, announced.end())
    seat = Seat()
    if focus:
        device, sm, warp = map(int, focus.group("device", "sm", "warp"))
        seat = Seat(device, sm, warp, dim3(focus["block"]), dim3(focus["thread"]))
    checked = re.search(rf"Illegal access to address \(@(\w{{1,12}})\)({HEX})", before)
    bad_address = (checked[1], int(checked[2], 16)) if checked else None
    return GpuStop(exception, signal, error_place, _frames(after[frames_start:]), seat, bad_address)


def _tables(text: str) -> Iterator[ThreadTable | RunningKernel]:
    """Reads the first answers to `info cuda threads` and to `info cuda kernels`."""
    counts: Counter[Place] = Counter()
    for count, file, line in _THREAD_ROW.findall(_PROMPT.split(text.partition("ThreadIdx")[2], maxsplit=1)[0]):
        counts[Place(file=file, line=int(line))] += int(count)
    if counts:
        yield ThreadTable(tuple(ThreadsAt(place, threads) for place, threads in counts.items()))
    for row in _KERNEL_ROW.finditer(_PROMPT.split(text.partition("SMs Mask")[2], maxsplit=1)[0]):
        yield RunningKernel(row["name"].strip(), int(row["device"]), dim3(row["grid"]), dim3(row["block"]))

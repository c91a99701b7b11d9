"""cuda-gdb's console. Its frames run over several lines, and pastes lose newlines, so it is read as one line."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from cudaview import catalogue
from cudaview.logs.stream import Origin, Piece
from cudaview.logs.tally import TRIPLE, Tallies, dim3
from cudaview.model.exceptions import slug
from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import own_frame
from cudaview.model.program import Place
from cudaview.text import counted, short_name

CUES: tuple[str, ...] = (
    "cuda-gdb",
    "CUDA Exception",
    "received signal",
    "with signal",
    "ocus to CUDA",
    "ocus set to",
    "internal-error",
)
CUES += ("Fatal signal", "Assertion failed.", "GPU coredump", "CUDBG_ERROR")
_KEPT, _AFTER_A_CUE, _EVENT = 2 << 20, 1 << 15, 1 << 14  # characters
_STOP = re.compile(
    r"CUDA Exception: (?P<exception>(?:Warp|Lane|Device|Cluster) [\w -]{3,50}?)(?= The | "
    r"Thread | Program | \[| #| \(| 0x|$)"
    r"|(?P<assertion>Assertion failed\.)(?= The exception| Thread| \[)"
    r"|(?:received|terminated with) signal (?P<signal>SIG[A-Z]{2,6}|CUDA_EXCEPTION_\d+), (?P<meaning>[\w /-]{3,60})\."
)
_FOCUS = re.compile(
    rf"ocus (?:set )?to CUDA kernel \d+, grid \d+, (?:cluster \({TRIPLE}\), )?block "
    rf"\(({TRIPLE})\), thread \(({TRIPLE})\), "
    r"device (\d{1,4}), sm (\d{1,4}), warp (\d{1,4})"
)
_AT = re.compile(r"\) at ([^ :]{1,500}):(\d{1,9})")
_ROW = re.compile(
    rf"\({TRIPLE}\) \({TRIPLE}\) \({TRIPLE}\) \({TRIPLE}\) (\d{{1,9}}) 0x[0-9a-f]+ (\S{{1,500}}) (\d{{1,9}})"
)
_GENERAL = ("debugger-internal-error", "debugger-crashed")


def _frame(text: str) -> Place:
    text = re.sub(r"^(0x[0-9a-f]+ in )", "", text.strip())
    name = re.split(r"<<<| \((?=\w+=|\))", text, maxsplit=1)[0][:4000]
    where = _AT.search(text)
    return Place(None, "" if name == "??" else name, *((where[1], int(where[2])) if where else ()))


def _frames(text: str) -> list[Place]:
    """The first backtrace, or else the frame that the stop printed."""
    numbered = re.split(r"(?:^| )#(\d{1,4}) ", text)
    frames: list[Place] = []
    for level, frame in zip(numbered[1::2], numbered[2::2], strict=True):
        if level == "0" and len(frames) <= 1:
            frames = []
        if int(level) != len(frames):
            break
        frames.append(_frame(frame.partition(" (cuda-gdb)")[0]))
    if not frames and (
        stop := re.search(r"(?:^ ?|\] )((?:0x[0-9a-f]+ in )?[A-Za-z_?][^\[]{0,4000}?(?:<<<| \().*)", text)
    ):
        frames = [_frame(stop[1].partition(" (cuda-gdb)")[0])]
    return frames


class Transcript:
    def __init__(self) -> None:
        self._texts: defaultdict[Origin, list[str]] = defaultdict(list)
        self._listening: dict[Origin, int] = {}
        self._room = _KEPT
        self._known = Tallies()
        self.opened: list[str] = []  # dumps

    @property
    def is_listening(self) -> bool:
        return any(left > 0 for left in self._listening.values())

    def take(self, piece: Piece) -> None:
        if any(cue in piece.text for cue in CUES):
            self._listening[piece.origin] = _AFTER_A_CUE + len(piece.text)
        if self._listening.get(piece.origin, 0) > 0:
            self._listening[piece.origin] -= len(piece.text)
            if self._room > 0:
                self._texts[piece.origin].append(piece.text[: self._room])
                self._room -= len(piece.text)

    def take_messages(self, text: str, origin: Origin, source: str) -> None:
        for entry, match in catalogue.all_in(text, source):
            if entry.id not in self._known:
                start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 60)
                said = text[start : match.end() + 100].partition("\n")[0].strip()
                self._known.of(entry.id, catalogue.known(entry.id, said))
            self._known[entry.id].ranks |= set() if origin.rank is None else {origin.rank}

    def findings(self) -> Iterator[Finding]:
        stops = Tallies()
        for origin, lines in self._texts.items():
            self.take_messages("\n".join(lines), origin, "log")
            text = " ".join(" ".join(lines).split())
            self.opened += re.findall(r"Opening GPU coredump: (\S+)", text)
            for finding in (*self._stops(text), *_table(text)):
                stops.of((finding.id, finding.place), finding).add(origin)
        yield from stops.findings()
        specific = any(catalogue.entries()[str(id)].fatal and id not in _GENERAL for id in self._known)
        noted = {"source-stale"} if any(tally.first.id.startswith("host-") for tally in stops.values()) else set()
        yield from (
            one for one in self._known.findings() if one.id not in noted and not (specific and one.id in _GENERAL)
        )

    def _stops(self, text: str) -> Iterator[Finding]:
        events = list(_STOP.finditer(text))[:200]
        # A live exception is announced twice: by name, and as a signal.
        events = [
            event
            for n, event in enumerate(events)
            if not (
                n
                and (event["signal"] or "").startswith("CUDA")
                and not events[n - 1]["signal"]
                and event.start() - events[n - 1].end() < 5000
            )
        ]
        for event, following in zip(events, [*events[1:], None], strict=False):
            after = text[event.end() : min(event.end() + _EVENT, following.start() if following else len(text))]
            name = event["exception"] or ("Warp Assert" if event["assertion"] else event["meaning"])
            if event["signal"] and not event["signal"].startswith("CUDA") and not _FOCUS.search(after[:300]):
                on_gpu = any(not one["signal"] or one["signal"].startswith("CUDA") for one in events)
                yield _host(event["signal"], name, after, on_gpu, "more recent than executable" in text)
            else:
                yield _device(name, event["signal"] or "", text[max(0, event.start() - 300) : event.start()], after)
        if not events and _FOCUS.search(text) and "Opening GPU coredump" in text:
            yield Finding(
                "no-exception", Severity.NOTE, "The dump that was opened shows no exception, as that of a hang does"
            )


def _chain(frames: list[Place]) -> tuple[QuotedLines, ...]:
    lines = tuple(f"#{n}  {at.file_line}  {short_name(at.function)}" for n, at in enumerate(frames[:32]))
    return (QuotedLines("Backtrace", lines),) * (len(frames) > 1)


def _host(signal: str, meaning: str, after: str, on_gpu: bool, stale: bool) -> Finding:
    frames = _frames(after) or [Place()]
    own = frames[own_frame(frames)]
    evidence = ["The log shows no fault on the GPU."] * (not on_gpu) + [f"In {short_name(own.function)}."] * bool(
        own.line
    )
    evidence += ["Values are <optimized out>, so this is an optimised build."] * ("<optimized out>" in after)
    evidence += ["The source has changed since the build, so the line may be off."] * stale
    crashed = signal not in ("SIGINT", "SIGTRAP", "SIGSTOP")
    return Finding(
        "host-crash" if crashed else "host-stop",
        Severity.ERROR if crashed else Severity.NOTE,
        f"The host {'crashed' if crashed else 'stopped'} with {signal} ({meaning}){own.phrase}",
        tuple(evidence),
        "Rebuild with -O0 -g, and run it again: cudaview ./app" * crashed,
        exhibits=_chain(frames),
        place=own,
    )


def _device(name: str, signal: str, before: str, after: str) -> Finding:
    focus = _FOCUS.search(after) or _FOCUS.search(before)
    frames = _frames(after[after.find("]", focus.end()) :] if focus and focus.string is after else after) or [Place()]
    place, evidence = frames[0], []
    if pc := re.search(r"triggered at PC (0x[0-9a-f]{1,16})", after):
        said = re.split(r" Thread \d| Program rec| \[| #0 ", after[pc.end() :], maxsplit=1)[0]
        line = re.search(r"\(([^ ():]{1,500}):(\d{1,9})\)", said)
        function = said[: line.start() if line else 0].strip()
        place = Place(int(pc[1], 16), function or place.function, *((line[1], int(line[2])) if line else ()))
    if frames[0].line and frames[0].file_line != place.file_line:
        evidence.append(f"The warp halted at {frames[0]}, which may be past the faulting instruction.")
    seat = {}
    if focus:
        seat = {"device": int(focus[3]), "sm": int(focus[4]), "warp": int(focus[5])}
        evidence.append(f"Block {dim3(focus[1])}, device {focus[3]}, SM {focus[4]}, warp {focus[5]}.")
        evidence.append(
            f"The focus was on thread {dim3(focus[2])}. The GPU blames a whole warp, so that lane may be innocent."
        )
    stopped = signal in ("SIGINT", "SIGTRAP")
    return Finding(
        "device-stop" if stopped else slug(name),
        Severity.NOTE if signal == "SIGINT" else Severity.ERROR,
        name + place.phrase,
        tuple(evidence),
        "To see every lane: cudaview ./app" if place.line else "Rebuild with nvcc -lineinfo to get the line.",
        exhibits=_chain(frames),
        kernel=frames[-1].function,
        place=place,
        block=dim3(focus[1]) if focus else None,
        device=seat.get("device"),
        sm=seat.get("sm"),
        warp=seat.get("warp"),
    )


def _table(text: str) -> Iterator[Finding]:
    """The first answer to `info cuda threads`."""
    counts: defaultdict[Place, int] = defaultdict(int)
    for count, file, line in _ROW.findall(text.partition("ThreadIdx")[2].partition("(cuda-gdb)")[0]):
        counts[Place(file=file, line=int(line))] += int(count)
    if counts:
        where = ", ".join(f"{count:,} at {place}" for place, count in list(counts.items())[:6])
        yield Finding(
            "threads-by-place",
            Severity.NOTE,
            f"Of {counted(sum(counts.values()), 'thread')}: {where}",
            place=min(counts, key=counts.__getitem__),
        )

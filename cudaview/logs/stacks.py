"""The stacks that faulthandler and py-spy print, alone or under the headings of torch.distributed.debug."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import islice

from cudaview.logs.family import Family
from cudaview.logs.lines import Piece
from cudaview.model.hosts import Frame, SampledThread
from cudaview.model.logs import MOST_PROCESSES, Log, Origin
from cudaview.model.logs.looks import LoggedStacks

_RANK = re.compile(r"=== Rank (\d{1,9}): (?:https?://)?([\w.-]{1,100})")
_PROCESS = re.compile(r"Process (\d{1,9}): ")
_THREAD = re.compile(
    r"(?:(?P<current>Current thread)|Thread|Stack)(?: 0x(?P<pthread>[0-9a-f]{1,16}))?"
    r"(?: \[[^\]]{0,64}\])? \(most recent call first\)"
    r'|Thread (?:(?P<id>\d{1,9})|0x[0-9A-F]{1,16}) \((?:idle|active)(?P<gil>\+gil)?\)(?:: "(?P<name>.{0,200})")?\s*$'
)
_FRAME = re.compile(
    r'\s*File "(?P<file>[^"]{1,1000})", line (?P<line>\d{1,9}) in (?P<function>\S{1,200})'
    r"|\s+(?P<function2>\S.{0,600}?) \((?P<file2>[^():]{1,1000})(?::(?P<line2>\d{1,9}))?\)\s*$"
)
_FATAL = "Fatal Python error: "
_OUTERMOST = ("<module>", "_run_module_as_main")
_REACH, _MOST_FRAMES, _MOST_THREADS = 1 << 11, 200, 64


@dataclass
class _Dump:
    at: int
    is_fatal: bool
    threads: list[tuple[re.Match[str], list[Frame]]] = field(default_factory=list)


class Stacks(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._heading = Origin()
        self._dumps: dict[Origin, _Dump] = {}  # the latest of each process
        self._open: dict[Origin, Origin] = {}  # whose stack each speaker is printing

    def take(self, piece: Piece) -> None:
        text = piece.text[:2000]
        if rank := _RANK.search(text):
            self._heading = Origin(f"[rank{rank[1]}]:", int(rank[1]), host=rank[2])
            self._open.clear()
        elif thread := _THREAD.search(text):
            self._take_thread(thread, piece)
        elif piece.origin in self._open and (frame := _FRAME.match(text)):
            frames = self._dumps[self._open[piece.origin]].threads[-1][1]
            file, line = frame["file"] or frame["file2"], int(frame["line"] or frame["line2"] or 0)
            is_native = not (frame["file"] or file.endswith((".py", ">")))
            frames += [Frame(frame["function"] or frame["function2"], file, line, is_native)][
                : _MOST_FRAMES - len(frames)
            ]
        else:
            if not text.startswith(" ") or _PROCESS.search(text):
                self._open.pop(piece.origin, None)
            return
        self.listens_until = piece.at + _REACH

    def _take_thread(self, thread: re.Match[str], piece: Piece) -> None:
        if len(self._dumps) >= MOST_PROCESSES:
            return
        if piece.origin not in self._open:
            window = self.window
            above = "\n".join(map(window.raw, islice(window.starts_backwards(piece.at - window.offset), 5)))
            origin = self._heading if self._heading.process else piece.origin
            if process := _PROCESS.search(above):
                origin = origin._replace(pid=int(process[1]))
            self._open[piece.origin], self._dumps[origin] = origin, _Dump(piece.at, _FATAL in above)
        threads = self._dumps[self._open[piece.origin]].threads
        del threads[_MOST_THREADS - 1 :]  # faulthandler gives the main thread last
        threads.append((thread, []))

    def finish(self) -> None:
        for origin, dump in self._dumps.items():
            threads = [(heading, _thread(heading, frames)) for heading, frames in dump.threads if frames]
            current = (thread for heading, thread in threads if heading["current"] or len(dump.threads) == 1)
            crashed = next(current, SampledThread(0, ())) if dump.is_fatal else None
            if threads:
                self.log.add(LoggedStacks(tuple(thread for _, thread in threads), crashed), origin, dump.at)


def _thread(heading: re.Match[str], frames: list[Frame]) -> SampledThread:
    name = heading["name"] or "MainThread" * (frames[-1].function in _OUTERMOST)
    pthread = int(heading["pthread"] or "0", 16)
    return SampledThread(int(heading["id"] or 0), tuple(frames), name, pthread, bool(heading["gil"]))

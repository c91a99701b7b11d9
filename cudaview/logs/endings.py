"""What watchdogs, launchers, shells and the kernel print when a job stalls or ends."""

from __future__ import annotations

import re
import signal

from cudaview.logs.lines import Piece
from cudaview.model.logs import Log, Origin, Record
from cudaview.model.logs.programs import (
    BuiltFor,
    CollectiveMismatch,
    Ending,
    MissedBarrier,
    PeerLost,
    ProcessEnded,
    RankCollective,
    UnsupportedGpu,
    Watchdog,
)

_WATCHDOGS = {
    "SGLang": re.compile(r"[Ww]atchdog timeout \(self\.watchdog_timeout=(\d{1,9})"),
    "PyTorch": re.compile(r"watchdog got stuck for (\d{1,9}) ?s|Heartbeat monitor timed out"),
    "vLLM": re.compile(r"RPC call to \w{1,60} timed out()|Engine iteration timed out"),
}
_FINGERPRINT = re.compile(r"Rank (\d{1,9}) is running (?:inconsistent )?collective: CollectiveFingerPrint\((.{0,200})")
_FINGERPRINT_PART = re.compile(
    r"SequenceNumber=\d{1,20}|OpType=\w{1,40}|TensorShape=\[[\d, ]{0,80}\]|TensorDtypes=\w{1,20}"
)
_MISSED_BARRIER = re.compile(r"Ranks? (\d{1,9}(?:, \d{1,9}){0,999}) failed to pass monitoredBarrier")
_PEER_LOST = re.compile(
    r"(?:gloo|TCPStore|DistNetworkError|DistStoreError).{0,300}?"
    r"(Connection (?:closed|reset) by peer|Timed out waiting \d{1,12}ms for \w{1,9} operation|[Ff]ailed to recv)"
)
_TORCHRUN = re.compile(r"failed \(exitcode: (-?\d{1,3})\) local_rank: (\d{1,9})")
_SIGNAL = re.compile(r"exited on signal (\d{1,2}) \(|terminated with signal (SIG[A-Z]{2,6})\s*$")
_SHELL = re.compile(
    r"(?:Fatal Python error: |task \d{1,9}: )(Segmentation fault|Bus error|Aborted)"
    r"|(Segmentation fault|Bus error|Aborted) {1,30}\(core dumped\)"
)
_SIGNALS = {"Segmentation fault": 11, "Bus error": 7, "Aborted": 6}  # as on Linux, whatever this machine is
_ENDINGS = {
    Ending.HOST_MEMORY: re.compile(r"[Oo]ut of memory: Kill(?:ed)? process|Detected \d{1,9} oom[_-]kill event"),
    Ending.TIME_LIMIT: re.compile(r"CANCELLED AT \S{1,30} DUE TO TIME LIMIT"),
    Ending.STOPS_THE_REST: re.compile(r"closing signal SIGTERM|Received sigquit from a child|SIGQUIT received\."),
}
_ROOT_CAUSE = "Root Cause (first observed failure)"
_SUMMARY_RANK = re.compile(r"rank {1,9}: (\d{1,9}) \(local_rank: (\d{1,9})")
_SUMMARY_STATUS = re.compile(r"exitcode {1,9}: (-?\d{1,3})")
_UNSUPPORTED = re.compile(r"with CUDA capability (sm_\d{2,3}) is not compatible")
_BUILT_FOR = re.compile(r"install supports CUDA capabilities((?: (?:sm|compute)_\d{2,3}[a-z]?){1,40})")


def stall(text: str) -> Record | None:
    """Reads a line which says that a rank has waited in vain."""
    for program, pattern in _WATCHDOGS.items():
        if match := pattern.search(text):
            return Watchdog(program, int(match[1]) if match[1] else None, is_fatal="soft=True" not in text)
    if "is running" in text and (sides := _sides(text)):
        return CollectiveMismatch(sides)
    if match := _MISSED_BARRIER.search(text):
        return MissedBarrier(tuple(map(int, match[1].split(","))))
    if match := _PEER_LOST.search(text):
        return PeerLost(match[1])
    return None


def _sides(text: str) -> tuple[RankCollective, ...]:
    matches = filter(None, map(_FINGERPRINT.search, text.split(", but ", 1)))
    sides = (RankCollective(int(match[1]), ", ".join(_FINGERPRINT_PART.findall(match[2]))) for match in matches)
    return tuple(sorted(sides))


def ending(text: str) -> ProcessEnded | None:
    if match := _TORCHRUN.search(text):
        return _exited(int(match[1]), int(match[2]))
    if match := _SIGNAL.search(text):
        return ProcessEnded(Ending.SIGNAL, int(match[1] or getattr(signal, match[2], 0)))
    if match := _SHELL.search(text):
        return ProcessEnded(Ending.SIGNAL, _SIGNALS[match[1] or match[2]])
    return next((ProcessEnded(ending) for ending, pattern in _ENDINGS.items() if pattern.search(text)), None)


def _exited(status: int, local_rank: int) -> ProcessEnded:
    return ProcessEnded(Ending.SIGNAL if status < 0 else Ending.STATUS, abs(status), local_rank)


class TorchrunSummary:
    """Reads the table with which torchrun ends. Only there does it give the failed worker's rank in the job."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._is_open = False
        self._rank: re.Match[str] | None = None

    def take(self, piece: Piece) -> bool:
        _, heading, text = piece.text.rpartition(_ROOT_CAUSE)
        self._is_open = self._is_open or bool(heading)
        if not self._is_open:
            return False
        rank, status = _SUMMARY_RANK.search(text), _SUMMARY_STATUS.search(text)
        self._rank = rank or self._rank
        if self._rank and status:
            origin = Origin(f"[rank{self._rank[1]}]:", int(self._rank[1]))
            self._log.add(_exited(int(status[1]), int(self._rank[2])), origin, piece.at)
            self._is_open, self._rank = False, None
        return bool(heading or rank or status)


def architectures(text: str) -> list[Record]:
    """Reads PyTorch's warning about a GPU that it was not built for."""
    unsupported: list[Record] = [UnsupportedGpu(name) for name in _UNSUPPORTED.findall(text)]
    return unsupported + [BuiltFor(tuple(names.split())) for names in _BUILT_FOR.findall(text)]

"""What watchdogs print when a job stalls, and what ranks print when they lose each other."""

from __future__ import annotations

import re

from cudaview.model.logs import Record
from cudaview.model.logs.programs import CollectiveMismatch, MissedBarrier, PeerLost, RankCollective, Unstuck, Watchdog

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
    r"|(successfully reached monitoredBarrier, but received errors)"
)
_OF_XLA = re.compile(
    r"(?:has been waiting for|Termination timeout for) "
    r"(?:`([^`;]{1,200}?)(?: for rank \d{1,9})?[`;].{0,2000}? (?:for|of) )?"
    r"(\d{1,9}) ?s(?:econds)? (?:and may be stuck|exceeded)"
)
_OTHER_SIZE = re.compile(r"op\.preamble\.length <= op\.nbytes")


def stall(text: str) -> Record | None:
    """Reads a line which says that a rank has waited in vain."""
    for program, pattern in _WATCHDOGS.items():
        if match := pattern.search(text):
            return Watchdog(program, int(match[1]) if match[1] else None, is_fatal="soft=True" not in text)
    if match := _OF_XLA.search(text):
        return Watchdog("XLA", int(match[2]), waits_for=match[1] or "")
    if "is unstuck" in text:
        return Unstuck()
    if _OTHER_SIZE.search(text):
        return CollectiveMismatch(())
    if "is running" in text and (sides := _sides(text)):
        return CollectiveMismatch(sides)
    if match := _MISSED_BARRIER.search(text):
        return MissedBarrier(tuple(map(int, match[1].split(","))))
    if match := _PEER_LOST.search(text):
        return PeerLost(match[1] or match[2])
    return None


def _sides(text: str) -> tuple[RankCollective, ...]:
    matches = filter(None, map(_FINGERPRINT.search, text.split(", but ", 1)))
    sides = (RankCollective(int(match[1]), ", ".join(_FINGERPRINT_PART.findall(match[2]))) for match in matches)
    return tuple(sorted(sides))

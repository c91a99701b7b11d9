"""The kernel log's Xid lines, grouped into incidents."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from cudaview.logs.stream import Origin, Piece
from cudaview.logs.tally import Tallies
from cudaview.model.findings import Finding, Severity

_LINE = re.compile(
    r"\((?:PCI:)?([0-9a-fA-F:.]{5,16})[^)]{0,40}\): (\d{1,4}),? "
    r"?(?:pid=(\d{1,9})?[^,]{0,12}, )?(?:name=([^,]{0,40}), )?"
)
_GAP = 10  # seconds of quiet that end an incident
_KINDS = {
    "kernel": {
        13: "a graphics engine exception",
        31: "a page fault on the GPU",
        43: "a channel that was stopped",
        45: "a channel that was cleaned up",
    },
    "hardware": {
        48: "a double-bit ECC error",
        63: "a memory row that was remapped",
        64: "a failure to remap a memory row",
        74: "an NVLink error",
        79: "a GPU that has fallen off the bus",
        92: "a high rate of ECC errors",
        94: "a contained ECC error",
        95: "an uncontained ECC error",
        140: "an unrecovered ECC error",
    },
    "driver": {
        61: "a microcontroller breakpoint",
        62: "a microcontroller halt",
        109: "a timeout in a context switch",
        119: "a timeout of the GSP firmware",
        120: "an error of the GSP firmware",
        154: "a change in the recovery that the GPU needs",
    },
}
_ADVICE = {
    "kernel": (
        "This is most likely a bug in a kernel, and not a fault of the hardware.",
        "To get the line: cudaview catch COMMAND",
    ),
    "hardware": (
        "This is a fault of the hardware, and not a bug in your kernel.",
        "Take the GPU out of use, and give an administrator the output of nvidia-bug-report.sh.",
    ),
    "driver": (
        "This is a matter of the driver, the firmware or the hardware, and probably no bug in a kernel.",
        "Ask an administrator to reset the GPU, and to run nvidia-bug-report.sh.",
    ),
    "unknown": ("cudaview does not know this number.", "Look it up in NVIDIA's catalogue of Xid errors."),
}


@dataclass
class _Incident:
    origin: Origin
    time: float | None
    numbers: Counter[int] = field(default_factory=Counter)
    reasons: dict[str, None] = field(default_factory=dict)
    process: str = ""
    address: int | None = None


def _time(before: str) -> float | None:
    if clock := re.findall(r"(\d\d):(\d\d):(\d\d)", before):
        return sum(int(part) * unit for part, unit in zip(clock[-1], (3600, 60, 1), strict=True))
    return float(uptime[-1]) if (uptime := re.findall(r"\[ {0,9}(\d{1,9}\.\d{1,9})\]", before)) else None


class Xid:
    def __init__(self) -> None:
        self._open: dict[str, _Incident] = {}
        self._tallies = Tallies()

    def take(self, piece: Piece) -> None:
        if not (line := _LINE.match(piece.text)):
            self._tallies.not_understood("the kernel log", f"Xid {piece.text}", piece.origin)
            return
        gpu, code, time, text = line[1], int(line[2]), _time(piece.before), piece.text[line.end() :][:400]
        if (old := self._open.get(gpu)) and time is not None and old.time is not None and abs(time - old.time) > _GAP:
            self._close(gpu)
        incident = self._open.setdefault(gpu, _Incident(piece.origin, time))
        incident.time = time
        incident.numbers[code] += 1
        if line[3]:
            incident.process = f"process {line[3]}" + f" ({line[4]})" * bool(line[4])
        if reason := re.search(
            r"Warp Exception on \([^)]{0,40}\): ((?:[A-Z]\w+ ?){1,5})|\b(FAULT_\w+ ACCESS_TYPE_\w+)", text
        ):
            incident.reasons[(reason[1] or reason[2]).strip()] = None
        if address := re.search(r"faulted @ 0x([0-9a-f]{1,8})_([0-9a-f]{8})", text):
            incident.address = int(address[1] + address[2], 16)
        if code == 43:  # it ends a burst of 13s
            self._close(gpu)

    def _close(self, gpu: str) -> None:
        incident = self._open.pop(gpu)
        # The hardware comes first: its faults make kernels fail too.
        found = (
            (kind, code)
            for kind in ("hardware", "driver", "kernel")
            for code in sorted(incident.numbers)
            if code in _KINDS[kind]
        )
        kind, code = next(found, ("unknown", min(incident.numbers)))
        meaning, reasons = _KINDS.get(kind, {}).get(code, "an error"), ", ".join(list(incident.reasons)[:3])
        lines = ", ".join(f"{count} of Xid {number}" for number, count in sorted(incident.numbers.items()))
        evidence = [
            f"The first incident has {lines}" + f", from {incident.process}."
            if incident.process
            else f"The first incident has {lines}."
        ]
        evidence += [] if incident.address is None else [f"The address is {incident.address:#x}."]
        finding = Finding(
            f"xid-{kind}",
            Severity.WARNING if kind == "unknown" or code in (63, 92) else Severity.ERROR,
            f"Xid {code} on GPU {gpu}: {meaning}" + f" ({reasons})" * bool(reasons),
            tuple(evidence),
            _ADVICE[kind][1],
            (_ADVICE[kind][0],),
            address=incident.address,
        )
        self._tallies.of((gpu, code, reasons), finding).add(incident.origin)

    def findings(self) -> Iterator[Finding]:
        for gpu in list(self._open):
            self._close(gpu)
        return iter(sorted(self._tallies.findings(), key=lambda one: one.id != "xid-hardware"))

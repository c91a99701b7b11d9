"""The driver's progress lines, as it writes a dump."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from cudaview.binary.names import demangled
from cudaview.catalogue import known
from cudaview.logs.stream import NUMBER, Origin, Piece, number
from cudaview.logs.tally import Tallies
from cudaview.model.exceptions import exception_name, slug
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Place
from cudaview.text import short_name

_ROUTINE = re.compile(
    r"SMs? [\d/, -]|Device \d|Stack trace|Calculating|ELF file layout|Current working|Writing (out"
    r"|done)|Finalizing|\d{1,3}%|#\d|- "
)
SMALL_DUMP = "CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory,skip_nonrelocated_elf_images"


@dataclass
class _Exception:
    code: int
    where: dict[str, int] = field(default_factory=dict)
    frames: list[str] = field(default_factory=list)
    exited: bool = False


@dataclass
class _Run:
    exceptions: list[_Exception] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    memory: int = 0
    stage: str = "collecting the GPU's state"
    started: int = 0
    finished: int = 0


class Coredump:
    def __init__(self) -> None:
        self._runs: defaultdict[Origin, _Run] = defaultdict(_Run)
        self._tallies = Tallies()

    @property
    def paths(self) -> list[str]:
        return [path for run in self._runs.values() for path in run.paths]

    def take(self, piece: Piece) -> None:
        text, run = piece.text[:4000].strip(), self._runs[piece.origin]
        last = run.exceptions[-1] if run.exceptions else _Exception(0)
        if match := re.match(r"Detected an exception of type \w+ \((\d{1,10})\)", text):
            run.exceptions += [_Exception(int(match[1]))] * (len(run.exceptions) < 1000)
        elif match := re.match(r"- (Device|SM|Warp|PC):? (0x[0-9a-fA-F]{1,16}|\d{1,9})\b", text):
            last.where[match[1]] = int(match[2], 16 if "x" in match[2] else 10)
        elif text.startswith("- Warp") and "exited" in text:
            last.exited = True
        elif match := re.match(r"#\d+\s+0x[0-9a-fA-F]+\s+(\S+)", text):
            last.frames += [demangled(match[1])] * (len(last.frames) < 64)
        elif match := re.match(r"Writing ELF file to (\S+)", text):
            run.paths, run.stage = [*run.paths[-63:], match[1]], "starting to write"
        elif match := re.match(rf"Writing out global memory \(({NUMBER})", text):
            run.memory = number(match[1])
            run.stage = f"writing {run.memory / 1e9:.1f} GB of global memory"
        elif text.startswith("Writing out"):
            run.stage = "writing its tables"
        elif text.startswith(("Starting GPU coredump", "All done")):
            run.started, run.finished = run.started + (text[0] == "S"), run.finished + (text[0] == "A")
        elif text.startswith("ERROR"):
            failure = known("coredump-path", text[:300], severity=Severity.ERROR)
            self._tallies.of("failed", failure).add(piece.origin)
            run.finished += 1
        elif not _ROUTINE.match(text):
            self._tallies.not_understood("the driver's dump", text, piece.origin)

    def findings(self) -> Iterator[Finding]:
        faults = Tallies()
        for origin, run in self._runs.items():
            for exception in run.exceptions:
                faults.of((exception.code, *exception.frames[:1]), _fault(exception)).add(origin)
            named = [f"The log names it {path}." for path in run.paths[-1:]]
            if run.finished < max(run.started, bool(run.exceptions or run.paths)):
                cut = known("dump-truncated", f"The log ends while the driver is {run.stage}.", *named)
                fix = (
                    f"For a small, whole dump: export {SMALL_DUMP}, and wait for `All done`. Or: cudaview catch COMMAND"
                )
                inferred = ("Either the process was killed there, or only this log was cut.",)
                finding = Finding(
                    cut.id, Severity.WARNING, "The dump was probably cut short", (), fix, inferred, claims=cut.claims
                )
                self._tallies.of("cut", finding).add(origin)
            elif run.paths:
                whole = Finding("dump-written", Severity.NOTE, f"A whole dump was written to {run.paths[-1]}")
                self._tallies.of("whole", replace(whole, fix=f"cudaview explain {shlex.quote(run.paths[-1])}")).add(
                    origin
                )
        yield from (*faults.findings(), *self._tallies.findings())


def _fault(exception: _Exception) -> Finding:
    name, where, frames = exception_name(exception.code), exception.where, exception.frames
    seat = ", ".join(
        f"{key if key == 'SM' else key.lower()} {where[key]}" for key in ("Device", "SM", "Warp") if key in where
    )
    evidence = [
        f"On {seat}." * bool(seat),
        "The warp had exited." * exception.exited,
    ]
    return Finding(
        slug(name),
        Severity.ERROR,
        name + (f" in {short_name(frames[0])}" if frames else ""),
        tuple(filter(None, evidence)),
        "A whole dump gives the line and the lane: cudaview explain DUMP",
        kernel=frames[-1] if frames else "",
        place=Place(where.get("PC"), frames[0] if frames else ""),
        device=where.get("Device"),
        sm=where.get("SM"),
        warp=where.get("Warp"),
    )

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from cudaview.analysis.addresses import Blame
from cudaview.model.exceptions import kind_named, slug
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import Dim3
from cudaview.model.snapshot import Snapshot
from cudaview.text import counted

_WHOLE_WARP = "The GPU blames a whole warp, so the lane in focus may be innocent."


class Suspect(NamedTuple):
    blame: Blame
    thread: Dim3 | None  # of its first lane


def fault_finding(snapshot: Snapshot, suspect: Suspect | None = None) -> Finding | None:
    """What the GPU reported, and how far that can be trusted."""
    stop, fault = snapshot.stop, snapshot.fault
    if not stop or not fault:
        return None
    kind = kind_named(fault.name)
    blame, thread = suspect or (Blame(), None)
    evidence = [*filter(None, [blame.verdict, *blame.caveats, fault.message])]
    if fault.inlined_at:
        evidence.append(f"That line is inlined at {fault.inlined_at}.")
    if fault.place.pc is None:
        evidence.append("No faulting instruction was reported. The source shows only where the warp halted.")
    elif kind and not kind.exact:
        evidence.append("This exception is not precise: the instruction may be near the one that faulted.")
    if fault.place.line and stop.place.line and fault.place.file_line != stop.place.file_line:
        evidence.append(f"The warp ran on and halted at {stop.place}. Variables and registers are from there.")
    if at := fault.focus:
        who = f"Lane {blame.lanes[0]} is thread {thread}." if suspect else _WHOLE_WARP
        evidence.append(f"Block {at.block}, warp {at.warp} of SM {at.sm} on device {at.device}. {who}")
    else:
        evidence.append("The faulting thread is not known: its warp may have exited.")
    if (faulted := sum(sm.faulted.bit_count() for sm in snapshot.sms)) > 1:
        evidence.append(f"{counted(faulted, 'warp')} have faulted.")
    if kind:
        evidence.append(f"Usual causes: {kind.causes}.")
    if fault.place.pc is not None and not fault.place.line:
        fix = "Rebuild with nvcc -lineinfo to get the line, or with -G to get variables too."
    else:
        fix = "Watch the index or pointer (w) to compare it across the lanes." if fault.focus else ""
    finding = Finding(slug(fault.name), Severity.ERROR, str(stop), tuple(evidence), fix, place=fault.place)
    if at:
        finding = replace(finding, device=at.device, sm=at.sm, warp=at.warp, block=at.block)
    address = blame.addresses[blame.lanes[0]] if blame.lanes else None
    return replace(finding, thread=thread, lanes=blame.lanes, address=address)

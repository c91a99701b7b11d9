"""The lane that caused a fault, from registers that cuda-gdb reads."""

from __future__ import annotations

from cudaview.analysis.addresses import Memory, blame, registers_needed
from cudaview.analysis.fault import Suspect
from cudaview.binary.flow import Flow
from cudaview.mi.census import Surveyor
from cudaview.model.census import Census
from cudaview.model.exceptions import kind_named
from cudaview.model.stops import Fault

_MEMORY = Memory(why_no_buffers="cuda-gdb lists no allocations")


async def suspect(surveyor: Surveyor, census: Census, fault: Fault | None) -> Suspect | None:
    if not (fault and (at := fault.focus) and (pc := fault.place.pc) and (kind := kind_named(fault.name))):
        return None
    seat = at.warp_seat
    flows = (Flow(census.functions.get(one.pc, ())) for one in census.cohorts if one[:3] == seat)
    flow = next((one for one in flows if pc in one.text), None)
    if not (kind.exact and flow and (names := registers_needed(flow.text[pc], kind.code))):
        return None
    warp, registers = await surveyor.registers(seat, names)
    found = blame(flow, pc, warp.pc, kind.code, registers, _MEMORY)
    return Suspect(found, warp.lanes[found.lanes[0]].thread) if found.lanes else None

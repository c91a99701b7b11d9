"""From an exception to its finding. Dumps, live sessions and logs all come through `fault_finding`."""

from __future__ import annotations

import importlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cudaview.analysis.census import call_chains
from cudaview.analysis.faults import aborts, tensors
from cudaview.binary.sass import accesses
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.ssa import Routines
from cudaview.model.claims import Advice, Claim, Exhibit, derived, likely, seen
from cudaview.model.exceptions import ASSERT, TRAP, Cause, canonical, kind_named, slug
from cudaview.model.facts import faults as facts
from cudaview.model.facts.common import Quoted, RebuildWithLines
from cudaview.model.facts.lanes import NoLaneBlamed, Obstacle
from cudaview.model.faults import FaultReport, Trap
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import is_triton, own_frame
from cudaview.model.gpu import Kernel, Warp
from cudaview.model.program import SASS_BYTES, Chain, ListedInstruction, Place
from cudaview.model.state import Argument, Buffer, GpuState, Lack, Unknown, buffer_holding
from cudaview.model.stops import Stop

if TYPE_CHECKING:
    from cudaview.analysis.faults.blame import Blame

MOST_FAULTS = 20
_DEEPEST_STACK = 64
_OF_ADDRESSES = (Cause.BAD_ADDRESS, Cause.MISALIGNED, Cause.SHARED_INDEX)
_AROUND = 4  # instructions on each side, where there is no source to show


class Incident(NamedTuple):
    """The first of the warps that have one exception on one line."""

    trap: Trap
    warp: Warp | None  # None if it has exited
    report: FaultReport


def fault_finding(report: FaultReport) -> Finding:
    """All that can be said of an exception without its registers."""
    name = canonical(report.exception)
    frames = [place for chain in report.stack for place in chain] or [Place()]
    own = frames[own_frame(frames)]
    guilty = report.stack[0] if report.stack and report.at_fault else (Place(),)
    return Finding(
        slug(name),
        Severity.ERROR,
        facts.Raised(name, own if report.at_fault else Place()),
        claims=tuple(_claims(report, frames[0])),
        advice=_advice(report, frames[0]),
        exhibits=(facts.CallChain(report.stack, own),) if len(frames) > 1 else (),
        count=report.warps,
        kernel=report.kernel,
        place=guilty[0],
        inlined_at=guilty[1:],
        halted_at=frames[0] if frames[0].line and not report.at_fault else None,
        process=report.process,
        device=report.device,
        sm=report.sm,
        warp=report.warp,
        block=report.block,
    )


def _claims(report: FaultReport, innermost: Place) -> list[Claim]:
    kind, claims = kind_named(report.exception), []
    if report.message:
        claims.append(seen(Quoted(report.message)))
    if report.launch:
        claims.append(seen(facts.Launched(report.launch)))
    is_program = is_triton(report.kernel, innermost.file)
    if any(part is not None for part in (report.device, report.sm, report.warp, report.block)):
        claims.append(
            seen(facts.Seated(report.device, report.sm, report.warp, report.block, is_program, report.pci_bus))
        )
    if report.warp_exited:
        claims.append(seen(facts.WarpExited()))
    if not report.at_fault:
        claims.append(seen(facts.NoInstruction()))
    elif kind and innermost.pc is not None:
        claims.append(derived(facts.Precision(kind.exact)))
    if report.at_fault and report.halted_at and report.halted_at.file_line not in ("", innermost.file_line):
        claims.append(seen(facts.RanOn(report.halted_at)))
    if report.warps > 1:
        claims.append(seen(facts.ManyWarps(report.warps)))
    claims.append(derived(facts.UsualCauses(report.exception)))
    return claims


def _advice(report: FaultReport, innermost: Place) -> tuple[Advice, ...]:
    if innermost.function and not innermost.line:
        return (RebuildWithLines(),)
    return (facts.KeepWarpsAlive(),) if report.warp_exited else ()


def reported_at(stop: Stop) -> Iterator[FaultReport]:
    """What a stop itself says of its exception, if it has one, before anything has been asked."""
    if not (fault := stop.fault):
        return
    chain = fault.chain or (stop.place,)
    report = FaultReport(fault.name, (chain,), at_fault=bool(fault.chain), halted_at=stop.place, message=fault.message)
    if at := fault.focus:
        report = replace(report, process=at.process, device=at.device, sm=at.sm, warp=at.warp, block=at.block)
    yield report


def incidents(state: GpuState) -> list[Incident]:
    """An unrolled loop faults at several PCs, so exceptions are told apart by their lines where there are any."""
    traps = aborts.with_calls(state, state.traps())
    chains = state.chains({trap.pc for trap in traps if trap.pc is not None})
    alike: defaultdict[object, list[Trap]] = defaultdict(list)
    for trap in traps:
        chain = () if trap.pc is None else chains[trap.pc]
        lines = tuple(replace(place, pc=None) for place in chain if place.line)
        alike[trap.exception, lines or trap.pc].append(trap)
    return [_incident(state, same[0], len(same)) for same in list(alike.values())[:MOST_FAULTS]]


def _incident(state: GpuState, trap: Trap, count: int) -> Incident:
    kind = kind_named(trap.exception)
    has_thread = not kind or kind.has_thread
    trap = trap if has_thread else trap._replace(sm=None, warp=None)
    warp = state.warps([trap.seat])[0] if trap.seat else None
    chains = state.chains({pc for pc in (trap.pc, warp.pc if warp else None) if pc is not None})
    at_halt = chains[warp.pc] if warp else ()
    innermost = at_halt if trap.pc is None else chains[trap.pc]
    stack = [innermost] if innermost else []
    # The warp's callers are those of the fault only while it has stayed in that function.
    if warp and (trap.exception == ASSERT or at_halt[-1].function == innermost[-1].function):
        stack += _callers(state, trap, warp)
    kernel = state.kernels().get(warp.kernel) if warp else _kernel_without_warp(state, trap, innermost)
    report = FaultReport(
        trap.exception,
        tuple(stack),
        at_fault=trap.pc is not None,
        halted_at=at_halt[0] if at_halt else None,
        kernel=kernel.name if kernel else "",
        launch=kernel,
        process=trap.process,
        device=trap.device,
        sm=trap.sm,
        warp=trap.warp,
        block=warp.block if warp else None,
        warp_exited=has_thread and warp is None,
        warps=count,
        message=trap.message,
        pci_bus=next((device.pci_bus for device in state.devices() if device.index == trap.device), None),
    )
    return Incident(trap, warp, report)


def _callers(state: GpuState, trap: Trap, warp: Warp) -> list[Chain]:
    (returns,) = state.returns([warp.seat.lane(aborts.first_lane(trap, warp))])
    if isinstance(returns, Unknown):
        return []
    if trap.exception == ASSERT and trap.pc and trap.pc + SASS_BYTES in returns:  # the lane is in the driver's code
        returns = returns[returns.index(trap.pc + SASS_BYTES) + 1 :]
    chains = call_chains(state, returns[:_DEEPEST_STACK])
    return [chains[pc] for pc in returns[:_DEEPEST_STACK]]


def _kernel_without_warp(state: GpuState, trap: Trap, chain: Chain) -> Kernel | None:
    """The kernel that holds the faulting instruction, or else the only one that ran there."""
    candidates = [kernel for kernel in state.kernels().values() if trap.device in (None, kernel.device)]
    for kernel in candidates:
        if chain and kernel.name == chain[-1].function:
            return kernel
    return candidates[0] if len(candidates) == 1 else None


def examined(state: GpuState, incident: Incident) -> Finding:
    """The finding with all that the code, the registers and the arguments add."""
    trap, warp, finding = incident.trap, incident.warp, fault_finding(incident.report)
    pc = warp.pc if warp and trap.pc is None else trap.pc
    if has_bad_address(trap):
        importlib.import_module("cudaview.analysis.faults.blame")  # while nvdisasm is still at work
    listing = () if pc is None else state.listings([pc])[pc]
    if isinstance(listing, Unknown):
        if listing.lack is Lack.SEVERAL_FUNCTIONS:
            finding = replace(finding, claims=(seen(facts.SeveralFunctions(listing.detail)), *finding.claims))
        listing = ()
    code = Routines(Cfg(listing))
    finding = tensors.with_cluster_facts(state, _with_doubt_of_line(finding, code), trap, code)
    exhibits = [*finding.exhibits, *_instructions(listing, pc, warp, incident.report)]
    finding = replace(finding, exhibits=tuple(exhibits))
    kernel = incident.report.launch
    if not warp:
        blame = _blame(state, finding, trap, kernel, code)
        return blame.without_a_warp() if blame else finding

    arguments = state.arguments(warp.kernel)
    if isinstance(arguments, Unknown):
        finding = replace(finding, claims=(*finding.claims, seen(facts.ArgumentsUnknown(arguments))))
    elif arguments:
        finding = replace(finding, exhibits=(*finding.exhibits, _arguments(arguments, state.allocations())))
    if trap.exception in (ASSERT, TRAP):
        return aborts.explained(state, finding, trap, warp, code)
    if of_a_tile := tensors.explained(state, finding, trap, warp, code):
        return of_a_tile
    if blame := _blame(state, finding, trap, kernel, code):
        return blame.of(warp)
    claims = (seen(NoLaneBlamed(Obstacle.NO_ACCESS)), *finding.claims)
    return replace(finding, claims=claims, advice=finding.advice or (facts.CompareLanes(),))


def _with_doubt_of_line(finding: Finding, code: Routines) -> Finding:
    # Only a load or an atomic can be put late, so the doubt stays only while the instruction may be one.
    if not finding.place.may_be_late or code.cfg[finding.place.pc or 0].opcode not in ("", "LDG", "ATOMG"):
        return finding
    return replace(finding, claims=(likely(facts.LineMayBeLate()), *finding.claims))


def has_bad_address(trap: Trap) -> bool:
    """Whether the exception is about an address, and names the very instruction that used it."""
    kind = kind_named(trap.exception)
    return trap.pc is not None and kind is not None and kind.exact and kind.cause in _OF_ADDRESSES


def _blame(state: GpuState, finding: Finding, trap: Trap, kernel: Kernel | None, code: Routines) -> Blame | None:
    """Adds the guilty lanes and the cause to a finding. None if there is no address to follow."""
    kind = kind_named(trap.exception)
    if not kind or not kernel or not has_bad_address(trap):
        return None
    access = accesses.access_of(code.cfg[trap.pc or 0], prefer_shared=kind.cause is Cause.SHARED_INDEX)
    if not access:
        return None
    from cudaview.analysis.faults.blame import Blame

    return Blame(state, finding, kernel, access, kind.cause is Cause.MISALIGNED)


def _arguments(arguments: Sequence[Argument], buffers: Sequence[Buffer] | Unknown) -> facts.Arguments:
    if isinstance(buffers, Unknown):
        return facts.Arguments(tuple(arguments), None)
    words = (member.data for argument in arguments for member in argument.fields or [argument] if len(member.data) == 8)
    held = {buffer_holding(buffers, int.from_bytes(word, "little")) for word in words}
    return facts.Arguments(tuple(arguments), tuple(sorted(filter(None, held))))


def _instructions(
    listing: Sequence[ListedInstruction], pc: int | None, warp: Warp | None, report: FaultReport
) -> list[Exhibit]:
    if pc is None:
        return []
    has_source = any(place.line for chain in report.stack for place in chain)
    reach = 0 if has_source else _AROUND * SASS_BYTES
    shown = tuple(
        ListedInstruction(Place(at.place.pc), at.text) for at in listing if abs((at.place.pc or 0) - pc) <= reach
    )
    return [facts.Instructions(shown, pc, warp.pc if warp else None)] if shown else []

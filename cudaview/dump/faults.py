"""From a dump's exceptions to findings: the line, the instruction and the lane."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from cudaview.analysis.addresses import Blame, blame
from cudaview.binary.flow import Flow
from cudaview.dump.census import called_from
from cudaview.dump.gpu import GpuDump, Trap
from cudaview.dump.memory import arguments, memory_seen_by
from cudaview.model.exceptions import exception_name, kind_named, slug
from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import own_frame
from cudaview.model.gpu import Kernel, bits
from cudaview.model.program import SASS_BYTES, Place
from cudaview.report.excerpts import excerpt
from cudaview.text import counted, short_name

MOST_FAULTS = 20
_REBUILD = (
    "Rebuild with nvcc -lineinfo to get the line. It costs no speed. For PyTorch and vLLM: NVCC_PREPEND_FLAGS=-lineinfo"
)


def fault_findings(dump: GpuDump, written_at: float | None) -> list[Finding]:
    """One for each exception and instruction, from the first warp that has it."""
    alike = defaultdict(list)
    for trap in dump.traps:
        alike[trap.code, trap.pc].append(trap)
    return [_finding(dump, traps, written_at) for traps in list(alike.values())[:MOST_FAULTS]]


def _kernel_of(dump: GpuDump, trap: Trap) -> Kernel | None:
    if trap.warp is not None:
        return dump.kernel(dump.homes[dump.block_of_warp[trap.warp]][0])
    on_device = [kernel for kernel in dump.kernels if kernel.device == trap.device]
    named = [kernel for kernel in on_device if trap.pc and kernel.name == dump.code.function(trap.pc)]
    return next(iter(named or (on_device if len(on_device) == 1 else ())), None)


def _finding(dump: GpuDump, traps: list[Trap], written_at: float | None) -> Finding:
    trap, name = traps[0], exception_name(traps[0].code)
    kind, kernel = kind_named(name), _kernel_of(dump, trap)
    warp = None if trap.warp is None else dump.warp(trap.warp)
    pc = trap.pc if trap.pc is not None else warp.pc if warp else None
    chain = dump.code.chain(pc) if pc is not None else [Place()]
    stack = list(chain)
    if warp and trap.warp is not None and dump.code.function(warp.pc) == dump.code.function(pc or 0):
        returns = dump.returns.get(dump.lanes_of(trap.warp)[warp.first_lane], ())
        stack += [place for pc in returns[:64] for place in called_from(dump, pc)]
    own = stack[own_frame(stack)]

    evidence = [trap.message]
    if kernel:
        evidence.append(f"Kernel {short_name(kernel.name)}{kernel.launch}.")
    if warp:
        evidence.append(f"Device {trap.device}, SM {trap.sm}, warp {warp.slot}, block {warp.block}.")
    else:
        evidence.append(
            f"Device {trap.device}, SM {trap.sm}. The warp had exited, so its block and threads are not known."
        )
    evidence += _precision(dump, trap, kind is None or kind.exact, warp.pc if warp else None, chain[0])
    evidence.append(f"{counted(len(traps), 'warp')} faulted here. This is the first." * (len(traps) > 1))
    evidence.append(f"Usual causes: {kind.causes}." if kind else "This exception is newer than cudaview.")

    exhibits = [
        excerpt(own, written_at),
        _stack(stack, own),
        _sass(dump, pc, warp.pc if warp else None, bool(own.line)),
    ]
    fix = "" if chain[0].line or pc is None else _REBUILD
    if own.line and not exhibits[0]:
        evidence.append(f"{own.file} is not here. To see the source, add --source-map OLD=NEW.")
    summary = name + own.phrase * (trap.pc is not None)
    finding = Finding(
        slug(name),
        Severity.ERROR,
        summary,
        tuple(filter(None, evidence)),
        fix if warp else fix or "To catch the thread, rebuild with: nvcc -Xptxas --make-errors-visible-at-exit",
        exhibits=tuple(filter(None, exhibits)),
        count=len(traps),
        kernel=kernel.name if kernel else "",
        place=chain[0] if trap.pc is not None else Place(),
        inlined_at=tuple(chain[1:]) if trap.pc is not None else (),
        device=trap.device,
        sm=trap.sm,
    )
    return _with_lanes(dump, trap, finding, kind is not None and kind.exact)


def _precision(dump: GpuDump, trap: Trap, exact: bool, halt: int | None, at: Place) -> Iterator[str]:
    if trap.pc is None:
        yield "No faulting instruction was recorded. What is shown is where the warp halted."
        return
    yield (
        "The PC is exact."
        if exact
        else "This exception is not precise: the instruction may only be near the one that faulted."
    )
    halted = dump.code.place(halt) if halt is not None else at
    if halted.file_line != at.file_line:
        yield f"The warp ran on and halted at {halted}, which is where cuda-gdb's backtrace starts."


def _stack(stack: list[Place], own: Place) -> QuotedLines | None:
    def line(level: int, place: Place) -> str:
        relation = "in" if not level else "inlined at" if place.pc is None else "called from"
        where = f"{place.file}:{place.line}" if place.line else ""
        return f"{relation:<11} {where}  {short_name(place.function)}" + "  < your code" * (place is own and level > 0)

    return QuotedLines("Call chain", tuple(line(*pair) for pair in enumerate(stack[:64]))) if stack[1:] else None


def _sass(dump: GpuDump, pc: int | None, halt: int | None, brief: bool) -> QuotedLines | None:
    if pc is None or not dump.code.text(pc):
        return None
    around = SASS_BYTES * (0 if brief else 4)
    shown = {at: text for at in range(pc - around, pc + around + 1, SASS_BYTES) if (text := dump.code.text(at))}
    lines = (
        f"{'>' if at == pc else ' '} {at:#x}  {text}{'  < halted' * (at == halt != pc)}" for at, text in shown.items()
    )
    return QuotedLines("Instruction", tuple(lines))


def _with_lanes(dump: GpuDump, trap: Trap, finding: Finding, exact: bool) -> Finding:
    if trap.warp is None:
        return finding
    warp = dump.warp(trap.warp)
    passed = arguments(dump, warp.kernel)
    memory, found = memory_seen_by(dump, trap.warp, passed or []), Blame()
    if trap.pc is not None and exact:
        registers = {lane: values for lane, values in dump.registers(trap.warp).items() if lane in bits(warp.active)}
        found = blame(Flow(dump.code.listing(trap.pc)), trap.pc, warp.pc, trap.code, registers, memory)
    exhibits, first = list(finding.exhibits), found.lanes[0] if found.lanes else None
    if found.addresses:
        cells = [
            f"{'>' if lane in found.lanes else ' '}{lane:>2} {address:#014x}"
            for lane, address in found.addresses.items()
        ]
        exhibits.append(
            QuotedLines("Address of each lane", tuple("  ".join(cells[at : at + 4]) for at in range(0, len(cells), 4)))
        )
    if passed:
        exhibits.append(
            QuotedLines(
                "Arguments",
                tuple(f"{n}  {short_name(one.type)}  {one.shown(memory)}" for n, one in enumerate(passed[:64])),
            )
        )
    thread = None if first is None else warp.lanes[first].thread
    verdict = [found.verdict, f"Lane {first} is thread {thread} of block {warp.block}."] if found.verdict else []
    absent = ["The kernel's arguments were not captured."] * (passed is None)
    innocent = ["The GPU blames a whole warp, and nothing here picks out a lane."] * (
        not found.verdict and not found.caveats
    )
    return replace(
        finding,
        evidence=(*verdict, *found.caveats, *innocent, *finding.evidence, *absent),
        fix=finding.fix or ("Find where that lane's index or pointer comes from." if found.lanes else ""),
        exhibits=tuple(exhibits),
        warp=warp.slot,
        block=warp.block,
        thread=thread,
        lanes=found.lanes,
        address=None if first is None else found.addresses[first],
    )

"""Words for an exception on the GPU."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.arguments import value_text
from cudaview.model.exceptions import Cause, kind_named
from cudaview.model.facts import faults as facts
from cudaview.model.state import Argument, Buffer, Lack, buffer_holding
from cudaview.report.wording import TextBlock, advises, always, by_face, says, shows
from cudaview.text import counted, short_name, size_in_words

_MOST_ROWS = 64

_CAUSES = {
    Cause.BAD_ADDRESS: "an index out of bounds, a freed or host pointer, or an index that overflowed 32 bits",
    Cause.DEEP_STACK: "recursion or large local arrays; cudaLimitStackSize raises the limit",
    Cause.DEEP_DIVERGENCE: "deep divergence combined with calls",
    Cause.BAD_INSTRUCTION: "a bad branch target, or a misused TMA or MMA instruction",
    Cause.SHARED_INDEX: "a shared or local index that is too large, or too little dynamic shared memory",
    Cause.MISALIGNED: "a vector or 64-bit access through a pointer that is not a multiple of its size",
    Cause.WRONG_SPACE: "an atomic or a copy on the wrong kind of memory",
    Cause.BAD_CALL: "a corrupt function pointer or return address, or a host vtable used on the device",
    Cause.DEEP_CALLS: "very deep calls",
    Cause.ASSERT: "an assert in device code, such as an index check; the program prints its text",
    Cause.TRAP: "a check or a time-out in the kernel, which ran __trap()",
    Cause.BAD_FREE: "a bad free() in device code",
    Cause.SYSTEM_ATOMIC: "a system-scope atomic on memory that does not support one",
    Cause.CLUSTER_OFFSET: "a bad offset into another block's shared memory",
    Cause.EARLY_BLOCK_EXIT: "a block that exited early, for want of a cluster sync",
    Cause.LOCAL_OVERRUN: "a local array that was overrun before this check",
    Cause.TENSOR_MEMORY_ACCESS: "a bad tcgen05 access",
    Cause.TENSOR_MEMORY_LEAK: "tensor memory that was not freed before the exit",
    Cause.OLD_DRIVER: "a device feature that this driver lacks",
    Cause.FAR_JUMP: "a jump beyond the address space",
    Cause.BAD_CODE: "bad generated code",
    Cause.CORRUPT_CODE: "corrupt code, or a jump into data",
    Cause.BAD_PARAMETER: "a bad descriptor, barrier number or mask",
    Cause.REGISTER_BUDGET: "a register budget that does not match the code, as with setmaxnreg",
    Cause.CONSTANT_INDEX: "a bad index into constant memory or a parameter array",
    Cause.EXTRA_ARRIVALS: "more mbarrier arrivals than were expected",
    Cause.HARDWARE: "an uncorrectable memory error: suspect the hardware",
    Cause.API_STACK: "the API's stack limit was exceeded",
    Cause.BLOCK_GONE: "a cluster operation on a block that has gone",
    Cause.TMA_CALL: "an error in a TMA system call",
    Cause.OLD_DEBUGGER: "a cuda-gdb that is older than the driver",
}


def _usual_causes(usual: facts.UsualCauses) -> str:
    kind = kind_named(usual.exception)
    return f"Usual causes: {_CAUSES[kind.cause]}." if kind else "This exception is newer than cudaview."


def _seated(seat: facts.Seated) -> str:
    device = f"{seat.device} (PCI bus {seat.pci_bus:02x})" if seat.pci_bus else seat.device
    named = {
        "device": device,
        "SM": seat.sm,
        "warp": seat.warp,
        "program_id" if seat.is_program else "block": seat.block,
    }
    listed = ", ".join(f"{name} {value}" for name, value in named.items() if value is not None)
    return f"{listed[:1].upper()}{listed[1:]}."


def _launched(launched: facts.Launched) -> str:
    kernel = launched.kernel
    parts = [f"Kernel {short_name(kernel.name)}{kernel.launch}"]
    if kernel.cluster and kernel.cluster.volume > 1:
        parts.append(f"in clusters of {kernel.cluster.as_size}")
    if kernel.host_thread:
        parts.append(f"from host thread {kernel.host_thread}")
    return f"{', '.join(parts)}."


def _several_functions(several: facts.SeveralFunctions) -> str:
    names = ", ".join(map(short_name, several.names.split("\n")[:4]))
    return f"The module lists several functions at this PC, so no line or instruction is given: {names}."


def _precision(precision: facts.Precision) -> str:
    if precision.exact:
        return "The GPU recorded the exact instruction."
    return "This exception is not precise: the instruction may only be near the one that faulted."


def _arguments_unknown(unknown: facts.ArgumentsUnknown) -> str:
    if unknown.why.lack is Lack.NOT_CAPTURED:
        return "The kernel's arguments were not captured."
    return "The kernel's arguments could not be read."


def _call_chain(chain: facts.CallChain) -> TextBlock:
    lines: list[str] = []
    for frame in chain.stack:
        for depth, place in enumerate(frame):
            if not lines:
                relation = "in"
            else:
                relation = "inlined at" if depth else "called from"
            where = f"{place.file}:{place.line}" if place.line else ""
            mark = "  < your code" if lines and place == chain.own else ""
            lines.append(f"{relation:<11} {where}  {short_name(place.function)}{mark}")
    return TextBlock("Call chain", tuple(lines[:_MOST_ROWS]))


def _instructions(listing: facts.Instructions) -> TextBlock:
    lines = []
    for instruction in listing.shown:
        pc = instruction.place.pc
        line = f"{'>' if pc == listing.pc else ' '} {pc:#x}  {instruction.text}"
        lines.append(f"{line}  < halted" if pc == listing.halt_pc != listing.pc else line)
    return TextBlock("Instruction", tuple(lines))


def _pointee(argument: Argument, buffers: Sequence[Buffer]) -> str:
    address = int.from_bytes(argument.data, "little") if len(argument.data) == 8 and not argument.fields else 0
    buffer = buffer_holding(buffers, address)
    if buffer and address > buffer.start:
        return f"  ({size_in_words(address - buffer.start)} into a buffer of {size_in_words(buffer.size)})"
    if buffer:
        return f"  (a buffer of {size_in_words(buffer.size)})"
    return "  (in no buffer of the dump)" if address and argument.type.endswith("*") else ""


def _arguments(passed: facts.Arguments) -> TextBlock:
    def row(argument: Argument, name: str) -> str:
        value = "" if argument.fields else f"  {value_text(argument)}"
        pointee = "" if passed.buffers is None else _pointee(argument, passed.buffers)
        return f"{short_name(argument.type)} {name}".strip() + value + pointee

    lines = []
    for position, argument in enumerate(passed.arguments):
        lines.append(f"{position}  {row(argument, argument.name or ' or '.join(argument.candidates or ()))}")
        lines += (f"     {row(field, '.' + field.name)}" for field in argument.fields[:_MOST_ROWS])
    is_counted_otherwise = any(argument.candidates is not None for argument in passed.arguments)
    return TextBlock("Arguments, as compiled" if is_counted_otherwise else "Arguments", tuple(lines[: 2 * _MOST_ROWS]))


says(facts.Raised, lambda raised: raised.exception + raised.place.phrase)
says(facts.Launched, _launched)
says(facts.SeveralFunctions, _several_functions)
says(facts.LineMayBeLate, lambda _: "The line is doubtful: Triton 3.9 can put a load up to 4 lines past its own.")
says(facts.Seated, _seated)
says(facts.WarpExited, lambda _: "The warp had exited, so its block and threads are not known.")
says(facts.NoInstruction, lambda _: "No faulting instruction was recorded. What is shown is where the warp halted.")
says(facts.Precision, _precision)
says(
    facts.RanOn,
    lambda ran: f"The warp ran on and halted at {ran.halted_at}. cuda-gdb's backtrace and variables are from there.",
)
says(facts.ManyWarps, lambda many: f"{counted(many.warps, 'warp')} faulted here. This is the first.")
says(facts.UsualCauses, _usual_causes)
says(facts.ArgumentsUnknown, _arguments_unknown)

shows(facts.CallChain, _call_chain)
shows(facts.Instructions, _instructions)
shows(facts.Arguments, _arguments)

advises(facts.KeepWarpsAlive, always("To catch the thread, rebuild with: nvcc -Xptxas --make-errors-visible-at-exit"))
advises(
    facts.CompareLanes,
    by_face(
        screen="Watch the index or pointer (w) to compare it across the lanes.",
        recipe="Compare the index or pointer across the lanes, with `lanes: EXPRESSION`.",
        report="To find the lane: cudaview catch --sanitizer memcheck COMMAND",
    ),
)

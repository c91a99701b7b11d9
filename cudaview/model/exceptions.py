"""GPU exceptions, numbered as in dumps (CUDBGException_t). Signal numbers differ for 17 and 18, so match by name."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple


class Cause(Enum):
    """What usually lies behind an exception. Several exceptions can share one."""

    BAD_ADDRESS = auto()
    DEEP_STACK = auto()
    DEEP_DIVERGENCE = auto()
    BAD_INSTRUCTION = auto()
    SHARED_INDEX = auto()
    MISALIGNED = auto()
    WRONG_SPACE = auto()
    BAD_CALL = auto()
    DEEP_CALLS = auto()
    ASSERT = auto()
    TRAP = auto()
    BAD_FREE = auto()
    SYSTEM_ATOMIC = auto()
    CLUSTER_OFFSET = auto()
    EARLY_BLOCK_EXIT = auto()
    LOCAL_OVERRUN = auto()
    TENSOR_MEMORY_ACCESS = auto()
    TENSOR_MEMORY_LEAK = auto()
    OLD_DRIVER = auto()
    FAR_JUMP = auto()
    BAD_CODE = auto()
    CORRUPT_CODE = auto()
    BAD_PARAMETER = auto()
    REGISTER_BUDGET = auto()
    CONSTANT_INDEX = auto()
    EXTRA_ARRIVALS = auto()
    HARDWARE = auto()
    API_STACK = auto()
    BLOCK_GONE = auto()
    TMA_CALL = auto()
    OLD_DEBUGGER = auto()


class ExceptionKind(NamedTuple):
    code: int
    name: str
    cause: Cause
    exact: bool = True  # whether the reported PC is that of the faulting instruction
    has_thread: bool = True  # whether the warp that is reported is the one that faulted

    @property
    def id(self) -> str:
        return slug(self.name)


ASSERT, TRAP = "Warp Assert", "Warp Trap"
KINDS = (
    ExceptionKind(-1, TRAP, Cause.TRAP),  # it has no code: the warp is only marked as broken
    ExceptionKind(1, "Lane Illegal Address", Cause.BAD_ADDRESS),
    ExceptionKind(2, "Lane User Stack Overflow", Cause.DEEP_STACK),
    ExceptionKind(3, "Device Hardware Stack Overflow", Cause.DEEP_DIVERGENCE, exact=False),
    ExceptionKind(4, "Warp Illegal Instruction", Cause.BAD_INSTRUCTION),
    ExceptionKind(5, "Warp Out of range Address", Cause.SHARED_INDEX),
    ExceptionKind(6, "Warp Misaligned Address", Cause.MISALIGNED),
    ExceptionKind(7, "Warp Invalid Address Space", Cause.WRONG_SPACE),
    ExceptionKind(8, "Warp Invalid PC", Cause.BAD_CALL),
    ExceptionKind(9, "Warp Hardware Stack Overflow", Cause.DEEP_CALLS),
    ExceptionKind(10, "Device Illegal Address", Cause.BAD_ADDRESS, has_thread=False),
    ExceptionKind(11, "Lane Misaligned Address", Cause.MISALIGNED),
    ExceptionKind(12, ASSERT, Cause.ASSERT),
    ExceptionKind(13, "Lane Syscall Error", Cause.BAD_FREE),
    ExceptionKind(14, "Warp Illegal Address", Cause.BAD_ADDRESS),
    ExceptionKind(15, "Non-migratable System-scoped Atomic Access", Cause.SYSTEM_ATOMIC),
    ExceptionKind(16, "Invalid System-scoped Atomic Access", Cause.SYSTEM_ATOMIC),
    ExceptionKind(17, "Cluster out of range address", Cause.CLUSTER_OFFSET, exact=False),
    ExceptionKind(18, "Cluster target block not present", Cause.EARLY_BLOCK_EXIT, exact=False),
    ExceptionKind(19, "Warp Stack Canary", Cause.LOCAL_OVERRUN),
    ExceptionKind(20, "Warp Tensor Memory Access Check", Cause.TENSOR_MEMORY_ACCESS),
    ExceptionKind(21, "Warp Tensor Memory Leak", Cause.TENSOR_MEMORY_LEAK),
    ExceptionKind(22, "Warp Call Requires Newer Driver", Cause.OLD_DRIVER),
    ExceptionKind(23, "Warp Misaligned PC", Cause.BAD_CALL),
    ExceptionKind(24, "Warp PC Overflow", Cause.FAR_JUMP),
    ExceptionKind(25, "Warp Misaligned Register", Cause.BAD_CODE),
    ExceptionKind(26, "Warp Illegal Instruction Encoding", Cause.CORRUPT_CODE),
    ExceptionKind(27, "Warp Illegal Instruction Parameter", Cause.BAD_PARAMETER),
    ExceptionKind(28, "Warp Out of Range Register", Cause.REGISTER_BUDGET),
    ExceptionKind(29, "Warp Illegal Constant Address Access", Cause.CONSTANT_INDEX),
    ExceptionKind(30, "Warp MMU Fault", Cause.BAD_ADDRESS),
    ExceptionKind(31, "Warp Barrier Arrival Mismatch", Cause.EXTRA_ARRIVALS),
    ExceptionKind(32, "Warp Shared Memory Issue", Cause.HARDWARE, exact=False),
    ExceptionKind(33, "Warp API Stack Error", Cause.API_STACK),
    ExceptionKind(34, "Warp Block Not Present", Cause.BLOCK_GONE),
    ExceptionKind(35, "Warp User Stack Overflow", Cause.DEEP_STACK),
    ExceptionKind(36, "TMA Syscall Error", Cause.TMA_CALL, exact=False),
    ExceptionKind(0xFFFFFFFF, "Device Unknown Exception", Cause.OLD_DEBUGGER, exact=False),
)


def slug(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))


_BY_ID = {kind.id: kind for kind in KINDS}


def kind_named(name: str) -> ExceptionKind | None:
    return _BY_ID.get(slug(name))


def canonical(name: str) -> str:
    """One spelling for each exception, since cuda-gdb's releases differ in theirs."""
    kind = kind_named(name)
    return kind.name if kind else name


def exception_name(code: int) -> str:
    return next((kind.name for kind in KINDS if kind.code == code), f"GPU Exception {code}")

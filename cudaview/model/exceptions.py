"""GPU exceptions, numbered as in dumps (CUDBGException_t). Signal numbers differ for 17 and 18, so match by name."""

from __future__ import annotations

import re
from typing import NamedTuple


class ExceptionKind(NamedTuple):
    code: int
    name: str
    causes: str
    exact: bool = True  # whether the reported PC is that of the faulting instruction

    @property
    def id(self) -> str:
        return slug(self.name)


_BAD_ADDRESS = "an index out of bounds, a freed or host pointer, or an index that overflowed 32 bits"
_DEEP_STACK = "recursion or large local arrays; cudaLimitStackSize raises the limit"
_BAD_CALL = "a corrupt function pointer or return address, or a host vtable used on the device"
_SYSTEM_ATOMIC = "a system-scope atomic on memory that does not support one"
_MISALIGNED = "a vector or 64-bit access through a pointer that is not a multiple of its size"

KINDS = (
    ExceptionKind(1, "Lane Illegal Address", _BAD_ADDRESS),
    ExceptionKind(2, "Lane User Stack Overflow", _DEEP_STACK),
    ExceptionKind(3, "Device Hardware Stack Overflow", "deep divergence combined with calls", exact=False),
    ExceptionKind(4, "Warp Illegal Instruction", "a bad branch target, or a misused TMA or MMA instruction"),
    ExceptionKind(
        5, "Warp Out of range Address", "a shared or local index that is too large, or too little dynamic shared memory"
    ),
    ExceptionKind(6, "Warp Misaligned Address", _MISALIGNED),
    ExceptionKind(7, "Warp Invalid Address Space", "an atomic or a copy on the wrong kind of memory"),
    ExceptionKind(8, "Warp Invalid PC", _BAD_CALL),
    ExceptionKind(9, "Warp Hardware Stack Overflow", "very deep calls"),
    ExceptionKind(10, "Device Illegal Address", _BAD_ADDRESS, exact=False),
    ExceptionKind(11, "Lane Misaligned Address", _MISALIGNED),
    ExceptionKind(12, "Warp Assert", "an assert in device code, such as an index check; the program prints its text"),
    ExceptionKind(13, "Lane Syscall Error", "a bad free() in device code"),
    ExceptionKind(14, "Warp Illegal Address", _BAD_ADDRESS),
    ExceptionKind(15, "Non-migratable System-scoped Atomic Access", _SYSTEM_ATOMIC),
    ExceptionKind(16, "Invalid System-scoped Atomic Access", _SYSTEM_ATOMIC),
    ExceptionKind(17, "Cluster out of range address", "a bad offset into another block's shared memory", exact=False),
    ExceptionKind(
        18, "Cluster target block not present", "a block that exited early, for want of a cluster sync", exact=False
    ),
    ExceptionKind(19, "Warp Stack Canary", "a local array that was overrun before this check"),
    ExceptionKind(20, "Warp Tensor Memory Access Check", "a bad tcgen05 access"),
    ExceptionKind(21, "Warp Tensor Memory Leak", "tensor memory that was not freed before the exit"),
    ExceptionKind(22, "Warp Call Requires Newer Driver", "a device feature that this driver lacks"),
    ExceptionKind(23, "Warp Misaligned PC", _BAD_CALL),
    ExceptionKind(24, "Warp PC Overflow", "a jump beyond the address space"),
    ExceptionKind(25, "Warp Misaligned Register", "bad generated code"),
    ExceptionKind(26, "Warp Illegal Instruction Encoding", "corrupt code, or a jump into data"),
    ExceptionKind(27, "Warp Illegal Instruction Parameter", "a bad descriptor, barrier number or mask"),
    ExceptionKind(
        28, "Warp Out of Range Register", "a register budget that does not match the code, as with setmaxnreg"
    ),
    ExceptionKind(29, "Warp Illegal Constant Address Access", "a bad index into constant memory or a parameter array"),
    ExceptionKind(30, "Warp MMU Fault", _BAD_ADDRESS),
    ExceptionKind(31, "Warp Barrier Arrival Mismatch", "more mbarrier arrivals than were expected"),
    ExceptionKind(32, "Warp Shared Memory Issue", "an uncorrectable memory error: suspect the hardware", exact=False),
    ExceptionKind(33, "Warp API Stack Error", "the API's stack limit was exceeded"),
    ExceptionKind(34, "Warp Block Not Present", "a cluster operation on a block that has gone"),
    ExceptionKind(35, "Warp User Stack Overflow", _DEEP_STACK),
    ExceptionKind(36, "TMA Syscall Error", "an error in a TMA system call", exact=False),
    ExceptionKind(0xFFFFFFFF, "Device Unknown Exception", "a cuda-gdb that is older than the driver", exact=False),
)


def slug(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))


def kind_named(name: str) -> ExceptionKind | None:
    return next((kind for kind in KINDS if kind.id == slug(name)), None)


def exception_name(code: int) -> str:
    return next((kind.name for kind in KINDS if kind.code == code), f"GPU Exception {code}")

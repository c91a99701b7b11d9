"""Error numbers. CUDA 10.1 renumbered the runtime's, so a number is read by the era of its log."""

from __future__ import annotations

_BEFORE_10_1 = {1: "MissingConfiguration", 2: "MemoryAllocation", 3: "InitializationError", 4: "LaunchFailure"}
_BEFORE_10_1 |= {6: "LaunchTimeout", 7: "LaunchOutOfResources", 8: "InvalidDeviceFunction", 9: "InvalidConfiguration"}
_BEFORE_10_1 |= {10: "InvalidDevice", 11: "InvalidValue", 13: "InvalidSymbol", 17: "InvalidDevicePointer"}
_BEFORE_10_1 |= {29: "CudartUnloading", 30: "Unknown", 33: "InvalidResourceHandle", 34: "NotReady", 38: "NoDevice"}
_BEFORE_10_1 |= {50: "PeerAccessAlreadyEnabled", 59: "Assert", 73: "IllegalInstruction", 74: "MisalignedAddress"}
_BEFORE_10_1 |= {77: "IllegalAddress"}
_SINCE = {
    1: "InvalidValue",
    2: "MemoryAllocation",
    3: "InitializationError",
    4: "CudartUnloading",
    9: "InvalidConfiguration",
}
_SINCE |= {13: "InvalidSymbol", 35: "InsufficientDriver", 100: "NoDevice", 101: "InvalidDevice", 201: "InvalidContext"}
_SINCE |= {209: "NoKernelImageForDevice", 400: "InvalidResourceHandle", 500: "SymbolNotFound", 600: "NotReady"}
_SINCE |= {700: "IllegalAddress", 701: "LaunchOutOfResources", 702: "LaunchTimeout", 704: "PeerAccessAlreadyEnabled"}
_SINCE |= {710: "Assert", 714: "HardwareStackError", 715: "IllegalInstruction", 716: "MisalignedAddress"}
_SINCE |= {717: "InvalidAddressSpace", 718: "InvalidPc", 719: "LaunchFailure", 999: "Unknown"}

_AFTER_A_FAULT = (
    "launchfail",
    "illegal",
    "assert",
    "misaligned",
    "invalidaddressspace",
    "invalidpc",
    "hardwarestack",
    "unknown",
)
_PROBES = ("invalidcontext", "deviceuninitialized", "notready", "peeraccessalready", "cudartunloading", "deinitialized")


def name_of(code: int, call: str, old: bool) -> str:
    """The driver's own calls have always had the new numbers."""
    name = (_BEFORE_10_1 if old and call.startswith("cuda") else _SINCE).get(code)
    return f"cudaError{name}" if name else ""


def follows_a_fault(name: str) -> bool:
    """After a kernel has faulted, every call returns one of these."""
    return any(word in name.lower().replace("_", "") for word in _AFTER_A_FAULT)


def is_usually_handled(name: str) -> bool:
    return any(word in name.lower().replace("_", "") for word in _PROBES)

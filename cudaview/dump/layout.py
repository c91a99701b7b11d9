"""Section types, and the fields of each table's rows. Rows grow with the driver, so later fields may be absent."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

_USER = 0x8000_0000


class Kind(IntEnum):
    MANAGED = _USER + 1
    GLOBAL = _USER + 2
    LOCAL = _USER + 3
    SHARED = _USER + 4
    REGISTERS = _USER + 5
    CUBIN = _USER + 6
    RELOCATED_CUBIN = _USER + 7
    CALLS = _USER + 8
    DEVICE = _USER + 9
    CONTEXT = _USER + 10
    SM = _USER + 11
    GRID = _USER + 12
    BLOCK = _USER + 13
    WARP = _USER + 14
    LANE = _USER + 15
    MODULE = _USER + 16
    PREDICATES = _USER + 17
    PARAMETERS = _USER + 18
    UNIFORM_REGISTERS = _USER + 19
    UNIFORM_PREDICATES = _USER + 20
    CONSTANT_BANK = _USER + 21
    METADATA = _USER + 22


class Layout(NamedTuple):
    smallest_row: int
    most_rows: int  # in one table
    fields: dict[str, tuple[int, int]]  # offset and width


def _words(start: int, names: str, width: int = 4) -> dict[str, tuple[int, int]]:
    return {name: (start + width * n, width) for n, name in enumerate(names.split()) if name != "_"}


LAYOUTS = {
    Kind.DEVICE: Layout(72, 256, _words(0, "name _ architecture", 8) | _words(24, "id pci_bus _ sms warps lanes")),
    Kind.CONTEXT: Layout(40, 1 << 16, _words(0, "id shared_window local_window", 8) | _words(36, "thread")),
    Kind.MODULE: Layout(8, 1 << 20, _words(0, "handle", 8)),
    Kind.GRID: Layout(
        96,
        1 << 20,
        _words(0, "id context _ entry module _ parameters_at", 8)
        | _words(64, "status _ grid_x grid_y grid_z block_x block_y block_z")
        | _words(100, "host_thread cluster_x cluster_y cluster_z"),
    ),
    Kind.CONSTANT_BANK: Layout(16, 256, _words(0, "address", 8) | _words(8, "size bank")),
    Kind.SM: Layout(
        8,
        4096,
        _words(0, "id _ exception has_error_pc _ _ has_target target_x target_y target_z")
        | {"error_pc": (16, 8), "message": (40, 8)},
    ),
    Kind.BLOCK: Layout(20, 256, _words(0, "grid", 8) | _words(8, "x y z")),
    Kind.WARP: Layout(
        28,
        256,
        _words(0, "error_pc", 8)
        | _words(8, "id valid active is_broken has_error_pc _ _ _ shared_size _ in_syscall _ _ _ barrier"),
    ),
    Kind.LANE: Layout(44, 32, _words(0, "pc", 8) | _words(16, "id x y z exception _ syscall_depth _ state")),
    Kind.CALLS: Layout(20, 1 << 16, _words(8, "returns_to", 8) | _words(16, "level")),
    Kind.METADATA: Layout(32, 1, _words(8, "driver _ _ _ flags time")),
}

# Bits of the metadata's flags.
SKIPPED_GLOBAL_MEMORY = 1 << 1

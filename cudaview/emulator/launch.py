"""A grid as the driver sets it up: its constant banks, and its blocks with their special registers."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cudaview.binary.sass.semantics.evaluation import Lanes, in_every_lane
from cudaview.emulator.module import Module
from cudaview.emulator.state import (
    LANE_NUMBERS,
    LOCAL_END,
    LOCAL_SIZE,
    LOCAL_WINDOW,
    PARAMETER_WINDOW,
    SHARED_WINDOW,
    WORD,
    Block,
    Path,
    Values,
    Warp,
)
from cudaview.model.gpu import Dim3

if TYPE_CHECKING:
    from cudaview.emulator.machine import Machine

STACK_TOP, RESERVED_SHARED, BANK_SIZE = 0xFFFDC0, 1024, 1 << 16


@dataclass(frozen=True)
class BankLayout:
    """Where nvcc's code looks in constant bank 0."""

    parameters: int
    user_constants: int  # the generic address of the __constant__ variables
    descriptor: int  # of global memory. It holds a cache policy, and changes no value.
    parameter_window: int  # the generic address of the parameters
    block_shape: int = 0x0
    grid_shape: int = 0xC
    local_window: int = 0x20
    stack: int = 0x28
    dynamic_shared: int = 0x2C
    in_cluster: int = 0x140  # if it is 0, the cluster's barrier is the block's
    cluster_shape: int = 0x144
    cluster_reciprocals: int = 0x150
    clusters: int = 0x15C
    cluster_size: int = 0x188


LAYOUTS = {
    8: BankLayout(0x160, 0x50, 0x118, 0x0),
    9: BankLayout(0x210, 0xD0, 0x208, 0x198),
    10: BankLayout(0x380, 0x120, 0x358, 0x348, 0x360, 0x370, 0x2F8, 0x37C, 0x2AC, 0x36C, 0x2A0, 0x2B0, 0x2C0, 0x2CC),
}
LAYOUTS |= {7: LAYOUTS[8], 12: LAYOUTS[10]}
_ONE, _WORD = in_every_lane(1), in_every_lane(WORD)
_LANE_BIT: Lanes = np.uint64(1) << LANE_NUMBERS
_EVERY_WARP: dict[str, Lanes] = {
    "SR_LANEID": LANE_NUMBERS,
    "SR_EQMASK": _LANE_BIT,
    "SR_LTMASK": _LANE_BIT - _ONE,
    "SR_LEMASK": _LANE_BIT + _LANE_BIT - _ONE,
    "SR_GEMASK": (_LANE_BIT - _ONE) ^ _WORD,
    "SR_GTMASK": (_LANE_BIT + _LANE_BIT - _ONE) ^ _WORD,
    "SR_SWINHI": in_every_lane(SHARED_WINDOW >> 32),
    "SR_LMEMHIOFF": in_every_lane(LOCAL_END - LOCAL_SIZE),
    "SR_CgaSize": in_every_lane(0),  # Blackwell's code uses it to choose between two tables of the bank
}


class Shape(NamedTuple):
    """What a kernel is launched with."""

    entry: int
    grid: Dim3
    block: Dim3
    params: bytes
    static_shared: int = 0
    dynamic_shared: int = 0
    cluster: int = 1  # blocks along x


class Launch:
    """Its constant bank 0 has what compiled code is known to read. `banks` can be given the others."""

    def __init__(self, machine: Machine, module: Module, shape: Shape) -> None:
        self.machine, self.module, self.shape = machine, module, shape
        self.entry, self.grid, self.block, self.params, static, dynamic, self.cluster = shape
        self.threads = math.prod(self.block)
        self.warps_per_block = -(-self.threads // 32)
        if module.major >= 9:
            static = max(static, RESERVED_SHARED)  # the cubin's figure includes what the driver reserves
        self.shared_size = max(static + dynamic, RESERVED_SHARED)
        self.layout, self._first_bank, self._filled = LAYOUTS[module.major], bytearray(BANK_SIZE), set[int]()
        self.banks: dict[int, bytes | bytearray] = {0: self._first_bank}
        self._fill_first_bank()

    def fill(self, offset: int, form: str, *values: object) -> None:
        struct.pack_into(f"<{form}", self._first_bank, offset, *values)
        self._filled.update(range(offset, offset + struct.calcsize(f"<{form}")))

    def _fill_first_bank(self) -> None:
        layout, cluster = self.layout, self.cluster
        self.fill(layout.block_shape, "3I", *self.block)
        self.fill(layout.grid_shape, "3I", *self.grid)
        self.fill(layout.local_window, "Q", LOCAL_WINDOW)
        self.fill(layout.stack, "I", STACK_TOP)
        self.fill(layout.dynamic_shared, "I", self.shape.dynamic_shared)
        self.fill(layout.descriptor, "Q", 0)
        if self.module.major <= 8:
            self.fill(0x18, "Q", SHARED_WINDOW)
        else:
            self.fill(layout.parameter_window, "Q", PARAMETER_WINDOW)
            self.fill(layout.in_cluster, "I", cluster > 1)
            self.fill(layout.cluster_shape, "3I", cluster, 1, 1)
            self.fill(layout.cluster_reciprocals, "3f", 1 / cluster, 1, 1)
            self.fill(layout.clusters, "3I", self.grid.x // cluster, *self.grid[1:])
            self.fill(layout.cluster_size, "I", cluster)
        # A load of two words may take in the padding after the last parameter.
        self.fill(layout.parameters, f"{len(self.params) + -len(self.params) % 8}s", self.params)

    def constant(self, bank: int, offset: int, size: int) -> int:
        data = self.banks.get(bank, b"")[offset : offset + size]
        if len(data) < size or not (bank or {offset, offset + size - 1} <= self._filled):
            data = self.machine.unknown_constant(bank, offset, size)
        return int.from_bytes(data, "little")

    def start_block(self, index: int, seat: int) -> Block:
        block = Block(self, index, seat, bytearray(self.shared_size))
        row, sm = divmod(seat, self.machine.sms)
        for position in range(self.warps_per_block):
            lanes = (1 << min(32, self.threads - 32 * position)) - 1
            values = Values(_EVERY_WARP)
            values.leftovers, thread = self.machine.leftovers(), LANE_NUMBERS + np.uint64(32 * position)
            in_block = (
                thread % self.block.x,
                thread // self.block.x % self.block.y,
                thread // (self.block.x * self.block.y),
            )
            for axis, own, in_grid in zip("XYZ", in_block, self.grid.coordinate(index), strict=True):
                values[f"SR_TID.{axis}"], values[f"SR_CTAID.{axis}"] = own, in_every_lane(in_grid)
            values["SR_CgaCtaId"], values["SR_VIRTUALSMID"] = in_every_lane(index % self.cluster), in_every_lane(sm)
            warp = Warp(block, position, sm, row * self.warps_per_block + position, [Path(self.entry, lanes)], values)
            block.warps.append(warp)
        return block

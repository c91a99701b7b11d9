"""A grid as the driver sets it up: its constant banks, and its blocks with their special registers."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cudaview.binary.sass.semantics.evaluation import in_every_lane
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import LOCAL_WINDOW, SHARED_WINDOW, Dim, coordinates, extent
from tests.rig.interpreter.state import LANE_NUMBERS, LOCAL_END, LOCAL_SIZE, WORD, Block, Path, Values, Warp

if TYPE_CHECKING:
    from tests.rig.interpreter.machine import Machine

STACK_TOP, RESERVED_SHARED, BANK_SIZE = 0xFFFDC0, 1024, 1 << 16


@dataclass(frozen=True)
class BankLayout:
    """Where nvcc's code looks in constant bank 0."""

    parameters: int
    user_constants: int  # the generic address of the __constant__ variables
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
    8: BankLayout(0x160, 0x50),
    9: BankLayout(0x210, 0xD0),
    10: BankLayout(0x380, 0x120, 0x360, 0x370, 0x2F8, 0x37C, 0x2AC, 0x36C, 0x2A0, 0x2B0, 0x2C0, 0x2CC),
}
LAYOUTS |= {7: LAYOUTS[8], 12: LAYOUTS[10]}
_LANE_BIT = np.uint64(1) << LANE_NUMBERS
_EVERY_WARP = {
    "SR_LANEID": LANE_NUMBERS,
    "SR_EQMASK": _LANE_BIT,
    "SR_LTMASK": _LANE_BIT - 1,
    "SR_LEMASK": 2 * _LANE_BIT - 1,
    "SR_GEMASK": (_LANE_BIT - 1) ^ WORD,
    "SR_GTMASK": (2 * _LANE_BIT - 1) ^ WORD,
    "SR_SWINHI": in_every_lane(SHARED_WINDOW >> 32),
    "SR_LMEMHIOFF": in_every_lane(LOCAL_END - LOCAL_SIZE),
    "SR_CgaSize": in_every_lane(0),  # Blackwell's code uses it to choose between two tables of the bank
}


class Launch:
    def __init__(
        self,
        machine: Machine,
        cubin: Cubin,
        entry: int,
        grid: Dim,
        block: Dim,
        params: bytes,
        shared: int,
        cluster: int,
    ) -> None:
        self.machine, self.cubin, self.entry, self.params = machine, cubin, entry, params
        self.grid, self.block, self.cluster = extent(grid), extent(block), cluster
        self.kernel = next(name for name, address in cubin.functions.items() if address == entry)
        self.threads = math.prod(self.block)
        self.warps_per_block = -(-self.threads // 32)
        static = cubin.shared_size(self.kernel)
        if cubin.major >= 9:
            static = max(static, RESERVED_SHARED)  # the cubin's figure includes what the driver reserves
        self.shared_size = max(static + shared, RESERVED_SHARED)
        self.banks = {0: self._first_bank(shared)} | cubin.banks(self.kernel)

    def _first_bank(self, dynamic_shared: int) -> bytearray:
        layout, bank = LAYOUTS[self.cubin.major], bytearray(BANK_SIZE)
        struct.pack_into("<3I", bank, layout.block_shape, *self.block)
        struct.pack_into("<3I", bank, layout.grid_shape, *self.grid)
        struct.pack_into("<Q", bank, layout.user_constants, self.cubin.variables_base)
        struct.pack_into("<Q", bank, layout.local_window, LOCAL_WINDOW)
        struct.pack_into("<I", bank, layout.stack, STACK_TOP)
        struct.pack_into("<I", bank, layout.dynamic_shared, dynamic_shared)
        if self.cubin.major <= 8:
            struct.pack_into("<Q", bank, 0x18, SHARED_WINDOW)
        else:
            struct.pack_into("<I", bank, layout.in_cluster, self.cluster > 1)
            struct.pack_into("<3I", bank, layout.cluster_shape, self.cluster, 1, 1)
            struct.pack_into("<3f", bank, layout.cluster_reciprocals, 1 / self.cluster, 1, 1)
            struct.pack_into("<3I", bank, layout.clusters, self.grid[0] // self.cluster, *self.grid[1:])
            struct.pack_into("<I", bank, layout.cluster_size, self.cluster)
        bank[layout.parameters : layout.parameters + len(self.params)] = self.params
        return bank

    def start_block(self, index: int, seat: int) -> Block:
        block = Block(self, index, seat, bytearray(self.shared_size))
        row, sm = divmod(seat, self.machine.sms)
        for position in range(self.warps_per_block):
            lanes = (1 << min(32, self.threads - 32 * position)) - 1
            slot = row * self.warps_per_block + position
            warp = Warp(block, position, sm, slot, [Path(self.entry, lanes)], Values(_EVERY_WARP))
            warp.values.leftovers = self.machine.leftovers()
            thread = coordinates(LANE_NUMBERS + 32 * position, self.block)
            for axis, in_block, in_grid in zip("XYZ", thread, coordinates(index, self.grid), strict=True):
                warp.values[f"SR_TID.{axis}"] = in_block
                warp.values[f"SR_CTAID.{axis}"] = in_every_lane(in_grid)
            warp.values["SR_CgaCtaId"] = in_every_lane(index % self.cluster)
            warp.values["SR_VIRTUALSMID"] = in_every_lane(sm)
            block.warps.append(warp)
        return block

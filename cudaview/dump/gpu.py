"""The GPU in a dump: its tables joined up, and turned into the model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from cudaview.binary.code import Code
from cudaview.binary.cubin import SMALL_CUBIN, Cubin, cubins_in
from cudaview.binary.parameters import Files
from cudaview.dump.layout import Kind
from cudaview.dump.sections import Numbers, Sections, Table, among
from cudaview.model.exceptions import ASSERT, TRAP, exception_name
from cudaview.model.faults import Trap
from cudaview.model.gpu import LANES, Device, Dim3, Focus, Kernel, Lane, LaneState, Sm, Warp, WarpSeat, lowest_bit

_STATUS = {1: "Pending", 2: "Active", 3: "Sleeping", 4: "Terminated"}
_MOST_SMS, _MOST_WARPS, _MOST_KERNELS, _MOST_RUNNING_MODULES = 4096, 256, 4096, 64


class BlockHome(NamedTuple):
    kernel: int  # -1 if its grid is not in the dump
    block: Dim3


def _through(column: Numbers, rows: Numbers) -> Numbers:
    """A parent's column for each child. A child with no parent gets -1."""
    return np.append(column, -1)[rows]


class GpuDump:
    """A warp, a lane or a block is named here by its row in the table of all its kind."""

    def __init__(
        self,
        sections: Sections,
        source_map: Sequence[tuple[str, str]] = (),
        process: int = 0,
        files: Files | None = None,
    ) -> None:
        self.sections, self.process = sections, process
        self._devices, self._sms = sections.table(Kind.DEVICE), sections.table(Kind.SM)
        self.blocks, self.warp_table = sections.table(Kind.BLOCK), sections.table(Kind.WARP)
        self.grids = sections.table(Kind.GRID)
        self._device_of_sm = _through(self._devices["id"], self._sms.rows_in(self._devices))
        self._device_of_grid = _through(self._devices["id"], self.grids.rows_in(self._devices))
        self.block_of_warp = self.warp_table.rows_in(self.blocks)
        self._sm_of_warp = _through(self.blocks.rows_in(self._sms), self.block_of_warp)
        self._lanes_of: dict[int, dict[int, int]] = {}
        self.code = Code(self._modules(), source_map, files)

    def _modules(self) -> Iterator[list[Cubin]]:
        # First those of the running kernels, and then all the others.
        sections, modules = self.sections, self.sections.table(Kind.MODULE)
        rows = np.flatnonzero(among(modules["handle"], self.grids["module"]))[:_MOST_RUNNING_MODULES].tolist()
        running = [index for index in sections.children(Kind.RELOCATED_CUBIN, modules, rows) if index]
        idle = [index for index in sections.of(Kind.RELOCATED_CUBIN).tolist() if index not in running]
        sections.elf.prefetch(index for index in running if sections.sizes[index] <= SMALL_CUBIN)
        for batch in (running, idle):
            yield cubins_in(sections.elf.source, [sections.elf.span(index) for index in batch])

    @cached_property
    def devices(self) -> tuple[Device, ...]:
        columns = (self._devices[name].tolist() for name in ("id", "name", "architecture", "sms", "warps", "pci_bus"))
        text = self.sections.string
        found = (
            Device(index, text(name), text(architecture), min(sms, _MOST_SMS), min(warps, _MOST_WARPS), bus)
            for index, name, architecture, sms, warps, bus in zip(*columns, strict=True)
        )
        return tuple(sorted(found, key=lambda device: device.index))

    @property
    def time(self) -> int | None:
        """When the driver made the dump, in seconds since 1970. Drivers before 565 do not say."""
        return next(iter(self.sections.table(Kind.METADATA)["time"].tolist()), 0) or None

    @cached_property
    def kernels(self) -> dict[int, Kernel]:
        """The kernels by their ids, which are their rows in the grids' table."""
        return {row: self._kernel(row) for row in range(min(len(self.grids), _MOST_KERNELS))}

    def _kernel(self, row: int) -> Kernel:
        def size(prefix: str) -> Dim3:
            return Dim3(*(max(1, int(self.grids[f"{prefix}_{axis}"][row])) for axis in "xyz"))

        entry, status = int(self.grids["entry"][row]), _STATUS.get(int(self.grids["status"][row]), "Unknown")
        name = self.code.function(entry) or f"{entry:#x}"
        cluster = size("cluster") if self.grids["cluster_x"][row] else None
        device, launcher = int(self._device_of_grid[row]), int(self.grids["host_thread"][row])
        return Kernel(
            row,
            device,
            name,
            size("grid"),
            size("block"),
            status,
            cluster,
            launcher or None,
            int(self.grids["id"][row]),
        )

    @cached_property
    def seats(self) -> dict[WarpSeat, int]:
        """The row of each warp that holds a thread, in the order of their seats."""
        sound = np.bincount(self.warp_of_lane + 1, minlength=len(self.warp_table) + 1)[1:] > 0  # it has a lane
        sound &= self.warp_table["id"] < _MOST_WARPS
        sound &= _through(self._device_of_sm, self._sm_of_warp) >= 0
        sound &= _through(self._sms["id"], self._sm_of_warp) < _MOST_SMS
        rows = np.flatnonzero(sound)
        sms = self._sm_of_warp[rows]
        columns = (self._device_of_sm[sms], self._sms["id"][sms], self.warp_table["id"][rows], rows)
        listed = sorted(zip(*(column.tolist() for column in columns), strict=True))
        return {WarpSeat(self.process, device, sm, slot): row for device, sm, slot, row in listed}

    @cached_property
    def seat_of(self) -> dict[int, WarpSeat]:
        return {row: seat for seat, row in self.seats.items()}

    @cached_property
    def homes(self) -> list[BlockHome]:
        """The kernel and the coordinates of each block."""
        grids = zip(self._device_of_grid.tolist(), self.grids["id"].tolist(), strict=True)
        kernel_of = {grid: row for row, grid in enumerate(grids)}
        devices = _through(self._device_of_sm, self.blocks.rows_in(self._sms)).tolist()
        columns = (self.blocks[name].tolist() for name in ("grid", "x", "y", "z"))
        return [
            BlockHome(kernel_of.get((device, grid), -1), Dim3(x, y, z))
            for device, grid, x, y, z in zip(devices, *columns, strict=True)
        ]

    @property
    def lanes(self) -> Table:
        return self.sections.table(Kind.LANE)

    @cached_property
    def warp_of_lane(self) -> Numbers:
        """The row of each lane's warp. It is -1 for a lane that its warp does not list as valid."""
        warps = self.lanes.rows_in(self.warp_table)
        valid = _through(self.warp_table["valid"], warps) >> np.minimum(self.lanes["id"], LANES) & 1
        return np.where(valid, warps, -1)

    @cached_property
    def _lane_tables(self) -> Numbers:
        return self.lanes.parents_in(self.warp_table)

    def lanes_of(self, warp: int) -> dict[int, int]:
        """The rows of a warp's lanes, by their numbers."""
        if warp not in self._lanes_of:
            rows = self.lanes.rows_of(np.flatnonzero(self._lane_tables == warp))
            rows = rows[self.warp_of_lane[rows] == warp]
            self._lanes_of[warp] = dict(sorted(zip(self.lanes["id"][rows].tolist(), rows.tolist(), strict=True)))
        return self._lanes_of[warp]

    @cached_property
    def trap_of(self) -> dict[int, Trap]:
        """The exception or the trap of each warp that has one, in the order of their seats."""
        warps, found = self.warp_table, {}
        codes, raised = np.zeros(len(warps) + 1, np.int64), np.flatnonzero(self.lanes["exception"])
        codes[self.warp_of_lane[raised]] = self.lanes["exception"][raised]
        marked = np.flatnonzero(codes[:-1] | warps["has_error_pc"] | warps["is_broken"]).tolist()
        raised_on = Counter(self._sm_of_warp[np.flatnonzero(codes[:-1] | warps["has_error_pc"])].tolist())
        for row in sorted((row for row in marked if row in self.seat_of), key=self.seat_of.__getitem__):
            sm, has_pc = int(self._sm_of_warp[row]), warps["has_error_pc"][row]
            if code := int(codes[row] or (has_pc and self._sms["exception"][sm])):
                trap = self._sm_trap(sm)._replace(exception=exception_name(code), warp=self.seat_of[row].warp)
                # The SM's own PC stands in for the warp's, unless it may be another warp's.
                is_its_own = raised_on[sm] == 1 and self._sms["exception"][sm] == code
                pc = int(warps["error_pc"][row]) if has_pc else None
                trap = trap._replace(pc=trap.pc if is_its_own and not has_pc else pc)
                found[row] = trap._replace(lanes=self._asserting(row)) if trap.exception == ASSERT else trap
            elif warps["is_broken"][row] and (broken := self._broken(row)):
                found[row] = broken
        return found

    def _asserting(self, row: int) -> int:
        """The lanes that failed an assert. Any one sign of that may be on other lanes too, or on none."""
        rows = self.lanes_of(row)
        signs = (
            sum(1 << number for number, lane in rows.items() if self.lanes["exception"][lane]),
            int(self.warp_table["in_syscall"][row]),
            sum(1 << number for number, lane in rows.items() if self.lanes["syscall_depth"][lane]),
            int(self.warp_table["active"][row]),
        )
        lanes = sum(1 << number for number in rows)
        for sign in signs:
            lanes = lanes & sign or lanes
        return lanes

    def _broken(self, row: int) -> Trap | None:
        # A debugger can break a warp too, so it has trapped only if it is at a trap, or its code is missing.
        rows, active = self.lanes_of(row), int(self.warp_table["active"][row])
        pcs = {number: int(self.lanes["pc"][lane]) for number, lane in rows.items() if active >> number & 1}
        for halt in set(pcs.values()):
            pc = self.code.trap_at(halt)
            if pc is not None or not self.code.home(halt):
                return Trap(
                    TRAP, pc, *self.seat_of[row], lanes=sum(1 << number for number in pcs if pcs[number] == halt)
                )
        return None

    @cached_property
    def traps(self) -> list[Trap]:
        """The exceptions of warps and of SMs. An SM remembers one even after its warp has exited."""
        explained = {int(self._sm_of_warp[row]) for row, trap in self.trap_of.items() if trap.exception != TRAP}
        others = sorted(set(np.flatnonzero(self._sms["exception"]).tolist()) - explained)
        return [*self.trap_of.values(), *map(self._sm_trap, others)]

    def _sm_trap(self, sm: int) -> Trap:
        sms = self._sms
        return Trap(
            exception_name(int(sms["exception"][sm])),
            int(sms["error_pc"][sm]) if sms["has_error_pc"][sm] else None,
            self.process,
            int(self._device_of_sm[sm]),
            int(sms["id"][sm]),
            message=self._message(sm),
            target_block=Dim3(*(int(sms[f"target_{axis}"][sm]) for axis in "xyz")) if sms["has_target"][sm] else None,
        )

    def _message(self, sm: int) -> str:
        offset = int(self._sms["message"][sm])
        return self.sections.string(offset) if offset else ""

    @cached_property
    def sms(self) -> tuple[Sm, ...]:
        resident: defaultdict[tuple[int, int], int] = defaultdict(int)
        faulted: defaultdict[tuple[int, int], int] = defaultdict(int)
        for seat, row in self.seats.items():
            resident[seat.device, seat.sm] |= 1 << seat.warp
            if row in self.trap_of:
                faulted[seat.device, seat.sm] |= 1 << seat.warp
        return tuple(
            Sm(device, sm, warps, faulted[device, sm], process=self.process) for (device, sm), warps in resident.items()
        )

    def warp(self, row: int, with_lanes: bool = True) -> Warp:
        rows, trap = self.lanes_of(row), self.trap_of.get(row)
        valid = sum(1 << number for number in rows)
        active, lanes = int(self.warp_table["active"][row]) & valid, [Lane(LaneState.EXITED)] * LANES
        if valid and not with_lanes:  # only the first is needed
            rows = {number: rows[number] for number in [lowest_bit(active or valid)]}
        columns = (self.lanes[name][list(rows.values())].tolist() for name in ("pc", "x", "y", "z"))
        for number, pc, x, y, z in zip(rows, *columns, strict=True):
            if trap and (not trap.lanes or trap.lanes >> number & 1):
                lanes[number] = Lane(LaneState.FAULTED, Dim3(x, y, z), pc, trap.exception)
            else:
                lanes[number] = Lane(
                    LaneState.ACTIVE if active >> number & 1 else LaneState.DIVERGENT, Dim3(x, y, z), pc
                )
        seat, home = self.seat_of[row], self.homes[self.block_of_warp[row]]
        first = lanes[lowest_bit(active or valid)]
        return Warp(
            seat.device,
            seat.sm,
            seat.warp,
            home.kernel,
            home.block,
            first.pc or 0,
            active,
            valid & ~active,
            tuple(lanes) if with_lanes else (),
            first.thread,
            self.process,
        )

    def focus(self, row: int, lane: int | None = None) -> Focus:
        warp = self.warp(row)
        lane = warp.first_lane if lane is None else lane
        thread = warp.lanes[lane].thread or Dim3(0)
        return Focus(warp.device, warp.sm, warp.slot, lane, warp.kernel, warp.block, thread, self.process)

    def find(self, kernel: int, block: Dim3 | None, thread: Dim3 | None) -> Focus | None:
        """The first thread that has these coordinates."""
        blocks = [row for row, home in enumerate(self.homes) if home.kernel == kernel and block in (None, home.block)]
        warps = np.intersect1d(np.flatnonzero(np.isin(self.block_of_warp, blocks)), list(self.seat_of))
        matches = np.isin(self.warp_of_lane, warps)
        for axis, wanted in zip("xyz", thread or (), strict=False):
            matches &= self.lanes[axis] == wanted
        if not matches.any():
            return None
        row = int(matches.argmax())
        return self.focus(int(self.warp_of_lane[row]), int(self.lanes["id"][row]))

    @cached_property
    def returns(self) -> dict[int, tuple[int, ...]]:
        """The return addresses of the lanes that are inside a call."""
        calls, stacks = self.sections.table(Kind.CALLS), defaultdict(list)
        lanes = calls.rows_in(self.lanes)
        order = np.lexsort((calls["level"], lanes))
        for lane, pc in zip(lanes[order].tolist(), calls["returns_to"][order].tolist(), strict=True):
            stacks[lane].append(pc)
        stacks.pop(-1, None)
        # The frames of a system call repeat the address of the user's call.
        for lane in np.flatnonzero(self.lanes["syscall_depth"]).tolist():
            inner = int(self.lanes["syscall_depth"][lane]) + 1
            stacks[lane][:inner] = [pc for pc, _ in groupby(stacks[lane][:inner])]
        return {lane: tuple(stack) for lane, stack in stacks.items() if stack}

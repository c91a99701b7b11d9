"""The GPU in a dump: its tables joined up, and turned into the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cudaview.binary.code import Code
from cudaview.dump.layout import Kind
from cudaview.dump.sections import Numbers, Sections, Table
from cudaview.model.exceptions import exception_name
from cudaview.model.gpu import LANES, Device, Dim3, Focus, Kernel, Lane, LaneState, Sm, Warp, bits

_STATUS = {1: "Pending", 2: "Active", 3: "Sleeping", 4: "Terminated"}


class Trap(NamedTuple):
    """An exception as the GPU recorded it."""

    code: int
    pc: int | None
    device: int
    sm: int
    warp: int | None  # a row of the warps' table; None if the warp has exited
    message: str = ""


def _through(column: Numbers, rows: Numbers) -> Numbers:
    """A parent's column for each child. A child with no parent gets -1."""
    return np.append(column, -1)[rows]


class GpuDump:
    def __init__(self, sections: Sections, source_map: Sequence[tuple[str, str]] = ()) -> None:
        self.sections = sections
        self._devices, self._sms, self.blocks, self.warp_table, self.grids = map(
            sections.table, (Kind.DEVICE, Kind.SM, Kind.BLOCK, Kind.WARP, Kind.GRID)
        )
        self._device_of_sm = _through(self._devices["id"], self._sms.rows_in(self._devices))
        self.device_of_grid = _through(self._devices["id"], self.grids.rows_in(self._devices))
        self.block_of_warp = self.warp_table.rows_in(self.blocks)
        self._sm_of_warp = _through(self.blocks.rows_in(self._sms), self.block_of_warp)
        self.code = Code(self._images(), source_map)

    def _images(self) -> Iterator[bytes | memoryview]:
        modules, every = self.sections.table(Kind.MODULE), self.sections.of(Kind.RELOCATED_CUBIN).tolist()
        running = np.flatnonzero(np.isin(modules["handle"], self.grids["module"]))[:64].tolist()
        likely = (self.child(Kind.RELOCATED_CUBIN, modules, row) for row in running)
        yield from map(self.sections.data, dict.fromkeys([*filter(None, likely), *every]))

    def child(self, kind: Kind, table: Table, row: int) -> int | None:
        return self.sections.children(kind, table.section(row)).get(int(table.row[row]))

    @cached_property
    def devices(self) -> tuple[Device, ...]:
        columns = (self._devices[name].tolist() for name in ("id", "name", "architecture", "sms", "warps"))
        text = self.sections.string
        found = (
            Device(n, text(name), text(isa), min(sms, 4096), min(warps, 256))
            for n, name, isa, sms, warps in zip(*columns, strict=True)
        )
        return tuple(sorted(found, key=lambda device: device.index))

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        """A kernel's id is its row in the grids' table."""

        def size(prefix: str, row: int) -> Dim3:
            return Dim3(*(max(1, int(self.grids[f"{prefix}_{axis}"][row])) for axis in "xyz"))

        return tuple(
            Kernel(
                row,
                device,
                self.code.function(entry) or f"{entry:#x}",
                size("grid", row),
                size("block", row),
                _STATUS.get(status, "Unknown"),
            )
            for row, (device, entry, status) in enumerate(
                zip(
                    self.device_of_grid[:4096].tolist(),
                    self.grids["entry"].tolist(),
                    self.grids["status"].tolist(),
                    strict=False,
                )
            )
        )

    def kernel(self, number: int) -> Kernel | None:
        return self.kernels[number] if 0 <= number < len(self.kernels) else None

    @cached_property
    def seats(self) -> dict[tuple[int, int, int], int]:
        """The row of each warp that holds a thread, by its device, SM and slot, in that order."""
        device, sm = _through(self._device_of_sm, self._sm_of_warp), _through(self._sms["id"], self._sm_of_warp)
        sound = (
            (device >= 0)
            & (sm < 4096)
            & (self.warp_table["id"] < 256)
            & np.isin(np.arange(len(device)), self.warp_of_lane)
        )
        rows = np.flatnonzero(sound)
        seats = zip(device[rows].tolist(), sm[rows].tolist(), self.warp_table["id"][rows].tolist(), strict=True)
        return dict(sorted(zip(seats, rows.tolist(), strict=True)))

    @cached_property
    def seat_of(self) -> dict[int, tuple[int, int, int]]:
        return {row: seat for seat, row in self.seats.items()}

    @cached_property
    def homes(self) -> list[tuple[int, Dim3]]:
        """The kernel and the coordinates of each block."""
        grids = {
            key: row
            for row, key in enumerate(zip(self.device_of_grid.tolist(), self.grids["id"].tolist(), strict=True))
        }
        devices = _through(self._device_of_sm, self.blocks.rows_in(self._sms)).tolist()
        columns = (self.blocks[name].tolist() for name in ("grid", "x", "y", "z"))
        return [
            (grids.get((device, grid), -1), Dim3(x, y, z))
            for device, grid, x, y, z in zip(devices, *columns, strict=True)
        ]

    @property
    def lanes(self) -> Table:
        return self.sections.table(Kind.LANE)

    @cached_property
    def warp_of_lane(self) -> Numbers:
        """-1 for a lane that its warp does not list as valid."""
        rows = self.lanes.rows_in(self.warp_table)
        listed = (self.lanes["id"] < LANES) & (
            _through(self.warp_table["valid"], rows) >> (self.lanes["id"] % LANES) & 1 > 0
        )
        return np.where(listed, rows, -1)

    def lanes_of(self, warp: int) -> dict[int, int]:
        """Rows of the lanes' table, by lane."""
        rows = np.flatnonzero(self.warp_of_lane == warp)
        return dict(sorted(zip(self.lanes["id"][rows].tolist(), rows.tolist(), strict=True)))

    def thread(self, lane_row: int) -> Dim3:
        return Dim3(*(int(self.lanes[axis][lane_row]) for axis in "xyz"))

    @cached_property
    def traps(self) -> list[Trap]:
        table, sms = self.warp_table, self._sms
        codes, raised = np.zeros(len(table) + 1, np.int64), np.flatnonzero(self.lanes["exception"])
        codes[self.warp_of_lane[raised]] = self.lanes["exception"][raised]
        found, explained = [], set()
        for row in np.flatnonzero(codes[:-1] | table["has_error_pc"]).tolist():
            sm = int(self._sm_of_warp[row])
            if row in self.seat_of and (code := int(codes[row] or sms["exception"][sm])):
                pc = int(table["error_pc"][row]) if table["has_error_pc"][row] else None
                found.append(Trap(code, pc, *self.seat_of[row][:2], row, self._message(sm)))
                explained.add(sm)
        found.sort(key=lambda trap: self.seat_of[trap.warp or 0])
        for sm in sorted(set(np.flatnonzero(sms["exception"]).tolist()) - explained):
            pc = int(sms["error_pc"][sm]) if sms["has_error_pc"][sm] else None
            found.append(
                Trap(
                    int(sms["exception"][sm]),
                    pc,
                    int(self._device_of_sm[sm]),
                    int(sms["id"][sm]),
                    None,
                    self._message(sm),
                )
            )
        return found

    def _message(self, sm: int) -> str:
        return self.sections.string(offset) if (offset := int(self._sms["message"][sm])) else ""

    @cached_property
    def trap_of(self) -> dict[int, Trap]:
        return {trap.warp: trap for trap in self.traps if trap.warp is not None}

    @cached_property
    def sms(self) -> tuple[Sm, ...]:
        masks: defaultdict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0])
        for (device, sm, slot), row in self.seats.items():
            masks[device, sm][0] |= 1 << slot
            masks[device, sm][1] |= (row in self.trap_of) << slot
        return tuple(Sm(device, sm, resident, faulted) for (device, sm), (resident, faulted) in masks.items())

    def warp(self, row: int) -> Warp:
        rows, active = self.lanes_of(row), int(self.warp_table["active"][row])
        name = exception_name(self.trap_of[row].code) if row in self.trap_of else ""

        columns = (self.lanes[name][list(rows.values())].tolist() for name in ("pc", "x", "y", "z"))
        alive = {number: (Dim3(x, y, z), pc) for number, pc, x, y, z in zip(rows, *columns, strict=True)}

        def lane(number: int) -> Lane:
            if number not in alive:
                return Lane(LaneState.EXITED)
            state = LaneState.FAULTED if name else LaneState.ACTIVE if active >> number & 1 else LaneState.DIVERGENT
            return Lane(state, *alive[number], name)

        valid = sum(1 << number for number in rows)
        first = rows[bits(active & valid or valid)[0]]
        pc, lanes = int(self.lanes["pc"][first]), tuple(map(lane, range(LANES)))
        kernel, block = self.homes[self.block_of_warp[row]]
        return Warp(*self.seat_of[row], kernel, block, pc, active & valid, valid & ~active, lanes, self.thread(first))

    def warps_on(self, device: int, sm: int) -> tuple[Warp, ...]:
        return tuple(self.warp(row) for seat, row in self.seats.items() if seat[:2] == (device, sm))

    def focus(self, row: int, lane: int | None = None) -> Focus:
        warp = self.warp(row)
        lane = warp.first_lane if lane is None else lane
        return Focus(warp.device, warp.sm, warp.slot, lane, warp.kernel, warp.block, warp.lanes[lane].thread or Dim3(0))

    def find(self, kernel: int, block: Dim3 | None, thread: Dim3 | None) -> Focus | None:
        blocks = [row for row, (number, at) in enumerate(self.homes) if number == kernel and block in (None, at)]
        warps = np.intersect1d(np.flatnonzero(np.isin(self.block_of_warp, blocks)), list(self.seat_of))
        matches = np.isin(self.warp_of_lane, warps)
        for axis, wanted in zip("xyz", thread or (), strict=False):
            matches &= self.lanes[axis] == wanted
        row = int(matches.argmax()) if matches.any() else None
        return None if row is None else self.focus(int(self.warp_of_lane[row]), int(self.lanes["id"][row]))

    @cached_property
    def returns(self) -> dict[int, tuple[int, ...]]:
        """By lane row, for those that are inside a call."""
        calls, stacks = self.sections.table(Kind.CALLS), defaultdict(list)
        lanes = calls.rows_in(self.lanes)
        order = np.lexsort((calls["level"], lanes))
        for lane, pc in zip(lanes[order].tolist(), calls["returns_to"][order].tolist(), strict=True):
            stacks[lane].append(pc)
        return {lane: tuple(stack) for lane, stack in stacks.items() if lane >= 0}

    def words(self, section: int | None, prefix: str) -> dict[str, int]:
        data = b"" if section is None else self.sections.data(section, 0, 1024)
        return {f"{prefix}{n}": word for n, word in enumerate(np.frombuffer(data, "<u4", len(data) // 4).tolist())}

    def registers(self, warp: int) -> dict[int, dict[str, int]]:
        """By lane, with the warp's uniform registers in each."""
        rows = self.lanes_of(warp)
        uniform = self.words(self.child(Kind.UNIFORM_REGISTERS, self.warp_table, warp), "UR")
        table = self.lanes.section(next(iter(rows.values())))
        general, predicates = (self.sections.children(kind, table) for kind in (Kind.REGISTERS, Kind.PREDICATES))
        positions = {lane: int(self.lanes.row[row]) for lane, row in rows.items()}
        return {
            lane: self.words(general.get(at), "R") | self.words(predicates.get(at), "P") | uniform
            for lane, at in positions.items()
        }

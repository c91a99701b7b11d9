"""A dump as Python callers get it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cudaview.api.dumps import explain_state
from cudaview.api.inputs import Kind, kind_of
from cudaview.api.options import Options
from cudaview.api.results import Place, Report
from cudaview.dump.gpu import GpuDump
from cudaview.dump.state import DumpState
from cudaview.errors import CudaviewError
from cudaview.guard.dumps import examine
from cudaview.machine.base import Machine
from cudaview.machine.sources import KernelFiles
from cudaview.model.findings import errors
from cudaview.model.gpu import LANES, WarpSeat
from cudaview.model.state import Read, Unknown
from cudaview.report.excerpts import Excerpts
from cudaview.report.words import worded

_WARP = np.dtype(
    [
        *((name, "i4") for name in ("device", "sm", "warp", "kernel")),
        ("block", "u4", 3),
        ("valid", "u4"),
        ("active", "u4"),
        ("faulted", "?"),
    ]
)
_LANE = np.dtype([("index", "i4"), ("lane", "i4"), ("thread", "u4", 3), ("pc", "u8"), ("active", "?")])


class Kernel(NamedTuple):
    name: str
    device: int
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arguments: tuple[bytes, ...] | None  # None if they were not captured


class Dump:
    """A GPU dump. A warp is named by its index in `warps`, and a kernel by its index in `kernels`."""

    def __init__(self, machine: Machine, path: str, options: Options) -> None:
        # Use `cudaview.open_dump`.
        if not (info := machine.stat(path)):
            raise CudaviewError(f"{path}: no such file")
        if info.kind != "file" or kind_of(machine, path) is not Kind.DUMP:
            raise CudaviewError(f"{path} is not a GPU dump")
        _, self._damage, sections = examine(machine, path)
        if not sections or errors(self._damage):
            words = worded(self._damage[0])
            raise CudaviewError(" ".join([f"{path}: {words.summary}.", *words.body]))
        self._machine, self._path, self._written_at = machine, path, info.modified
        self._open: DumpState | None = DumpState(GpuDump(sections, options.source_map, files=KernelFiles(machine)))

    def __enter__(self) -> Dump:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the dump. Arrays that were already read stay usable."""
        if self._open:
            self._open = None
            self._machine.close()

    @property
    def _state(self) -> DumpState:
        if not self._open:
            raise CudaviewError("the dump has been closed")
        return self._open

    def explain(self) -> Report:
        return Report(explain_state(self._path, self._state, self._damage, Excerpts(self._machine), self._written_at))

    @cached_property
    def kernels(self) -> list[Kernel]:
        kernels = []
        for number, kernel in self._state.kernels().items():
            passed = self._state.arguments(number)
            arguments = None if isinstance(passed, Unknown) else tuple(argument.data for argument in passed)
            kernels.append(Kernel(kernel.name, kernel.device, (*kernel.grid,), (*kernel.block,), arguments))
        return kernels

    @cached_property
    def warps(self) -> NDArray[np.void]:
        """A record for each resident warp: device, sm, warp, kernel, block, valid, active and faulted."""
        dump, records = self._state.dump, []
        valid, active = dump.warp_table["valid"], dump.warp_table["active"]
        for seat, row in dump.seats.items():
            kernel, block = dump.homes[dump.block_of_warp[row]]
            masks = (valid[row], active[row] & valid[row])
            records.append((seat.device, seat.sm, seat.warp, kernel, block, *masks, row in dump.trap_of))
        return np.array(records, _WARP)

    @cached_property
    def lanes(self) -> NDArray[np.void]:
        """A record for each resident thread: the index of its warp, its lane, thread, pc, and whether it is active."""
        dump = self._state.dump
        index_of = np.full(len(dump.warp_table) + 1, -1)  # the last is for lanes with no warp
        index_of[list(dump.seats.values())] = np.arange(len(dump.seats))
        rows = np.flatnonzero(index_of[dump.warp_of_lane] >= 0)
        lanes = np.empty(len(rows), _LANE)
        lanes["index"], lanes["lane"] = index_of[dump.warp_of_lane[rows]], dump.lanes["id"][rows]
        lanes["thread"] = np.stack([dump.lanes[axis][rows] for axis in "xyz"], axis=1)
        lanes["pc"] = dump.lanes["pc"][rows]
        lanes["active"] = self.warps["active"][lanes["index"]] >> lanes["lane"] & 1
        return lanes[np.lexsort((lanes["lane"], lanes["index"]))]

    def _seat(self, warp: int) -> WarpSeat:
        record = self.warps[warp]
        return WarpSeat(self._state.process, int(record["device"]), int(record["sm"]), int(record["warp"]))

    def registers(self, warp: Any = slice(None), file: str = "R") -> np.ma.MaskedArray[Any, np.dtype[np.uint32]]:
        """A warp's registers as [lane, number]. Lanes with no thread are masked. The files are R, P, UR and UP.

        Any other index into `warps`, such as a slice, a list or a mask, gives [warp, lane, number]. The default is all.
        """
        if file not in ("R", "P", "UR", "UP"):
            raise CudaviewError(f"`{file}` is no file of registers. Choose R, P, UR or UP")
        rows = np.fromiter(self._state.dump.seats.values(), np.int64)[warp]
        values, counts = self._state.registers_of_warps(rows.reshape(-1), file)
        values, counts = values.reshape(*rows.shape, *values.shape[1:]), counts.reshape(*rows.shape, LANES, 1)
        absent = np.arange(values.shape[-1], dtype=counts.dtype) >= counts
        return np.ma.MaskedArray(values, absent)

    @cached_property
    def allocations(self) -> list[range] | None:
        """The addresses of each allocation of global memory. None if the dump was written without it."""
        buffers = self._state.allocations()
        return None if isinstance(buffers, Unknown) else [range(buffer.start, buffer.end) for buffer in buffers]

    def memory(self, address: int, shape: int | Sequence[int], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """An array in global memory. Raises CudaviewError if the dump does not hold all of it."""
        size = _size(shape, dtype)
        return _array(self._state.global_memory(int(address), size), shape, dtype, f"{size:,} bytes at {address:#x}")

    def shared_memory(
        self, warp: int, offset: int, shape: int | Sequence[int], dtype: DTypeLike = np.uint8
    ) -> NDArray[Any]:
        """An array in the shared memory of a warp's block. Raises CudaviewError if the dump does not hold all of it."""
        size = _size(shape, dtype)
        (data,) = self._state.memory([Read(self._seat(warp).lane(0), "shared", int(offset), size)])
        return _array(data, shape, dtype, f"{size:,} bytes of shared memory at {offset:#x}")

    def lines(self, pc: int) -> list[Place]:
        """The line of an instruction, and then each line that it is inlined into."""
        chain = self._state.dump.code.chain(int(pc))
        return [Place(function=place.function, file=place.file, line=place.line) for place in chain]


def _size(shape: int | Sequence[int], dtype: DTypeLike) -> int:
    return math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize


def _array(data: bytes | Unknown, shape: int | Sequence[int], dtype: DTypeLike, what: str) -> NDArray[Any]:
    if isinstance(data, Unknown):
        raise CudaviewError(f"the dump does not hold {what}")
    return np.frombuffer(data, dtype).reshape(shape)

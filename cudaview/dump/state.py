"""A dump's answers to the questions of a diagnosis."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cudaview.binary.source import Span
from cudaview.dump.cohorts import BLOCK_SCOPES, cohorts
from cudaview.dump.gpu import GpuDump
from cudaview.dump.layout import SKIPPED_GLOBAL_MEMORY, Kind
from cudaview.model.faults import Trap
from cudaview.model.gpu import LANES, Device, Kernel, LaneSeat, Warp, WarpSeat
from cudaview.model.program import Chain, ListedInstruction
from cudaview.model.state import Argument, BankWord, Buffer, Lack, Read, SharedVariable, Threads, Unknown, Windows

_NOT_CAPTURED = Unknown(Lack.NOT_CAPTURED)
_OF_A_LANE = {"R": Kind.REGISTERS, "P": Kind.PREDICATES}
_OF_A_WARP = {"UR": Kind.UNIFORM_REGISTERS, "UP": Kind.UNIFORM_PREDICATES}
_MOST_REGISTERS = 256
_FIRST_DRIVER_WITH_SCOPES = 590
_BLOCKED_STATES = (6, 7, 8)  # CUDBGCBUThreadState; the later ones are for convergence barriers


class DumpState:
    """A GpuState."""

    def __init__(self, dump: GpuDump) -> None:
        self.dump, self.process = dump, dump.process
        self._sections = dump.sections

    def contexts(self) -> frozenset[tuple[int, int]]:
        """The handle of each context, with the thread that made it. Two processes are most unlikely to share them."""
        table = self._sections.table(Kind.CONTEXT)
        return frozenset(zip(table["id"].tolist(), table["thread"].tolist(), strict=True))

    def devices(self) -> Sequence[Device]:
        return self.dump.devices

    def kernels(self) -> Mapping[int, Kernel]:
        return self.dump.kernels

    def traps(self) -> Sequence[Trap]:
        return self.dump.traps

    def threads(self) -> Threads:
        return self._threads

    @cached_property
    def _threads(self) -> Threads:
        return Threads(cohorts(self.dump))

    def warps(self, seats: Sequence[WarpSeat]) -> list[Warp]:
        return [self.dump.warp(self.dump.seats[seat]) for seat in seats]

    def _lane_rows(self, lanes: Sequence[LaneSeat]) -> list[int]:
        of_warp = {seat: self.dump.lanes_of(self.dump.seats[seat]) for seat in {lane.warp_seat for lane in lanes}}
        return [of_warp[lane.warp_seat][lane.lane] for lane in lanes]

    def returns(self, lanes: Sequence[LaneSeat]) -> list[tuple[int, ...]]:
        return [self.dump.returns.get(row, ()) for row in self._lane_rows(lanes)]

    def blocked(self, lanes: Sequence[LaneSeat]) -> list[bool | Unknown]:
        """Says whether each lane waits at a barrier. A warp's scope is about its active lanes only."""
        warps, answers = self.dump.warp_table, list[bool | Unknown]()
        has_scopes = (self._sections.table(Kind.METADATA)["driver"] >= _FIRST_DRIVER_WITH_SCOPES).any()
        for lane, row in zip(lanes, self._lane_rows(lanes), strict=True):
            warp = self.dump.seats[lane.warp_seat]
            is_active, scope = int(warps["active"][warp]) >> lane.lane & 1, int(warps["barrier"][warp])
            if int(self.dump.lanes["state"][row]) in _BLOCKED_STATES or (is_active and scope in BLOCK_SCOPES):
                answers.append(True)
            else:
                answers.append(False if has_scopes and is_active and scope == 0 else _NOT_CAPTURED)
        return answers

    # Registers

    def register_files(self, lanes: Sequence[LaneSeat], files: Collection[str]) -> list[dict[str, list[int]]]:
        """Gives each lane's values in some files of registers: R, P, UR or UP."""
        dump, sections = self.dump, self._sections
        lane_rows, warp_rows = self._lane_rows(lanes), [dump.seats[lane.warp_seat] for lane in lanes]
        found = {
            file: sections.children(kind, dump.lanes, lane_rows) for file, kind in _OF_A_LANE.items() if file in files
        }
        for file, kind in _OF_A_WARP.items():
            if file in files:
                found[file] = sections.children(kind, dump.warp_table, warp_rows)
        sections.prefetch([index for indices in found.values() for index in indices if index])
        return [{file: self._words(indices[n]) for file, indices in found.items()} for n in range(len(lanes))]

    def registers_of_warps(self, warps: NDArray[np.int64], file: str) -> tuple[NDArray[np.uint32], NDArray[np.int16]]:
        """Gives one file as [warp, lane, number] for some rows of the table of warps, and how many each lane has."""
        dump, sections = self.dump, self._sections
        lane_rows = np.full((len(dump.warp_table) + 1, LANES), -1)  # the last is for lanes with no warp
        lane_rows[dump.warp_of_lane, dump.lanes["id"] % LANES] = np.arange(len(dump.lanes))
        owners = lane_rows[warps]
        table, kind = (dump.lanes, _OF_A_LANE[file]) if file in _OF_A_LANE else (dump.warp_table, _OF_A_WARP[file])
        if file in _OF_A_WARP:
            owners = np.where(owners < 0, -1, warps[:, None])
        indices = sections.of(kind)[sections.are_whole(sections.of(kind))]
        section_of = np.zeros(len(table) + 1, np.int64)
        section_of[table.rows_named_by(sections.headers[indices])] = indices
        section_of[-1] = 0
        wanted = section_of[owners]
        counts = np.where(wanted, np.minimum(sections.sizes[wanted] // 4, _MOST_REGISTERS), 0).astype(np.int16)
        values = np.zeros((*wanted.shape, counts.max(initial=0)), np.uint32)
        source, offsets = sections.elf.source, sections.headers["offset"][wanted].astype(np.int64)
        if source.is_remote:
            sections.prefetch(np.unique(wanted[wanted > 0]).tolist())
            for warp, lane in np.argwhere(counts).tolist():
                values[warp, lane, : counts[warp, lane]] = self._words(int(wanted[warp, lane]))
            return values, counts
        for count in filter(None, np.flatnonzero(np.bincount(counts.ravel())).tolist()):
            # A record at every byte of the file, so that one index gathers them all.
            size, alike = 4 * count, counts == count
            records: NDArray[np.void] = np.ndarray(
                source.size - size + 1, f"V{size}", source.read(0, source.size), 0, (1,)
            )
            gathered = records[offsets[alike]].view("<u4").reshape(-1, count)
            if alike.all():
                return gathered.reshape(values.shape), counts
            values[alike, :count] = gathered
        return values, counts

    def _words(self, section: int | None) -> list[int]:
        data = self._sections.elf.data(section, 0, 4 * _MOST_REGISTERS)
        words: list[int] = np.frombuffer(data, "<u4", len(data) // 4).tolist()
        return words

    def registers(self, lanes: Sequence[LaneSeat], names: Collection[str]) -> dict[LaneSeat, dict[str, int]]:
        files = {name: name.rstrip("0123456789") for name in names if name[-1].isdigit()}
        numbers = {name: int(name[len(file) :]) for name, file in files.items()}
        answers = {}
        for lane, values in zip(lanes, self.register_files(lanes, set(files.values())), strict=True):
            held = (name for name, file in files.items() if numbers[name] < len(values.get(file, ())))
            answers[lane] = {name: values[files[name]][numbers[name]] for name in held}
        return answers

    # Code

    def chains(self, pcs: Collection[int]) -> dict[int, Chain]:
        self.dump.code.want(pcs)  # their instructions are asked for next
        return {pc: self.dump.code.chain(pc) for pc in pcs}

    def listings(self, pcs: Collection[int]) -> Mapping[int, Sequence[ListedInstruction] | Unknown]:
        return self.dump.code.listings(pcs)

    def source_line(self, pc: int) -> str:
        return self.dump.code.source_line(pc)

    def literal(self, pc: int, pointer: BankWord | int) -> str:
        return self.dump.code.literal(pc, pointer)

    def shared_variables(self, pc: int) -> Sequence[SharedVariable]:
        return self.dump.code.shared_variables(pc)

    # Memory

    @cached_property
    def _global_sections(self) -> dict[Buffer, int]:
        indices = np.concatenate([self._sections.of(Kind.GLOBAL), self._sections.of(Kind.MANAGED)])
        headers = self._sections.headers[indices]
        buffers = map(Buffer, headers["address"].tolist(), headers["size"].tolist())
        return dict(sorted(zip(buffers, indices.tolist(), strict=True)))

    def allocations(self) -> Sequence[Buffer] | Unknown:
        skipped = (self._sections.table(Kind.METADATA)["flags"] & SKIPPED_GLOBAL_MEMORY).any()
        banks = set(self._sections.table(Kind.CONSTANT_BANK)["address"].tolist())  # these are kept either way
        if skipped or all(buffer.start in banks for buffer in self._global_sections):
            return _NOT_CAPTURED
        return list(self._global_sections)

    def _global_span(self, address: int, size: int) -> Span | None:
        for buffer, index in self._global_sections.items():
            if buffer.start <= address < buffer.end:
                return self._sections.elf.span(index, address - buffer.start, size)
        return None

    def _shared_section(self, seat: WarpSeat) -> int | None:
        block = int(self.dump.block_of_warp[self.dump.seats[seat]])
        return self._sections.children(Kind.SHARED, self.dump.blocks, [block])[0]

    def _span(self, read: Read) -> Span | None:
        if read.space == "global":
            return self._global_span(read.address, read.size)
        section = self._shared_section(read.lane.warp_seat) if read.space == "shared" and read.address >= 0 else None
        return self._sections.elf.span(section, read.address, read.size) if section else None

    def _bytes(self, span: Span | None, size: int) -> bytes | Unknown:
        return bytes(self._sections.elf.source.read(*span)) if span and span.size == size else _NOT_CAPTURED

    def memory(self, reads: Sequence[Read]) -> list[bytes | Unknown]:
        spans = [self._span(read) for read in reads]
        self._sections.elf.source.prefetch(filter(None, spans))
        return [self._bytes(span, read.size) for span, read in zip(spans, reads, strict=True)]

    def global_memory(self, address: int, size: int) -> bytes | Unknown:
        return self._bytes(self._global_span(address, size), size)

    def arguments(self, kernel: int) -> Sequence[Argument] | Unknown:
        known = kernel in self.dump.kernels
        parameters = self.dump.code.parameters(int(self.dump.grids["entry"][kernel])) if known else None
        if parameters is None:
            return Unknown(Lack.NO_CODE)
        data = self._parameter_bytes(kernel, parameters.size) if parameters.each else b""
        return data if isinstance(data, Unknown) else parameters.arguments(data)

    def _parameter_bytes(self, kernel: int, size: int) -> bytes | Unknown:
        # They have a section of their own, or lie in constant bank 0.
        sections, grids = self._sections, self.dump.grids
        if section := sections.children(Kind.PARAMETERS, grids, [kernel])[0]:
            return self._bytes(sections.elf.span(section, 0, size), size)
        start = int(grids["parameters_at"][kernel])
        bank = self.constant_bank(kernel, 0, start + size)
        return bank[start:] if bank else _NOT_CAPTURED

    def constant_bank(self, kernel: int, number: int, size: int) -> bytes:
        """Gives the first bytes of a bank, or none if the dump lacks them."""
        banks = self._sections.table(Kind.CONSTANT_BANK)
        rows = np.flatnonzero((banks.rows_in(self.dump.grids) == kernel) & (banks["bank"] == number))
        bank = self.global_memory(int(banks["address"][rows[0]]), size) if len(rows) else None
        # The driver writes zeros for what it cannot read. A bank 0 that it has read holds at least the launch's sizes.
        return bank if isinstance(bank, bytes) and any(bank) else b""

    def windows(self, seat: WarpSeat) -> Windows:
        dump, contexts = self.dump, self._sections.table(Kind.CONTEXT)
        row, shared = dump.seats[seat], self._shared_section(seat)
        shared_size = max(int(dump.warp_table["shared_size"][row]), int(self._sections.sizes[shared]) if shared else 0)
        kernel = dump.homes[dump.block_of_warp[row]].kernel
        ours = np.flatnonzero(contexts["id"] == dump.grids["context"][kernel]).tolist() if kernel >= 0 else []
        starts = [int(contexts[name][ours[0]]) for name in ("shared_window", "local_window") if ours]
        return Windows(shared_size or None, *starts)

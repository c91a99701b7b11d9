"""Finds the element and the value of each lane, in each load and store on the line that a warp stands at."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cudaview.analysis.faults.provenance.launch import Ids, Launch
from cudaview.analysis.faults.provenance.memory import MemoryProbe
from cudaview.analysis.faults.provenance.origin import Origins
from cudaview.analysis.faults.provenance.paths import paths_to
from cudaview.analysis.faults.provenance.recovery import Recovery, Trust
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.values.elements import widened
from cudaview.analysis.values.look_ahead import FURTHEST, Foreseen, LookAhead
from cudaview.binary.sass.accesses import Access, access_of
from cudaview.binary.sass.cfg import Cfg
from cudaview.model.arrays import ELEMENTS, element_named, plain_type
from cudaview.model.frames import is_triton, own_line
from cudaview.model.gpu import Focus, bits
from cudaview.model.line_accesses import LineAccess, Touched
from cudaview.model.program import SASS_BYTES, Place
from cudaview.model.state import Argument, GpuState, Unknown

MOST_ACCESSES = 16  # the nearest, where a loop is unrolled


class _Array(NamedTuple):
    name: str = ""
    start: int = 0
    element: str = ""


def accesses_on_line(state: GpuState, focus: Focus, arguments: Sequence[Argument]) -> list[LineAccess]:
    """It is for optimised code. A debug build keeps its pointers on the stack, and has variables."""
    return list(_Line(state, focus, arguments).accesses())


class _Line:
    def __init__(self, state: GpuState, focus: Focus, arguments: Sequence[Argument]) -> None:
        self._state, (self._warp,), kernel = state, state.warps([focus.warp_seat]), state.kernels()[focus.kernel]
        architecture = next(device.architecture for device in state.devices() if device.index == focus.device)
        self._pc, self._focus = self._warp.lanes[focus.lane].pc or 0, focus
        self._launch = Launch(kernel, arguments, architecture)
        self._ids = Ids(self._launch, [self._warp.block], [self._warp.base(kernel) or 0])
        self._memory = MemoryProbe(state, focus.seat)

    @cached_property
    def _place(self) -> Place:
        return own_line(self._state.chains([self._pc])[self._pc])

    def accesses(self) -> Iterator[LineAccess]:
        listing = self._state.listings([self._pc])[self._pc]
        if isinstance(listing, Unknown) or not self._place.line:
            return
        cfg = Cfg(listing)
        wanted = {pc: access for pc in self._on_line(cfg) if (access := access_of(cfg[pc]))}
        look = LookAhead(self._state, cfg, self._warp, self._pc, self._ids, self._memory)
        ahead = [pc for pc in wanted if pc >= self._pc]
        foreseen = look.run(ahead) if ahead else {}
        for pc, access in wanted.items():
            site, known = self._site(pc, access), foreseen.get(pc, Foreseen({}, {}))
            solver = self._from_ids(site)
            if pc < self._pc:
                known = self._recovered(site, solver)
            elif not site.headers:  # its address may follow from the ids alone
                known = known._replace(addresses=self._addresses(site, solver) | known.addresses)
            array = self._array(site, solver, known)
            if array.name or access.space != "shared":  # Triton's own scratch is not worth a column
                lanes = {
                    lane: self._touched(access, array, known, lane)
                    for lane in known.addresses
                    if look.lanes >> lane & 1
                }
                yield LineAccess(access.verb.split()[-1], array.name, pc < self._pc, lanes, bool(array.element))

    def _on_line(self, cfg: Cfg) -> list[int]:
        near = [
            pc
            for pc in range(self._pc - FURTHEST, self._pc + FURTHEST, SASS_BYTES)
            if pc in cfg.text and (memory := cfg[pc].row.memory) and memory[1] in ("global", "shared", "generic")
        ]
        chains, line = self._state.chains(near), (self._place.file, self._place.line)
        same = [pc for pc in near if any((place.file, place.line) == line for place in chains[pc])]
        return sorted(sorted(same, key=lambda pc: (pc < self._pc, abs(pc - self._pc)))[:MOST_ACCESSES])

    def _site(self, pc: int, access: Access) -> AccessSite:
        (returns,) = self._state.returns([self._focus.seat])
        paths = next(paths_to(self._state, pc, [self._pc, *(() if isinstance(returns, Unknown) else returns)]))
        return AccessSite(paths, access, is_triton(self._launch.kernel.name, self._place.file))

    def _from_ids(self, site: AccessSite) -> Solver:
        solver = Solver(site.roots, site.ssa.inputs, self._ids)
        solver.solve()
        return solver

    def _addresses(self, site: AccessSite, solver: Solver) -> dict[int, int | None]:
        found: dict[int, int | None] = {}
        for lane in bits(self._warp.valid):
            tests, place = (
                {solver[each].of_lane(lane) for each in (site.reached, site.wanted)},
                solver[site.address].of_lane(lane),
            )
            if 0 in tests or (tests == {1} and place is not None):
                found[lane] = None if 0 in tests else place
        return found

    def _recovered(self, site: AccessSite, from_ids: Solver) -> Foreseen:
        """Finds where each lane went the last time that it made an access, and what is there now."""
        addresses = {} if site.headers else self._addresses(site, from_ids)
        if len(addresses) < self._warp.valid.bit_count():
            recovery = Recovery(self._state, site, self._warp, self._ids, self._memory)
            latest, lanes = recovery.latest, recovery.live.surely_there()
            for lane in (
                lanes - latest.doubtful if recovery.trust is Trust.EVERYTHING and not latest.is_unwritten else ()
            ):
                if lane not in latest.addresses or not latest.addresses[lane].unknown:
                    addresses.setdefault(lane, latest.addresses[lane].value if lane in latest.addresses else None)
        places = {lane: place for lane, place in addresses.items() if place is not None}
        words = self._memory.words(site.access.space, places, site.access.size)
        return Foreseen(addresses, {lane: word.to_bytes(site.access.size, "little") for lane, word in words.items()})

    def _array(self, site: AccessSite, solver: Solver, known: Foreseen) -> _Array:
        places = {lane: place for lane, place in known.addresses.items() if place is not None}
        if site.access.space == "shared":
            return self._shared_array(site, [place & 0xFFFFFF for place in places.values()])
        lanes = list(places) or [self._focus.lane]
        pointers = {
            Origins(site.ssa, solver, self._launch, lane).pointer(site.address) for lane in (lanes[0], lanes[-1])
        }
        pointer = pointers.pop() if len(pointers) == 1 else None
        passed = self._launch.passed_at(pointer.offset, 8) if pointer and pointer.argument is not None else None
        if not (pointer and pointer.value and passed and passed.name and passed.own_name):
            return _Array()
        element = element_named(plain_type(self._launch.type_of(passed).removesuffix("*")))
        return _fitting(
            _Array(".".join(filter(None, [passed.name, passed.field])), pointer.value, element), site, places.values()
        )

    def _shared_array(self, site: AccessSite, places: Sequence[int]) -> _Array:
        for each in () if site.in_triton or not places else self._state.shared_variables(self._pc):
            if each.start <= min(places) and (not each.size or max(places) < each.start + each.size):
                return _fitting(_Array(each.name, each.start, element_named(plain_type(each.declared))), site, places)
        return _Array()

    def _touched(self, access: Access, array: _Array, known: Foreseen, lane: int) -> Touched | None:
        if (place := known.addresses[lane]) is None:
            return None
        dtype = ELEMENTS[array.element].dtype if array.element else f"<u{min(access.size, 4)}"
        size, data = int(dtype[-1]), known.data.get(lane)
        values = tuple(widened(np.frombuffer(data, dtype), array.element).tolist()) if data else None
        place &= 0xFFFFFF if access.space == "shared" else place
        return Touched((place - array.start) // size if array.name else place, values, access.size // size)


def _fitting(array: _Array, site: AccessSite, places: Iterable[int]) -> _Array:
    """An index needs a type that says what an element is, and an access to whole ones. Or else addresses are given."""
    size = ELEMENTS[array.element].size if array.element else 0
    if size and not site.access.size % size and not any((place - array.start) % size for place in places):
        return array
    return _Array()

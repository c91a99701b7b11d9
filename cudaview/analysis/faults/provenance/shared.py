"""One lane's address in shared memory, as a __shared__ array and an index."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import cached_property

from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.memory import WINDOW, MemoryProbe
from cudaview.analysis.faults.provenance.origin import Origins, Pointer
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.trees import Sum, lower_word, parts_of, walk
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Expression, Number, SpecialRegister, signed
from cudaview.model.formulas import Shared
from cudaview.model.state import GpuState, SharedVariable

_NEARBY = 64  # bytes before an array, within which a constant may be its start less an offset, as in tile[i - 1]


def index_of(
    state: GpuState,
    memory: MemoryProbe,
    site: AccessSite,
    origins: Origins,
    pc: int,
    address: Expression,
    space: str,
    size: int,
) -> Index:
    """Takes apart the address of any access, which is at `pc`."""
    if site.in_triton or memory.space_of(space, origins.value(address) or 0) != "shared":
        return Index(site, origins, address, size)
    return SharedIndex(site, origins, address, size, state.shared_variables(pc), state.source_line(pc))


class SharedIndex(Index):
    def __init__(
        self,
        site: AccessSite,
        origins: Origins,
        address: Expression,
        size: int,
        variables: Sequence[SharedVariable],
        line: str,
    ) -> None:
        super().__init__(site, origins, address, size)
        self._variables, self._line = variables, line

    @cached_property
    def _in_block(self) -> Sum:
        """The address without the terms that say where the block's memory lies."""
        total = self.as_sum(lower_word(self.whole))
        for term, factor in total.factors.items():
            if all(
                isinstance(leaf, Number) or self._places_the_block(leaf) for leaf in walk([term]) if not parts_of(leaf)
            ):
                low_bits = int(self.solver.evaluate(term).value[self.origins.lane]) * factor % WINDOW
                total = total.without(term)._replace(constant=total.constant + low_bits)
        return total

    def _places_the_block(self, leaf: Expression) -> bool:
        launch = self.origins.launch
        if isinstance(leaf, ConstantLoad):
            return (
                not leaf.bank
                and not launch.builtin(leaf)
                and launch.argument_at(leaf.offset, 1) is None
                and bool(launch.arguments)
            )
        return isinstance(leaf, SpecialRegister) and leaf.name.startswith(("SR_Cga", "SR_SWIN"))

    @cached_property
    def _variable(self) -> SharedVariable | None:
        # The compiler adds an index's constant to the array's start, so the line has a say too.
        start, variables = self._in_block.constant, self._variables
        if not self.origins.is_wholly_known(self.address, self.site.loops.iterations.values()) and len(variables) > 1:
            start = -WINDOW  # the start may be in what is not known
        named = [each for each in variables if re.search(rf"\b{re.escape(each.name)}\b", self._line)]
        holding = [each for each in variables if 0 <= start - each.start < (each.size or WINDOW)]
        above = [each for each in named if 0 < each.start - start <= _NEARBY]
        if holding and (holding[0].start == start or (not above and (holding[0] in named or len(variables) == 1))):
            return holding[0]
        fitting = above if start >= -_NEARBY and len(variables) > 1 else named if len(variables) == 1 else []
        return fitting[0] if len(fitting) == 1 and set(holding).isdisjoint(named) else None

    @cached_property
    def pointer(self) -> Pointer | None:
        return None

    @property
    def array(self) -> Shared | None:
        variable = self._variable
        is_scalar = variable and variable.size == self._size and not self._in_block.factors
        return Shared(variable.name, variable.size, bool(is_scalar)) if variable else None

    def offset_of(self, address: int | None) -> int | None:
        if address is None or not self._variable:
            return None
        cluster = self.origins.launch.kernel.cluster
        bits = 24 if self.address.bits == 64 or (cluster and cluster.volume > 1) else 32  # above them is the window
        return signed((address - self._variable.start) % (1 << bits), bits)

    @cached_property
    def offset(self) -> Sum | None:
        total = self._in_block
        return total._replace(constant=total.constant - self._variable.start) if self._variable else None

    @cached_property
    def element_size(self) -> int | None:
        if not self._variable or self._variable.element_size or not self.offset:
            return self._variable.element_size if self._variable else None
        # With no type to go by, only an index that steps by the size of the access shows it.
        return self._size if math.gcd(*self.offset.factors.values()) in (0, self._size) and self._size <= 4 else None

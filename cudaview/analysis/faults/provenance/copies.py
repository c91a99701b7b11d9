"""A build with -G copies a struct argument to the stack, and reads its fields from there. This finds them again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from cudaview.analysis.faults.provenance.definitions import GatedSsa
from cudaview.analysis.faults.provenance.propagation import Propagation
from cudaview.analysis.faults.provenance.trees import as_sum, lower_word, parts_of, walk
from cudaview.binary.sass.accesses import access_of, data_registers
from cudaview.binary.sass.blocks import Point
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Expression, Number
from cudaview.binary.sass.semantics.memory import address

_MOST_STORES = 256
_STACK_TOPS = (0x28, 0x37C)  # in constant bank 0, before Blackwell and from then on


def forward_arguments(ssa: GatedSsa) -> None:
    """Defines each load from the stack whose word was only ever given an argument."""
    stores = [Point(pc) for pc in sorted(ssa.cfg.named("ST", "STL")) if ssa.blocks.block_of(Point(pc))]
    if len(stores) > _MOST_STORES or not any(load.space == "generic" for load in ssa.loads.values()):
        return
    written: list[tuple[Expression, Sequence[Expression]]] = []
    for point in stores:
        if access := access_of(ssa.cfg[point.pc]):
            words: Sequence[Expression] = [ssa.value(point, name) for name in data_registers(ssa.cfg[point.pc])]
            written.append((ssa.before(point, address(access)), words if access.size >= 4 else [Number(0)]))
    with ssa.for_checking():
        ssa.follow(part for place, words in written for part in (place, *words))
    whole, stored = Propagation(ssa, lambda _: False), defaultdict[int, set[Expression]](set)
    for place, words in written:
        start = _on_the_stack(whole(place))
        for position, word in enumerate(words if start is not None else ()):
            stored[(start or 0) // 4 + position].add(whole(word))
    for value, load in list(ssa.loads.items()):
        place = whole(load.address)
        if load.space == "generic" and any(map(_is_stack_top, walk([place]))):
            del ssa.loads[value]  # a local variable is no table
            start = _on_the_stack(place)
            sources = stored[(start + load.offset) // 4] if start is not None and load.bits == 32 else set()
            if len(sources) == 1 and all(isinstance(source, ConstantLoad) for source in sources):
                (ssa.definitions[value],) = sources


def _is_stack_top(part: Expression) -> bool:
    return isinstance(part, ConstantLoad) and not part.bank and part.offset in _STACK_TOPS


def _on_the_stack(place: Expression) -> int | None:
    """Gives a generic address's distance from the top of the stack, if it is that plus a number."""
    total = as_sum(lower_word(place))
    leaves = [part for part in walk(total.factors) if not parts_of(part)]
    return (
        total.constant
        if all(isinstance(leaf, ConstantLoad) for leaf in leaves) and any(map(_is_stack_top, leaves))
        else None
    )

"""Values that pass through memory on their way to an address: spilt registers, and Triton's changes of layout."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from cudaview.binary.sass.accesses import Term, access
from cudaview.binary.sass.operands import Register, parse
from cudaview.model.program import SASS_BYTES

_STACK_POINTER = (Term("R1", False),)
_LONGEST_EXCHANGE = 256  # instructions


def stack_slots(text: str) -> dict[str, str] | None:
    """For a load or a store of whole words at a fixed place on the stack, the register of each slot."""
    instruction, place = parse(text), access(text)
    if not instruction or not place or place.space != "local" or place.terms != _STACK_POINTER or place.size < 4:
        return None
    words = enumerate(_data_registers(text))
    return {f"slot {place.offset + 4 * position}": register for position, register in words}


def _data_registers(text: str) -> tuple[str, ...]:
    instruction, place = parse(text), access(text)
    data = [operand for operand in instruction.operands if isinstance(operand, Register)] if instruction else []
    return data[0].span(max(1, place.size // 4)) if place and len(data) == 1 else ()


def stores_before(texts: Mapping[int, str], load: int) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The stores to shared memory that the last barrier before a load waited for, each with its registers."""
    has_stored = has_waited = False
    for pc in range(load - SASS_BYTES, load - _LONGEST_EXCHANGE * SASS_BYTES, -SASS_BYTES):
        instruction = parse(texts.get(pc, ""))
        opcode = instruction.opcode if instruction else "BRA"
        if opcode == "BRA" or (has_stored and opcode in ("BAR", "LDS")):
            return
        has_waited |= opcode in ("BAR", "WARPSYNC", "NOP")  # what is left of a barrier within one warp
        if has_waited and opcode == "STS":
            has_stored = True
            yield pc, _data_registers(texts[pc])

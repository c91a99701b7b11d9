"""Gives the effects of an instruction, or says that it is not understood."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from cudaview.binary.sass.operands import Instruction
from cudaview.binary.sass.semantics import arithmetic, bits, memory
from cudaview.binary.sass.semantics.effects import Assignment, Effects, NotUnderstood, truth

_COMPUTING: dict[str, Callable[[Instruction], list[Assignment]]] = {
    opcode: lifter
    for opcodes, lifter in {
        "IADD3 UIADD3 IADD UIADD VIADD UVIADD": arithmetic.addition,
        "IMAD UIMAD": arithmetic.multiply_add,
        "IMUL": arithmetic.multiplication,
        "LEA ULEA": arithmetic.shift_add,
        "IMNMX UIMNMX VIMNMX UVIMNMX VIMNMX3 VIADDMNMX": arithmetic.extreme,
        "ISETP UISETP": arithmetic.comparison,
        "IABS UIABS": arithmetic.absolute,
        "I2F UI2F MUFU F2I UF2I": arithmetic.division_step,
        "MOV UMOV R2UR": bits.move,
        "HFMA2": bits.move_halves,
        "S2R S2UR CS2R CS2UR": bits.read_special,
        "SEL USEL": bits.selection,
        "FSEL": bits.float_selection,
        "SHF USHF": bits.funnel_shift,
        "LOP3 ULOP3": bits.logic,
        "PLOP3 UPLOP3": bits.predicate_logic,
        "PRMT UPRMT": bits.permute,
        "SGXT USGXT": bits.extend_field,
        "BMSK UBMSK": bits.bit_mask,
        "POPC UPOPC": bits.population_count,
        "BREV UBREV": bits.reverse_bits,
        "FLO UFLO": bits.find_leading_one,
        "P2R UP2UR": bits.pack_predicates,
        "R2P UR2UP": bits.unpack_predicates,
        "SHFL": bits.shuffle,
    }.items()
    for opcode in opcodes.split()
}
_ACCESSING: dict[str, Callable[[Instruction], Effects]] = {
    opcode: lifter
    for opcodes, lifter in {
        "LDC ULDC LDCU": memory.load_constant,
        "LD LDG LDS LDL": memory.load,
        "ST STG STS STL": memory.store,
        "ATOM ATOMG ATOMS RED REDG": memory.atomic,
        "LDGSTS": memory.asynchronous_copy,
    }.items()
    for opcode in opcodes.split()
}
# These branch, wait or order memory. They change no register and no predicate.
_CHANGING_NOTHING = frozenset(
    {"BRA", "BRX", "BRXU", "EXIT", "BSSY", "BSYNC", "BREAK", "BAR", "WARPSYNC", "ENDCOLLECTIVE", "BPT", "NOP", "YIELD"}
    | {"NANOSLEEP", "MEMBAR", "FENCE", "ERRBAR", "CGAERRBAR", "DEPBAR", "LDGDEPBAR", "CCTL"}
)


@lru_cache(1 << 16)
def lift(instruction: Instruction) -> Effects | None:
    """What an instruction does to registers, predicates and memory, or None if it is not wholly understood.

    It understands integer, predicate, move and plain memory instructions. Floating point, votes, calls, and tensor
    and mbarrier instructions give None. Where an instruction goes next is no part of its effects.
    """
    try:
        effects = _unguarded(instruction)
    except NotUnderstood:
        return None
    return replace(effects, guard=truth(instruction.guard)) if instruction.guard else effects


def _unguarded(instruction: Instruction) -> Effects:
    if instruction.opcode in _COMPUTING:
        return Effects(tuple(_COMPUTING[instruction.opcode](instruction)))
    if instruction.opcode in _ACCESSING:
        return _ACCESSING[instruction.opcode](instruction)
    if instruction.opcode in _CHANGING_NOTHING:
        return Effects()
    raise NotUnderstood

"""The table of opcodes: what each writes, how wide its operands are, what it touches, where it goes and waits.

One that is not here may read and write any register, and have any effect.
"""

from __future__ import annotations

from enum import Enum, Flag, auto
from typing import Literal, NamedTuple

from cudaview.model.waits import WaitKind

Verb = Literal["reads", "writes", "atomically updates"]
# A cluster address is a shared one whose top byte may name another block of the cluster.
Space = Literal["global", "generic", "shared", "local", "constant", "cluster"]
# The words in each register operand, of which the last holds for the rest. A name is a rule in `registers`.
Widths = tuple[int, ...] | Literal["word", "data", "clock", "match", "multiply", "convert", "product", "tensor memory"]


class Transfer(Enum):
    JUMP = auto()
    INDIRECT_JUMP = auto()
    CALL = auto()
    RETURN = auto()
    END = auto()  # of the thread


class Trait(Flag):
    NONE = 0
    STALLS = auto()  # it does more than work on registers, so a warp that waits at a barrier has not issued it
    VISIBLE = auto()  # other threads can see what it does, or it leaves the function
    COLLECTIVE = auto()  # the lanes of a warp run it together
    ARRIVES = auto()  # at an mbarrier
    DEFERRED = auto()  # it arrives only when earlier work ends, and leaves no trace until then
    COUNTS_BYTES = auto()  # an asynchronous copy, whose end an mbarrier counts


class Opcode(NamedTuple):
    # Its results, as a pattern on its first operands: p is a predicate, r a register, and - anything else.
    results: str = "p{0,2}r?p{0,2}"  # a register, with a test before it or its carries after it
    widths: Widths | None = "word"
    traits: Trait = Trait.NONE
    memory: tuple[Verb, Space] | None = None  # what each lane touches
    transfer: Transfer | None = None
    wait: WaitKind | None = None


_STALLS, _EFFECT, _COLLECTIVE = Trait.STALLS, Trait.STALLS | Trait.VISIBLE, Trait.STALLS | Trait.COLLECTIVE
_ARRIVAL, _BULK = _EFFECT | Trait.ARRIVES, _EFFECT | Trait.COUNTS_BYTES
_UPDATES: Verb = "atomically updates"
UNKNOWN = Opcode(widths=None, traits=_EFFECT)


def _no_result(
    traits: Trait = Trait.NONE, wait: WaitKind | None = None, memory: tuple[Verb, Space] | None = None
) -> Opcode:
    """Describes an instruction that has no result."""
    return Opcode("", (1,), traits, memory, wait=wait)


def _access(verb: Verb, space: Space, has_result: bool = True, traits: Trait = _EFFECT) -> Opcode:
    row = Opcode(widths="data", traits=_STALLS if verb == "reads" else traits, memory=(verb, space))
    return row if has_result else row._replace(results="")


# A row for an opcode with its first modifier comes before that of the bare opcode.
_ROWS = {
    "B2R BMOV BMSK BREV CREDUX F2FP F2IP FADD FFMA FHADD FHFMA FLO FMNMX FMNMX3 FMUL FSEL FSET FSWZADD HADD2 HFMA2 "
    "HMNMX2 HMUL2 HSET2 I2FP I2I I2IP IABS IADD IADD3 IDP IMNMX LEA LOP3 MOV MOVM MUFU P2R POPC PRMT R2UR S2R S2UR SEL "
    "SGXT UBMSK UBREV UCLEA UF2FP UFLO UIADD3 UIMNMX ULEA ULOP3 UMOV UP2UR UPOPC UPRMT USEL USGXT UVIMNMX VABSDIFF "
    "VABSDIFF4 VHMNMX VIADD VIADDMNMX VIMNMX VIMNMX3 IMUL UIABS UIADD UVIADD "
    "UFADD UFFMA UFMNMX UFMUL UFSEL UI2FP": Opcode(),
    "SHF USHF QSPC": Opcode(widths=(1,)),
    "FCHK FSETP HSETP2 ISETP PLOP3 PSETP UFSETP UISETP UPLOP3 UPSETP": Opcode("p{0,2}"),
    "R2P UR2UP": Opcode("-"),
    "ELECT": Opcode("pr"),
    "IMAD UIMAD": Opcode(widths="multiply"),
    "F2F F2I I2F FRND UF2I UI2F UFRND": Opcode(widths="convert"),
    "DADD DFMA DMUL LEPC": Opcode(widths=(2,)),
    "DSETP": Opcode("p{0,2}", (2,)),
    "FADD2 FMUL2 FFMA2 IMUL.WIDE": Opcode(widths=(2, 1)),
    "CS2R CS2UR": Opcode(widths="clock"),
    "BREAK BSSY BPT CCTL CCTLL CCTLT CGAERRBAR ERRBAR NOP PMTRIG PREEXIT R2B UVIRTCOUNT YIELD ACQSHMINIT": _no_result(),
    # Memory
    "LDC LDCU ULDC": Opcode(widths="data", memory=("reads", "constant")),
    "LD": _access("reads", "generic"),
    "LDG LDGMC": _access("reads", "global"),
    "LDL": _access("reads", "local"),
    "LDS LDSM": _access("reads", "shared"),
    "ST": _access("writes", "generic", has_result=False),
    "STG": _access("writes", "global", has_result=False),
    "STL": _access("writes", "local", has_result=False),
    "STS STSM": _access("writes", "shared", has_result=False),
    "ATOM": _access(_UPDATES, "generic"),
    "ATOMG": _access(_UPDATES, "global"),
    "ATOMS": _access(_UPDATES, "shared"),
    "ATOMS.ARRIVE": _access(_UPDATES, "shared", traits=_ARRIVAL),
    "RED": _access(_UPDATES, "generic", has_result=False),
    "REDG": _access(_UPDATES, "global", has_result=False),
    "STAS": _access("writes", "cluster", has_result=False, traits=_ARRIVAL | _BULK),
    "REDAS": _access(_UPDATES, "cluster", has_result=False, traits=_ARRIVAL | _BULK),
    "LDGSTS": _no_result(_EFFECT, memory=("writes", "shared")),
    "MEMBAR FENCE LDGDEPBAR DEPBAR WARPGROUP": _no_result(_STALLS),
    # Tiles and tensor cores
    "HMMA IMMA DMMA QMMA": Opcode(widths="product", traits=Trait.VISIBLE),
    "HGMMA IGMMA QGMMA BGMMA": Opcode(widths="product", traits=_EFFECT),
    "LDTM": Opcode(widths="tensor memory", traits=_STALLS),
    "STTM": Opcode("", "tensor memory", _EFFECT),
    "UTCATOMSWS": Opcode(traits=_EFFECT),
    "UTMALDG UBLKCP UBLKRED": _no_result(_BULK),
    "UGETNEXTWORKID": _no_result(_ARRIVAL | _BULK),
    "UBLKPF UTCCP UTCHMMA UTCIMMA UTCOMMA UTCQMMA UTMACCTL UTMACMDFLUSH UTMAPF UTMAREDG UTMASTG": _no_result(_EFFECT),
    # Mbarriers. An arrival gives the mbarrier's state, and an exchange also takes one.
    "SYNCS.PHASECHK": Opcode(widths=(1,), traits=_STALLS, memory=("reads", "shared"), wait=WaitKind.MBARRIER),
    "SYNCS.ARRIVE": Opcode(widths=(2, 1), traits=_ARRIVAL, memory=(_UPDATES, "shared")),
    "SYNCS.EXCH": Opcode(widths=(2,), traits=_EFFECT, memory=("writes", "shared")),
    "SYNCS.CCTL": Opcode(widths=(1,), traits=_EFFECT, memory=("writes", "shared")),
    "SYNCS": Opcode(widths=(1,), traits=_EFFECT),
    "ARRIVES": _no_result(_ARRIVAL | Trait.DEFERRED, memory=(_UPDATES, "shared")),
    "UTCBAR": _no_result(_ARRIVAL | Trait.DEFERRED, memory=(_UPDATES, "cluster")),
    # The lanes of a warp
    "SHFL REDUX": Opcode(traits=_COLLECTIVE),
    "VOTE VOTEU": Opcode("r?p", traits=Trait.COLLECTIVE),
    "MATCH": Opcode(widths="match", traits=Trait.COLLECTIVE),
    "ENDCOLLECTIVE": _no_result(Trait.COLLECTIVE),
    "WARPSYNC": _no_result(_COLLECTIVE, WaitKind.WARP_COLLECTIVE),
    "BSYNC": _no_result(_COLLECTIVE, WaitKind.RECONVERGENCE),
    # Other waits
    "BAR UCGABAR_ARV": _no_result(_EFFECT),
    "BAR.SYNC BAR.RED": _no_result(_EFFECT, WaitKind.BARRIER),
    "UCGABAR_WAIT": _no_result(_EFFECT, WaitKind.CLUSTER_BARRIER),
    "NANOSLEEP": _no_result(_STALLS, WaitKind.SLEEP),
    "DEPBAR.LE": _no_result(_STALLS, WaitKind.ASYNC_COPY),
    "WARPGROUP.DEPBAR": _no_result(_STALLS, WaitKind.TENSOR_CORE),
    "ACQBULK": _no_result(_STALLS, WaitKind.EARLIER_KERNEL),
    "USETMAXREG": Opcode("p{0,2}", traits=_STALLS),
    "USETMAXREG.TRY_ALLOC": Opcode("p{0,2}", traits=_STALLS, wait=WaitKind.REGISTERS),
    # Control
    "BRA JMP": Opcode("", (1,), _STALLS, transfer=Transfer.JUMP),
    "BRX BRXU JMX JMXU": Opcode("", (2,), _STALLS, transfer=Transfer.INDIRECT_JUMP),
    "CALL": Opcode("", (2,), _EFFECT, transfer=Transfer.CALL),
    "RET": Opcode("", (2,), _EFFECT, transfer=Transfer.RETURN),
    "EXIT KILL BPT.TRAP": Opcode("", (1,), _STALLS, transfer=Transfer.END),
}
OPCODES = {name: row for names, row in _ROWS.items() for name in names.split()}

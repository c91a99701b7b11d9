"""Parses the text of a SASS instruction into typed operands. A form that is not wholly understood is refused."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from cudaview.binary.sass.opcodes import OPCODES, UNKNOWN, Opcode, Trait

LONGEST_TEXT = 8192  # a call names its target, and a mangled name can be long


class Register(Struct, frozen=True):
    """A general or uniform register, with what the instruction does to its value on the way in."""

    name: str  # R4, RZ, UR5 or URZ
    negated: bool = False  # -R4
    inverted: bool = False  # ~R4
    absolute: bool = False  # |R4|
    suffixes: tuple[str, ...] = ()  # such as 64, U32, X4, H0_H0 or B1; never `reuse`, which changes no value

    @property
    def uniform(self) -> bool:
        return self.name.startswith("U")

    @property
    def is_zero(self) -> bool:
        return self.name.endswith("Z")

    def span(self, count: int) -> tuple[str, ...]:
        """The names of the registers that hold a value of `count` words, lowest first. RZ is followed by RZ."""
        if self.is_zero:
            return (self.name,) * count
        kind = "UR" if self.uniform else "R"
        first = int(self.name.removeprefix(kind))
        return tuple(f"{kind}{first + n}" for n in range(count))


class Predicate(Struct, frozen=True):
    name: str  # P0, PT, UP1 or UPT
    negated: bool = False

    @property
    def is_constant(self) -> bool:
        """Whether it is PT or UPT, which always read as true, and discard what is written to them."""
        return self.name.endswith("T")

    def holds(self, registers: Mapping[str, int]) -> bool | None:
        """Gives its truth in a lane. None if it is not among the lane's registers."""
        value = 1 if self.is_constant else registers.get(self.name)
        return None if value is None else bool(value) != self.negated


class Immediate(Struct, frozen=True):
    """A number in hexadecimal. A branch's target is one too, once its label is resolved."""

    value: int


class Float(Struct, frozen=True):
    """A number in decimal, which nvdisasm uses only for floating point. The opcode gives its width."""

    value: float


class Constant(Struct, frozen=True):
    """A word of a constant bank, as in c[0x0][0x210] or c[0x3][R2+0x8]."""

    bank: int | Register
    offset: int
    index: Register | None = None
    negated: bool = False
    inverted: bool = False
    absolute: bool = False
    suffixes: tuple[str, ...] = ()


class Special(Struct, frozen=True):
    name: str  # such as SR_TID.X or SRZ


class Memory(Struct, frozen=True):
    """An address, as in [R4.X4+UR5+0x10] or desc[UR4][R2.64]: the sum of its registers and its offset."""

    registers: tuple[Register, ...]
    offset: int = 0
    descriptor: Register | None = None  # it holds a cache policy, and is no part of the address


class Descriptor(Struct, frozen=True):
    """An operand of a tensor instruction, as in desc[UR26], gdesc[UR4].tnspB or tmem[UR6+0x20]."""

    kind: str
    register: Register
    offset: int = 0
    suffixes: tuple[str, ...] = ()


class Barrier(Struct, frozen=True):
    name: str  # a convergence barrier such as B0, or a scoreboard such as SB0 or gsb0


class Label(Struct, frozen=True):
    """A target that is still a name: a local label or a function."""

    name: str


class Relocation(Struct, frozen=True):
    """Half of an address that the driver fills in, as in 32@lo(table) or 32@hi((kernel + .L_x_4@srel))."""

    high: bool
    symbol: str
    label: str = ""  # a place inside the symbol
    offset: int = 0


class Keyword(Struct, frozen=True):
    """A fixed word or list, such as PR for all the predicates, 2D for a texture's shape, or {2,1} for scoreboards."""

    text: str


Operand = (
    Register
    | Predicate
    | Immediate
    | Float
    | Constant
    | Special
    | Memory
    | Descriptor
    | Barrier
    | Label
    | Relocation
    | Keyword
)


class Instruction(Struct, frozen=True, cache_hash=True):
    opcode: str = ""
    modifiers: tuple[str, ...] = ()
    operands: tuple[Operand, ...] = ()  # in the order of nvdisasm's own listing, whichever way they were spelled
    guard: Predicate | None = None
    is_understood: bool = False  # if not, it has no operands, and perhaps no opcode

    @property
    def mnemonic(self) -> str:
        """The opcode with its modifiers, as in IMAD.WIDE.U32."""
        return ".".join((self.opcode, *self.modifiers))

    @property
    def row(self) -> Opcode:
        """What the table of opcodes says of it."""
        return OPCODES.get(".".join((self.opcode, *self.modifiers[:1]))) or OPCODES.get(self.opcode, UNKNOWN)

    def has(self, traits: Trait) -> bool:
        """Whether it has any of some traits."""
        return bool(self.row.traits & traits)


class NotUnderstood(Exception):
    """An instruction has an operand or a modifier whose meaning is not known."""


_HEX = r"-?0x[0-9a-f]{1,16}"
_REGISTER = r"U?R(?:0|[1-9][0-9]{0,2}|Z)"
_SYMBOL = r"[\w$.]+"
_SUFFIXES = r"(?:\.\w+)*"
_KNOWN_SUFFIX = re.compile(
    r"32|64|U32|X(4|8|16)|B[0-3]|H[01](_N?H[01])?|F32|F32x2|HI_LO|LO_HI|SIGN|ROW|COL|tnsp[AB]|neg[AB]"
)
# These put no comma between a register and the operand that follows it.
_SPACED = ("RET", "BRX", "BRXU", "JMX", "JMXU", "CALL")
_BEFORE_ADDRESS = re.compile(rf"((?:\b{_REGISTER}|\bU?P[0-6T]|(?<![a-z])\[[^][]*\])(?:\.\w+)?)(?=\[)")


@lru_cache(1 << 16)
def parse(text: str) -> Instruction:
    """Reads the instruction that a line of nvdisasm or cuda-gdb shows, as far as it is understood."""
    instruction = Instruction()
    if len(text) > LONGEST_TEXT or not text.isascii():
        return instruction
    text = " ".join(text.split()).removesuffix(";").partition("(*")[0]  # which begins a remark
    text = re.sub(r"^@?PR (P2R\S* \w+),", r"\1,PR,", text)  # nvdisasm 13.1 takes this operand for a guard
    with suppress(NotUnderstood):
        parts = _match(r"(?:@(?P<guard>\S+) )?(?P<mnemonic>[A-Z][A-Z0-9_]*(?:\.\w+)*)(?: (?P<rest>.*))?", text.rstrip())
        opcode, *modifiers = parts["mnemonic"].split(".")
        instruction = Instruction(
            opcode, tuple(modifiers), guard=_predicate(parts["guard"]) if parts["guard"] else None
        )
        operands = tuple(_operand(piece) for piece in _pieces(opcode, parts["rest"] or ""))
        return replace(instruction, operands=operands, is_understood=True)
    return instruction


def _match(pattern: str, text: str) -> re.Match[str]:
    match = re.fullmatch(pattern, text)
    if not match:
        raise NotUnderstood
    return match


def _pieces(opcode: str, text: str) -> list[str]:
    """The text of each operand, in the order of nvdisasm's own listing."""
    if not text:
        return []
    if opcode in _SPACED:
        text = re.sub(rf"\b({_REGISTER}) (?=[-0`])", r"\1,", text)
    # Through cuda-gdb, nvdisasm 13.1 puts no comma before an address, and may put a copy's shared address last.
    separated = _BEFORE_ADDRESS.sub(r"\1,", text)
    pieces = [piece.strip() for piece in re.split(r",(?![0-9,]{0,12}\})", separated)]
    if opcode == "LDGSTS" and separated != text and (pieces[0].startswith("desc[") or ".64" in pieces[0]):
        pieces.insert(0, pieces.pop())
    if opcode in ("CALL", "RET") and re.fullmatch(rf"(?!{_REGISTER}$)[A-Za-z_$][\w$.]*", pieces[-1]):
        pieces[-1] = f"`({pieces[-1]})"  # there, a function's name is bare too
    return pieces


@lru_cache(1 << 12)
def _operand(text: str) -> Operand:
    if re.fullmatch(r"!?U?P[0-6T]", text):
        return _predicate(text)
    if re.fullmatch(_HEX, text):
        return Immediate(int(text, 16))
    if re.fullmatch(r"[-+]?([0-9]+(\.[0-9]+)?(e[-+][0-9]+)?|INF|[QS]NAN)", text):
        return Float(float(re.sub("[QS]NAN", "nan", text)))
    if re.fullmatch(r"SRZ|SR_\w+(\.[XYZ])?", text):
        return Special(text)
    if re.fullmatch(r"B[0-9]{1,2}|SB[0-5]|gsb[0-9]", text):
        return Barrier(text)
    if re.fullmatch(r"U?PR|(ARRAY_)?([123]D|CUBE)|\{[0-5](,[0-5])*\}", text):
        return Keyword(text)
    if text.startswith("`"):
        return Label(_match(rf"`\(({_SYMBOL})\)", text)[1])
    if text.startswith("32@"):
        return _relocation(text)
    if re.match(r"(desc\[\w+\])?\[", text):
        return _memory(text)
    if re.match(r"[gi]?desc\[|tmem\[", text):
        return _descriptor(text)
    return _value(text)


def _predicate(text: str) -> Predicate:
    match = _match(r"(!?)(U?P[0-6T])", text)
    return Predicate(match[2], negated=bool(match[1]))


def _suffixes(text: str) -> tuple[str, ...]:
    suffixes = tuple(suffix for suffix in text.split(".") if suffix not in ("", "reuse"))
    if not all(_KNOWN_SUFFIX.fullmatch(suffix) for suffix in suffixes):
        raise NotUnderstood
    return suffixes


def _register(text: str) -> Register:
    """A register inside brackets, which has no sign."""
    match = _match(rf"({_REGISTER})({_SUFFIXES})", text)
    return Register(_register_name(match[1]), suffixes=_suffixes(match[2]))


def _register_name(name: str) -> str:
    number = name.lstrip("UR")
    if number != "Z" and int(number) > 254:
        raise NotUnderstood
    return name


def _value(text: str) -> Register | Constant:
    """A register or a constant, with its sign, bars and suffixes."""
    match = _match(
        rf"(?P<sign>[-~]?)(?P<bar>\|?)(?:(?P<register>{_REGISTER})|cx?\[(?P<bank>\w+)\] ?\[(?P<place>[^]]+)\])"
        rf"(?P<inner> ?{_SUFFIXES})(?P=bar)(?P<outer>{_SUFFIXES})",
        text,
    )
    negated, inverted, absolute = match["sign"] == "-", match["sign"] == "~", bool(match["bar"])
    suffixes = _suffixes(match["inner"].strip() + match["outer"])
    if match["register"]:
        return Register(_register_name(match["register"]), negated, inverted, absolute, suffixes)
    place = _sum(match["place"])
    if len(place.registers) > 1:
        raise NotUnderstood
    bank = int(match["bank"], 16) if re.fullmatch(_HEX, match["bank"]) else _register(match["bank"])
    return Constant(bank, place.offset, next(iter(place.registers), None), negated, inverted, absolute, suffixes)


def _sum(text: str) -> Memory:
    """What stands between brackets: at most two registers, and then an offset."""
    terms = text.split("+")
    offset = int(terms.pop(), 16) if re.fullmatch(_HEX, terms[-1]) else 0
    if len(terms) > 2:
        raise NotUnderstood
    return Memory(tuple(_register(term) for term in terms), offset)


def _memory(text: str) -> Memory:
    match = _match(r"(?:desc\[(?P<descriptor>\w+)\])?\[(?P<sum>[^]]+)\]", text)
    place = _sum(match["sum"])
    return Memory(place.registers, place.offset, _register(match["descriptor"]) if match["descriptor"] else None)


def _descriptor(text: str) -> Descriptor:
    match = _match(rf"(?P<kind>\w+)\[(?P<sum>[^]]+)\](?P<suffixes>{_SUFFIXES})", text)
    place = _sum(match["sum"])
    if len(place.registers) != 1:
        raise NotUnderstood
    return Descriptor(match["kind"], place.registers[0], place.offset, _suffixes(match["suffixes"]))


def _relocation(text: str) -> Relocation:
    match = _match(
        rf"32@(?P<half>lo|hi)\((?:(?P<whole>{_SYMBOL})|"
        rf"\((?P<symbol>{_SYMBOL}) \+ (?:(?P<label>{_SYMBOL})@srel|(?P<offset>{_HEX}))\))\)",
        text,
    )
    symbol, offset = match["whole"] or match["symbol"], int(match["offset"] or "0", 16)
    return Relocation(match["half"] == "hi", symbol, match["label"] or "", offset)

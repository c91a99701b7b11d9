"""Evaluates C at one moment of a rewind, in many threads at once. It blocks, since it may fetch memory."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cudaview.analysis.values.elements import Values, widened
from cudaview.analysis.values.naming import KINDS
from cudaview.emulator.dataflow import Held
from cudaview.errors import CommandError
from cudaview.mi.spelling import Symbols
from cudaview.model import formats
from cudaview.model.arguments import element_of, value_text
from cudaview.model.arrays import ELEMENTS, element_named, plain_type
from cudaview.model.c_expressions import Node, number_in, parse
from cudaview.model.program import Variable
from cudaview.session.rewind.state import RewindState

_OPERATORS: dict[str, Any] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "%": np.fmod, "<<": np.left_shift, ">>": np.right_shift},
    **{"&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor, "&&": np.logical_and, "||": np.logical_or},
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
}
_FUNCTIONS: dict[str, Any] = {"-": np.negative, "!": np.logical_not, "~": np.invert}
_FUNCTIONS |= {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite, "abs": abs, "fabs": abs, "fabsf": abs}
_PROMOTIONS = ("f8", "f4", "u8", "i8", "u4", "i4")  # the first that either operand has


class Value(NamedTuple):
    """A number for each thread, or an address for each if it has a `space`."""

    numbers: Values
    element: str = ""  # of what it points to
    space: str = ""
    sizes: tuple[int, ...] = ()  # of an array
    home: Value | str | None = None  # the pointer or the register that it was read from

    @property
    def stride(self) -> int:
        if not self.element:
            raise CommandError("That pointer has no type. Give it one, as in ((float *)p)[0].")
        return ELEMENTS[self.element].size * math.prod(self.sizes[1:])


class Evaluator:
    def __init__(self, state: RewindState, symbols: Symbols, threads: Sequence[int]) -> None:
        self._state, self._symbols, self._threads = state, symbols, np.array(threads)
        self.errors: dict[int, str] = {}  # by position among the threads
        self._are_asked = np.ones(len(threads), bool)  # the others have been cut short, as by &&

    def value(self, expression: str) -> Value:
        """Raises CommandError for what has a value in no thread."""
        try:
            with np.errstate(all="ignore"), self._symbols.explaining():
                value = self._of(parse(expression))
        except (TypeError, OverflowError, RecursionError) as error:
            raise CommandError(f"`{expression}` cannot be evaluated in a rewind.") from error
        return value._replace(numbers=np.broadcast_to(value.numbers, self._threads.shape))

    def holds(self, condition: str) -> list[int]:
        """Gives the threads that meet a condition. One in which it has no value counts too, as in cuda-gdb."""
        met = self.value(condition).numbers != 0
        return [thread for n, thread in enumerate(self._threads.tolist()) if met[n] or n in self.errors]

    def variables(self, written: str) -> list[Variable]:
        """Gives a watch in each thread. Its format is the one that it asks for, but its value is still plain."""
        try:
            expression, format = formats.asked_for(written)
            if whole := self._symbols.whole(expression):
                return [Variable(written, whole.value, whole.type, is_watch=True)] * len(self._threads)
            value = self.value(expression)
        except CommandError as error:
            return [Variable(written, str(error), error=True, is_watch=True)] * len(self._threads)
        declared = f"{value.element or 'void'} *" if value.space else _type_name(value.numbers)
        errors, self.errors = self.errors, {}
        return [
            Variable(
                written,
                errors.get(n) or _text(number, value),
                declared,
                error=n in errors,
                format=format,
                is_watch=True,
            )
            for n, number in enumerate(value.numbers.tolist())
        ]

    def held(self, written: str) -> Held:
        """Gives the register or the element that an expression names, in the first thread."""
        expression, format = formats.asked_for(written)
        home, state, thread = self.value(expression).home, self._state, int(self._threads[0])
        if self.errors or home is None:
            raise CommandError(
                self.errors.get(0) or f"`{expression}` is no register and no element, as $R4 and y[7] are."
            )
        if isinstance(home, str):
            return state.flow.register(state.turn, thread, home, KINDS.get(format.value, ""))
        address = int(home.numbers.reshape(-1)[0])
        data = state.bytes_at(home.space, address, home.stride) or b""
        return Held.in_memory(state.turn, home.space, address, KINDS[home.element], data)._replace(thread=thread)

    def _of(self, node: Node) -> Value:
        match node:
            case Node("number", _, literal):
                number, suffix = number_in(literal), "" if "x" in literal and "u" not in literal else literal.lower()
                whole = f"{'u' if 'u' in suffix else 'i'}{8 if number >= 1 << 31 else 4}"
                return Value(
                    np.array(number, whole if isinstance(number, int) else "f4" if suffix[-1] == "f" else "f8")
                )
            case Node("name" | ".") if name := _path(node):
                return self._named(name)
            case Node("[", [array, index]):
                return (
                    self._named(name)
                    if (name := _path(node)) in self._symbols.scalars
                    else self._at(self._sum(self._of(array), self._of(index)))
                )
            case Node("*", [pointer]):
                return self._at(self._of(pointer))
            case Node("&", [element]) if isinstance(home := self._of(element).home, Value):
                return home
            case Node("cast", [operand], declared):
                return self._cast(self._of(operand), declared)
            case Node("?", [condition, first, second]):
                holds = self._of(condition).numbers != 0
                return Value(np.where(holds, *_promoted(self._where(holds, first), self._where(~holds, second))))
            case Node(operator, [operand], name) if (name or operator) in _FUNCTIONS:
                return Value(_FUNCTIONS[name or operator](_promoted(self._of(operand))[0]))
            case Node(operator, [left, right]):
                return self._binary(operator, self._of(left), right)
        raise TypeError

    def _where(self, wanted: Values, node: Node) -> Value:
        before, self._are_asked = self._are_asked, self._are_asked & wanted
        try:
            return self._of(node)
        finally:
            self._are_asked = before

    def _binary(self, operator: str, left: Value, node: Node) -> Value:
        right = (
            self._where((left.numbers != 0) == (operator == "&&"), node) if operator in ("&&", "||") else self._of(node)
        )
        if operator in ("+", "-") and bool(left.space) != bool(right.space):
            return self._sum(left, right._replace(numbers=-right.numbers.astype("i8")) if operator == "-" else right)
        first, second = _promoted(left, right)
        if operator in ("/", "%") and first.dtype.kind != "f":
            self._fail(second == 0, "Division by zero")
            return Value(np.fmod(first, second) if operator == "%" else (first - np.fmod(first, second)) // second)
        result = first / second if operator == "/" else _OPERATORS[operator](first, second)
        return Value(result.astype("i8") // left.stride if operator == "-" and left.space else result)

    def _fail(self, where: Values, why: str) -> None:
        self.errors = dict.fromkeys(np.flatnonzero(where & self._are_asked).tolist(), why) | self.errors

    def _sum(self, first: Value, second: Value) -> Value:
        pointer, index = (first, second) if first.space else (second, first)
        if not pointer.space or index.numbers.dtype.kind == "f":
            raise TypeError
        return pointer._replace(numbers=pointer.numbers + index.numbers.astype("i8") * pointer.stride, home=None)

    def _at(self, pointer: Value) -> Value:
        if not pointer.space:
            raise TypeError
        if len(pointer.sizes) > 1:
            return pointer._replace(sizes=pointer.sizes[1:], home=pointer)
        addresses, size = np.broadcast_to(pointer.numbers, self._threads.shape), pointer.stride
        found = {at: self._state.bytes_at(pointer.space, at, size) for at in set(addresses[self._are_asked].tolist())}
        for missing in (at for at, data in found.items() if data is None):
            self._fail(addresses == missing, f"The rewind has no memory at address {missing:#x}")
        data = b"".join(found.get(at) or bytes(size) for at in addresses.tolist())
        return Value(widened(np.frombuffer(data, ELEMENTS[pointer.element].dtype), pointer.element), home=pointer)

    def _cast(self, value: Value, declared: str) -> Value:
        element = element_named(plain_type(declared.rstrip("* ")))
        if declared.endswith("*"):
            space = "shared" if "@shared" in declared else value.space or "global"
            return Value(value.numbers.astype("i8"), element, space)
        return Value(value.numbers.astype(widened(np.zeros(0, ELEMENTS[element].dtype), element).dtype))

    def _named(self, name: str) -> Value:
        state, shape, threads = self._state, self._state.captured.shape, self._threads
        built_in = {"blockIdx": state.block, "blockDim": shape.block, "gridDim": shape.grid}
        if axis := re.fullmatch(r"(threadIdx|blockIdx|blockDim|gridDim)\.([xyz])", name):
            own = [getattr(built_in.get(axis[1]) or shape.block.coordinate(each), axis[2]) for each in threads.tolist()]
            return Value(np.array(own, "u4"))
        if re.fullmatch(r"\$U?[RP]\d{1,3}", name):
            self._fail(~np.array([state.is_set(each, name[1:]) for each in threads.tolist()]), "not set yet")
            value = state.moment.values[name[1:]]
            return Value(
                (value[threads // 32, threads % 32] if value.ndim == 2 else value[threads % 32]).astype("i4"),
                home=name[1:],
            )
        if argument := self._symbols.scalars.get(name):
            if argument.type.endswith("*") or (not argument.type and len(argument.data) == 8):
                return Value(
                    np.frombuffer(argument.data, "i8")[0], element_named(plain_type(argument.type[:-1])), "global"
                )
            if not (element := element_of(argument)):
                raise CommandError(f"The type of `{name}` is not known. Its bits are {value_text(argument)}.")
            return Value(widened(np.frombuffer(argument.data, ELEMENTS[element].dtype), element)[0])
        if shared := self._symbols.shared.get(name):
            sizes = tuple(int(size) for size in re.findall(r"\[(\d+)\]", shared.declared))
            pointer = Value(np.array(shared.start, "i8"), element_named(plain_type(shared.declared)), "shared")
            fits = math.prod(sizes) * (shared.element_size or 0) == shared.size
            return self._at(pointer) if fits and not sizes else pointer._replace(sizes=sizes if fits else ())
        if name == "warpSize":
            return Value(np.array(32, "i4"))
        raise CommandError(f'No symbol "{name.partition(".")[0].lstrip("$")}" in current context.')


def _path(node: Node) -> str:
    """Spells a name with its members and constant indices. It is empty for anything else."""
    if node.operator == "name":
        return node.text
    whole = _path(node.operands[0]) if node.operator in (".", "[") else ""
    return whole and (f"{whole}.{node.text}" if node.operator == "." else f"{whole}[{node.operands[1].text}]")


def _promoted(*values: Value) -> list[Values]:
    kinds = {"f4" if each.numbers.dtype == np.float16 else each.numbers.dtype.str[1:] for each in values}
    return [
        np.asarray(each.numbers).astype(next((kind for kind in _PROMOTIONS if kind in kinds), "i4")) for each in values
    ]


def _type_name(numbers: Values) -> str:
    return "bool" if numbers.dtype == bool else element_named(numbers.dtype.name)


def _text(number: float, value: Value) -> str:
    if value.space:
        return hex(int(number))
    return (
        f"{number:.{17 if value.numbers.itemsize == 8 else 9}g}" if isinstance(number, float) else str(number).lower()
    )

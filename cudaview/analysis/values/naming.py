"""Writes a rewind's values as a programmer would: numbers, elements, and the formula of one instruction."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from cudaview.binary.sass.accesses import access_of
from cudaview.binary.sass.operands import Predicate
from cudaview.binary.sass.semantics.expressions import Expression, Leaf, Operation, Operator, signed
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.emulator.captured import Captured
from cudaview.emulator.dataflow import BANK, LITERAL, SPACES, Dataflow, Held, How, Step
from cudaview.emulator.products import MULTIPLIES
from cudaview.model.arrays import Array, subscripts
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place
from cudaview.model.state import Argument

KINDS = {"half": "F16", "bfloat16": "BF16", "float": "F32", "double": "F64", "fp8_e4m3": "E4M3", "fp8_e5m2": "E5M2"}
KINDS |= {f"{sign}int{bits}": f"{sign.upper() or 'S'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_TYPES = {kind: name for name, kind in KINDS.items()}
_FUNCTIONS = {"RCP": "1 / {}", "RSQ": "rsqrt({})", "SQR": "sqrt({})", "EX2": "exp2({})", "LG2": "log2({})"}
_FUNCTIONS |= {"TAN": "tanh({})", "SIN": "sin(2 * pi * {})", "COS": "cos(2 * pi * {})"}
_INFIXES = {"ADD": "+", "MULTIPLY": "*", "AND": "&", "OR": "|", "XOR": "^", "SHIFT_LEFT": "<<", "SHIFT_RIGHT": ">>"}
_INFIXES |= {"EQUAL": "==", "NOT_EQUAL": "!=", "LESS": "<", "AT_MOST": "<="}
_RELATIONS = {"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NE": "!="}
_ONLY_LOADS = re.compile(r"\s*\w+ = tl\.load\([^()]*\)(\.to\([\w.]+\))?\s*")
_MOST_FOR_AN_ADDRESS = 300  # steps


def number_text(held: Held, sign: int = 1) -> str:
    if not held.is_real:
        return str(sign * int(held.number))
    number = sign * held.number + 0.0
    shortest = repr(number) if held.kind == "F64" else f"{float(str(np.float32(number))):.9g}"
    return shortest.removesuffix(".0") if held.size > 2 else f"{number:.5g}"


def scalars_of(arguments: Sequence[Argument]) -> dict[str, Argument]:
    named = {each.name or f"the argument at {each.offset:#x}": each for each in arguments}
    return {
        f"{name}.{part.name}" if each.fields else name: part
        for name, each in named.items()
        for part in each.fields or [each]
    }


def pointer_below(captured: Captured, address: int) -> tuple[str, Argument] | None:
    """Gives the argument that points nearest below an address."""
    distances = {
        address - int.from_bytes(each.data, "little"): (name, each)
        for name, each in scalars_of(captured.arguments).items()
        if len(each.data) == 8 and (each.type.endswith("*") or not each.type) and any(each.data[4:])
    }
    return distances.get(min((distance for distance in distances if distance >= 0), default=-1))


def element_at(array: Array, address: int) -> str:
    """Names the element of an array at an address, if it has one there."""
    position = (address - array.address) // array.item_size
    return array.name_of(position) if 0 <= position < array.count and not array.strides else ""


class Naming:
    def __init__(self, flow: Dataflow, arrays: Sequence[Array] = ()) -> None:
        # `arrays` are those whose shapes the user has given.
        self.flow, self.captured, self._arrays = flow, flow.recording.captured, arrays
        self.block = self.captured.shape.grid.coordinate(flow.recording.index)

    def thread(self, number: int) -> Dim3:
        return self.captured.shape.block.coordinate(number)

    def place(self, at: Step | Held) -> Place:
        place = self.flow.history.place(at.turn, at.thread)
        # Triton may compute a value again where it changes a layout, and gives that copy the line of a load.
        is_arithmetic = isinstance(at, Step) and at.signs
        if is_arithmetic and self.flow.recording.instruction(at.turn).opcode in ("MUFU", "FADD", "FMUL", "FFMA"):
            return Place() if _ONLY_LOADS.fullmatch(self.text(place)) else place
        return place

    def line(self, at: Step | Held) -> tuple[str, int | None]:
        place = self.place(at)
        return place.file, place.line

    def text(self, place: Place) -> str:
        """Gives a line of the source, or nothing if that is not at hand."""
        return self.captured.module.code.line_of(place)

    def name(self, held: Held) -> str:
        """Names where a value lies. It is empty for a constant of the code."""
        size = 8 if held.kind == "F64" else held.size
        if held.home == "global":
            return self._in_global(held, size)
        if held.home == "shared":
            return self._in_shared(held.offset, size)
        if held.home == f"{BANK}0":
            scalars = scalars_of(self.captured.arguments).items()
            return next((name for name, each in scalars if 0 <= held.offset - each.offset < len(each.data)), "")
        special = held.home.replace("SR_TID", "threadIdx").replace("SR_CTAID", "blockIdx")
        if special != held.home:
            return special[:-1] + special[-1].lower()
        names = {LITERAL: "", f"{BANK}3": "constant memory", "local": "local memory", "parameter": "an argument"}
        return names.get(held.home, "" if held.home.startswith(BANK) else held.home)

    def _in_global(self, held: Held, size: int) -> str:
        if named := next(filter(None, (element_at(array, held.offset) for array in self._arrays)), ""):
            return named
        found = pointer_below(self.captured, held.offset)
        if not found or not self._may_come_from(held, found[1]):
            return f"the memory at {held.offset - held.offset % size:#x}"
        return f"{found[0]}[{(held.offset - int.from_bytes(found[1].data, 'little')) // size}]"

    def _may_come_from(self, held: Held, pointer: Argument) -> bool:
        """Whether the address that a thread used is made from an argument, unless that takes too long to tell."""
        if held.turn >= len(self.flow.recording):
            if (store := self.flow.step(held)).how is How.GIVEN:
                return False
            held = held._replace(turn=store.turn, thread=store.thread)
        access = access_of(self.flow.recording.instruction(held.turn))
        if not access:  # no thread used it, and it was asked for by its name
            return True
        left = [self.flow.register(held.turn, held.thread, name) for name in access.registers]
        for _ in range(_MOST_FOR_AN_ADDRESS):
            if not left:
                return False
            step = self.flow.made(left.pop(0))
            if step.held.home == f"{BANK}0" and 0 <= step.held.offset - pointer.offset < 8:
                return True
            left += step.inputs
        return True

    def _in_shared(self, offset: int, size: int) -> str:
        variables = self.captured.module.code.shared_variables(self.captured.shape.entry)
        inside = [each for each in variables if 0 <= offset - each.start < (each.size or 1 << 20)]
        if len(inside := [each for each in inside if each.size] or inside) != 1:
            return f"the shared memory at {offset:#x}"
        return inside[0].name + subscripts([(offset - inside[0].start) // size])

    def formula(self, step: Step) -> str:
        """Writes what an instruction did, with the values that it had."""
        if step.how is not How.COMPUTED:
            return self.name(step.held)
        instruction = self.flow.recording.instruction(step.turn)
        opcode, effects = instruction.opcode, lift(instruction)
        if effects and not step.signs and (expression := effects.value_of(step.held.home)) is not None:
            return self.written(expression, step.turn, step.thread)
        values = [number_text(*pair) for pair in zip(step.inputs, step.signs or [1] * len(step.inputs), strict=True)]
        if opcode in MULTIPLIES:
            return _sum_of_products(step, values)
        if opcode == "MUFU":
            return _FUNCTIONS[instruction.modifiers[0][:3]].format(*values)
        if opcode.endswith("SETP") and len(values) == 2:
            relation = next((_RELATIONS[each[:2]] for each in instruction.modifiers if each[:2] in _RELATIONS), "")
            if relation:
                return f" {relation} ".join(values)
        if "MNMX" in opcode and isinstance(last := instruction.operands[-1], Predicate) and last.is_constant:
            return f"{'max' if last.negated else 'min'}({', '.join(values)})"
        if "ADD" in opcode and sorted(step.signs) == [-1, 1]:
            return " - ".join(map(number_text, step.inputs[:: step.signs[0]]))
        forms = {("ADD", 2): "{} + {}", ("MUL", 2): "{} * {}", ("FMA", 3): "{} * {} + {}", ("CHK", 2): "{} / {}"}
        for (part, count), form in forms.items():
            if part in opcode and len(values) == count:
                return form.format(*values).replace("+ -", "- ")
        is_conversion = len(values) == 1 and step.kind in _TYPES and "2" in opcode
        return f"{_TYPES[step.kind] if is_conversion else instruction.mnemonic}({', '.join(values)})"

    def compared(self, test: Operation, turn: int, thread: int) -> str:
        """Writes an integer comparison with its values, and with the name of an argument that is one of them."""
        operands, infix = test.operands, _INFIXES[test.operator.name.removeprefix("UN").removeprefix("SIGNED_")]
        if self.flow.recording.instruction(turn).modifiers[0] in ("GE", "GT"):
            operands, infix = operands[::-1], infix.replace("<", ">")
        sides = []
        for each in operands:
            value = self.flow.value(each, turn, thread)
            source = self.flow.made(self.flow.leaf(each, turn, thread)).held if isinstance(each, Leaf) else None
            name = self.name(source) if source and source.home not in SPACES and source.home[0] not in "RU" else ""
            text = str(value if "UNSIGNED" in test.operator.name else signed(value, each.bits))
            sides.append(f"{name} ({text})" if name else text)
        return f" {infix} ".join(sides)

    def written(self, expression: Expression, turn: int, thread: int, depth: int = 0) -> str:
        """Writes an integer expression with its values."""
        if isinstance(expression, Operation) and depth < 2:
            name = expression.operator.name
            infix = _INFIXES.get(name.removeprefix("SIGNED_").removeprefix("UNSIGNED_"))
            if infix and (not depth or expression.operator is Operator.MULTIPLY):
                values = [self.written(each, turn, thread, depth + 1) for each in expression.operands]
                if name.startswith("UNSIGNED"):
                    values = [str(self.flow.value(each, turn, thread)) for each in expression.operands]
                return f" {infix} ".join(values).replace("+ -", "- ")
        value = self.flow.value(expression, turn, thread)
        return str(signed(value, expression.bits) if expression.bits > 1 else value)


def _sum_of_products(step: Step, values: list[str]) -> str:
    terms = [
        (first.number * second.number, f"{values[2 * n]} * {values[2 * n + 1]}")
        for n, (first, second) in enumerate(zip(step.inputs[::2], step.inputs[1::2], strict=False))
    ]
    terms += [(step.inputs[-1].number, values[-1])] * (len(values) % 2)
    odd = list({str(value): text for value, text in terms if not np.isfinite(value)}.values())
    return " + ".join([*(odd or [text for _, text in terms[:2]]), "…"]).replace("+ -", "- ")

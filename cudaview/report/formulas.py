"""Spells an index in the language of its kernel."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.formulas import (
    Arithmetic,
    Array,
    Builtin,
    Constant,
    Formula,
    Iterations,
    Loaded,
    OfThread,
    Passed,
    Shared,
    Written,
)

_TIGHTNESS = {"*": 3, "/": 3, "%": 3, "+": 2, "-": 2}  # any other is put in brackets, since few remember how it binds
_TRITON_CALLS = {"blockIdx": "tl.program_id", "gridDim": "tl.num_programs"}


def name_of(array: Array) -> str:
    """Names an argument as code would. A field with no name is told by where it lies."""
    if isinstance(array, Shared):
        return array.own_name
    name = array.name or f"arg{array.position}"
    if not array.name and array.candidates is not None:
        name = f"<{' or '.join(array.candidates) or f'compiled argument {array.position}'}>"
    return name if array.field_at is None else f"{name}.{array.field or f'<byte {array.field_at}>'}"


def described(array: Array) -> str:
    """Names an argument as a sentence would."""
    if isinstance(array, Shared) or array.own_name or array.candidates is not None:
        return name_of(array)
    whole = array.name or f"argument {array.position}"
    return whole if array.field_at is None else f"the pointer at byte {array.field_at} of {whole}"


def element_of(array: Array, element: int | None) -> str:
    if isinstance(array, Shared) and array.is_scalar:
        return name_of(array)
    return f"{name_of(array)}[{'…' if element is None else format(element, ',')}]"


def spelled(formula: Formula, in_triton: bool) -> str:
    match formula:
        case Passed():
            return name_of(formula)
        case Constant(value):
            return str(value)
        case Builtin(name):
            kind, _, axis = name.partition(".")
            return f"{_TRITON_CALLS[kind]}({'xyz'.index(axis)})" if in_triton and kind in _TRITON_CALLS else name
        case OfThread():
            return "tl.arange(…)" if in_triton else "f(threadIdx)"
        case Loaded(array, element, variable):
            return variable or (element_of(array, element) if array else "(a loaded value)")
        case Written(text):
            return text
        case Iterations():
            return "iteration"
        case Arithmetic("min" | "max", operands):
            function = f"tl.{formula.operator}imum" if in_triton else formula.operator
            return f"{function}({', '.join(spelled(operand, in_triton) for operand in operands)})"
        case Arithmetic("-", (only,)):
            return f"-{operand_text(only, '*', in_triton)}"
        case Arithmetic(operator, (first, *others)):
            return _joined(operand_text(first, operator, in_triton), operator, others, in_triton)
    return "…"


def _joined(first: str, operator: str, others: Sequence[Formula], in_triton: bool) -> str:
    # After the first operand, one that binds just as tightly needs brackets too, unless the order cannot matter.
    def later(other: Formula) -> str:
        is_chain = isinstance(other, Arithmetic) and other.operator == operator == "*" and not _divides(other)
        return operand_text(
            other, operator if is_chain or operator == "+" else "*" if operator == "-" else "", in_triton
        )

    return f" {'//' if in_triton and operator == '/' else operator} ".join([first, *map(later, others)])


def _divides(formula: Formula) -> bool:
    return isinstance(formula, Arithmetic) and (formula.operator in "/%" or _divides(formula.operands[0]))


def operand_text(operand: Formula, operator: str, in_triton: bool) -> str:
    """An operand, in brackets if it binds more loosely than the operator that takes it."""
    text = spelled(operand, in_triton)
    if not isinstance(operand, Arithmetic) or operand.operator in ("min", "max"):
        return text
    return text if _TIGHTNESS.get(operand.operator, 0) >= _TIGHTNESS.get(operator, 4) else f"({text})"


def widened(formula: Formula, in_triton: bool) -> str:
    """The same arithmetic, with a cast that makes it take 64 bits."""
    if isinstance(formula, Arithmetic) and formula.operator in ("+", "-", "*") and len(formula.operands) > 1:
        first, *others = formula.operands
        start = widened(first, in_triton)
        if isinstance(first, Arithmetic) and _TIGHTNESS.get(first.operator, 3) < _TIGHTNESS[formula.operator]:
            start = f"({start})"
        return _joined(start, formula.operator, others, in_triton)
    text = operand_text(formula, "", in_triton)
    if not in_triton:
        return f"(int64_t){text}"
    if isinstance(formula, Loaded) and formula.array and not formula.variable:
        text = f"tl.load({name_of(formula.array)} + …)"
    return f"tl.cast({text}, tl.int64)" if isinstance(formula, Passed | Constant) else f"{text}.to(tl.int64)"

"""Spells an index in the language of its kernel."""

from __future__ import annotations

from cudaview.model.formulas import Arithmetic, Builtin, Constant, Formula, Iterations, Loaded, OfThread, Passed

_TIGHTNESS = {"*": 3, "+": 2, "-": 2}  # any other operator is put in brackets, since few remember how it binds
_TRITON_CALLS = {"blockIdx": "tl.program_id", "gridDim": "tl.num_programs"}


def name_of(passed: Passed) -> str:
    """As it would stand in code. A field's name is not known, so it is told by where it lies."""
    name = passed.name or f"arg{passed.position}"
    return name if passed.field_at is None else f"{name}.<byte {passed.field_at}>"


def described(passed: Passed) -> str:
    """As it would stand in a sentence."""
    whole = f"argument {passed.position}"
    return whole if passed.field_at is None else f"the pointer at byte {passed.field_at} of {whole}"


def element_of(array: Passed, element: int | None) -> str:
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
        case Iterations():
            return "iteration"
        case Arithmetic("min" | "max", operands):
            function = f"tl.{formula.operator}imum" if in_triton else formula.operator
            return f"{function}({', '.join(spelled(operand, in_triton) for operand in operands)})"
        case Arithmetic("-", (only,)):
            return f"-{operand_text(only, '*', in_triton)}"
        case Arithmetic(operator, (first, *others)):
            later = [operand_text(other, "*" if operator == "-" else operator, in_triton) for other in others]
            return f" {operator} ".join([operand_text(first, operator, in_triton), *later])
    return "…"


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
        later = [
            operand_text(other, "*" if formula.operator == "-" else formula.operator, in_triton) for other in others
        ]
        start = widened(first, in_triton)
        if isinstance(first, Arithmetic) and _TIGHTNESS.get(first.operator, 3) < _TIGHTNESS[formula.operator]:
            start = f"({start})"
        return f" {formula.operator} ".join([start, *later])
    text = operand_text(formula, "", in_triton)
    if not in_triton:
        return f"(int64_t){text}"
    if isinstance(formula, Loaded) and formula.array and not formula.variable:
        text = f"tl.load({name_of(formula.array)} + …)"
    return f"tl.cast({text}, tl.int64)" if isinstance(formula, Passed | Constant) else f"{text}.to(tl.int64)"

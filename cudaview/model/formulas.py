"""An index as its author might have written it. report/ spells it in CUDA or in Triton."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Symbol = Literal["+", "-", "*", "&", "|", "^", "<<", ">>", "min", "max"]


class Passed(Struct, frozen=True):
    """An argument of the kernel, or a field of one."""

    position: int
    name: str = ""
    field_at: int | None = None  # bytes into a struct


class Constant(Struct, frozen=True):
    value: int


class Builtin(Struct, frozen=True):
    name: str  # as CUDA has it, such as blockIdx.x


class OfThread(Struct, frozen=True):
    """Something that is worked out from the thread's id alone. In Triton, that is what a tl.arange becomes."""


class Loaded(Struct, frozen=True):
    array: Passed | None  # None if it came from no argument
    element: int | None = None
    variable: str = ""  # that the source gives it to


class Iterations(Struct, frozen=True):
    """How many times a loop has gone round."""


class Unclear(Struct, frozen=True):
    """A part that is too long to show, or was not followed."""


class Arithmetic(Struct, frozen=True):
    operator: Symbol
    operands: tuple[Formula, ...]


Formula = Passed | Constant | Builtin | OfThread | Loaded | Iterations | Unclear | Arithmetic

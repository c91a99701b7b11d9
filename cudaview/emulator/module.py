"""The code that a machine runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from cudaview.binary.sass.operands import Immediate, Label, Operand
from cudaview.emulator.state import Unsupported


class Module(Protocol):
    externals: Mapping[str, int]  # the driver's own functions, such as __assertfail

    @property
    def major(self) -> int:
        """Of the compute capability."""

    def text_at(self, pc: int) -> str: ...

    def address_of(self, name: str) -> int:
        """Where a label, a function or a variable is, in a listing that has names."""


def target_of(operand: Operand, module: Module) -> int:
    if isinstance(operand, Label):
        return module.address_of(operand.name)
    if not isinstance(operand, Immediate):
        raise Unsupported
    return operand.value

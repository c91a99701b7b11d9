"""An index as its author might have written it. report/ spells it in CUDA or in Triton."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Symbol = Literal["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "min", "max"]


class Passed(Struct, frozen=True):
    """An argument of the kernel, or a field of one."""

    position: int
    name: str = ""
    field_at: int | None = None  # bytes into a struct
    field: str = ""  # as in `shape.rows`
    # Triton drops some arguments, so a position there is not the `def`'s. These are the names that it may have.
    candidates: tuple[str, ...] | None = None

    @property
    def own_name(self) -> str:
        """That of the field, if it is one."""
        return self.name if self.field_at is None else self.field


class Shared(Struct, frozen=True):
    """A __shared__ variable."""

    own_name: str
    size: int  # in bytes. It is 0 for an `extern` one: a dump has only the block's total, rounded up.
    is_scalar: bool = False


Array = Passed | Shared


class Constant(Struct, frozen=True):
    value: int


class Builtin(Struct, frozen=True):
    name: str  # as CUDA has it, such as blockIdx.x


class OfThread(Struct, frozen=True):
    """Something that is worked out from the thread's id alone. In Triton, that is what a tl.arange becomes."""


class Loaded(Struct, frozen=True):
    array: Array | None  # None if it came from none that is known
    element: int | None = None
    variable: str = ""  # that the source gives it to
    is_shared: bool = False


class Written(Struct, frozen=True):
    """Some words of the source."""

    text: str


class Iterations(Struct, frozen=True):
    """How many times a loop has gone round."""


class Unclear(Struct, frozen=True):
    """A part that is too long to show, or was not followed."""


class Arithmetic(Struct, frozen=True):
    operator: Symbol
    operands: tuple[Formula, ...]


Formula = Passed | Constant | Builtin | OfThread | Loaded | Written | Iterations | Unclear | Arithmetic

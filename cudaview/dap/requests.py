"""The arguments of DAP's requests, as far as cudaview reads them, and the table of their handlers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar, get_type_hints

from msgspec import Meta, Struct, field

from cudaview.dap.wire import Json

Count = Annotated[int, Meta(ge=0)]
F = TypeVar("F", bound=Callable[..., Awaitable[Json | None]])


class Arguments(Struct, rename="camel", kw_only=True, frozen=True):
    pass


class Initialize(Arguments, frozen=True):
    client_id: str = field(name="clientID", default="")
    lines_start_at1: bool = True
    columns_start_at1: bool = True


class Source(Arguments, frozen=True):
    path: str = ""
    source_reference: int = 0


class Wanted(Arguments, frozen=True):
    """A breakpoint of any kind."""

    line: Count = 0
    name: str = ""
    instruction_reference: str = ""
    offset: int = 0
    data_id: str = ""
    access_type: str | None = None
    condition: str | None = None
    hit_condition: str | None = None
    log_message: str | None = None


class SetBreakpoints(Arguments, frozen=True):
    source: Source | None = None
    breakpoints: tuple[Wanted, ...] | None = None


class SetFilters(Arguments, frozen=True):
    filters: tuple[str, ...] = ()


class OfThread(Arguments, frozen=True):
    thread_id: int
    granularity: str | None = None
    start_frame: Count | None = None
    levels: Count | None = None


class OfFrame(Arguments, frozen=True):
    frame_id: int


class OfVariables(Arguments, frozen=True):
    variables_reference: int = 0
    frame_id: int | None = None
    name: str = ""
    value: str = ""


class Evaluate(Arguments, frozen=True):
    expression: str
    frame_id: int | None = None
    context: str | None = None


class OfMemory(Arguments, frozen=True):
    memory_reference: str
    offset: int = 0
    count: Count = 0
    instruction_offset: int = 0
    instruction_count: Annotated[int, Meta(ge=0, le=1 << 16)] = 0


class OfSource(Arguments, frozen=True):
    source_reference: int


class Cancel(Arguments, frozen=True):
    request_id: int | None = None


def handles(*commands: str) -> Callable[[F], F]:
    """Marks a method, whose parameter `arguments` has the type to check a request against."""

    def mark(method: F) -> F:
        vars(method)["commands"] = commands
        return method

    return mark


def handlers_of(owner: object) -> dict[str, tuple[Callable[[Any], Awaitable[Json | None]], Any]]:
    """Gives each command's method, and the type of its arguments."""
    return {
        command: (getattr(owner, name), get_type_hints(method)["arguments"])
        for name, method in vars(type(owner)).items()
        for command in getattr(method, "commands", ())
    }

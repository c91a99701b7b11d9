"""What a pane can ask of its screen. A pane never talks to a debugger, so it works on any screen."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from cudaview.model.gpu import Focus
from cudaview.model.program import Place, Variable
from cudaview.model.rewinds import ValueNode
from cudaview.model.waits import Role

if TYPE_CHECKING:
    from cudaview.tui.pane import Pane


class ShowPane(Struct):
    pane: Pane


class UpdateHint(Struct):
    """The cursor has moved, or another pane has become the active one."""


class ReportBug(Struct):
    """The pane has met an error of cudaview's own."""

    error: Exception


class UpdateViews(Struct):
    """The panes on show have changed, and with them the parts of a snapshot to fetch."""


class FocusGpu(Struct):
    """A coordinate that is left out stays as it is, if it can."""

    device: int
    sm: int | None = None
    warp: int | None = None
    lane: int | None = None


class FocusRank(Struct):
    rank: int


class FocusKernel(Struct):
    kernel: int


class FocusThread(Struct):
    focus: Focus  # as it once was


class FocusHostThread(Struct):
    thread: int


class FocusFrame(Struct):
    level: int


class FocusNeighbourLane(Struct):
    forwards: bool


class ShowPlace(Struct):
    place: Place


class GoToRole(Struct):
    role: Role


class ShowFinding(Struct):
    index: int


class ToggleBreakpoint(Struct):
    """Sets or clears a breakpoint on the line under the source's cursor."""


class ToggleBreakOnLaunch(Struct):
    pass


class ToggleBreakOnFailedCalls(Struct):
    pass


class DeleteBreakpoint(Struct):
    number: int


class EnableBreakpoint(Struct):
    number: int
    on: bool


class Expand(Struct):
    variable: Variable
    on: bool


class Unwatch(Struct):
    expression: str


class ReadMemory(Struct):
    """The memory pane lacks pages that are on show."""


class ReadAccesses(Struct):
    """Lanes is at a new line of optimised code."""


class TypeToProgram(Struct):
    pass


class TypeToConsole(Struct):
    pass


class GoToValue(Struct):
    node: ValueNode


class OpenValue(Struct):
    row: int
    node: ValueNode


Request = (
    ShowPane
    | UpdateHint
    | ReportBug
    | UpdateViews
    | FocusGpu
    | FocusRank
    | FocusKernel
    | FocusThread
    | FocusHostThread
    | FocusFrame
    | FocusNeighbourLane
    | ShowPlace
    | GoToRole
    | GoToValue
    | OpenValue
    | ShowFinding
    | ToggleBreakpoint
    | ToggleBreakOnLaunch
    | ToggleBreakOnFailedCalls
    | DeleteBreakpoint
    | EnableBreakpoint
    | Expand
    | Unwatch
    | ReadMemory
    | ReadAccesses
    | TypeToProgram
    | TypeToConsole
)
Send = Callable[[Request], None]

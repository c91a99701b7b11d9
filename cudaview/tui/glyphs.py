"""Every state has a glyph as well as a colour, and every glyph has an ASCII form."""

from __future__ import annotations

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from cudaview.model.findings import Severity
from cudaview.model.gpu import LaneState
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointState

FAULT, HERE, FOCUS, BREAKPOINT, LOG_POINT = "✖", "▶", "▸", "●", "◆"
OCCUPANCY = "·▁▂▃▄▅▆▇"
LANES = {
    LaneState.ACTIVE: ("■", "active"),
    LaneState.DIVERGENT: ("□", "divergent"),
    LaneState.WAITING: ("W", "waiting"),
    LaneState.FAULTED: ("x", "faulted"),
    LaneState.EXITED: ("·", "exited"),
    LaneState.UNUSED: (" ", "exited"),
}
BREAKPOINTS = {
    BreakpointState.SET: (BREAKPOINT, "breakpoint"),
    BreakpointState.PENDING: ("○", "breakpoint"),
    BreakpointState.DISABLED: ("◌", "muted"),
    BreakpointState.BAD_CONDITION: ("!", "faulted"),
}
SEVERITIES = {Severity.ERROR: (FAULT, "faulted"), Severity.WARNING: ("!", "warning"), Severity.NOTE: ("•", "muted")}

_ASCII = dict(zip("◆✖▶▸▾◂●○◌■□·•…─│┬↑↓←→▁▂▃▄▅▆▇█░▒▓◐◓◑◒“”", "=X>>v<@o-#d.*~-|+^v<>12345678.:o|/-\\''", strict=True))


def of_breakpoint(breakpoint: Breakpoint) -> tuple[str, str]:
    is_on = breakpoint.state in (BreakpointState.SET, BreakpointState.PENDING)
    if is_on and breakpoint.kind is BreakpointKind.LOG_POINT:
        return LOG_POINT, "breakpoint"
    return BREAKPOINTS[breakpoint.state]


class AsciiFilter(LineFilter):
    """Turns all that is drawn into ASCII, Textual's own widgets too."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [_ascii_segment(segment) for segment in segments]


def _ascii_segment(segment: Segment) -> Segment:
    return segment if segment.text.isascii() else segment._replace(text="".join(map(_ascii, segment.text)))


def _ascii(character: str) -> str:
    if character.isascii():
        return character
    is_frame = "\u2500" <= character <= "\u259f"
    return _ASCII.get(character) or ("+" if is_frame else "?") * cell_len(character)

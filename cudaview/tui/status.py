"""The header of the debugger's screen: why the program has stopped, and where the focus is."""

from __future__ import annotations

from cudaview.model.gpu import Focus
from cudaview.model.rewinds import Agreement
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.model.stops import Reason
from cudaview.report.words import summary
from cudaview.tui import glyphs
from cudaview.tui.activity import Sign
from cudaview.tui.appearance import Appearance
from cudaview.tui.rows import Piece, Row, length, with_right_edge

_CHECKS: dict[Agreement, Piece] = {
    Agreement.EQUAL: ("as on the GPU", "muted"),
    Agreement.CLOSE: ("close to the GPU", "muted"),
    Agreement.DIFFERENT: ("differs from the GPU", "faulted"),
    Agreement.NOT_CHECKED: ("not checked", "warning"),
}


def header_rows(snapshot: Snapshot, appearance: Appearance, sign: Sign, width: int) -> list[Row]:
    work: Piece = (f"{sign.spinner} {sign.doing}{_elapsed(sign)}", "warning")
    is_working = sign.doing and snapshot.phase not in (Phase.LOADING, Phase.RUNNING)
    return [
        with_right_edge(
            [*_rank(snapshot), *_rewind(snapshot), *_status(snapshot, sign)],
            work if is_working else (snapshot.target, ""),
            width,
        ),
        with_right_edge(_focus(snapshot, appearance, width), _source_of(snapshot), width),
    ]


def _rank(snapshot: Snapshot) -> Row:
    if not snapshot.job:
        return []
    scope = "all move" if snapshot.job.moves_all else "only it moves"
    return [
        (f" rank {snapshot.job.focus}", "accent bold"),
        (f" ({scope})", "muted" if snapshot.job.moves_all else "warning"),
    ]


def _rewind(snapshot: Snapshot) -> Row:
    now = snapshot.rewind
    return [(" Rewind", "accent bold"), (f" {now.moment:,} of {now.last:,} ", "muted")] if now else []


def _source_of(snapshot: Snapshot) -> Piece:
    return _CHECKS[snapshot.rewind.check.agreement] if snapshot.rewind else (snapshot.debugger, "muted")


def _elapsed(sign: Sign) -> str:
    return f"  {sign.seconds} s" if sign.seconds else ""


def _status(snapshot: Snapshot, sign: Sign) -> Row:
    stop = snapshot.stop
    elapsed = (_elapsed(sign), "muted")
    if snapshot.phase is Phase.FAILED and snapshot.failure:
        return [(f" {glyphs.FAULT} {summary(snapshot.failure)}", "faulted")]
    if snapshot.phase is Phase.LOADING:
        return [(f" {sign.spinner or '…'} Loading", "bold"), elapsed]
    if snapshot.phase is Phase.RUNNING:
        return [(f" {glyphs.HERE} Running", "accent bold"), elapsed]
    if not stop:
        return [(" ■ Not running", "bold")]
    if stop.reason in (Reason.EXCEPTION, Reason.SIGNAL, Reason.KILLED) or stop.exit_code or stop.child_failed:
        return [(f" {glyphs.FAULT} {stop}", "faulted")]
    if stop.reason in (Reason.BREAKPOINT, Reason.LAUNCH, Reason.WATCHPOINT):
        warps = sum(sm.at_breakpoint.bit_count() for sm in snapshot.sms) if stop.reason is Reason.BREAKPOINT else 0
        others = [(f"  one of {warps:,} warps", "muted")] if warps > 1 else []
        return [(f" {glyphs.BREAKPOINT} {stop}", "breakpoint bold"), *others]
    return [(f" ■ {'The dump holds no exception' if snapshot.is_dump else stop}", "bold")]


def _focus(snapshot: Snapshot, appearance: Appearance, width: int) -> Row:
    if snapshot.focus:
        row = _coordinates(snapshot.focus, with_device=len(snapshot.devices) > 1)
        if kernel := snapshot.kernel(snapshot.focus.kernel):
            name, number = appearance.name(kernel.name), snapshot.launches.get(kernel.id)
            launch: Row = [(" launch ", "muted"), (str(number), "")] if number else []
            forms = [
                [(f" {name}{kernel.launch} ", ""), *launch, *row],
                [(f" {name} ", ""), *launch, *row],
                [*launch, *row],
            ]
            row = next((form for form in forms if length(form) + 4 < width), forms[-1])
        return [("  ", ""), *row]
    if snapshot.frame:
        function = appearance.name(snapshot.frame.function)
        return [("   host thread ", "muted"), (f"{snapshot.thread or ''}  {function}", "")]
    return []


def _coordinates(focus: Focus, with_device: bool) -> Row:
    named: dict[str, object] = {"block": focus.block, "thread": focus.thread}
    if with_device:
        named["device"] = focus.device
    named |= {"SM": focus.sm, "warp": focus.warp, "lane": focus.lane}
    row: Row = []
    for name, value in named.items():
        row += [(f" {name} ", "muted"), (str(value), "")]
    return row

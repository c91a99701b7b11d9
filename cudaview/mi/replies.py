"""The tuples that both replies and notifications carry, turned into the model."""

from __future__ import annotations

import re
from functools import lru_cache

from cudaview.mi import log_points
from cudaview.mi.syntax import Payload, last
from cudaview.model.exceptions import canonical
from cudaview.model.gpu import Dim3, Focus
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointState, Place
from cudaview.model.stops import FailedCall, Fault, Reason, Stop

_REASONS = {
    "breakpoint-hit": Reason.BREAKPOINT,
    "watchpoint-trigger": Reason.WATCHPOINT,
    "read-watchpoint-trigger": Reason.WATCHPOINT,
    "access-watchpoint-trigger": Reason.WATCHPOINT,
    "end-stepping-range": Reason.STEP,
    "location-reached": Reason.STEP,
    "function-finished": Reason.FINISH,
    "signal-received": Reason.SIGNAL,
    "exited": Reason.EXIT,
    "exited-normally": Reason.EXIT,
    "exited-signalled": Reason.KILLED,
}
_BREAKPOINT_KINDS = {
    "dprintf": BreakpointKind.LOG_POINT,
    "watchpoint": BreakpointKind.WATCHPOINT,
    "hw watchpoint": BreakpointKind.WATCHPOINT,
    "read watchpoint": BreakpointKind.READ_WATCHPOINT,
    "acc watchpoint": BreakpointKind.ACCESS_WATCHPOINT,
    "catchpoint": BreakpointKind.CATCHPOINT,
    "autostep": BreakpointKind.AUTOSTEP,
}
_FAILED_CALL = re.compile(r"API error detected: (\w+) returned \w*\((?:CUresult=)?(0x[0-9a-f]+|\d+)\)")
_CAUGHT = re.compile(r"(?:un)?load of library(?: matching (.*))?")


def number(text: str | None) -> int | None:
    """Reads a number. None for the words that cuda-gdb puts in place of a number: invalid, <PENDING>, <unavailable>."""
    match = re.match(r"0x[0-9a-f]+|\d+", text or "")
    return int(match[0], 16 if "x" in match[0] else 10) if match else None


@lru_cache(4096)
def dim3(text: str) -> Dim3:
    return Dim3(*map(int, text.strip("()").split(",")))


def focus(payload: Payload, process: int) -> Focus | None:
    fields = last(payload.get("CudaFocus"))
    try:
        device, sm, warp, lane, kernel = (int(fields[name]) for name in ("device", "sm", "warp", "lane", "kernel"))
        return Focus(device, sm, warp, lane, kernel, dim3(fields["blockIdx"]), dim3(fields["threadIdx"]), process)
    except (TypeError, KeyError, ValueError):  # on the host, or in a warp that has exited
        return None


def place(frame: Payload) -> Place:
    function = frame.get("func", "")
    return Place(
        pc=number(frame.get("addr")),
        function="" if function == "??" else function,
        file=frame.get("fullname") or frame.get("file", ""),
        line=number(frame.get("line")) or None,
        library=frame.get("from", ""),
    )


def stop(payload: Payload, process: int = 0) -> Stop:
    """Reads a `*stopped` record, or the reply to opening a dump."""
    reason = _REASONS.get(last(payload.get("reason", "")), Reason.OTHER)
    signal, meaning = (last(payload.get(name, "")) for name in ("signal-name", "signal-meaning"))
    hit = number(last(payload.get("bkptno")))
    at = focus(payload, process)
    fault = _fault(payload, at, meaning if signal.startswith("CUDA_EXCEPTION") else "")
    if fault:
        reason = Reason.EXCEPTION
    elif reason is Reason.BREAKPOINT and hit is None:
        reason = Reason.LAUNCH
    elif reason is Reason.SIGNAL and signal in ("SIGINT", "SIGSTOP"):
        reason = Reason.INTERRUPT
    elif signal in ("0", "SIGURG"):  # the console's attach; the signal by which cuda-gdb wakes itself
        reason = Reason.OTHER
    failed = None if fault else _FAILED_CALL.search(meaning)
    return Stop(
        reason=reason,
        place=place(last(payload.get("frame", {}))),
        focus=at,
        thread=number(last(payload.get("thread-id"))),
        breakpoint=hit,
        fault=fault,
        signal=signal,
        detail=meaning or payload.get("return-value", ""),
        exit_code=int(payload.get("exit-code", "0"), 8) if reason is Reason.EXIT else None,
        failed_call=FailedCall(failed[1], int(failed[2], 0)) if failed else None,
    )


def _fault(payload: Payload, at: Focus | None, signal_meaning: str) -> Fault | None:
    # An assert is the one exception that cuda-gdb gives a PC and no name.
    name = payload.get("exception_name") or signal_meaning or ("Warp Assert" if "pc" in payload else "")
    if not name:
        return None
    file, line = payload.get("filename", ""), number(payload.get("line"))
    faulting = Place(number(payload.get("pc")), payload.get("function", ""), file, line)
    return Fault(canonical(name), faulting, focus=at, message=payload.get("message", ""))


def breakpoint(fields: Payload) -> Breakpoint:
    kind = _BREAKPOINT_KINDS.get(fields.get("type", ""), BreakpointKind.BREAKPOINT)
    script = fields.get("script") or [""]
    note = log_points.note_in(script)
    if note and note.message:
        kind = BreakpointKind.LOG_POINT
    request = fields.get("original-location") or fields.get("what", "")
    request = re.sub(r"^-source (.+) -line (\d+)$", r"\1:\2", request)
    if kind is BreakpointKind.CATCHPOINT:
        request = _caught(fields)
    elif kind is BreakpointKind.AUTOSTEP:
        request += f" for {fields.get('length', 1)} {fields.get('ltype', 'lines')}"
    listed = fields.get("locations") or [fields | {"enabled": fields.get("enabled", "y").replace("n", "y")}]
    found = [(place(location), location.get("enabled")) for location in listed if number(location.get("addr"))]
    usable = tuple(at for at, enabled in found if enabled == "y")
    if asked := re.fullmatch(r"(.+):(\d+)", request):
        shown = Place(file=asked[1].strip("'\""), line=int(asked[2]))
    else:
        shown = next(iter((*usable, *(at for at, _ in found))), Place())

    if fields.get("enabled") == "n":
        state = BreakpointState.DISABLED
    elif usable or kind.watches or kind is BreakpointKind.CATCHPOINT:
        state = BreakpointState.SET
    # A kernel's host stub rejects a good condition too, but it lies on another line.
    elif any(enabled == "N" and asked and at.line == shown.line for at, enabled in found):
        state = BreakpointState.BAD_CONDITION
    else:
        state = BreakpointState.PENDING
    return Breakpoint(
        number=int(fields["number"]),
        request=request,
        place=shown,
        state=state,
        locations=usable,
        condition=(note and note.condition) or fields.get("cond", ""),
        hits=number(fields.get("times")) or 0,
        kind=kind,
        temporary=fields.get("disp") == "del",
        message=note.message if note else script[0].removeprefix("printf ") if kind is BreakpointKind.LOG_POINT else "",
        ignore=number(fields.get("ignore")) or 0,
        commands=() if note or kind is BreakpointKind.LOG_POINT else tuple(fields.get("script") or ()),
        thread=number(thread[0] if isinstance(thread := fields.get("thread"), list) else thread),  # 12.4 gives it twice
        launch=note.launch if note else None,
        logs=bool(note and note.message),
        defers_condition=bool(note and note.condition),
    )


def _caught(fields: Payload) -> str:
    """Gives the words that would follow `catch`."""
    event, what = fields.get("catch-type", ""), fields.get("what", "")
    if event in ("syscall", "signal") and not what.startswith("<"):
        return f"{event} {what.replace(',', '')}"
    if event == "signal" and what == "<any signal>":
        return "signal all"
    library = _CAUGHT.fullmatch(what)
    return f"{event} {(library and library[1]) or fields.get('regexp', '')}".strip()

"""The mock's state in the shapes that cuda-gdb 13.2 gives it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cudaview.mock.gpu import ALL_LANES, INSTRUCTION_SIZE, SLOTS, SMS, WARPS_PER_BLOCK, Grid, seat_of
from cudaview.mock.program import Breakpoint, Frame, Program, Reason, Stop
from cudaview.mock.values import Refused, shown
from cudaview.mock.variables import THREADS

Fields = dict[str, Any]  # those that are None are left out
TABLES = ("devices", "kernels", "sms", "warps", "lanes")
_FAULT = "Warp Illegal Address"
_GPUS = {"sm_80": "Mock A100", "sm_90": "Mock H100"}
_HOST_STUB = 0x17C9  # where a kernel's breakpoint lies until the kernel is loaded


class Named(list[Any]):
    """An MI list whose items each carry a name."""

    def __init__(self, name: str, items: Iterable[Any]) -> None:
        super().__init__(items)
        self.name = name


# A frame has a function's bare name, and an address or an exception its whole symbol.
SIGNATURES = {"fetch": "fetch(float const*, int)", "gather": "gather(float const*, int const*, float*, int)"}


def written(value: Any) -> str:
    """Writes a value in MI's syntax."""
    if isinstance(value, Named) and value.name.endswith("Row"):  # a table: flat, plain and long
        rows = (",".join([f'{name}="{cell}"' for name, cell in row.items()]) for row in value)
        return "[" + ",".join([f"{value.name}={{{row}}}" for row in rows]) + "]"
    if isinstance(value, dict):
        return "{" + written_fields(value) + "}"
    if isinstance(value, list):
        prefix = f"{value.name}=" if isinstance(value, Named) else ""
        return "[" + ",".join(prefix + written(item) for item in value) + "]"
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def written_fields(fields: Fields) -> str:
    return ",".join(f"{name}={written(value)}" for name, value in fields.items() if value is not None)


def frame(at: Frame, level: int | None = None) -> Fields:
    source = {"file": at.file, "fullname": at.file, "line": at.line} if at.line else {}
    return {"level": level, "addr": f"{at.pc:#018x}", "func": at.function, **source}


def focus(thread: int | None) -> Fields:
    if thread is None:
        return {}
    sm, slot = seat_of(thread // 32)
    where = {"blockIdx": f"({thread // THREADS},0,0)", "threadIdx": f"({thread % THREADS},0,0)"}
    return {"CudaFocus": {"device": 0, "sm": sm, "warp": slot, "lane": thread % 32, "kernel": 0, "grid": 1, **where}}


def breakpoint(program: Program, point: Breakpoint) -> Fields:
    place: Fields
    stubs = None
    if not point.at:
        place = {"addr": "<PENDING>", "pending": point.request}
    elif point.at.function == "main" or program.launched:
        place = frame(point.at)
    else:
        place = {"addr": "<MULTIPLE>"}
        stubs = [{"number": f"{point.number}.1", "enabled": "n", **frame(point.at._replace(pc=_HOST_STUB))}]
    return {
        "number": point.number,
        "type": "breakpoint",
        "disp": "del" if point.temporary else "keep",
        "enabled": "y" if point.enabled else "n",
        **place,
        "cond": point.condition or None,
        "times": point.hits,
        "script": list(point.commands) or None,
        "original-location": point.request,
        "locations": stubs,
    }


def functions(program: Program, only_stubs: bool) -> Fields:
    if only_stubs:  # a plain name stands in for the mangled one, which would give the parameters too
        return {"symbols": {"nondebug": [{"name": f"__device_stub__Z{len(program.kernel)}{program.kernel}"}]}}
    names = {"main", *(code.function for code in program.recording.code.values())}
    starts = filter(None, map(program.resolve, sorted(names)))
    listed = [{"line": start.line, "name": start.function} for start in starts]
    return {"symbols": {"debug": [{"filename": program.source, "fullname": program.source, "symbols": listed}]}}


def stopped(program: Program, stop: Stop) -> Fields:
    if stop.reason is Reason.EXITED:
        return {"reason": "exited-normally"}
    if stop.reason is Reason.KILLED:
        return {"reason": "exited-signalled", "signal-name": "SIGKILL", "signal-meaning": "Killed"}
    at = program.frames(program.thread)[0]
    where = {**focus(program.thread), "frame": frame(at), "thread-id": 1, "stopped-threads": "all"}
    return _why(program, stop, at) | where


def _why(program: Program, stop: Stop, at: Frame) -> Fields:
    if stop.breakpoint:
        return {"reason": "breakpoint-hit", "disp": "keep", "bkptno": stop.breakpoint.number}
    match stop.reason:
        case Reason.FAULTED:
            return {
                "exception_name": _FAULT,
                "pc": hex(at.pc - INSTRUCTION_SIZE),
                "function": SIGNATURES["fetch"],
                "filename": program.source.name,
                "line": at.line,
                "reason": "signal-received",
                "signal-name": "CUDA_EXCEPTION_14",
                "signal-meaning": _FAULT,
            }
        case Reason.INTERRUPTED:
            return {"reason": "signal-received", "signal-name": "SIGINT", "signal-meaning": "Interrupt"}
        case Reason.RETURNED:
            return {"reason": "function-finished", "return-value": shown(stop.returned)}
        case Reason.LAUNCHED:
            return {"reason": "breakpoint-hit"}
        case Reason.REACHED:
            return {"reason": "location-reached"}
    return {"reason": "end-stepping-range"}


def warps_at(program: Program, sm: int | None, slot: int | None) -> list[int]:
    """Lists the warps on an SM and in a slot, in the order of the hardware. None stands for any."""
    seats = {warp: seat_of(warp) for warp in program.grid.positions} if program.grid else {}
    found = [warp for warp, seat in seats.items() if sm in (None, seat.sm) and slot in (None, seat.slot)]
    return sorted(found, key=seat_of)


def table(program: Program, subject: str, filters: str) -> Fields:
    body = rows(program, subject, filters)
    name = f"InfoCuda{subject.title()}"
    head = {"nr_rows": len(body), "nr_cols": len(body[0]) if body else 0, "hdr": []}
    return {f"{name}Table": head | {"body": Named(f"{name}Row", body)}}


def rows(program: Program, subject: str, filters: str) -> list[Fields]:
    """Answers `info cuda SUBJECT FILTERS`."""
    if subject not in TABLES:
        raise Refused(f'The demo has no table of "{subject}".')
    grid = program.grid
    if not grid:
        return []
    wanted = {name: int(number) for name, number in re.findall(r"(sm|warp|lane) (\d+)\b", filters)}
    if not filters and program.thread is not None:  # then these two tables show only what is in focus
        seat = seat_of(program.thread // 32)
        wanted = {"warps": {"sm": seat.sm}, "lanes": {"sm": seat.sm, "warp": seat.slot}}.get(subject, {})
    warps = warps_at(program, wanted.get("sm"), wanted.get("warp"))
    if subject == "warps":
        return [_warp_row(grid, warp) for warp in warps]
    if subject == "lanes":
        lanes = [wanted["lane"]] if "lane" in wanted else range(32)
        return [_lane_row(grid, 32 * warp + lane) for warp in warps for lane in lanes]

    busy_slots: dict[int, int] = defaultdict(int)  # a mask for each SM
    for seat in map(seat_of, warps):
        busy_slots[seat.sm] |= 1 << seat.slot
    busy_sms = f"{sum(1 << sm for sm in busy_slots):#030x}"
    if subject == "sms":
        return [{"sm": sm, "active_warps_mask": f"{mask:#018x}"} for sm, mask in busy_slots.items()]
    if subject == "devices":
        model = {"device": 0, "name": _GPUS[program.recording.architecture], "sm_type": program.recording.architecture}
        return [model | {"num_sms": SMS, "num_warps": SLOTS, "active_sms_mask": busy_sms}]
    sizes = {"gridDim": f"({program.blocks},1,1)", "blockDim": f"({THREADS},1,1)"}
    kernel = {"kernel": 0, "device": 0, "status": "Active", "sms_mask": busy_sms}
    return [kernel | sizes | {"invocation": f"{program.kernel}()"}] if warps else []


def _warp_row(grid: Grid, warp: int) -> Fields:
    moment = grid.warp_moment(warp)
    first_active = 32 * warp + next(lane for lane in range(32) if moment.runs(lane))
    return {
        "warp": seat_of(warp).slot,
        "active_lanes_mask": f"{moment.active:#010x}",
        "divergent_lanes_mask": f"{ALL_LANES & ~moment.active:#010x}",
        "active_physical_pc": f"{moment.pc:#018x}",
        "kernel": 0,
        "blockIdx": f"({warp // WARPS_PER_BLOCK},0,0)",
        "threadIdx": f"({first_active % THREADS},0,0)",
    }


def _lane_row(grid: Grid, thread: int) -> Fields:
    return {
        "lane": thread % 32,
        "state": "active" if grid.is_active(thread) else "divergent",
        "physical_pc": f"{grid.moment(thread).pc:#018x}",
        "threadIdx": f"({thread % THREADS},0,0)",
        "exception": _FAULT if grid.is_faulted(thread // 32) else "None",
    }

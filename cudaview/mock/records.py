"""The mock's state in the shapes that cuda-gdb 13.2 gives it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cudaview.mock.gpu import SLOTS, SMS, WARPS_PER_BLOCK, Grid
from cudaview.mock.program import Break, Frame, Outcome, Program
from cudaview.mock.values import Refused, shown
from cudaview.mock.variables import THREADS

Fields = dict[str, Any]
_FAULT = "Warp Illegal Address"


class Named(list[Any]):
    """An MI list whose items each carry a name."""

    def __init__(self, name: str, items: Iterable[Any]) -> None:
        super().__init__(items)
        self.name = name


def written(value: Any) -> str:
    if isinstance(value, Named) and value.name.endswith("Row"):  # a table: flat, plain and long
        rows = (",".join([f'{name}="{cell}"' for name, cell in row.items()]) for row in value)
        return "[" + ",".join([f"{value.name}={{{row}}}" for row in rows]) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}={written(part)}" for name, part in value.items() if part is not None) + "}"
    if isinstance(value, list):
        prefix = f"{value.name}=" if isinstance(value, Named) else ""
        return "[" + ",".join(prefix + written(item) for item in value) + "]"
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def frame(at: Frame, level: int | None = None) -> Fields:
    source = {"file": at.file, "fullname": at.file, "line": at.line} if at.line else {}
    return {"level": level, "addr": f"{at.pc:#018x}", "func": at.function, **source}


def focus(thread: int | None) -> Fields:
    if thread is None:
        return {}
    sm, slot = Grid.seat(thread // 32)
    where = {"blockIdx": f"({thread // THREADS},0,0)", "threadIdx": f"({thread % THREADS},0,0)"}
    return {"CudaFocus": {"device": 0, "sm": sm, "warp": slot, "lane": thread % 32, "kernel": 0, "grid": 1, **where}}


def breakpoint(program: Program, one: Break) -> Fields:
    fields: Fields = {"number": one.number, "type": "breakpoint", "disp": "keep", "enabled": "ny"[one.enabled]}
    tail = {"cond": one.condition or None, "times": one.hits, "original-location": one.request}
    if not one.at:
        return {"bkpt": fields | {"addr": "<PENDING>", "pending": one.request} | tail}
    if one.at.function == "main" or program.launched:
        return {"bkpt": fields | frame(one.at) | tail}
    stub = {"number": f"{one.number}.1", "enabled": "n"} | frame(one.at._replace(pc=0x17C9))
    return {"bkpt": fields | {"addr": "<MULTIPLE>"} | tail | {"locations": [stub]}}


def stop(program: Program, outcome: Outcome) -> Fields:
    assert outcome
    reason, detail = outcome
    if reason == "exited":
        return {"reason": "exited-normally"}
    if reason == "killed":
        return {"reason": "exited-signalled", "signal-name": "SIGKILL", "signal-meaning": "Killed"}
    at = program.frames(program.thread)[0]
    fields: Fields
    if reason == "faulted":
        fields = {"exception_name": _FAULT, "pc": hex(at.pc - 16), "function": "fetch(float const*, int)"}
        fields |= {"filename": program.source.name, "line": at.line, "reason": "signal-received"}
        fields |= {"signal-name": "CUDA_EXCEPTION_14", "signal-meaning": _FAULT}
    elif reason == "interrupted":
        fields = {"reason": "signal-received", "signal-name": "SIGINT", "signal-meaning": "Interrupt"}
    elif reason == "breakpoint":
        fields = {"reason": "breakpoint-hit", "disp": "keep", "bkptno": detail.number}
    elif reason == "returned":
        fields = {"reason": "function-finished", "return-value": shown(detail)}
    else:
        fields = {
            "reason": {"launched": "breakpoint-hit", "reached": "location-reached"}.get(reason, "end-stepping-range")
        }
    return fields | focus(program.thread) | {"frame": frame(at), "thread-id": 1, "stopped-threads": "all"}


def selected_warps(program: Program, asked: dict[str, str]) -> list[int]:
    """In the order of the hardware."""
    seats = sorted((Grid.seat(warp), warp) for warp in (program.grid.positions if program.grid else ()))
    sm, slot = (None if asked.get(name, "any") in ("any", "all") else int(asked[name]) for name in ("sm", "warp"))
    return [warp for seat, warp in seats if sm in (None, seat[0]) and slot in (None, seat[1])]


def table(program: Program, subject: str, filters: str) -> Fields:
    asked = dict(re.findall(r"(sm|warp|lane) (\d+|any|all)\b", filters))
    if not filters and program.thread is not None and subject in ("warps", "lanes"):
        sm, slot = Grid.seat(program.thread // 32)
        asked = {"sm": str(sm), "warp": str(slot) if subject == "lanes" else "any"}
    rows = _rows(program, subject, selected_warps(program, asked), asked.get("lane", "any"))
    name = f"InfoCuda{subject.title()}"
    head = {"nr_rows": len(rows), "nr_cols": len(rows[0]) if rows else 0, "hdr": []}
    return {f"{name}Table": head | {"body": Named(f"{name}Row", rows)}}


def _rows(program: Program, subject: str, warps: list[int], lane: str) -> list[Fields]:
    if subject not in ("devices", "kernels", "sms", "warps", "lanes"):
        raise Refused(f'The demo has no table of "{subject}".')
    if not (grid := program.grid):
        return []
    if subject == "warps":
        return [_warp(grid, warp) for warp in warps]
    if subject == "lanes":
        lanes = [int(lane)] if lane.isdigit() else range(32)
        return [_lane(grid, 32 * warp + n) for warp in warps for n in lanes]
    slots: dict[int, int] = defaultdict(int)
    for sm, slot in map(Grid.seat, warps):
        slots[sm] |= 1 << slot
    busy = f"{sum(1 << sm for sm in slots):#030x}"
    if subject == "sms":
        return [{"sm": sm, "active_warps_mask": f"{mask:#018x}"} for sm, mask in slots.items()]
    if subject == "devices":
        model = {"device": 0, "name": "Mock A100", "sm_type": "sm_80"}
        return [model | {"num_sms": SMS, "num_warps": SLOTS, "active_sms_mask": busy}]
    sizes = {"gridDim": f"({program.blocks},1,1)", "blockDim": f"({THREADS},1,1)"}
    kernel = {"kernel": 0, "device": 0, "status": "Active", "sms_mask": busy}
    return [kernel | sizes | {"invocation": f"{program.kernel}()"}] if slots else []


def _warp(grid: Grid, warp: int) -> Fields:
    moment = grid.path[grid.positions[warp]]
    return {
        "warp": Grid.seat(warp)[1],
        "active_lanes_mask": f"{moment.active:#010x}",
        "divergent_lanes_mask": f"{~moment.active & 0xFFFFFFFF:#010x}",
        "active_physical_pc": f"{moment.pc:#018x}",
        "kernel": 0,
        "blockIdx": f"({warp // WARPS_PER_BLOCK},0,0)",
        "threadIdx": f"({32 * warp % THREADS + (moment.active & -moment.active).bit_length() - 1},0,0)",
    }


def _lane(grid: Grid, thread: int) -> Fields:
    active = grid.path[grid.positions[thread // 32]].active >> thread % 32 & 1
    return {
        "lane": thread % 32,
        "state": "active" if active else "divergent",
        "physical_pc": f"{grid.moment(thread).pc:#018x}",
        "threadIdx": f"({thread % THREADS},0,0)",
        "exception": _FAULT if grid.is_faulted(thread // 32) else "None",
    }

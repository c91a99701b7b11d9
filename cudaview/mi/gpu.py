"""The -cuda-* commands. Filters are explicit, since the defaults follow the focus; 12.9 knows `any` but not `all`."""

from __future__ import annotations

import asyncio
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from cudaview.errors import CommandError
from cudaview.mi import code, replies
from cudaview.mi.controller import Controller, Reply
from cudaview.mi.replies import dim3
from cudaview.mi.syntax import Payload, console
from cudaview.model.gpu import (
    LANES,
    Device,
    Dim3,
    Focus,
    Kernel,
    Lane,
    LaneSeat,
    LaneState,
    Sm,
    Warp,
    WarpSeat,
    bits,
    described,
)

_LOWEST_ADDRESS = 1 << 32  # of code
_FEW_WARPS = 64  # fewer are asked for one by one, more in a single table
_BARRIER_ROW = re.compile(r"^\(?(\d+)(?:-(\d+))?\)? +(\S.*?) +(yes|no) +(?:yes|no) ", re.MULTILINE)
_BLOCK_SCOPE = re.compile(r"Focus is blocked on a (Warp Group|Block|Cluster|Kernel) Barrier")
_BLOCKED_STATE = re.compile(r"(?i)Blocked ?(Plus|All|Collective)")


async def _rows(mi: Controller, command: str) -> list[Payload]:
    reply = mi.send(command)
    if mi.frame_level:  # every one of these tables selects frame 0, without a word
        mi.send(f"-stack-select-frame {mi.frame_level}")
    tables = [table for table in (await reply).checked().payload.values() if isinstance(table, dict)]
    return tables[0].get("body", []) if tables else []


async def devices_and_sms(mi: Controller) -> tuple[tuple[Device, ...], tuple[Sm, ...]]:
    """Lists devices and SMs. SM rows name no device, so they are matched in order to each device's mask."""
    device_rows, sm_rows = await asyncio.gather(_rows(mi, "-cuda-info-devices"), _rows(mi, "-cuda-info-sms device any"))
    devices = tuple(
        Device(int(row["device"]), row["name"], row["sm_type"], int(row["num_sms"]), int(row["num_warps"]))
        for row in device_rows
    )
    busy = iter([(int(row["device"]), sm) for row in device_rows for sm in bits(int(row["active_sms_mask"], 16))])
    sms = []
    for row in sm_rows:
        # A busy SM whose warps have all exited has no row.
        owner = next((device for device, sm in busy if sm == int(row["sm"])), None)
        if owner is None:
            raise CommandError("cuda-gdb's tables of devices and SMs disagree.")
        sms.append(Sm(owner, int(row["sm"]), int(row["active_warps_mask"], 16), process=mi.process))
    return devices, tuple(sms)


async def kernels(mi: Controller) -> tuple[Kernel, ...]:
    return tuple(
        Kernel(
            int(row["kernel"]),
            int(row["device"]),
            _kernel_name(row["invocation"]),
            dim3(row["gridDim"]),
            dim3(row["blockDim"]),
            row["status"],
            grid_id=replies.number(row.get("grid")),
        )
        for row in await _rows(mi, "-cuda-info-kernels device any")
    )


def _kernel_name(invocation: str) -> str:
    """The name, less the argument list at its end, which holds MI text from 12.9 on."""
    name, found, _ = invocation.partition("(,args=[")
    return name if found else re.sub(r"\([^()]*\)$", "", name)


def _warp(row: Payload, process: int, device: int, sm: int) -> Warp:
    return Warp(
        device,
        sm,
        int(row["warp"]),
        int(row["kernel"]),
        dim3(row["blockIdx"]),
        replies.number(row["active_physical_pc"]) or 0,  # <unavailable> if no lane is active
        int(row["active_lanes_mask"], 16),
        int(row["divergent_lanes_mask"], 16),
        thread=dim3(row["threadIdx"]) if row["threadIdx"].startswith("(") else None,
        process=process,
    )


async def all_warps(mi: Controller, sms: Sequence[Sm]) -> list[Warp]:
    """Lists every warp. Warp rows name no SM, so they are matched in order to each SM's mask."""
    rows = await _rows(mi, "-cuda-info-warps device any sm any")
    owners = [sm for sm in sms for _ in range(sm.resident.bit_count())]
    if len(owners) != len(rows):  # the newest leaves out a warp that has no kernel
        each = await asyncio.gather(*(warps(mi, sm.device, sm.index) for sm in sms))
        return [warp for of_sm in each for warp in of_sm]
    listed = [_warp(row, mi.process, sm.device, sm.index) for row, sm in zip(rows, owners, strict=True)]
    return await _with_addresses(mi, listed, "device any sm any")


async def _bare_warps(mi: Controller, device: int, sm: int) -> list[Warp]:
    rows = await _rows(mi, f"-cuda-info-warps device {device} sm {sm} warp any")
    return [_warp(row, mi.process, device, sm) for row in rows]


async def warps(mi: Controller, device: int, sm: int) -> list[Warp]:
    return await _with_addresses(mi, await _bare_warps(mi, device, sm), f"device {device} sm {sm}")


async def warps_with_lanes(mi: Controller, device: int, sm: int) -> list[Warp]:
    """Lists an SM's warps with their lanes. A lane that holds no thread has no row, and is given as exited."""
    bare, lane_rows = await asyncio.gather(
        _bare_warps(mi, device, sm), _rows(mi, f"-cuda-info-lanes device {device} sm {sm} warp any")
    )
    remaining = (row for row in lane_rows if row["state"] != "inactive")
    filled = []
    for warp in bare:
        rows = {int(row["lane"]): row for row in islice(remaining, warp.valid.bit_count())}
        if list(rows) != bits(warp.valid):
            raise CommandError("cuda-gdb's tables of warps and lanes disagree.")
        lanes = tuple(_lane(rows[n]) if n in rows else Lane(LaneState.EXITED) for n in range(LANES))
        filled.append(warp._replace(lanes=lanes))
    return await _with_addresses(mi, filled, f"device {device} sm {sm}")


async def _with_addresses(mi: Controller, listed: list[Warp], where: str) -> list[Warp]:
    # In 12.2, a warp's or a lane's PC is an offset into its function. Only the table of threads has addresses.
    if not any(warp.active for warp in listed) or any(warp.pc >= _LOWEST_ADDRESS for warp in listed):
        are_placed = all(warp.active for warp in listed)
        return listed if are_placed else list(await asyncio.gather(*(_placed(mi, warp) for warp in listed)))
    runs = []  # each row is a run of threads that share a PC
    for row in await _rows(mi, f"-cuda-info-threads {where}"):
        block, thread = (dim3(row.get(f"from_{name}") or row[name]) for name in ("blockIdx", "threadIdx"))
        runs.append(((int(row["kernel"]), block.in_order, thread.in_order), int(row["virtual_pc"], 16)))
    runs.sort()

    def address(warp: Warp, thread: Dim3 | None) -> int:
        position = (warp.kernel, warp.block.in_order, (thread or Dim3(0)).in_order)
        _, pc = runs[bisect_right(runs, position, key=lambda run: run[0]) - 1]
        return pc

    def with_addresses(warp: Warp) -> Warp:
        lanes = tuple(lane if lane.pc is None else lane._replace(pc=address(warp, lane.thread)) for lane in warp.lanes)
        return warp._replace(pc=address(warp, warp.thread), lanes=lanes)

    return [with_addresses(warp) for warp in listed] if runs else listed


async def _placed(mi: Controller, warp: Warp) -> Warp:
    """Gives a warp with no active lane the thread and the PC of its first one, which the table of warps lacks."""
    rows = [] if warp.active else await _rows(mi, f"-cuda-info-lanes {_coordinates(warp.seat.lane(warp.first_lane))}")
    return warp._replace(pc=_lane(rows[0]).pc or 0, thread=_lane(rows[0]).thread) if rows else warp


def _lane(row: Payload) -> Lane:
    exception = "" if row["exception"] == "None" else row["exception"]
    running = LaneState.ACTIVE if row["state"] == "active" else LaneState.DIVERGENT
    return Lane(
        LaneState.FAULTED if exception else running, dim3(row["threadIdx"]), int(row["physical_pc"], 16), exception
    )


async def exceptions(mi: Controller, warps: Sequence[Warp]) -> dict[WarpSeat, str]:
    """The exception of each of these warps that has one.

    Only lane rows name an exception. One active lane of each warp is enough, and 32 times cheaper than all.
    """
    by_lane = defaultdict(list)
    for warp in warps:
        by_lane[warp.first_lane].append(warp)

    async def among(candidates: Sequence[Warp], where: str) -> dict[WarpSeat, str]:
        rows = [row for row in await _rows(mi, f"-cuda-info-lanes {where}") if row["state"] != "inactive"]
        if len(rows) != len(candidates):
            raise CommandError("cuda-gdb's tables of warps and lanes disagree.")
        pairs = zip(candidates, rows, strict=True)
        return {warp.seat: row["exception"] for warp, row in pairs if row["exception"] != "None"}

    queries = []
    for lane, group in by_lane.items():
        if len(group) < _FEW_WARPS:
            queries += [among([warp], _coordinates(warp.seat.lane(lane))) for warp in group]
        else:
            having_it = [warp for warp in warps if warp.valid >> lane & 1]
            queries.append(among(having_it, f"device any sm any warp any lane {lane}"))
    return {seat: name for found in await asyncio.gather(*queries) for seat, name in found.items()}


async def is_blocked(mi: Controller, lane: LaneSeat) -> bool:
    """Whether the driver says that a lane is held at a barrier. It moves the focus there.

    The table of -cuda-info-barriers leaves out the warp's scope, and 12.9 has only the console's form. 12.4 has none.
    """
    switch, reply = mi.send(switch_command(lane)), mi.send(console("info cuda barriers"))
    if (await switch).error or (await reply).error:
        return False
    text = (await reply).console
    for first, last, state, active in _BARRIER_ROW.findall(text):
        if int(first) <= lane.lane <= int(last or first):
            has_scope = active == "yes" and _BLOCK_SCOPE.search(text)
            return bool(has_scope or _BLOCKED_STATE.fullmatch(state))
    return False


def _coordinates(seat: LaneSeat) -> str:
    return f"device {seat.device} sm {seat.sm} warp {seat.warp} lane {seat.lane}"


def switch_command(seat: LaneSeat) -> str:
    return f"-cuda-focus-switch {_coordinates(seat)}"


def return_to(mi: Controller, focus: Focus | None, thread: int | None, level: int) -> None:
    """Puts the focus and the frame back, and does not wait for that."""
    mi.send(switch_command(focus.seat) if focus else f"-thread-select {thread or 1}")
    mi.send(f"-stack-select-frame {level}")
    mi.frame_level = level


async def asked_of_each(mi: Controller, asked: Iterable[tuple[LaneSeat, Sequence[str]]]) -> list[list[Reply]]:
    """Runs some commands in each of many lanes, in one round trip, and leaves the focus on the last."""
    sent = [(mi.send(switch_command(lane)), [*map(mi.send, commands)]) for lane, commands in asked]
    # After a failed switch the answers would be another lane's.
    return [[(await switch) if (await switch).error else await reply for reply in own] for switch, own in sent]


async def switch_to_lane(mi: Controller, seat: LaneSeat) -> Focus | None:
    return await _switch(mi, switch_command(seat))


async def switch_to_thread(mi: Controller, kernel: int, block: Dim3 | None, thread: Dim3 | None) -> Focus | None:
    """Moves the focus to a thread. cuda-gdb chooses a coordinate that is left out."""
    where = described(kernel, block, thread)
    try:
        return await _switch(mi, f"-cuda-focus-switch {where}")
    except CommandError as error:
        if "Invalid coordinates" not in str(error):
            raise
        raise CommandError(
            f"No {where} is on the GPU now: it has ended, has not started, or is out of range."
        ) from error


async def _switch(mi: Controller, command: str) -> Focus | None:
    await mi.call(command)
    # A switch to the thread in focus keeps the frame, and before 12.8 it does not name the focus.
    return (await asyncio.gather(code.select_frame(mi, 0), current_focus(mi)))[1]


async def current_focus(mi: Controller) -> Focus | None:
    payload = (await mi.send("-cuda-focus-query device sm warp lane kernel grid block thread")).payload
    if "text" in payload:  # before 12.8, a sentence
        words = dict(re.findall(r"(\w+) (\d+|\([\d,]+\))", payload["text"]))
        payload = {"CudaFocus": words | {"blockIdx": words.get("block"), "threadIdx": words.get("thread")}}
    return replies.focus(payload, mi.process)

"""Turns a request to move the focus, which may leave things open, into one thread."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.errors import CommandError
from cudaview.model.gpu import Dim3, Focus, LaneSeat, WarpSeat, bits
from cudaview.model.snapshot import Snapshot
from cudaview.session.state.gpu_source import GpuSource


def _chosen(what: str, asked: int | None, there: Sequence[int], current: int | None) -> int:
    if asked is not None and asked not in there:
        raise CommandError(f"There is no thread on {what} {asked}.")
    if not there:
        raise CommandError("No kernel is on the GPU.")
    if asked is not None:
        return asked
    return current if current is not None and current in there else there[0]


async def to_hardware(
    gpu: GpuSource, now: Focus | None, device: int | None, sm: int | None, warp: int | None, lane: int | None
) -> Focus | None:
    """Goes to a lane by its seat. It checks the coordinates, since cuda-gdb would settle for the nearest thread."""
    sms = (await gpu.hardware()).sms
    device = _chosen("device", device, [busy.device for busy in sms], now.device if now else None)
    sm = _chosen("SM", sm, [busy.index for busy in sms if busy.device == device], now.sm if now else None)
    warps = {resident.slot: resident for resident in await gpu.warps_on(device, sm, with_lanes=False)}
    found = warps[_chosen("warp", warp, list(warps), now.warp if now else None)]
    return await gpu.go_to_lane(found.seat.lane(_chosen("lane", lane, bits(found.valid), now.lane if now else None)))


async def to_thread(
    gpu: GpuSource, now: Focus | None, kernel: int | None, block: Dim3 | None, thread: Dim3 | None
) -> Focus | None:
    if kernel is None and now:
        kernel = now.kernel
    elif kernel is None:
        kernel = _chosen("kernel", None, [running.id for running in (await gpu.hardware()).kernels], None)
    if block is None and thread is not None and now and now.kernel == kernel:
        block = now.block
    return await gpu.go_to_thread(kernel, block, thread)


def is_at(snapshot: Snapshot, lane: LaneSeat) -> bool:
    return snapshot.focus is not None and snapshot.focus.seat == lane


def next_fault(snapshot: Snapshot) -> LaneSeat | WarpSeat:
    """The lane that is to blame, or else the faulting warp. From a faulted warp, it is the next one."""
    faulted = [sm.seat(slot) for sm in snapshot.sms for slot in bits(sm.faulted)]
    focus, suspect = snapshot.focus, snapshot.suspect
    if focus and focus.warp_seat in faulted:
        beside_suspect = suspect and suspect.warp_seat == focus.warp_seat and suspect != focus.seat
        if snapshot.frame_index == 0 and not beside_suspect:
            following = faulted[(faulted.index(focus.warp_seat) + 1) % len(faulted)]
            return suspect if suspect and suspect.warp_seat == following else following
    if suspect:
        return suspect
    if snapshot.fault and snapshot.fault.focus:
        return snapshot.fault.focus.seat
    raise CommandError("The faulting thread is not known." if snapshot.fault else "Nothing has faulted.")

"""Rewinds a block of the launch that a session is stopped in."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from cudaview.analysis.values.checking import against_registers, against_stores
from cudaview.emulator.captured import Captured
from cudaview.emulator.dataflow import Dataflow
from cudaview.emulator.recording import Recording, overwritten_inputs
from cudaview.errors import CommandError
from cudaview.model.gpu import Dim3
from cudaview.model.rewinds import Agreement, Check
from cudaview.session.rewind.capturing import WarpNow
from cudaview.session.rewind.rerun import Rerun
from cudaview.session.rewind.session import Rewound
from cudaview.session.session import Session
from cudaview.session.threads import Ticker, in_own_thread
from cudaview.text import plain_name

_DIFFERS = "The program did something else when it was run again, so that launch cannot be rewound."


async def rewound(
    session: Session, block: Dim3 | None, may_run_again: Callable[[], Awaitable[bool]], tell: Callable[[str], None]
) -> Rewound:
    """Memory is taken as it is now. Only a block that overwrites its inputs may need the program to be run again."""
    if not (focus := session.latest.focus):
        raise CommandError("A rewind is of a block on the GPU. Stop in a kernel first.")
    captured = await session.capturing.launch(focus, session.latest.launches.get(focus.kernel))
    grid, block = captured.shape.grid, block or focus.block
    if not all(0 <= index < size for index, size in zip(block, grid, strict=True)):
        raise CommandError(f"There is no block {block} in a grid of {grid.as_size}.")
    try:
        own = focus if block == focus.block else await session.focus.to_thread(block)
    except CommandError:  # it has ended, or has not begun
        own = None
    warp = await session.capturing.warp(captured, own) if own else None
    thread = captured.shape.block.position(own.thread) if own else 0
    with Ticker(lambda issued: tell(f"Rewinding block {block}: {issued:,} instructions")) as tick:

        def record(launch: Captured) -> Rewound:
            flow = Dataflow(Recording(launch, grid.position(block)).run(tick))
            check, turn = _checked(flow, warp)
            return Rewound(flow, check, turn or 0, thread)

        first = await in_own_thread(lambda: record(captured))
        is_in_doubt = overwritten_inputs(first.flow.recording) or first.check.agreement is Agreement.DIFFERENT
        if not (is_in_doubt and session.can_run_again and await may_run_again()):
            return _with_threads(first)
        tell("Running the program again, to this launch")
        await session.end_run()
        async with Rerun.of(session, plain_name(captured.kernel.name)) as run:
            while (launch := await run.next_launch()) and (launch.kernel.grid_id or 0) < (captured.kernel.grid_id or 0):
                await run.finish_launch(launch)
            if not launch or launch.kernel.grid_id != captured.kernel.grid_id:
                raise CommandError(_DIFFERS)
            if (again := await run.captured(launch)).shape[1:] != captured.shape[1:]:
                raise CommandError(_DIFFERS)
            second = await in_own_thread(lambda: record(again))
            again.memory.seal()
            if second.check.agreement is not Agreement.DIFFERENT and not second.flow.recording.fault:
                await run.finish_launch(launch)
                written = second.flow.recording.written
                after = {start: await run.session.capturing.read(start, len(marks)) for start, marks in written.items()}
                check = against_stores(second.flow, {start: data for start, data in after.items() if data})
                second = second._replace(check=check if check.count else second.check)
        return _with_threads(second)


def _checked(flow: Dataflow, warp: WarpNow | None) -> tuple[Check, int | None]:
    if not warp or not warp.threads:
        return Check(), None
    check, turn = against_registers(flow, *warp)
    fault = flow.recording.fault
    return check, len(flow.recording) if fault and fault.pc == warp.pc else turn


def _with_threads(found: Rewound) -> Rewound:
    if not len(found.flow.recording):
        raise CommandError("This block is in a cluster, so it depends on other blocks, and cannot be rewound.")
    return found

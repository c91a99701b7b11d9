"""What a session does, on the mock and on real cuda-gdb alike. This is what keeps the mock from drifting."""

import asyncio

import pytest

from cudaview.errors import CommandError
from cudaview.model.gpu import Dim3, LaneState
from cudaview.model.program import BreakpointState
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason
from cudaview.session.session import Motion, View

WILD = str(1 << 29)


async def stopped_at(demo, location, kernel="gather", blocks=2):
    session = await demo(kernel, blocks)
    breakpoint = await session.breakpoints.add(location)
    assert (await session.move(Motion.RUN)).breakpoint == breakpoint.number
    await session.breakpoints.delete(breakpoint.number)
    return session


async def hung(demo, kernel, location, settled):
    """Runs into the hang, and interrupts until every warp of the SM on show has got there."""
    session = await stopped_at(demo, location, kernel)
    while not settled(await session.settled()):
        await session.resume(Motion.CONTINUE)
        await asyncio.sleep(0.05)  # lets the warps move; the loop does not rely on it
        await session.interrupt()
        assert (await session.next_stop()).reason is Reason.INTERRUPT
    return session


def values(variables):
    return {variable.name: variable.value for variable in variables}


def lines(snapshot, warp):
    return [snapshot.places[lane.pc].line for lane in warp.lanes]


async def test_opens_at_main(demo):
    snapshot = (await demo("gather")).snapshot
    assert (snapshot.phase, snapshot.entry.file_line) == (Phase.IDLE, "gather.cu:24")
    assert snapshot.source.lines[2] == "    return table[index];"
    assert not snapshot.source.stale


async def test_clean_run_prints_exits_and_runs_again(demo):
    session = await demo("gather", blocks=1)
    for _ in range(2):
        stop = await session.move(Motion.RUN)
        assert (stop.reason, stop.exit_code, session.snapshot.phase) == (Reason.EXIT, 0, Phase.IDLE)
    assert session.output.lines == ["gathering 256 values", "status 0"] * 2


async def test_kernel_breakpoint_waits_on_the_line_asked_for(demo):
    session = await demo("gather")
    waiting = await session.breakpoints.add("gather.cu:11")
    assert (waiting.state, waiting.place.line) == (BreakpointState.PENDING, 11)
    stop = await session.move(Motion.RUN)
    assert (stop.reason, stop.place.file_line, stop.focus.thread) == (Reason.BREAKPOINT, "gather.cu:11", Dim3(0))
    (hit,) = session.snapshot.breakpoints
    assert (hit.state, hit.place.line, hit.hits) == (BreakpointState.SET, 11, 1)
    assert [(sm.index, sm.resident, sm.at_breakpoint) for sm in session.snapshot.sms] == [(0, 255, 255), (1, 255, 255)]


@pytest.mark.parametrize("condition", ["index > 1024", "threadIdx.x == 101 && blockIdx.x == 1"])
async def test_condition_set_before_the_module_loads(demo, condition):
    session = await demo("gather")
    assert (await session.breakpoints.add("gather.cu:11", condition)).condition == condition
    focus = (await session.move(Motion.RUN)).focus
    assert (focus.block, focus.thread) == (Dim3(1), Dim3(101))


async def test_disabled_breakpoint_is_passed(demo):
    session = await demo("gather", blocks=1)
    await session.breakpoints.enable((await session.breakpoints.add("gather.cu:11")).number, False)
    assert (await session.move(Motion.RUN)).reason is Reason.EXIT
    assert session.snapshot.breakpoints[0].state is BreakpointState.DISABLED


async def test_break_on_launch(demo):
    session = await demo("gather")
    await session.breakpoints.stop_at_launches(True)
    stop = await session.move(Motion.RUN)
    assert (stop.reason, stop.place.line) == (Reason.LAUNCH, 9)
    (kernel,) = session.snapshot.kernels
    assert (kernel.name, kernel.launch) == ("gather", "<<<2,256>>>")
    assert session.snapshot.devices[0].architecture == "sm_80"


async def test_stepping(demo):
    session = await stopped_at(demo, "gather.cu:10", blocks=1)
    await session.focus.to_thread(Dim3(0), Dim3(32))
    await session.settled()
    assert (await session.move(Motion.NEXT)).place.line == 11
    assert [variable.name for variable in session.snapshot.variables if variable.changed] == ["index"]
    assert (await session.move(Motion.UNTIL, "gather.cu:13")).place.line == 13
    await session.focus.to_thread(Dim3(0), Dim3(32))
    entered = await session.move(Motion.STEP)
    assert (entered.place.function, entered.place.line) == ("fetch", 3)
    assert (await session.move(Motion.INSTRUCTION)).place.pc == entered.place.pc + 16
    assert [(frame.function, frame.line) for frame in session.snapshot.frames] == [("fetch", 3), ("gather", 13)]
    finished = await session.move(Motion.FINISH)
    assert (finished.reason, finished.detail, finished.focus.thread) == (Reason.FINISH, "112", Dim3(32))
    assert [(await session.move(Motion.NEXT)).place.line for _ in range(3)] == [14, 15, 16]
    assert await session.values.evaluate("tile[255]") == "380.5"  # the barrier brought the other warps along
    with pytest.raises(CommandError, match="outermost"):
        await session.move(Motion.FINISH)
    assert (await session.move(Motion.CONTINUE)).exit_code == 0


async def test_focus_by_hardware_by_thread_and_on_the_host(demo):
    session = await stopped_at(demo, "gather.cu:11")
    focus = await session.focus.to_hardware(sm=1, warp=3, lane=5)
    assert (focus.block, focus.thread) == (Dim3(1), Dim3(101))
    assert values((await session.settled()).variables).items() >= {"i": "357", "index": WILD, "n": "512"}.items()
    assert (await session.focus.to_hardware(sm=0)).thread == Dim3(101)
    focus = await session.focus.to_thread(Dim3(1), Dim3(200))
    assert (focus.sm, focus.warp, focus.lane) == (1, 6, 8)

    await session.focus.to_host()
    snapshot = await session.settled()
    assert (snapshot.focus, snapshot.frame.function, values(snapshot.variables)["n"]) == (None, "main", "512")
    assert len(snapshot.warps) == 8
    assert await session.focus.to_hardware() == focus


async def test_focus_on_no_thread_is_refused_and_changes_nothing(demo):
    session = await stopped_at(demo, "gather.cu:11")
    await session.focus.to_hardware(lane=7)
    for attempt in (
        session.focus.to_hardware(sm=3),
        session.focus.to_hardware(warp=9),
        session.focus.to_thread(Dim3(5), Dim3(0)),
    ):
        with pytest.raises(CommandError, match=r"no thread on|is on the GPU"):
            await attempt
    assert await session.values.evaluate("i") == "7"


async def test_fault(demo):
    session = await demo("gather")
    stop = await session.move(Motion.RUN)
    snapshot = session.snapshot
    assert str(stop) == "Warp Illegal Address at gather.cu:3"
    assert (stop.fault.focus.sm, stop.fault.focus.warp) == (1, 3)
    assert snapshot.error_place.pc == stop.fault.place.pc == stop.place.pc - 16
    assert [(sm.index, sm.faulted) for sm in snapshot.sms] == [(0, 0), (1, 1 << 3)]
    assert {lane.state for lane in snapshot.warp.lanes} == {LaneState.FAULTED}
    assert snapshot.findings[0].id == "warp-illegal-address"

    await session.show(View)
    listing = {one.place.pc: one for one in (await session.settled()).instructions}
    assert (listing[stop.fault.place.pc].text, listing[stop.fault.place.pc].place.line) == ("LD.E R4, [R4.64]", 3)

    await session.focus.to_hardware(sm=0, warp=0)
    assert (await session.settled()).error_place is None
    assert (await session.focus.to_fault()).seat == stop.fault.focus.warp_seat.lane(5)
    assert (await session.move(Motion.CONTINUE)).reason is Reason.KILLED


async def test_one_value_in_every_lane_keeps_focus_and_frame(demo):
    session = await demo("gather")
    await session.move(Motion.RUN)
    await session.focus.to_hardware(lane=2)
    await session.focus.to_frame(1)
    found = await session.values.in_lanes("index")
    assert {lane: one.value for lane, one in found.items()} == {
        lane: WILD if lane == 5 else str(7 * (352 + lane) % 1024) for lane in range(32)
    }
    assert await session.values.evaluate("i") == "354"
    with pytest.raises(CommandError, match="assigns"):
        await session.values.in_lanes("index = 0")


async def test_watches_and_expansion(demo):
    session = await stopped_at(demo, "gather.cu:11")
    for expression in ("nowhere", "blockDim", "index + 1"):
        await session.values.watch(expression)
    missing, block_dim, total = (await session.settled()).watches
    assert missing.error and "No symbol" in missing.value
    assert (total.value, session.snapshot.lane_values[3].value) == ("1", "22")
    tile = next(variable for variable in session.snapshot.variables if variable.name == "tile")
    await session.values.expand(block_dim)
    await session.values.expand(tile)
    snapshot = await session.settled()
    assert values(snapshot.watches[1].children) == {"x": "256", "y": "1", "z": "1"}
    assert [len(variable.children) for variable in snapshot.variables if variable.children] == [256]


async def test_host_breakpoint_and_stepping(demo):
    session = await stopped_at(demo, "main")
    assert (session.snapshot.focus, session.snapshot.stop.place.line) == (None, 25)
    assert (await session.move(Motion.NEXT)).place.line == 26
    assert await session.values.evaluate("grid") == "{x = 2, y = 1, z = 1}"
    assert [thread.id for thread in session.snapshot.threads] == [1]
    assert (await session.move(Motion.UNTIL, "gather.cu:40")).place.line == 40


async def test_panes_follow_the_console(demo):
    session = await stopped_at(demo, "gather.cu:3")
    await session.typed.execute("cuda block 1 thread 101")
    await session.typed.execute("up")
    snapshot = await session.settled()
    assert (snapshot.focus.thread, snapshot.frame.function, values(snapshot.variables)["i"]) == (
        Dim3(101),
        "gather",
        "357",
    )
    assert await session.typed.execute("print index") == f"$1 = {WILD}\n"
    await session.typed.execute("break gather.cu:14")
    assert (await session.settled()).breakpoints[-1].place.line == 14
    await session.typed.execute("cuda block 0 thread 0")
    await session.typed.execute("stepi")
    assert (await session.next_stop()).reason is Reason.STEP
    assert "info cuda warps" in await session.typed.complete("info cuda w")
    with pytest.raises(CommandError):
        await session.typed.execute("frobnicate")


async def test_divergent_barrier(demo):
    session = await hung(demo, "reduce", "reduce.cu:7", lambda s: all(lines(s, w) == [7, 10] * 16 for w in s.warps))
    assert [lane.state for lane in session.snapshot.warp.lanes] == [LaneState.WAITING, LaneState.ACTIVE] * 16


async def test_collective_with_a_wrong_mask(demo):
    def stuck(snapshot):
        return all(lane.state is LaneState.WAITING for warp in snapshot.warps for lane in warp.lanes)

    session = await hung(demo, "ballot", "ballot.cu:7", stuck)
    await session.focus.to_hardware(lane=0)
    snapshot = await session.settled()
    assert lines(snapshot, snapshot.warp) == [None] * 16 + [8] * 16
    assert (len(snapshot.frames), snapshot.frame.file_line) == (3, "ballot.cu:7")
    assert (await session.values.in_lanes("lane"))[3].value == "3"


async def test_a_step_that_cannot_finish_can_be_interrupted(demo):
    session = await stopped_at(demo, "reduce.cu:7", "reduce")
    await session.resume(Motion.NEXT)
    with pytest.raises(CommandError, match="running"):
        await session.focus.to_hardware(lane=1)
    await session.interrupt()
    assert (await session.next_stop()).reason is Reason.INTERRUPT


async def test_refusals_before_the_run(demo):
    session = await demo("gather")
    with pytest.raises(CommandError, match="is not running"):
        await session.move(Motion.NEXT)
    assert await session.values.evaluate("6 * 7") == "42"

"""The session, the screen, `catch` and `snap`, driven through the programs in examples/."""

import asyncio
import contextlib
import time
from pathlib import Path

from cudaview.capture.settings import dump_environment
from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.model.gpu import LaneState
from cudaview.model.stops import Reason
from cudaview.model.target import Dump, Program
from cudaview.model.waits import WaitKind
from cudaview.session.job.job import Job
from cudaview.session.job.origins import Launched
from cudaview.session.session import Motion, Session
from scripts.gpu_checks.bench import DEBUG, SETTLING, Bench, Stage, build, check, expect
from tests.rig import toolchain
from tests.terminal import Terminal


async def opened_by_both(bench: Bench, path: Path) -> Session:
    """cuda-gdb's session on a dump, whose faulting warp cudaview's own reader must agree on."""
    session, ours = await bench.open(Dump(str(path))), await bench.findings("explain", path)
    if fault := session.snapshot.fault:
        expect([ours[0].get(key) for key in ("sm", "warp")], [fault.focus.sm, fault.focus.warp])
    return session


def lane_states(session: Session) -> set[LaneState]:
    return {lane.state for warp in session.snapshot.warps for lane in warp.lanes}


@check(Stage.DEBUGGING)
async def exception(bench):
    session = await bench.launch("out_of_bounds")
    stop = await session.move(Motion.RUN)
    expect((stop.reason, stop.fault.place.line), (Reason.EXCEPTION, 7))
    expect(sum(sm.faulted.bit_count() for sm in session.snapshot.sms), 1)
    await session.diagnose()
    expect(session.snapshot.findings[0].lanes, (5,))
    values = await session.values.in_lanes("indices[threadIdx.x]")
    expect(values[5].value, str(1 << 29))
    expect((await session.move(Motion.CONTINUE)).reason, Reason.KILLED)
    return f"{stop}, halted {stop.place.pc - stop.fault.place.pc} bytes later"


@check(Stage.DEBUGGING)
async def device_assert(bench):
    session = await bench.launch("device_assert")
    expect((await session.move(Motion.RUN)).fault.name, "Warp Assert")
    (found,) = (await session.diagnose()).faults
    expect(found.place.line, 7)
    return found.message


@check(Stage.DEBUGGING, on_rig=False)
async def continue_after_an_assert(bench):
    session = await bench.launch("device_assert")
    await session.move(Motion.RUN)
    expect((await session.move(Motion.CONTINUE)).exit_code, 1)
    return session.output.lines[0]


async def expect_the_spin(session):
    """One warp of examples/spin.cu polls, and the other waits at the barrier, wherever the GPU shows its PC."""
    groups = (await session.diagnose()).groups
    expect({(group.waits_on, group.place.line) for group in groups}, {(WaitKind.POLL, 7), (WaitKind.BARRIER, 8)})
    expect(lane_states(session), {LaneState.WAITING})


@check(Stage.DEBUGGING)
async def interrupt(bench):
    session = await bench.launch("spin", "spin.cu:7")
    await session.resume(Motion.CONTINUE)
    await asyncio.sleep(SETTLING)
    await session.interrupt()
    stop = await session.next_stop()
    expect((stop.reason, bool(session.snapshot.focus)), (Reason.INTERRUPT, True))
    await expect_the_spin(session)
    return str(stop)


@check(Stage.DEBUGGING)
async def finish(bench):
    session = await bench.launch("saxpy", "saxpy.cu:6", "threadIdx.x == 0 && blockIdx.x == 1")
    stop = await session.move(Motion.FINISH)
    expect((stop.reason, stop.place.function), (Reason.FINISH, "saxpy"))
    return f"{stop}, in block {stop.focus.block} thread {stop.focus.thread}"


@check(Stage.DEBUGGING)
async def step_off_the_end(bench):
    session, stops = await bench.launch("saxpy", "saxpy.cu:13"), []
    while not stops or stops[-1].focus:
        stops.append(await session.move(Motion.NEXT))
    expect((stops[-1] if stops[-1].ended else await session.move(Motion.CONTINUE)).exit_code, 0)
    return f"{len(stops)} steps, then: {stops[-1]}"


@check(Stage.DEBUGGING)
async def condition_before_load(bench):
    session = await bench.launch("saxpy", "saxpy.cu:12", "threadIdx.x == 37 && blockIdx.x == 1")
    expect(await session.values.evaluate("i"), "101")


@check(Stage.DEBUGGING)
async def break_on_launch(bench):
    session = await bench.launch("saxpy")
    await session.breakpoints.stop_at_launches(True)
    expect((await session.move(Motion.RUN)).reason, Reason.LAUNCH)
    return (
        f"{session.snapshot.kernels[0].name}{session.snapshot.kernels[0].launch} on {session.snapshot.devices[0].name}"
    )


@check(Stage.DEBUGGING)
async def thirty_two_lanes(bench):
    session = await bench.launch("saxpy", "saxpy.cu:12")
    await session.settled()
    began = time.perf_counter()
    values = await session.values.in_lanes("threadIdx.x % 32")
    expect([lane.value for lane in values.values()], [str(lane) for lane in range(32)])
    return f"{1000 * (time.perf_counter() - began):.0f} ms"


@check(Stage.DEBUGGING)
async def catch(bench):
    findings = await bench.findings("catch", "--dir", bench.scratch, bench.example("out_of_bounds"))
    expect([findings[0].get(key) for key in ("line", "thread")], [7, [37, 0, 0]])
    return findings[0]["evidence"][0]


@check(Stage.DEBUGGING)
async def snap(bench):
    process = await bench.start_hanging(bench.example("spin"), **dump_environment({}, str(bench.scratch), (), False))
    findings = await bench.findings("snap", "--yes", process.pid)
    expect(findings[0]["id"], "all-waiting")
    return findings[0]["summary"]


@check(Stage.DEBUGGING)
async def dump_fault(bench):
    snapshot = (await opened_by_both(bench, await bench.crash([bench.example("out_of_bounds")]))).snapshot
    expect(snapshot.fault.place.line, 7)
    return str(snapshot.stop)


@check(Stage.DEBUGGING)
async def dump_assert(bench):
    (found,) = await bench.findings("explain", await bench.crash([bench.example("device_assert")]))
    expect((found["id"], found["line"]), ("warp-assert", 7))
    return found["message"]


@check(Stage.DEBUGGING)
async def dump_hang(bench):
    session = await opened_by_both(bench, await bench.snapshot([bench.example("spin")]))
    await expect_the_spin(session)


@check(Stage.DEBUGGING)
async def screen(bench):
    def drive() -> None:
        with Terminal("--gdb", bench.gdb, bench.example("out_of_bounds")) as terminal:
            terminal.see("int main").send("B7\rr").see("Breakpoint 1 at out_of_bounds.cu:7")
            terminal.send("gthread 37\r").see(r"index +536870912").send("bc").see("◂ fault", "xxxxxxxx")
            bench.kept(".txt").write_text(terminal.text)

    await asyncio.to_thread(drive)


@check(Stage.DEBUGGING)
async def snap_by_attaching(bench):
    process = await bench.start_hanging(bench.example("spin"))
    findings = await bench.findings("snap", "--attach", "--gdb", bench.gdb, process.pid)
    expect((findings[0]["id"], process.returncode), ("spin", None))
    return findings[0]["summary"]


@check(Stage.DEBUGGING)
async def failed_calls(bench):
    """Every failed call stops the program unseen, so this also shows whether a real driver reports them."""
    session = await bench.open(Program(build(toolchain.KERNELS / "failed_calls.cu", DEBUG, bench.rig)))
    await session.move(Motion.RUN)
    expect([found.place.line for found in session.snapshot.findings if found.id == "cuda-call-failed"], [12, 15])


@check(Stage.DEBUGGING)
async def child_of_a_script(bench):
    session = await bench.open(Program("/bin/sh", ["-c", f"{bench.example('out_of_bounds')}; true"]))
    expect((await session.move(Motion.RUN)).fault.place.line, 7)


@check(Stage.DEBUGGING)
async def two_ranks_on_one_gpu(bench):
    """Can each have a cuda-gdb, and does one go on while the other is stopped in a kernel?"""
    launcher = ["sh", "-c", 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 "$@" & done; wait', "launcher"]
    with contextlib.closing(LocalMachine()) as machine:
        job = Job(Launched(machine, launcher, (), Program(bench.example("saxpy")), Debugger((bench.gdb,))))
        try:
            await job.open()
            for session in job.sessions.values():
                await session.start()
                await session.loaded()
                await session.breakpoints.stop_at_launches(True)
            first, second = job.sessions.values()
            expect(bool((await first.move(Motion.RUN)).focus), True)
            await second.resume(Motion.RUN)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(second.settled(), 10)
            if second.latest.focus:
                return "Both stopped in their kernels at once"
            await first.move(Motion.CONTINUE)
            expect(bool((await second.next_stop()).focus), True)
            return "The second came to its kernel only once the first had gone on"
        finally:
            await job.close()

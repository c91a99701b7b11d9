"""Values in every lane, threads by place, memory and verdicts."""

import asyncio
import math
import struct

import numpy as np
import pytest

from cudaview.analysis.diagnosis import diagnose
from cudaview.analysis.hangs.loops import RetryLoops
from cudaview.binary.sass.cfg import Cfg
from cudaview.errors import CommandError
from cudaview.model.arrays import ArrayRequest, Extremes
from cudaview.model.findings import Severity
from cudaview.model.gpu import Dim3
from cudaview.model.target import Dump, Program
from cudaview.report.threads import members
from cudaview.report.words import summary
from cudaview.session.commands import arrays
from cudaview.session.session import Motion
from tests.conftest import code_of, dump, need, state_of
from tests.rig import scenarios, toolchain
from tests.rig.cubin import Cubin
from tests.rig.interpreter.capture import captured
from tests.rig.interpreter.machine import Machine
from tests.session.test_contract import stopped_at

BUFFER = 0x7F39_0000_0000


def judged(state, folder):
    state.write(folder / "gpu.core")
    diagnosis = diagnose(state_of(folder / "gpu.core"))
    resident = sum(len(warp.lanes) for block in state.blocks for warp in block.warps.values())
    assert sum(group.threads for group in diagnosis.groups) == resident
    return tuple(finding for finding in diagnosis.hangs if finding.severity is not Severity.NOTE)


def moments(source, kernel, n, first):
    """The GPU's states as it runs, with one warp always as far ahead of the other as it can be."""
    need("nvcc")
    cubin, gpu = Cubin.compile(source), Machine()
    gpu.memory[BUFFER] = bytearray(4096)
    gpu.launch(cubin, cubin.entry(kernel), 1, 64, struct.pack("<Qi", BUFFER, n))
    while ready := [warp for warp in gpu.warps.values() if warp.ready]:
        gpu.step(ready[first])
        assert not gpu.faulted, gpu.faults
        if any("SYNC" in cubin.code[path.pc].text for warp in gpu.warps.values() for path in warp.paths):
            yield captured(gpu)


@pytest.mark.parametrize("first", [0, -1])
@pytest.mark.parametrize("kernel", ["slow_half", "tree", "late_voters", "half_mask", "two_phases"])
def test_no_moment_of_a_healthy_kernel_gets_a_verdict(tmp_path, kernel, first):
    states = list(moments(toolchain.KERNELS / "healthy.cu", kernel, 2, first))
    assert len(states) > 10
    assert [found for state in states[:: 1 + len(states) // 150] for found in judged(state, tmp_path)] == []


@pytest.mark.parametrize("kernel", ["early_return", "early_vote"])
def test_lanes_that_exit_early_get_no_verdict(tmp_path, kernel):
    states = list(moments(toolchain.KERNELS / "healthy.cu", kernel, 20, -1))
    assert states
    assert [found for state in states for found in judged(state, tmp_path)] == []


@pytest.mark.parametrize("flags", [("-G",), ("-O3", "-lineinfo")], ids=["G", "O3"])
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_barriers_and_loops_on_each_architecture(tmp_path, arch, flags):
    need("nvcc")
    broken, healthy = (
        Cubin.compile(path, arch, flags) for path in (toolchain.DEMOS / "reduce.cu", toolchain.KERNELS / "healthy.cu")
    )

    def halves(cubin, kernel, line):
        lanes = [cubin.pc(kernel, r"BAR\.SYNC"), cubin.pc(kernel, r"LDG?\.E", line)] * 16
        return scenarios.standing(cubin, kernel, {0: lanes, 1: lanes})

    def polls(cubin, kernel, line):
        cfg = Cfg(code_of(cubin).listings([entry := cubin.entry(kernel)])[entry])
        loads = [pc for pc in cfg.text if cubin.code[pc].line == line and cfg[pc].opcode in ("LD", "LDG")]
        return any(RetryLoops(cfg).holding(pc) for pc in loads)

    said = [summary(one) for one in judged(halves(broken, "reduce", 10), tmp_path)]
    if (arch, flags[0]) == ("sm_100", "-O3"):  # its barrier has a guard, so a thread that stands there need not wait
        assert said == []
        return
    assert said == ["32 of 64 threads of block (0,0,0) wait at reduce.cu:7; the other 32 are at reduce.cu:10"]
    assert (
        judged(halves(healthy, "slow_half", 5), tmp_path)
        == judged(halves(healthy, "named_barriers", 56), tmp_path)
        == ()
    )
    assert [polls(broken, "reduce", 10), polls(healthy, "slow_half", 5), polls(healthy, "chase", 61)] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("scenario", ["fault", "fault-exited"])
def test_waiting_for_a_warp_that_faulted_is_no_verdict(scenario):
    assert diagnose(state_of(dump(scenario)[0])).hangs == ()


async def sampled(session, id):
    """Interrupts until the kernel has got as far as that finding."""
    while id not in [one.id for one in session.snapshot.findings]:
        await session.resume(Motion.CONTINUE)
        await asyncio.sleep(0.25)  # lets the warps move; the loop does not rely on it
        await session.interrupt()
        await session.next_stop()
        await session.diagnose()
    return next(one for one in session.snapshot.findings if one.id == id)


async def test_a_divergent_barrier_and_its_spin(demo):
    session = await stopped_at(demo, "reduce.cu:7", "reduce")
    assert (await sampled(session, "spin")).place.line == 10
    barrier = session.snapshot.findings[0]
    assert (summary(barrier), barrier.count) == (
        "128 of 256 threads of block (0,0,0) wait at reduce.cu:7; the other 128 are at reduce.cu:10",
        2,
    )
    assert sorted((one.threads, one.place.line, members(one)) for one in session.snapshot.groups) == [
        (256, 7, "blocks 0-1: threads 0-254 by 2"),
        (256, 10, "blocks 0-1: threads 1-255 by 2"),
    ]


async def test_a_mask_that_names_absent_lanes(demo):
    session = await stopped_at(demo, "ballot.cu:7", "ballot")
    await session.focus.to_hardware(lane=3)
    finding = await sampled(session, "mask-mismatch")
    assert (finding.lanes, finding.place.file_line) == (tuple(range(16, 32)), "ballot.cu:7")
    assert await session.values.evaluate("threadIdx.x") == str(session.snapshot.focus.thread.x)


async def test_a_hung_dump_gets_the_same_verdict_from_cuda_gdb(gdb, open_session):
    path = dump("hang")[0]
    session = await open_session(gdb, Dump(path))
    await session.diagnose()
    assert summary(session.snapshot.findings[0]) == summary(diagnose(state_of(path)).hangs[0])


async def test_a_live_fault_is_traced_to_its_lane(demo):
    session = await demo("gather")
    await session.move(Motion.RUN)
    await session.settled()
    await session.diagnose()
    finding = session.snapshot.findings[0]
    assert (finding.lanes, finding.thread, finding.address) == ((5,), Dim3(101), BUFFER + (1 << 31))
    assert await session.values.evaluate("threadIdx.x") == "96"
    for _ in range(2):
        assert (await session.focus.to_fault()).thread == Dim3(101)
        await session.settled()


async def test_values_in_a_block_and_finding_threads(demo):
    session = await stopped_at(demo, "gather.cu:11")
    focus = await session.focus.to_thread(Dim3(1), Dim3(7))
    in_block = [one.value async for warp in session.values.in_threads("i") for one in warp.values.values()]
    assert in_block == [str(i) for i in range(256, 512)]
    holds = session.values.in_threads("index > 1024", is_search=True)
    assert [
        (warp.block, lane) async for warp, values, *_ in holds for lane in values if values[lane].value == "true"
    ] == [(Dim3(1), 5)]
    assert (session.latest.focus, await session.values.evaluate("i")) == (focus, "263")


async def test_lanes_in_another_function_have_no_value(demo):
    session = await stopped_at(demo, "ballot.cu:7", "ballot")
    await sampled(session, "mask-mismatch")
    await session.focus.to_hardware(lane=20)
    await session.settled()
    values = await session.values.in_lanes("lane")
    assert (values[3].value, values[3].error, values[31].value) == ("in another function", True, "31")


async def test_arrays(demo, tmp_path):
    session = await stopped_at(demo, "gather.cu:16", blocks=1)
    tile, halves = [await session.memory.locate(ArrayRequest.parse(text)) for text in ("tile 16x16", "table half 4")]
    assert (tile.space, tile.element, (await arrays.values(session, tile, 1, 2)).tolist()) == (
        "shared",
        "float",
        [3.5, 7],
    )
    assert (await arrays.values(session, halves, 0, 9)).tobytes() == struct.pack("<2f", 0, 0.5)
    assert (await arrays.values(session, await session.memory.locate(ArrayRequest.parse("table bfloat16 4")), 3, 1))[
        0
    ] == 0.5
    await arrays.save(session, await session.memory.locate(ArrayRequest.parse("indices 2x128")), tmp_path / "a.npy")
    assert (np.load(tmp_path / "a.npy") == (7 * np.arange(256) % 1024).reshape(2, 128)).all()
    with pytest.raises(CommandError):
        await arrays.save(session, await session.memory.locate(ArrayRequest.parse("table 99999")), tmp_path / "b.npy")
    assert [path.name for path in tmp_path.glob("*npy*")] == ["a.npy"]


async def test_local_and_constant_memory(gdb, open_session):
    need("nvcc", "g++")
    session = await open_session(gdb, Program(str(toolchain.cuda_program(toolchain.KERNELS / "spaces.cu"))))
    await session.breakpoints.add("spaces.cu:8")
    await session.move(Motion.RUN)
    await session.focus.to_hardware(lane=5)
    own = await session.memory.locate(ArrayRequest("own"))
    assert (own.space, (await arrays.values(session, own, 0, 4)).tolist()) == ("local", [5, 6, 7, 8])
    weights = await session.memory.locate(ArrayRequest("weights"))
    assert (weights.space, (await arrays.values(session, weights, 0, 4)).tolist()) == ("constant", [3, 1, 4, 1])


def test_extremes_leave_out_what_is_not_finite():
    arrays.include(extremes := Extremes(), np.array([1, math.nan, -math.inf, -2], "f2"))
    assert str(extremes) == "min -2, max 1, 1 NaN, 1 Inf"

"""The planted hangs must hang where they say, and the healthy kernels must finish."""

import random
import re

import pytest

from cudaview.emulator.state import NEXT
from cudaview.model.gpu import lowest_bit
from cudaview.model.waits import WaitKind
from tests.rig import waits
from tests.rig.interpreter.capture import captured
from tests.rig.waits import Habits
from tests.rig.waits.programs import DEBUG
from tests.rig.waits.ranks import JOBS, in_nccl_all_reduce
from tests.rig.waits.state import opened

BLOCKING = {
    WaitKind.BARRIER: {"BAR", "BSYNC", "WARPSYNC"},  # a warp's lanes meet before they go to the barrier
    WaitKind.NAMED_BARRIER: {"BAR"},
    WaitKind.CLUSTER_BARRIER: {"UCGABAR_WAIT"},
    WaitKind.WARP_COLLECTIVE: {"WARPSYNC"},
}


def near(gpu, path):
    """Where a path is. A retry loop's own lines are stale, so the wait to which it returns counts too."""
    if path.wait:
        return [path.pc]
    cubin, found = gpu.grid.cubin, [path.pc - 2 * NEXT, path.pc - NEXT]
    for pc in range(path.pc, path.pc + 6 * NEXT, NEXT):
        found.append(pc)
        if jump := re.fullmatch(r"BRA `\((.*)\)", cubin.code[pc].text):
            return [*found, cubin.address_of(jump[1]) - NEXT]
    return found


@pytest.mark.parametrize("name", waits.HANGS)
def test_a_planted_hang_has_each_role_where_it_says(name):
    hang = waits.HANGS[name]
    gpu = hang.stuck(Habits(copy_time=100))
    state, found = waits.state_of(gpu), set()
    # With -G a line table does not say where a function was inlined, and Triton puts its loads on other lines.
    has_true_lines = hang.program.flags != DEBUG and hang.program.kernel not in (
        "triton_signal_never_sent",
        "cutlass_gemm",
    )
    for warp in gpu.warps.values():
        roles = [role for role in hang.roles if warp.position in role.warps and role.block in (None, warp.block.index)]
        assert roles, f"warp {warp.position} has no role"
        for path in warp.paths:
            calls = [*near(gpu, path), *(pc - NEXT for pc in warp.returns[lowest_bit(path.lanes)])]
            lines = {place.line for chain in state.chains(calls).values() for place in chain}
            for role in roles:
                blocked = path.wait and path.wait.opcode in BLOCKING.get(role.kind, ())
                if (blocked or role.kind not in BLOCKING) and (hang.line(role) in lines or not has_true_lines):
                    found.add((role, warp.position))
    expected = {(role, position) for role in hang.roles if not role.some_of for position in role.warps}
    assert found >= expected
    assert {role for role, _ in found} == set(hang.roles)


@pytest.mark.parametrize("name", waits.HEALTHY)
def test_a_healthy_kernel_finishes(name):
    chance = random.Random(name)
    gpu = waits.HEALTHY[name].launched(waits.drawn_habits(chance), seed=1)
    gpu.run(200_000)
    assert (gpu.faults, list(gpu.warps)) == ([], [])


@pytest.mark.parametrize("past", [0, 1, 2, 3])
def test_a_waiting_warp_is_on_its_barrier_or_past_it(past):
    gpu = waits.HANGS["named_wrong_id-sm_90"].stuck(Habits(past_barrier=past))
    barrier = gpu.grid.cubin.pc("named_wrong_id", "BAR.SYNC.* 0x2,")
    assert {cohort.pc for cohort in opened(captured(gpu)).threads().cohorts if cohort.base} == {barrier + past * NEXT}


@pytest.mark.parametrize("name", ["store_pipeline-sm_90", "barrier_in_callee-sm_80", "cluster_exchange-sm_90"])
def test_a_machine_answers_as_its_dump_does(name):
    for gpu in waits.snapshots(waits.HEALTHY[name], 40):
        state, dump = waits.state_of(gpu), opened(captured(gpu))
        cohorts = dump.threads().cohorts
        lanes, seats = [cohort.first_lane for cohort in cohorts], [cohort.seat for cohort in cohorts]
        assert set(state.threads().cohorts) == set(cohorts)
        assert state.warps(seats) == dump.warps(seats)
        assert state.blocked(lanes) == dump.blocked(lanes)
        assert state.registers(lanes, ["R0", "P0", "UR4"]) == dump.registers(lanes, ["R0", "P0", "UR4"])


@pytest.mark.parametrize("name", ["own_all_reduce_rank_at_work", "no_collective"])
def test_a_job_has_a_dump_for_each_rank(name, tmp_path):
    job = JOBS[name]
    sizes = [path.stat().st_size for path in job.write(tmp_path, Habits())]
    assert [rank for rank, size in enumerate(sizes) if sizes.count(size) == 1] == [job.odd_rank]


def test_the_warps_placed_in_nccl_are_on_its_poll_and_its_barrier():
    state = opened(in_nccl_all_reduce(Habits()))
    pcs = {cohort.pc for cohort in state.threads().cohorts}
    texts = {line.text for pc, listing in state.listings(pcs).items() for line in listing if line.place.pc == pc}
    assert texts == {
        "@P3 BAR.SYNC.DEFER_BLOCKING R2, R2",
        "@P2 BAR.SYNC.DEFER_BLOCKING 0xf, R0",
        "@!P1 LDG.E.64.STRONG.SYS R50, desc[UR4][R44.64]",
        "BSYNC B1",
    }

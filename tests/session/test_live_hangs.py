"""A planted hang gets the same verdict and the same roles from a real cuda-gdb as from its dump.

Set CUDAVIEW_TEST_EVERY_HANG=1 for all that the mock driver can run.
"""

import asyncio
import os

import pytest

from cudaview.analysis.diagnosis import diagnose
from cudaview.mi.control import Motion
from cudaview.model.findings import Severity
from cudaview.model.target import Program
from tests.conftest import need
from tests.rig import toolchain, waits
from tests.rig.interpreter.capture import captured
from tests.rig.waits.programs import SOURCES
from tests.rig.waits.state import opened

SAMPLE = [
    "barrier_in_odd_lanes-sm_80",
    "named_missing_arrive-sm_90",
    "wrong_phase-sm_90",
    "syncthreads_in_consumers-sm_100",
    "flag_never_set-sm_90",
    "cluster_sync_in_one_block-sm_90",
]
EVERY = [name for name in waits.HANGS if not name.startswith("cutlass")]  # its arguments come from no host code
MOST_INTERRUPTS = 12


def launcher(program, habits, folder):
    need("gcc")
    cubin, shared = program.built()
    (folder / "kernels.cubin").write_bytes(cubin.plain)
    arguments = (folder / "kernels.cubin", program.kernel, program.grid, program.block, shared, program.n)
    path = toolchain.driver_program(SOURCES / "launcher.c", program.arch)
    return Program(str(path), [*map(str, arguments)], habits.as_environment())


def outcome(diagnosis, hang):
    """A second interrupt can add a spin, which one dump cannot show. Which warp takes a lock is left to chance."""
    verdicts = {(found.id, found.place.line) for found in diagnosis.hangs if found.severity is Severity.ERROR}
    by_chance = any(role.some_of for role in hang.roles)
    roles = {
        (None if by_chance else role.warps, role.wait and role.wait.kind, role.place.line) for role in diagnosis.waits
    }
    return {verdict for verdict in verdicts if verdict[0] != "spin"}, roles


@pytest.mark.parametrize("past", [0, 2], ids=["on", "past"])
@pytest.mark.parametrize("name", EVERY if os.environ.get("CUDAVIEW_TEST_EVERY_HANG") else SAMPLE)
async def test_a_hang_gets_the_verdict_of_its_dump(name, past, newest_gdb, open_session, tmp_path):
    hang, habits = waits.HANGS[name], waits.Habits(past_barrier=past, takes_turns=True)
    expected = outcome(diagnose(opened(captured(hang.stuck(habits)))), hang)
    assert expected[1]

    session = await open_session(newest_gdb, launcher(hang.program, habits, tmp_path))
    await session.breakpoints.stop_at_launches(True)
    await session.resume(Motion.RUN)
    await session.next_stop()
    for _ in range(MOST_INTERRUPTS):
        await session.resume(Motion.CONTINUE)
        await asyncio.sleep(0.25)  # lets the warps move; the loop does not rely on it
        await session.interrupt()
        await session.next_stop()
        verdicts, roles = outcome(await session.diagnose(), hang)
        if not expected[0]:  # a second interrupt can settle what one dump leaves open
            verdicts = {verdict for verdict in verdicts if verdict[0] != hang.verdict}
        if (verdicts, roles) == expected:
            break
    assert (verdicts, roles) == expected

"""Each lane's element and value in the loads and stores of a line, held against what the kernel then really does."""

import math

import numpy as np
import pytest

from cudaview.model.arrays import ArrayRequest
from cudaview.model.gpu import Dim3
from cudaview.model.target import Dump
from cudaview.session.commands import arrays
from cudaview.session.session import Motion
from tests.values.conftest import SCORES, debug_build, line, optimised, stop_at


def by_title(accesses):
    return {each.title: each for each in accesses}


async def test_a_load_and_a_store_ahead(gdb, open_session):
    session = await open_session(gdb, optimised())
    await stop_at(session, line("doubles"))
    await session.focus.to_thread(Dim3(1, 2), Dim3(0))
    store = by_title(await session.accesses())["writes to"]
    assert [f"{store.place(lane)} {store.value(lane)}" for lane in (0, 7)] == ["to[48] 114", "to[55] 128"]
    await stop_at(session, line("loads"), "blockIdx.x == 1 && threadIdx.x == 32")
    (load,) = await session.accesses()
    assert load.title == "reads x" and [load.lanes[lane][:2] for lane in range(32)] == [
        (96 + n, ((97 + n) / 4,)) for n in range(32)
    ]


async def test_tritons_masked_lanes_live_and_in_a_dump(newest_gdb, open_session, triton, tmp_path):
    session = await open_session(newest_gdb, triton)
    await stop_at(session, line("loads", "kernels.py"), "blockIdx.x == 2 && threadIdx.x == 32")
    dump = await open_session(None, Dump(await session.save_dump(str(tmp_path / "a.core"), True)), own_reader=True)
    await dump.focus.to_thread(Dim3(2), Dim3(32))
    for each in (session, dump):
        (load,) = await each.accesses()
        said = [f"{load.place(lane)} {load.value(lane)}".strip() for lane in range(32)]
        assert said == [f"scores[{132 + n}] {SCORES[2, 32 + n]:.5g}" for n in range(18)] + ["masked"] * 14


@pytest.mark.parametrize("kernel", ["shares", "rescaled"])
async def test_at_every_instruction_what_is_said_is_so(kernel, newest_gdb, open_session, triton):
    """Steps one warp through a kernel. Each claim about a global array is held against that array at the end."""
    program, names = (optimised(), ("x", "y", "small")) if kernel == "shares" else (triton, ("scores", "weights"))
    session = await open_session(newest_gdb, program)
    await stop_at(session, kernel, "blockIdx.x == 1 && threadIdx.x == 32")
    found = {name: await session.memory.locate(ArrayRequest(name, shape="150")) for name in names}
    claims = []
    while (await session.settled()).focus and "EXIT" not in await session.typed.execute("x/i $pc"):
        claims += [each for each in await session.accesses() if each.array in names]
        await session.move(Motion.INSTRUCTION)
    await stop_at(session, line("has stepped") if kernel == "shares" else line("ends", "launching.c"))
    final = {name: await arrays.values(session, array, 0, 150) for name, array in found.items()}
    with_values = set()
    for claim in claims:
        for lane, touched in claim.lanes.items():
            assert (touched and touched.first) == (
                96 + lane if kernel == "shares" else 82 + lane if lane < 18 else None
            )
            if touched and touched.values:
                assert math.isclose(touched.values[0], final[claim.array][touched.first], rel_tol=1e-6)
                with_values.add(claim.title)
    assert {f"reads {names[0]}", f"writes {names[1]}"} <= with_values
    assert np.isfinite(final[names[1]]).all()


async def test_a_debug_build_has_variables_instead(newest_gdb, open_session):
    session = await open_session(newest_gdb, debug_build())
    await stop_at(session, line("doubles"))
    assert await session.accesses() == []


def test_in_a_recipe(recipe, triton):
    _, steps = recipe(triton, {"break": line("loads", "kernels.py")}, "run", {"focus": {"thread": 32}}, "accesses")
    assert (
        steps[-1]["log"][:2] == ["reads scores", "  lane 0: scores[32] 4"]
        and "  lanes 18-31: masked" in steps[-1]["log"]
    )

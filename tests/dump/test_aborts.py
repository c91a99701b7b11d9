"""Asserts and traps, in each state that a real GPU may leave."""

import copy
import io
import os
import random
import sys

import pytest
from elftools.elf.elffile import ELFFile

import cudaview
from cudaview.mi.control import Motion
from cudaview.model.facts.aborts import TimedOut
from cudaview.model.target import Dump, Program
from tests.conftest import need
from tests.rig import libraries, zoo
from tests.rig.cubin import CODE_BASE, Cubin
from tests.rig.dumpfile import Block, Lane
from tests.rig.toolchain import KERNELS, ROOT
from tests.rig.warps import (
    ASSERT,
    ILLEGAL_ADDRESS,
    LANES,
    NEXT,
    A,
    B,
    C,
    all_at,
    arguments,
    explained,
    line_of,
    one_block,
)

SOURCE = KERNELS / "stops.cu"
FIRST, SECOND = line_of(SOURCE, "assert(j"), line_of(SOURCE, "assert(table")
IN_NO_MODULE = 0x7F3E_0000_1230
ARCHES = ("sm_80", "sm_90", "sm_100")


def stops(arch="sm_90", flags=("-O3", "-lineinfo")):
    need("nvcc")
    return Cubin.compile(SOURCE, arch, flags)


def asserting(code, lane_5, arch="sm_90", warp_options=None, **options):
    """Lane 5 has failed the first assert, and the others wait just past its call."""
    after = code.pc("checked", "CALL.ABS", skip=1)
    warp = all_at(after, **{"active": 1 << 5} | (warp_options or {}))
    warp.lanes[5] = lane_5(after)
    return one_block(code, "checked", warp, params=arguments(A, B, C, n=10), arch=arch, **options)


def past_the_call(after):
    return Lane(after, exception=ASSERT)


STATES = {
    "past the call": past_the_call,
    "on the call": lambda after: Lane(after - NEXT, exception=ASSERT),
    "in no module": lambda after: Lane(IN_NO_MODULE, returns=(after,), exception=ASSERT),
    "in repeated frames": lambda after: Lane(IN_NO_MODULE, returns=(after,) * 2, exception=ASSERT, syscall_depth=2),
    "deep in the driver": lambda after: Lane(IN_NO_MODULE, returns=(IN_NO_MODULE + 64, after), exception=ASSERT),
}


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("state", STATES)
def test_an_assert_has_its_line_its_lane_and_its_text(state, arch, tmp_path):
    (found,) = explained(asserting(stops(arch), STATES[state], arch), tmp_path)
    assert (found["id"], found["summary"]) == ("warp-assert", f"Warp Assert at stops.cu:{FIRST}")
    assert (found["line"], found["lanes"], found["thread"]) == (FIRST, [5], [5, 0, 0])
    assert found["message"] == "j >= 0 && j < n"
    assert "Rebuild" not in found["text"] and "Call chain" not in found["text"]


@pytest.mark.parametrize("error_pc", ["the call", "the driver's"])
def test_an_error_pc_does_not_move_an_assert(error_pc, tmp_path):
    code = stops()
    pc = code.pc("checked", "CALL.ABS") if error_pc == "the call" else IN_NO_MODULE
    (found,) = explained(asserting(code, STATES["in no module"], warp_options={"error_pc": pc}), tmp_path)
    assert (found["line"], found["lanes"]) == (FIRST, [5])


def test_only_the_asserting_lane_has_faulted_and_its_frame_is_listed_once(tmp_path):
    asserting(stops(), STATES["in repeated frames"]).write(tmp_path / "gpu.core")
    faulted, waiting = cudaview.explain(tmp_path / "gpu.core").to_dict()["groups"]
    assert (faulted["state"], faulted["threads"], waiting["threads"]) == ("faulted", 1, 31)
    assert [caller["line"] for caller in faulted["callers"]] == [FIRST]


async def test_a_session_opens_on_the_asserting_lane_and_marks_its_line(open_session, tmp_path):
    asserting(stops(), STATES["in no module"]).write(tmp_path / "gpu.core")
    snapshot = (await open_session(None, Dump(str(tmp_path / "gpu.core")), own_reader=True)).snapshot
    assert (snapshot.focus.lane, snapshot.error_place.line, snapshot.place.line) == (5, FIRST, FIRST)


def test_the_drivers_own_module_is_not_the_users(tmp_path):
    driver = Cubin.compile(SOURCE, "sm_90", ("-O3",), CODE_BASE + (1 << 28))

    def in_driver(after):
        return Lane(driver.pc("refuse", "BPT"), returns=(after,), exception=ASSERT)

    (found,) = explained(asserting(stops(), in_driver, idle_modules=[driver]), tmp_path)
    assert (found["line"], found["kernel"]) == (FIRST, "checked") and "Rebuild" not in found["text"]


@pytest.mark.parametrize(
    "sign", [{"active": 1 << 5}, {"active": None, "in_syscall": 1 << 5}], ids=["active", "syscall"]
)
def test_if_every_lane_carries_the_assert_another_sign_picks_one(sign, tmp_path):
    dump = asserting(stops(), past_the_call, warp_options=sign)
    for lane in dump.blocks[0].warps[0].lanes.values():
        lane.exception = ASSERT
    assert explained(dump, tmp_path)[0]["lanes"] == [5]


@pytest.mark.parametrize("arch", ARCHES)
def test_an_assert_knows_its_line_with_no_line_table(arch, tmp_path):
    (found,) = explained(asserting(stops(arch, ("-O3",)), past_the_call, arch), tmp_path)
    assert (found["file"], found["line"], found["message"]) == (str(SOURCE), FIRST, "j >= 0 && j < n")
    assert "Rebuild" not in found["text"]


def test_an_assert_in_a_debug_build(tmp_path):
    (found,) = explained(asserting(stops(flags=("-G",)), past_the_call), tmp_path)
    assert (found["line"], found["message"]) == (FIRST, "j >= 0 && j < n")


def test_different_asserts_stay_apart(tmp_path):
    code = stops()
    calls = [code.pc("checked", "CALL.ABS", line=line, skip=1) for line in (FIRST, SECOND, FIRST)]
    findings = explained(one_block(code, "checked", *(all_at(pc, ASSERT) for pc in calls)), tmp_path)
    assert [(found["line"], found["count"]) for found in findings] == [(FIRST, 2), (SECOND, 1)]
    assert findings[1]["message"] == 'table[j] != 0 && "a divisor"'


def test_a_whole_grid_of_asserts_is_counted_by_line(tmp_path):
    code = stops()
    first, second = (all_at(code.pc("checked", "CALL.ABS", line=line, skip=1), ASSERT) for line in (FIRST, SECOND))
    dump = one_block(code, "checked", first, threads=96)
    dump.grid, dump.blocks = 100, [Block(n, n, {0: first, 1: second, 2: first}) for n in range(100)]
    assert [(found["line"], found["count"]) for found in explained(dump, tmp_path)] == [(FIRST, 200), (SECOND, 100)]


def triton_assert(arch="sm_90"):
    code = libraries.sample("translate", arch)
    warp = all_at(code.pc("translate", "CALL", skip=1), ASSERT, broken=True)
    params = arguments(A, B, C, n=50000) + libraries.TRITON_SCRATCH
    return one_block(code, "translate", warp, threads=128, params=params, arch=arch)


@pytest.mark.parametrize("arch", ARCHES)
def test_an_assert_in_triton(arch, tmp_path):
    (found,) = explained(triton_assert(arch), tmp_path)
    assert (found["id"], found["line"]) == ("warp-assert", line_of(libraries.SOURCES / "kernels.py", "device_assert"))
    assert found["message"] == "a word is not in the lexicon"


def test_a_kernel_that_inductor_named_after_a_collective_is_none(tmp_path):
    name = "triton_poi_fused_add_all_reduce_embedding_0"
    code = libraries.sample(name)
    load = code.pc(name, "LDG")
    assert [found["id"] for found in explained(one_block(code, name, all_at(load)), tmp_path)] == ["no-exception"]
    ranks = one_block(code, name, all_at(load, ILLEGAL_ADDRESS, error_pc=load)), triton_assert()
    for rank, dump in enumerate(ranks):
        dump.time += 30 * rank
        dump.write(tmp_path / f"cuda.rank{rank}")
        os.utime(tmp_path / f"cuda.rank{rank}", (0, 100 - rank))  # they were copied in the other order
    first = cudaview.explain(*tmp_path.glob("cuda.*")).to_dict()["findings"][0]
    assert (first["id"], first["ranks"]) == ("warp-illegal-address", [0])


def test_a_damaged_cubin_gives_a_report_and_never_raises(tmp_path):
    """The code itself is spared, since each change to it costs a run of nvdisasm."""
    dump, chance = triton_assert(), random.Random(3)
    sound = dump.cubin.relocated
    text = ELFFile(io.BytesIO(sound)).get_section_by_name(".text.translate")
    places = [at for at in range(len(sound)) if not 0 <= at - text["sh_offset"] < text["sh_size"]]
    dump.cubin = copy.copy(dump.cubin)
    for _ in range(150):
        image = bytearray(sound)
        for at in chance.sample(places, 12):
            image[at] = chance.choice([0, 255, chance.randrange(256)])
        dump.cubin.relocated = bytes(image)
        assert explained(dump, tmp_path)[0]["id"] == "warp-assert"


def trapped(code, kernel, past=0, arch="sm_90"):
    warp = all_at(code.pc(kernel, "BPT", skip=past), broken=True)
    return one_block(code, kernel, warp, all_at(code.entry(kernel)), params=arguments(A, B, C), arch=arch)


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("past", [0, 1])
def test_a_trap_is_an_error_on_its_line(past, arch, tmp_path):
    (found,) = explained(trapped(stops(arch), "refuse", past, arch), tmp_path)
    assert (found["id"], found["severity"]) == ("warp-trap", "error")
    assert (found["line"], found["lanes"]) == (line_of(SOURCE, "on bad input"), list(LANES))
    assert cudaview.explain(tmp_path / "gpu.core").status == 1


def test_lanes_that_went_round_a_trap_are_innocent(tmp_path):
    dump = trapped(stops(), "refuse", past=1)
    dump.blocks[0].warps[0].active = 1 << 9
    assert explained(dump, tmp_path)[0]["lanes"] == [9]


def test_a_warp_that_a_debugger_broke_has_not_trapped(tmp_path):
    code = stops()
    dump = one_block(code, "refuse", all_at(code.pc("refuse", "LDG"), broken=True))
    assert [found["id"] for found in explained(dump, tmp_path)] == ["no-exception"]


TIME_OUTS = {
    "give_up": ("polls memory", "while (*flag == 0)", "time"),
    "count_down": ("polls memory", "atomicCAS", "tries"),
    "wait_for_peers": ("polls memory", "ld.acquire", "time"),
    "wait_for_tile": ("waits on an mbarrier", '"r"(phase)', "tries"),
    "validate": None,
    "obey": None,
    "refuse": None,
}


@pytest.mark.parametrize("flags", [("-O3", "-lineinfo"), ("-O1", "-lineinfo", "-Xptxas=-O1")], ids=["O3", "O1"])
@pytest.mark.parametrize("arch", ARCHES)
def test_a_trap_is_called_a_time_out_only_if_it_ends_a_polling_loop(arch, flags, tmp_path):
    code = stops(arch, flags)
    for kernel, wanted in TIME_OUTS.items():
        if (kernel, arch) == ("wait_for_tile", "sm_80"):
            continue
        text = explained(trapped(code, kernel, arch=arch), tmp_path)[0]["text"]
        if wanted:
            awaited, poll, limit = wanted
            assert (
                f"a loop {awaited} at stops.cu:{line_of(SOURCE, poll)}, and traps when it runs out of {limit}" in text
            )
        else:
            assert "time-out" not in text and "only waited" not in text, kernel
        assert ("just before the trap: timeout waiting for rank %d" in text) == (kernel == "wait_for_peers")


@pytest.mark.parametrize(
    "name", [name for name, bug in zoo.BUGS.items() if bug.finding in ("warp-assert", "warp-trap")]
)
def test_the_zoos_asserts_and_traps_however_hardware_varies(name, tmp_path):
    for seed in range(4):
        crash = zoo.crash(zoo.BUGS[name], zoo.Variation.drawn(seed))
        found, truth = explained(crash.dump, tmp_path)[0], crash.truth
        assert (found["id"], found.get("message", "")) == (truth.finding, truth.message)
        assert f"{truth.file}:{truth.line}" in found["summary"] and ("time-out" in found["text"]) == truth.times_out
        assert tuple(found["lanes"]) == truth.warp(found["sm"], found["warp"]).lanes


@pytest.mark.parametrize("name", ["index_assert", "poll_timeout"])
async def test_a_live_assert_and_trap(name, gdb, open_session, monkeypatch):
    """On real cuda-gdb, with the mock driver."""
    bug = zoo.BUGS[name]
    truth = zoo.crash(bug, zoo.Variation()).truth
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    session = await open_session(gdb, Program(sys.executable, ["-m", "tests.rig.zoo", "launch", name, "--mock"]))
    await session.move(Motion.RUN)
    found = (await session.diagnose()).faults[0]
    assert (found.id, found.place.line, found.message) == (truth.finding, truth.line, truth.message)
    assert found.lanes in {warp.lanes for warp in truth.warps} and bool(found.fact(TimedOut)) == truth.times_out

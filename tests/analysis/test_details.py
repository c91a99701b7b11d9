"""Small rules of the analysis that no planted bug or hang happens to need."""

import os
from dataclasses import replace

import numpy as np
import pytest

import cudaview
from cudaview.analysis.diagnosis import diagnose
from cudaview.analysis.faults.addresses import nearest
from cudaview.analysis.faults.provenance.recovery import Address
from cudaview.analysis.filters import Filter
from cudaview.analysis.groups import threads_on_lines
from cudaview.analysis.hangs.spin import compared
from cudaview.analysis.jobs import gpus, stacks
from cudaview.analysis.jobs.joining import joined
from cudaview.analysis.jobs.launches import with_stack
from cudaview.analysis.values.outliers import outliers
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import Frame, HostProcess, SampledThread
from cudaview.model.program import Place
from cudaview.model.state import Argument
from tests.analysis.test_addresses import ARGUMENTS, DATA, FROM_DATA, GIB, said
from tests.analysis.test_guards import DATA_IN_R6, fault_of
from tests.analysis.test_waits import AT_FLAG, IS_ZERO, LOAD, beside_a_barrier, diagnosed
from tests.api.test_jobs import verdict
from tests.logs.test_collectives import signal, timeouts
from tests.rig import flight
from tests.rig.flight import call
from tests.rig.made_state import FILE, NOT_CAPTURED, MadeState, MadeWarp


@pytest.mark.parametrize(
    ("values", "positions"),
    [
        ([1, 2, 3, 4, 5, 6, 7, 900], [7]),
        ([-900, 2, 3, 4, 5, 6, 7, 8], [0]),
        ([1, 2, 3, 4, 5, 6, 7, 400], []),
        ([1, 2, 3, 4, 5, 6, 900], []),
        ([0, 0, 0, 0, 0, 0, 0, 900], []),
        ([np.nan, 1, np.inf], [0, 2]),
    ],
)
def test_the_elements_that_stand_apart(values, positions):
    assert np.flatnonzero(outliers(np.array(values))).tolist() == positions


@pytest.mark.parametrize(
    ("text", "warps"),
    [
        ("line 2", {0}),
        ("line 5", {1}),
        ("line 3", set()),
        ("waiting, block 0", {0, 1}),
        ("block 1", set()),
        ("kernel x", set()),
    ],
)
def test_a_filter_of_warps(text, warps):
    assert {seat.warp for seat in Filter(text).seats(beside_a_barrier("EXIT").groups)} == warps


def test_threads_are_counted_on_the_lines_of_their_own_file():
    groups = beside_a_barrier("EXIT").groups
    assert (threads_on_lines(groups, FILE), threads_on_lines(groups, "/other.cu")) == ({2: 32, 5: 32}, {})


@pytest.mark.parametrize(
    ("address", "closest"),
    [
        (Address(0x10, 0xFFFFFFFF << 32), 5 << 32 | 0x10),
        (Address(3 << 32, 0xFFFFFFFF), 3 << 32 | 0xFFFFFFFF),
        (Address(7 << 32, 0xFFFFFFFF), 7 << 32),
        (Address(5 << 32, 0xFFFF), 5 << 32 | 0x1000),
        (Address(0, 0xFFFFFFFFFFFF), None),
    ],
)
def test_the_most_innocent_address_that_fits_what_is_left(address, closest):
    assert nearest(address, 5 << 32 | 0x1000) == closest


def test_an_index_is_followed_through_a_spill():
    spilt = [DATA_IN_R6, "LDG.E R9, [R6.64+0x8]", "STL [R1+0x4], R9", "MOV R9, RZ", "LDL R8, [R1+0x4]", FROM_DATA[1]]
    found = fault_of(spilt, DATA + GIB, R8=GIB // 4, R9=0)
    assert (found.cause.value, found.index_from.element) == ("index-loaded", 2)


def test_an_argument_is_followed_through_an_indirect_jump():
    found = fault_of([DATA_IN_R6, "BRX R10 -0x20", "EXIT", FROM_DATA[1]], DATA + GIB, R8=GIB // 4)
    assert (found.access.argument, found.access.element) == (0, GIB // 4)


def test_within_one_page_the_lanes_past_a_count_are_blamed():
    arguments = [*ARGUMENTS, Argument("int", (20).to_bytes(4, "little"), 0x218, "n")]
    index = [DATA_IN_R6, "S2R R8, SR_TID.X", FROM_DATA[1]]
    found = fault_of(index, lambda lane: DATA + 4 * lane, (), arguments, NOT_CAPTURED, 32, R8=lambda lane: lane)
    assert found.lanes == tuple(range(20, 32))


def test_a_deadlock_names_only_the_warps_that_have_exited():
    state = MadeState(
        ["BAR.SYNC 0x1, 0x80", "EXIT"], [MadeWarp(1, blocked=True), MadeWarp(1, blocked=True), MadeWarp(2)]
    )
    threads = state.threads()
    state.threads = lambda: threads._replace(cohorts=threads.cohorts[:2])
    assert ". Warp 2 of the block exited." in said(diagnose(state).hangs[0])


def test_a_spin_names_its_kernel():
    look = diagnosed([LOAD, IS_ZERO, "@P1 BRA @1", "EXIT"], MadeWarp(1, AT_FLAG))
    assert [(found.id, found.kernel) for found in compared(look, look, 1).hangs] == [("spin", "kernel")]


@pytest.mark.parametrize(("sass", "collective"), [([LOAD, IS_ZERO, "@P1 BRA @1"], None), (["NOP"], "")])
def test_a_gpu_that_only_polls_may_be_in_a_collective(sass, collective):
    live = gpus.of_process(diagnosed([*sass, "EXIT"], MadeWarp(1, AT_FLAG)), HostProcess(rank=0))
    assert live.processes[0].collective == collective


@pytest.mark.parametrize(("threads", "is_the_launch"), [(1, True), (2, False)])
def test_a_blocking_launch_is_the_main_threads_only_if_there_is_no_other(threads, is_the_launch):
    stack = (Frame("step", "/work/train.py", 5),)
    process = HostProcess(pid=1, threads=tuple(SampledThread(1 + n, stack) for n in range(threads)), blocking=True)
    found = with_stack(fault_of([], 0), process)
    assert (bool(found.launched_at), bool(found.surfaced_at)) == (is_the_launch, not is_the_launch)


@pytest.mark.parametrize(("lines", "moved"), [((7,), None), ((7, 7), False), ((7, 8), True)])
def test_two_native_stacks_show_whether_a_rank_moves(lines, moved):
    samples = [[Place(function="main", file="/work/solve.c", line=line)] for line in lines]
    assert stacks.with_native(HostProcess(pid=1), samples).moved is moved


@pytest.mark.parametrize(
    ("ours", "theirs", "line", "are_one"),
    [
        ("warp-assert", "device-assert", 3, True),
        ("warp-assert", "device-assert", 4, False),
        ("warp-trap", "warp-trap", 3, True),
        ("warp-trap", "warp-trap", 4, False),
        ("warp-illegal-address", "invalid-read", 3, True),
        ("warp-assert", "cuda-call-failed", 3, False),
    ],
)
def test_when_a_log_tells_of_a_dumps_event(ours, theirs, line, are_one):
    of_dump = Finding(ours, Severity.ERROR, Quoted("a"), kernel="gather", place=Place(file="/src/gather.cu", line=3))
    of_log = replace(of_dump, id=theirs, kernel="", place=Place(file="gather.cu", line=line))
    assert len(joined([of_dump], [of_log])) == (1 if are_one else 2)


@pytest.mark.parametrize(("age", "sure"), [(0, "derived"), (60, "likely")])
def test_a_record_from_before_the_collective_only_suggests_a_straggler(age, sure, tmp_path, monkeypatch):
    monkeypatch.setattr(flight, "START", 1_000_000_000)
    run = flight.write(tmp_path / "run", [[call(1), call(2, done=False)], [call(1)]])
    os.utime(run / "trace_1", (flight.START + 2 - age,) * 2)
    assert cudaview.explain(run).findings[0].sure == sure


def test_the_default_group_has_every_rank_though_no_record_lists_them(tmp_path, monkeypatch):
    monkeypatch.setattr(flight, "START", 1_000_000_000)
    calls = [[call(1, done=False)], [call(1, done=False)], []]
    assert verdict(flight.write(tmp_path / "run", calls, {"0": []})) == ("straggler", [2], [0, 1])


def test_a_rank_that_has_enqueued_the_collective_has_started_it(tmp_path):
    (tmp_path / "job.log").write_text("\n".join([*timeouts(0, 1, 2), signal(3, 50, 49)]))
    assert "had not started" not in str(cudaview.explain(tmp_path / "job.log"))

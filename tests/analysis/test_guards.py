"""Each of these states would get a false claim, but for one guard. Where it can, a test also shows the true claim."""

import shutil
import time

import pytest

import cudaview
from cudaview.analysis.diagnosis import diagnose
from cudaview.analysis.hangs.spin import compared
from cudaview.api.dumps import explain_state
from cudaview.catalogue import known
from cudaview.machine.local import LocalMachine
from cudaview.model.faults import Trap
from cudaview.model.state import Argument, Buffer
from cudaview.model.waits import ExternalReleaser
from cudaview.report.excerpts import Excerpts
from tests.analysis.test_addresses import (
    ARGUMENTS,
    BUFFERS,
    DATA,
    FROM_DATA,
    GIB,
    ILLEGAL,
    OUT_OF_RANGE,
    faulted,
    said,
    with_one,
)
from tests.analysis.test_waits import AT_FLAG, FLAG, IS_ZERO, LOAD, alarms, beside_a_barrier, diagnosed
from tests.api.test_jobs import verdict
from tests.conftest import dump, state_of
from tests.logs.test_collectives import timeout
from tests.rig import flight
from tests.rig.flight import call
from tests.rig.made_state import NOT_CAPTURED, MadeState, MadeWarp, pc

DATA_IN_R6, ACCESS = FROM_DATA[0], "LDG.E R0, [R2.64]"
OTHER = DATA - GIB
TWO_POINTERS = [*ARGUMENTS, Argument("float*", OTHER.to_bytes(8, "little"), 0x218, "other")]


def fault_of(before, address, after=(), arguments=ARGUMENTS, buffers=BUFFERS, lanes=1, contents=None, **registers):
    """ACCESS faults after some code. `address` is a lane's, or a function from the lane to that."""
    of = address if callable(address) else lambda lane: address
    registers = {"R2": of, "R3": lambda lane: of(lane) >> 32, "R6": DATA, "R7": DATA >> 32, **registers}
    warp = MadeWarp(dict.fromkeys(range(lanes), len(before) + len(after) + 2), registers, ILLEGAL, len(before) + 1)
    state = MadeState([*before, ACCESS, *after, "EXIT"], [warp], arguments, buffers, contents=contents or {})
    return diagnose(state).faults[0]


# What the registers show


def test_a_load_that_faulted_may_have_written_anything():
    junk, addresses = 0x1234_5678, with_one(4352, 0)
    texts = ["LDS.U8 R0, [R2]", "IADD3 R4, R2, R0, RZ"]
    found = faulted(texts, addresses, OUT_OF_RANGE, R0=junk, R4=lambda lane: addresses[lane] + junk)
    assert found.lanes == (5,) and "contradict the code" not in said(found)


@pytest.mark.parametrize(("special", "lanes"), [("SR_CLOCKLO", ()), ("SR_SWINLO", (5,))])
def test_two_readings_of_a_clock_are_not_one_value(special, lanes):
    read = f"S2R R2, {special}"
    assert faulted(["LDS R0, [R2]", read], with_one(4352, 0), OUT_OF_RANGE, before=[read]).lanes == lanes


@pytest.mark.parametrize(("last_lane_at", "is_blamed"), [(7, True), (2, False)])
def test_a_uniform_register_may_have_been_written_by_lanes_elsewhere(last_lane_at, is_blamed):
    before = ["@P1 BRA @3", "BRA @2", "R2UR UR4, R20", "MOV R2, UR4"]
    lines = dict.fromkeys(range(31), 7) | {31: last_lane_at}
    registers = {"UR4": 1 << 20, "P1": lambda lane: lines[lane] == 7}
    found = faulted(["LDS R0, [R2]", "MOV R2, RZ"], [0] * 32, OUT_OF_RANGE, before, warp={"lines": lines}, **registers)
    assert bool(found.lanes) is is_blamed


HALVED = [DATA_IN_R6, "LDG.E R8, [R6.64]", "SHF.R.U32.HI R8, RZ, 0x1, R8", "IMAD.WIDE R2, R8, 0x4, R6"]


def test_memory_that_has_changed_since_it_was_loaded_discredits_no_register():
    found = fault_of(HALVED, DATA + GIB, contents={DATA: bytes([6, 0, 0, 0])}, R8=GIB // 4)
    assert found.cause.value == "index-loaded" and "contradict the code" not in said(found)


@pytest.mark.parametrize(("rest", "is_read"), [(b"\1", True), (b"\0", False)])
def test_a_page_of_zeros_may_be_one_that_the_driver_could_not_read(rest, is_read):
    lost = ["MOV R2, RZ", "MOV R3, RZ", "MOV R8, RZ"]
    found = fault_of(HALVED, 0, lost, contents={DATA: bytes(4) + rest * 4092}, R8=0)
    assert ("every address lies in memory that exists" in said(found)) is is_read


@pytest.mark.parametrize(("size", "is_sure"), [(4096, True), (4 * GIB, False)])
def test_half_an_address_may_still_be_inside_a_large_buffer(size, is_sure):
    after, buffers = ["MOV R3, RZ", "MOV R8, RZ"], [Buffer(DATA, size)]
    found = fault_of(FROM_DATA, DATA + 3 * GIB, after, buffers=buffers, R3=0, R8=0)
    assert ("No allocation lies there" in said(found)) is is_sure


# The pointer and the index


@pytest.mark.parametrize(("second_call", "argument"), [("NOP", 0), ("CALL.REL.NOINC @6", None)])
def test_an_exited_warp_may_have_come_by_either_call(second_call, argument):
    first, second = "LDC.64 R2, c[0x0][0x210]", "LDC.64 R2, c[0x0][0x218]"
    sass = [first, "CALL.REL.NOINC @6", second, second_call, "EXIT", ACCESS, "RET.REL.NODEC R20 0x0"]
    state = MadeState(sass, [MadeWarp(1)], TWO_POINTERS, lost_traps=[Trap(ILLEGAL, pc(6), 0, 0, 0, None)])
    (found,) = diagnose(state).faults
    assert (found.access and found.access.argument) == argument


def test_lanes_that_chose_another_pointer_are_not_far_from_the_first():
    choice = [DATA_IN_R6, "@P0 LDC.64 R6, c[0x0][0x218]", FROM_DATA[1]]

    def base(lane):
        return OTHER if lane % 2 else DATA

    registers = {"P0": lambda lane: lane % 2, "R6": base, "R7": lambda lane: base(lane) >> 32, "R8": 0}
    assert fault_of(choice, base, arguments=TWO_POINTERS, buffers=NOT_CAPTURED, lanes=32, **registers).lanes == ()


@pytest.mark.parametrize(("second", "element"), [(7, 0), (-7, None)])
def test_of_two_negative_loads_neither_is_the_culprit(second, element):
    loads = ["LDG.E R8, [R6.64]", "LDG.E R9, [R6.64+0x4]", "IADD3 R10, R8, R9, RZ", "IMAD.WIDE R2, R10, 0x4, R6"]
    index = second - 5_000_000
    found = fault_of([DATA_IN_R6, *loads], DATA + 4 * index, R8=-5_000_000, R9=second, R10=index)
    assert (found.index_from and found.index_from.element) == element


def test_a_sentinel_that_wraps_round_is_a_bad_load_and_no_overflow():
    row = [DATA_IN_R6, "LDG.E R8, [R6.64]", "IMAD R9, R8, 0x40, RZ", "IMAD.WIDE.U32 R2, R9, 0x4, R6"]
    assert fault_of(row, DATA + 4 * (2**32 - 64), R8=-1, R9=-64).cause.value == "index-loaded"


@pytest.mark.parametrize(("start", "is_a_count"), [("0x28", True), ("c[0x0][0x218]", False)])
def test_an_argument_that_goes_into_the_index_is_not_the_arrays_length(start, is_a_count):
    arguments = [*ARGUMENTS, Argument("int", (40).to_bytes(4, "little"), 0x218, "n")]
    index = [DATA_IN_R6, "S2R R9, SR_TID.X", f"IADD3 R8, R9, {start}, RZ", FROM_DATA[1]]
    found = fault_of(index, DATA + 160, arguments=arguments, buffers=[Buffer(DATA, 64)], R8=40, R9=0)
    assert ("reaches n" in said(found)) is is_a_count


def test_a_warp_that_has_passed_in_the_bad_page_vouches_for_nothing():
    start = DATA + (2 << 20) - 128
    sass = [DATA_IN_R6, "S2R R8, SR_TID.X", FROM_DATA[1], ACCESS, "EXIT"]
    registers = {"R2": lambda lane: start + 256 + 4 * lane, "R3": start >> 32}
    warps = [MadeWarp(5), MadeWarp(5), MadeWarp(5, registers, ILLEGAL, 4)]
    arguments = [Argument("float*", start.to_bytes(8, "little"), 0x210, "data")]
    assert "after data[31] and no later than data[64]" in said(diagnose(MadeState(sass, warps, arguments)).faults[0])


# Hangs


def test_a_block_that_may_have_lost_a_faulted_warp_gets_no_verdict():
    assert alarms(beside_a_barrier("EXIT", lost_traps=[Trap(ILLEGAL, pc(3), 0, 0, 0, None)])) == []


def test_one_block_does_not_stand_for_others_that_differ_from_it():
    sass = ["@P0 BRA @4", "BAR.SYNC 0x0", "EXIT", LOAD, IS_ZERO, "@P1 BRA @4", "EXIT"]
    pollers = (MadeWarp(4, AT_FLAG | {"R2": FLAG + 4 * bool(block)}) for block in range(60))
    warps = [warp for poller in pollers for warp in (MadeWarp(2, blocked=True), poller)]
    (found,) = diagnosed(sass, *warps, blocks=60, contents={FLAG: bytes([0, 0, 0, 0, 1, 0, 0, 0])}).hangs
    assert (found.id, found.count) == ("divergent-barrier", 1)


@pytest.mark.parametrize(("count", "verdicts"), [("0x40", []), ("0x60", ["block-deadlock"])])
def test_exits_may_open_a_named_barrier_that_counts_the_whole_block(count, verdicts):
    sass = ["@P0 BRA @4", f"BAR.SYNC 0x1, {count}", "EXIT", "STG.E [R2.64], R0", "EXIT"]
    assert alarms(diagnosed(sass, MadeWarp(2, blocked=True), MadeWarp(4))) == verdicts


def test_a_poll_that_counts_its_tries_may_give_up():
    tries = ["IADD3 R7, R7, 0x1, RZ", IS_ZERO, "ISETP.LT.AND P1, PT, R7, 0x1000, P1", "@P1 BRA @4"]
    sass = ["@P0 BRA @4", "BAR.SYNC 0x0", "EXIT", LOAD, *tries, "EXIT"]
    look = diagnosed(sass, MadeWarp(2, blocked=True), MadeWarp(4, AT_FLAG | {"R7": 3}))
    assert alarms(look) == [] and any(ExternalReleaser.GIVING_UP in role.external for role in look.waits)


def test_a_barrier_that_another_warp_has_passed_is_open():
    look = diagnosed(["NOP", "BAR.SYNC 0x0", LOAD, IS_ZERO, "@P1 BRA @3", "EXIT"], MadeWarp(2), MadeWarp(3, AT_FLAG))
    assert look.hangs == compared(look, look, seconds=1).hangs == ()


def test_nothing_is_concluded_from_the_threads_that_a_damaged_dump_lacks():
    def found(*damage):
        report = explain_state("gpu.core", state_of(dump("hang")[0]), damage, Excerpts(LocalMachine()), 0)
        return [finding.id for finding in report.findings]

    assert "divergent-barrier" in found() and found(known("dump-truncated")) == ["dump-truncated"]


# Jobs


@pytest.mark.parametrize(("ago", "severity"), [(600, "error"), (3, "warning")])
def test_ranks_that_have_waited_for_a_moment_may_be_healthy(ago, severity, tmp_path, monkeypatch):
    monkeypatch.setattr(flight, "START", int(time.time()) - ago)
    (found,) = cudaview.explain(flight.write(tmp_path / "run", [[call(1), call(2, done=False)], [call(1)]])).findings
    assert (found.id, found.severity) == ("straggler", severity)


def test_two_records_of_a_group_of_eight_are_no_majority(tmp_path):
    calls = [[call(1, size=size, done=False)] for size in (8, 8, 9)]
    assert verdict(flight.write(tmp_path / "run", calls + [None] * 5))[:2] == ("collective-mismatch", [0, 1, 2])


def test_the_peer_of_a_send_is_not_blamed_while_it_waits_for_another(tmp_path):
    calls = [[call(0, "send 0->1", done=False, is_p2p=True)], [call(1, group="1", done=False)], []]
    assert verdict(flight.write(tmp_path / "run", calls, {"1": [1, 2]})) == ("straggler", [2], [0, 1])


@pytest.mark.parametrize(("lines", "is_behind"), [(2, True), (1, False)])
def test_a_rank_at_another_number_may_be_in_another_group(lines, is_behind, tmp_path):
    """Only the second line of a time-out names the group."""
    records = (timeout(rank, sequence=48 if rank == 3 else 50).splitlines()[:lines] for rank in range(4))
    (tmp_path / "job.log").write_text("".join(f"{line}\n" for record in records for line in record))
    assert ("Rank 3 is behind" in str(cudaview.explain(tmp_path / "job.log"))) is is_behind


@pytest.mark.parametrize(("rank", "findings"), [(1, 1), (0, 2)])
def test_another_ranks_error_is_not_the_dumps_event(rank, findings, tmp_path):
    shutil.copy(dump("fault")[0], tmp_path / "core.rank1")
    error = "RuntimeError: CUDA error: an illegal memory access was encountered"
    (tmp_path / "job.log").write_text(f"[rank{rank}]: {error}\n")
    assert len(cudaview.explain(tmp_path).findings) == findings

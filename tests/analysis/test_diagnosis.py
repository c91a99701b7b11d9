"""The diagnosis, in tables, on states that are written by hand."""

import pytest

from cudaview.analysis.diagnosis import diagnose, stages
from cudaview.model.facts.faults import ArgumentsUnknown, NoInstruction, RanOn, WarpExited
from cudaview.model.faults import Trap
from cudaview.model.gpu import Dim3, WarpSeat
from cudaview.model.state import Buffer, Lack, Unknown
from cudaview.report.keys import of_finding, to_finding
from tests.rig.made_state import MadeState, MadeWarp, pc

DATA, ILLEGAL = 0x7F39_0000_0000, "Warp Illegal Address"
STORE = ["STG.E [R2.64], R0", "NOP", "EXIT"]


def storing(wild=(5,), **options):
    """A warp that has run line 1 of STORE, in which some lanes are far outside the buffer."""
    address = {"R2": lambda lane: (1 << 31) if lane in wild else 4 * lane, "R3": DATA >> 32}
    return MadeWarp(**{"lines": 2, "registers": address, "exception": ILLEGAL, "error_line": 1, **options})


def fault_of(*warps, sass=STORE, **options):
    (fault,) = diagnose(MadeState(sass, list(warps), buffers=[Buffer(DATA, 4096)], **options)).faults
    return fault


@pytest.mark.parametrize(
    ("warp", "lanes"),
    [
        pytest.param(storing(), (5,), id="one lane"),
        pytest.param(storing(wild=(5, 9)), (5, 9), id="two lanes"),
        pytest.param(storing(registers={}), (), id="no registers"),
        pytest.param(storing(error_line=None), (), id="no faulting instruction"),
        pytest.param(storing(exception="Warp Illegal Instruction"), (), id="no fault of an address"),
    ],
)
def test_the_lanes_that_are_blamed(warp, lanes):
    assert fault_of(warp).lanes == lanes


def test_an_imprecise_exception_blames_no_lane(monkeypatch):
    """The instruction is then only near the one that faulted, and its registers say nothing."""
    from cudaview.model import exceptions

    imprecise = exceptions.kind_named(ILLEGAL)._replace(exact=False)
    monkeypatch.setitem(exceptions._BY_ID, imprecise.id, imprecise)
    assert fault_of(storing()).lanes == ()


def test_a_lane_that_has_not_reached_the_instruction_is_not_blamed():
    sass = ["@P0 BRA @4", "STG.E [R2.64], R0", "BRA @6", "NOP", "NOP", "EXIT"]
    elsewhere = {lane: 4 if lane == 9 else 3 for lane in range(32)}
    assert fault_of(storing(wild=(5, 9), lines=elsewhere, error_line=2), sass=sass).lanes == (5,)


def test_a_fault_is_placed_at_its_instruction_and_names_its_process():
    fault = fault_of(MadeWarp(3), storing(), process=2)
    assert (fault.place.line, fault.seat, fault.thread) == (1, WarpSeat(2, 0, 0, 1), Dim3(37))
    assert (fault.fact(RanOn).halted_at.line, fault.fact(ArgumentsUnknown).why.lack) == (2, Lack.NOT_CAPTURED)


def test_warps_that_fault_on_one_line_are_one_finding():
    assert fault_of(storing(), MadeWarp(3), storing()).count == 2


def test_a_halt_is_never_given_as_the_faulting_line():
    fault = fault_of(storing(error_line=None))
    assert fault.place.line is None and fault.fact(NoInstruction)


def test_a_warp_that_has_exited_leaves_its_line():
    fault = fault_of(MadeWarp(3), lost_traps=[Trap(ILLEGAL, pc(1), device=0, sm=0)])
    assert (fault.place.line, fault.kernel, fault.warp, fault.lanes) == (1, "kernel", None, ())
    assert fault.fact(WarpExited)


def test_without_a_disassembler_the_line_is_still_given():
    diagnosis = diagnose(MadeState(Unknown(Lack.NOT_DISASSEMBLED), [storing()]))
    assert [(finding.id, finding.place.line) for finding in diagnosis.findings] == [
        ("warp-illegal-address", 1),
        ("disassembly-failed", None),
    ]


def test_each_stage_adds_to_the_last_under_one_key():
    first, second, last = stages(MadeState(STORE, [storing()], buffers=[Buffer(DATA, 4096)]))
    assert [stage.faults[0].lanes for stage in (first, second, last)] == [(), (5,), (5,)]
    assert len({stage.faults[0].key for stage in (first, second, last)}) == 1
    assert (second.groups, last.groups[0].threads) == (None, 32)


def test_a_stored_finding_keeps_its_key_and_its_words():
    stored = of_finding(fault_of(storing()))
    again = of_finding(to_finding(stored))
    assert stored["key"] == "warp-illegal-address|kernel|up.cu:1"
    assert all(again[name] == stored[name] for name in ("key", "summary", "claims", "fix", "lanes", "exhibits"))

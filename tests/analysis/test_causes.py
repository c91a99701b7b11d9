"""What `explain` says of the zoo's planted bugs, in optimised CUDA C++ and Triton, against what is true of them."""

from dataclasses import replace

import pytest
from msgspec import structs

from cudaview.emulator.memory import FaultedLoad
from tests.pinned import told
from tests.rig import scoring, zoo
from tests.rig.zoo import Variation, sentences
from tests.rig.zoo.generating import generated
from tests.rig.zoo.planting import floats

BUGS = scoring.memory_bugs()
every_bug = pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
# Their index comes through an atomic, a float, or a load that the loop has since repeated.
SOURCE_NOT_FOLLOWED = {"chased_index", "triton_atomic_index", "stale_counter", "escaped_particle"}
# Without global memory, nothing shows which turn of the loop faulted.
BAD_TURN_UNKNOWN = {"sparse_column", "starts_past_the_end", "freed_page"}
# One float looks like four bytes, so the distance is given in bytes.
ELEMENT_SIZE_UNKNOWN = {"triton_bumped_pointer", "byte_cache"}
# Without global memory the dump fits a freed pointer too, or garbage as well as an overflow. Both are given.
TWO_CAUSES = {"struct_argument", "triton_bad_token", "triton_slot_overflow", "long_context", "stale_slot"}
TWO_CAUSES |= {"scalar_label", "byte_cache", "freed_layers"}


def pinned_marks(crash, folder, snapshot):
    report = scoring.explained(crash, folder)
    marks = scoring.marks_of(report, crash)
    assert not marks.false and told(report.to_dict()["findings"][:1]) == snapshot
    return marks


@every_bug
def test_a_warp_that_halts_at_once_gives_line_argument_element_and_cause(bug, tmp_path, snapshot):
    marks = pinned_marks(zoo.crash(bug, Variation()), tmp_path, snapshot)
    assert not marks.false and marks.right >= {"line", "argument"}
    assert marks.is_located or bug.name in BAD_TURN_UNKNOWN | ELEMENT_SIZE_UNKNOWN
    if bug.name not in SOURCE_NOT_FOLLOWED | BAD_TURN_UNKNOWN:
        assert "all lanes" in marks.right and ("cause" in marks.right) == (bug.name not in TWO_CAUSES)
        assert "index's element" in marks.right or not bug.index_from


@every_bug
@pytest.mark.parametrize("draw", range(3))
def test_nothing_false_is_said_whatever_the_hardware_does(bug, draw, tmp_path, snapshot):
    pinned_marks(zoo.crash(bug, Variation.drawn(1000 * draw + BUGS.index(bug))), tmp_path, snapshot)


@pytest.mark.parametrize("name", [name for name, bug in zoo.BUGS.items() if bug not in BUGS])
def test_all_that_is_said_of_an_assert_or_a_trap(name, tmp_path, snapshot):
    report = scoring.explained(zoo.crash(zoo.BUGS[name], Variation()), tmp_path)
    assert told(report.to_dict()["findings"][:1]) == snapshot


def test_a_loop_whose_turns_cannot_be_counted_is_not_worked_back_past_its_start(tmp_path):
    marks = scoring.score(zoo.crash(zoo.BUGS["packed_start"], Variation(faulted_load=FaultedLoad.ZEROS)), tmp_path)
    assert marks.is_located and not marks.false


def test_a_negative_row_of_which_only_the_low_bits_are_left_is_no_overflow(tmp_path):
    bug = zoo.BUGS["adapter_overflow"]
    out, _, adapters, stride = bug.arguments
    arguments = (out, floats("Weights", 4096), replace(adapters, planted={2: -70_001}), stride._replace(value=512))
    marks = scoring.score(
        zoo.crash(replace(bug, arguments=arguments, cause="index-loaded"), Variation(gap=9)), tmp_path
    )
    assert "cause" in marks.right and not marks.false


def test_junk_in_a_narrow_load_after_the_fault_contradicts_nothing(tmp_path):
    variation = Variation(gap=87, faulted_load=FaultedLoad.JUNK)
    assert scoring.score(zoo.crash(zoo.BUGS["warp_per_row"], variation), tmp_path).is_located


def test_where_the_bad_turn_cannot_be_told_a_latest_one_that_goes_far_is_shown(tmp_path):
    finding = scoring.explained(zoo.crash(zoo.BUGS["freed_page"], Variation(gap=0)), tmp_path).findings[0]
    assert not finding.lanes and finding.access.element is None
    assert "need not be the bad one: Every lane reads Keys[35,840,544] to" in " ".join(finding.evidence)


@pytest.mark.parametrize("name", ["bad_index", "triton_slot_overflow", "triton_bad_page", "constant_width_overflow"])
@pytest.mark.parametrize("gap", [7, 117])
def test_memory_that_the_driver_could_not_read_is_not_taken_for_zeros(name, gap, tmp_path):
    crash = zoo.crash(zoo.BUGS[name], Variation(gap=gap, kept="everything"))
    crash.dump.memory = {at: data if isinstance(data, int) else len(data) for at, data in crash.dump.memory.items()}
    assert not scoring.score(crash, tmp_path).false
    assert "from memory as it is now" not in str(scoring.explained(crash, tmp_path))


def test_nor_is_a_constant_bank(tmp_path):
    crash = zoo.crash(zoo.BUGS["no_bound"], Variation(banked=True))
    crash.dump.params = bytes(len(crash.dump.params))
    assert "arguments were not captured" in str(scoring.explained(crash, tmp_path))


@pytest.mark.parametrize(
    ("name", "true", "false"),
    [
        ("no_bound", "blockDim.x + threadIdx.x", "blockDim.x - threadIdx.x"),
        ("no_bound", "which is 1,000", "which is 1,001"),
        ("no_bound", "Lanes 8-31", "Lanes 7-31"),
        ("no_bound", "x[1,023]", "x[1,024]"),
        ("no_bound", "< n)", "< a)"),
        ("no_bound", "start of x", "start of y"),
        ("triton_row_overflow", "* row_stride +", "* 2 * row_stride +"),
        ("slot_overflow", "2,917,416,", "2,917,417,"),
        ("bad_index", "wrote indices[165]", "wrote indices[164]"),
        ("bad_index", "and is 1,065", "and is 1,066"),
    ],
)
def test_the_scorer_sees_a_wrong_formula_number_range_or_name(name, true, false, tmp_path):
    crash = zoo.crash(zoo.BUGS[name], Variation())
    finding = scoring.explained(crash, tmp_path).findings[0]
    claims = [structs.replace(claim, text=claim.text.replace(true, false)) for claim in finding.claims]
    spoilt = structs.replace(finding, claims=tuple(claims), fix=finding.fix.replace(true, false))
    assert len(list(sentences.Reader(spoilt, crash, crash.truth.warp(finding.sm, finding.warp)).false_sentences())) >= 1


@pytest.mark.parametrize(("seed", "in_triton"), [(1, False), (2, False), (4, True)])
def test_a_generated_kernel(seed, in_triton, tmp_path):
    marks = scoring.score(zoo.crash(generated(seed, in_triton), Variation()), tmp_path)
    assert not marks.false and marks.right >= {"line", "argument"}

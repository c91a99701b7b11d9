"""Each fix is tried, and each subtle bug gets the words that lead to it."""

from dataclasses import replace

import pytest

import cudaview
from cudaview.analysis.faults.provenance import definitions
from tests.rig import scenarios, scoring, zoo
from tests.rig.zoo import Variation, mending
from tests.rig.zoo.planting import indices

# Their fix says where to look, and no edit: no argument is their bound, or their index comes from no one element.
# fmt: off
ONLY_POINTED_AT = {
    "async_mask", "bumped_pointer", "chased_index", "counted_down", "divided_index", "dynamic_shared", "elected_lane",
    "escaped_particle", "extra_tile", "grid_stride", "inlined_view", "input_stride", "last_tile",
    "mask_without_start", "midpoint_overflow", "no_mask_at_all", "no_stop_token", "null_in_table", "pitched_image",
    "sharded_weight", "stale_counter", "stale_winner", "swapped_stride", "too_many_voters", "triton_async_mask",
    "triton_atomic_index", "triton_bumped_pointer", "untransposed_bounds", "vector_count", "wrong_group"
}
# fmt: on


def first_finding(name, folder, **variation):
    return scoring.explained(zoo.crash(zoo.BUGS[name], Variation(**variation)), folder).findings[0]


@pytest.mark.parametrize("bug", scoring.memory_bugs(), ids=lambda bug: bug.name)
def test_with_its_fix_applied_a_kernel_no_longer_faults(bug, tmp_path):
    mended = mending.mended(bug, first_finding(bug.name, tmp_path, kept="everything").fix)
    assert (mended is None) == (bug.name in ONLY_POINTED_AT)
    assert not mended or not mending.faults(mended)


def test_a_fix_that_widens_the_wrong_product_is_seen_to_fail():
    wrong = "Widen before you multiply: tl.program_id(1).to(tl.int64) * head_stride"
    assert mending.faults(mending.mended(zoo.BUGS["third_product"], wrong))


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("third_product", "index-overflow", ["Widen before you multiply: block.to(tl.int64) * block_stride"]),
        ("dropped_arguments", "index-overflow", ["source[-2,147,434,496]", "tl.program_id(0).to(tl.int64) * row"]),
        ("freed_layers", None, ["Either this index is too large, or layers has been freed", "catch --memory"]),
        ("too_many_voters", "index-computed", ["ballots[643]", "or 640 elements", "threadIdx.x * 20 + blockIdx.x"]),
        (
            "odd_header",
            "misaligned",
            ["The term header, which is 5,", "Make header a multiple of 2", "put_pair(scratch"],
        ),
        ("stale_winner", "index-loaded", ["loaded from winner, in shared memory", "the bits of the float 0.5"]),
        ("named_fields", "index-loaded", ["sheet.order[2] * sheet.shape.area", "int .shape.sides[1]  8"]),
        ("before_a_pack", "index-computed", ["sums[100]", "if (blockIdx.x * blockDim.x + threadIdx.x < count)"]),
        ("divided_three_ways", "index-computed", ["threadIdx.x) / width", "threadIdx.x) % width", "threadIdx.x) / 7"]),
        ("row_overrun", "index-loaded", ["Read links only where blockIdx.x < most_links"]),
        ("sentinel_argument", "index-loaded", ["Skip the access where labels[9] equals ignored"]),
        ("innocent_start", "index-loaded", ["Add this bound to the mask: start + tl.arange(…) < length"]),
        ("no_mask_at_all", "index-computed", ["tl.program_id(0) * 256 + tl.arange(…)", "this access has none"]),
    ],
)
def test_what_is_said_without_global_memory(name, cause, words, tmp_path):
    report = scoring.explained(zoo.crash(zoo.BUGS[name], Variation()), tmp_path)
    assert (report.findings[0].cause or None) == cause
    assert [part for part in words if part not in " ".join(str(report).split(" \n"))] == []


@pytest.mark.parametrize("gap", [1, 3, 6])
def test_garbage_is_never_called_an_overflow(gap, tmp_path):
    for finding in (first_finding("garbage_pick", tmp_path, seed=seed, gap=gap) for seed in range(6)):
        assert finding.cause != "index-overflow" and "picks[1]" in finding.fix and not finding.fix.startswith("Widen")


@pytest.mark.parametrize(
    ("name", "above", "cause"),
    [
        ("constant_width_overflow", 0, None),
        ("constant_width_overflow", 1 << 28, "index-loaded"),
        ("constant_width_overflow", 1 << 36, "index-overflow"),
    ],
)
def test_where_a_loaded_value_is_lost_the_next_pointer_decides(name, above, cause, tmp_path):
    crash = zoo.crash(bug := replace(zoo.BUGS[name], arch="sm_75"), Variation())
    start = crash.placement.addresses[bug.pointer]
    assert start == max(crash.placement.addresses.values())
    crash.dump.params = crash.dump.params[:-8] + (above and start + above).to_bytes(8, "little")  # which is never read
    assert (scoring.explained(crash, tmp_path).findings[0].cause or None) == cause


def test_a_long_loop_costs_no_part_of_the_answer(tmp_path):
    scenarios.long_loop(480).write(tmp_path / "long.core")
    (finding,) = cudaview.explain(tmp_path / "long.core").findings
    assert (finding.lanes, finding.access.element, finding.index_from.element) == ((5,), 576_000_000, 37)


@pytest.mark.parametrize("budget", range(1, 30, 4))
@pytest.mark.parametrize("name", ["triton_row_overflow", "third_product", "triton_bad_token"])
def test_what_the_budget_cuts_short_is_left_out(name, budget, tmp_path, monkeypatch):
    monkeypatch.setattr(definitions, "BUDGET", budget)
    report = scoring.explained(crash := zoo.crash(zoo.BUGS[name], Variation()), tmp_path)
    assert [claim for claim in scoring.marks_of(report, crash).false if "were not followed" not in claim] == []
    assert budget > 1 or "were not followed" in str(report)


def test_a_loaded_value_that_is_itself_past_the_bound_is_not_innocent(tmp_path):
    bug = zoo.BUGS["innocent_start"]
    arguments = (*bug.arguments[:2], indices("starts", 4, 3, 2100), *bug.arguments[3:])
    (finding,) = scoring.explained(zoo.crash(replace(bug, arguments=arguments), Variation()), tmp_path).findings
    assert finding.fix.startswith("Find what wrote starts[3]")


def test_a_test_elsewhere_is_not_advised_if_it_would_not_keep_the_access_in_bounds(tmp_path):
    guarded = "    if ((int)threadIdx.x + 900 < width) out[0] = 0;\n    int pick"
    bug = mending.edited(zoo.BUGS["garbage_pick"], lambda kernel: kernel.replace("    int pick", guarded))
    (finding,) = scoring.explained(zoo.crash(bug, Variation(kept="everything")), tmp_path).findings
    assert finding.fix.startswith("Find what wrote picks[1]")

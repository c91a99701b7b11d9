"""Each fix is tried, and each subtle bug gets the words that lead to it."""

from dataclasses import replace

import pytest

from tests.rig import scoring, zoo
from tests.rig.zoo import Variation, mending
from tests.rig.zoo.planting import Buffer

# Their fix says where to look, and no edit: no argument is their bound, or their index comes from no one element.
ONLY_POINTED_AT = ["async_mask", "bumped_pointer", "chased_index", "counted_down", "divided_index", "dynamic_shared", "elected_lane", "escaped_particle", "extra_tile", "grid_stride", "inlined_view", "input_stride", "last_tile", "mask_without_start", "midpoint_overflow", "no_mask_at_all", "no_stop_token", "null_in_table", "pitched_image", "sharded_weight", "stale_counter", "stale_winner", "swapped_stride", "too_many_voters", "triton_async_mask", "triton_atomic_index", "triton_bumped_pointer", "untransposed_bounds", "vector_count", "wrong_group"]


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
    pointers = [crash.placement.value(given) for given in bug.arguments if isinstance(given, Buffer)]
    start = crash.placement.addresses[bug.pointer]
    other = next(at for at in pointers if at not in (start, crash.placement.addresses[bug.index_from.name]))
    assert max(pointers) == start
    crash.dump.params = crash.dump.params.replace(
        *(at.to_bytes(8, "little") for at in (other, above and start + above))
    )
    assert (scoring.explained(crash, tmp_path).findings[0].cause or None) == cause

"""Bugs that are planted in the kernels of real packages, and the zoo on other GPUs and builds."""

from dataclasses import replace

import pytest

from tests.rig import scoring, zoo
from tests.rig.real.__main__ import crashed, leads_to_the_edit
from tests.rig.real.bugs import BUGS

# With -G their pointer or index passes through a call or a local object, which is not followed.
THINNER_WITH_DEBUG = {
    "inlined_view",
    "shared_bin",
    "warp_per_row",
    "unrolled_items",
    "unknown_expert",
    "page_overflow",
    "stale_slot",
}
THINNER = {"sm_120": {"bumped_pointer", "scalar_label"}}  # the code there overwrites other registers


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_the_report_leads_straight_to_the_edit(bug, tmp_path):
    report = scoring.explained(crash := crashed(bug, 0), tmp_path)
    marks = scoring.marks_of(report, crash)
    # The position of that one's page was made from values that are all overwritten, so only its table is named.
    assert leads_to_the_edit(report, marks, bug) or (
        bug.name == "decode_page" and "indices[…]" in report.findings[0].fix
    )
    assert not marks.false
    assert not scoring.score(crashed(bug, 1), tmp_path).false


@pytest.mark.parametrize("build", ["sm_75", "sm_86", "sm_89", "sm_120", "-G"])
@pytest.mark.parametrize("source", sorted({bug.source for bug in scoring.memory_bugs() if not bug.is_triton}))
def test_another_build_is_explained_as_well(source, build, tmp_path):
    def marks(bug):
        return scoring.score(zoo.crash(bug, zoo.Variation(kept="everything")), tmp_path)

    for bug in (bug for bug in scoring.memory_bugs() if bug.source == source):
        if (bug.name, build) not in (("async_mask", "sm_75"), ("odd_header", "-G")):  # these have no such instruction
            other = marks(replace(bug, flags=("-G",)) if build == "-G" else replace(bug, arch=build))
            lost = (marks(bug).right - other.right) & {"name", "element", "cause", "lanes"}
            assert not other.false, bug.name
            assert not lost or bug.name in (THINNER_WITH_DEBUG if build == "-G" else THINNER.get(build, ())), bug.name

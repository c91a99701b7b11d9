"""The zoo of planted wrong results, on the rig's GPU with no debugger."""

import pytest

from cudaview.report import keys
from cudaview.report.words import Face
from tests.conftest import need
from tests.pinned import told
from tests.rig.wrong.__main__ import GPUS, races_in
from tests.rig.wrong.bugs import BUGS, SOUND

# No branch or mask sets the first two apart. The compiler gives the others' instruction another line, or none.
UNTRACED = {"sign_is_forgotten", "padding_of_zeros", "half_overflows", "flashinfer_norm_no_eps", "sums_of_nothing"}


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_a_wrong_result_is_traced_to_its_line(bug, snapshot):
    need("nvcc")
    found = bug.finding()
    assert bug.score(found) == ("untraced" if bug.name in UNTRACED else "traced")
    assert told([keys.of_finding(found, Face.REPORT)]) == snapshot


@pytest.mark.parametrize(("kernel", "arch"), [*zip(SOUND, GPUS * 9, strict=False)], ids=lambda x: getattr(x, "name", x))
def test_a_sound_kernel_has_no_race(kernel, arch):
    need("nvcc")
    assert races_in(kernel, arch, 4) == []

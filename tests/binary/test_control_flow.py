"""Where instructions send a thread, and that the faults and the hangs see the same edges."""

import pytest

from cudaview.analysis.faults.provenance.cfg import Cfg, Program
from cudaview.binary.sass.constants import Fixed, fixed_value
from cudaview.binary.sass.flow import Flow
from cudaview.model.program import SASS_BYTES
from tests.conftest import code_of
from tests.rig import zoo
from tests.rig.made_state import MadeState, pc


def flow_of(*sass):
    return Flow(MadeState(list(sass), []).listings([pc(1)])[pc(1)])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("NOP", [2]),
        ("BRA @3", [3]),
        ("BRA 0x20", [3]),
        ("@PT BRA @3", [3]),
        ("@!P0 BRA @3", [3, 2]),
        ("BRA.U UP0, @3", [3, 2]),
        ("BRA.DIV UR4, @3", [3, 2]),
        ("BRX R8 -0x10", None),
        ("EXIT", []),
        ("@P0 EXIT", [2]),
        ("BPT.TRAP 0x1", []),
        ("RET.REL.NODEC R20 0x0", []),
        ("CALL.REL.NOINC @3", [2]),
        ("@P0 CALL.REL.NOINC @3", [3, 2]),  # how sm_80 leaves a long loop
    ],
)
def test_what_can_follow(text, lines):
    assert flow_of(text, "NOP", "EXIT").after(pc(1)) == (lines and [*map(pc, lines)])


@pytest.mark.parametrize(
    ("between", "value"),
    [
        ("NOP", Fixed(None, 7)),
        ("CALL.ABS.NOINC 0x0", None),
        ("@P0 MOV R4, 0x8", None),
        ("@P0 MOV R4, 0x7", Fixed(None, 7)),
    ],
)
def test_what_a_register_still_holds(between, value):
    assert fixed_value(flow_of("MOV R4, 0x7", between, "EXIT"), pc(3), "R4") == value


@pytest.mark.parametrize("name", ["last_tile", "midpoint_overflow", "sparse_column", "index_assert", "triton_bad_page"])
def test_both_graphs_have_the_same_edges_in_real_code(name):
    bug = zoo.BUGS[name]
    entry = bug.build().cubin.entry(bug.kernel)
    flow = Flow(code_of(bug.build().cubin).listings([entry])[entry])
    cfg = Cfg(Program(flow.text, [entry]), entry)
    edges = {
        cfg.end_of(block) - SASS_BYTES: {edge.target.pc for edge in outgoing if edge.target}
        for block, outgoing in cfg.outgoing.items()
        if not block.after_fault
    }
    assert len(edges) > 1 and edges == {last: set(flow.after(last)) for last in edges}

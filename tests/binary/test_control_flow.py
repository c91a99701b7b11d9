"""The CFG, its dominators and loops, and SSA, on code that is small enough to draw."""

import random

import pytest

from cudaview.binary.sass.blocks import Blocks, Point
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.opcodes import OPCODES, Trait
from cudaview.binary.sass.operands import parse
from cudaview.binary.sass.registers import EVERY_REGISTER, written
from cudaview.binary.sass.semantics.effects import LIFTERS
from cudaview.binary.sass.ssa import Routines, Ssa, ValueKind
from tests.rig.made_state import MadeState, pc

DIAMOND = "MOV R4, 0x1; @P0 BRA @5; MOV R4, 0x2; BRA @6; MOV R5, 0x3; NOP; EXIT"
NEST = "MOV R4, RZ; MOV R5, RZ; IADD3 R5, R5, 0x1, RZ; @P0 BRA @3; IADD3 R4, R4, 0x1, RZ; @P1 BRA @2; EXIT"
CALLER = "MOV R4, 0x7; MOV R5, 0x8; CALL.REL.NOINC @5; EXIT; MOV R5, RZ; RET.REL.NODEC R20 0x0"
SWITCH = "NOP; BRX R8 -0x10; MOV R4, 0x1; BRA @6; MOV R4, 0x2; EXIT"


def cfg_of(code):
    return Cfg(MadeState(code.split("; "), []).listings([pc(1)])[pc(1)])


def pcs(*lines):
    return [*map(pc, lines)]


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
        ("BRA @9", None),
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
    assert cfg_of(f"{text}; NOP; EXIT").after(pc(1)) == (lines and pcs(*lines))


def test_paths():
    diamond, nest = cfg_of(DIAMOND), cfg_of(NEST)
    assert diamond.before(pc(6)) == pcs(4, 5)
    assert diamond.reached(pc(3)) == {*pcs(3, 4, 6, 7)}
    assert diamond.reached(pc(1), stops=frozenset(pcs(3, 5))) == {*pcs(1, 2, 3, 5)}
    assert diamond.between(pc(1), pc(5)) == {pc(2)} and diamond.between(pc(3), pc(5)) is None
    assert nest.cycle(pc(3), frozenset(pcs(1, 2, 3, 4, 5))) == {*pcs(3, 4)}
    assert not nest.cycle(pc(5), frozenset(pcs(3, 4, 5, 6)))


def test_an_indirect_jump_may_go_to_any_case_and_proves_nothing():
    cfg = cfg_of(SWITCH)
    assert [successor.pc for successor in cfg.successors(pc(2))] == pcs(3, 5)
    assert cfg.reached(pc(1)) is None and cfg.reached(pc(1), frozenset({pc(2)})) == {*pcs(1, 2)}
    assert Routines(cfg).dominates(pc(1), pc(6)) and not Routines(cfg).dominates(pc(3), pc(4))


def test_loops_nest():
    blocks = Blocks(cfg_of(NEST), pc(1))
    assert [[header.pc for header in blocks.loops_around(at)] for at in pcs(1, 4, 5)] == [[], pcs(3, 2), pcs(2)]
    assert sorted(at for block in blocks.loop(Point(pc(2))) for at in blocks.pcs(block)) == pcs(2, 3, 4, 5, 6)


def test_a_kernels_instruction_does_not_dominate_the_function_that_it_calls():
    code = Routines(cfg_of(CALLER))
    assert code.dominates(pc(5), pc(6)) and not code.dominates(pc(4), pc(6)) and not code.dominates(pc(5), pc(5))


def random_code(chance, size=12):
    forms = ("NOP", "MOV R4, 0x1", "@P0 MOV R4, 0x2", "@P0 BRA @{}", "@P1 BRA @{}", "BRA @{}", "@P0 EXIT")
    return "; ".join([*(chance.choice(forms).format(chance.randint(1, size)) for _ in range(size - 1)), "EXIT"])


def test_dominators_and_reaching_definitions_are_those_of_their_definitions():
    chance = random.Random(1)
    for _ in range(300):
        cfg = cfg_of(text := random_code(chance))
        code, live = Routines(cfg), cfg.reached(pc(1))
        sure = frozenset(at for at in cfg.named("MOV") if not cfg[at].guard)
        for at in live:
            around = cfg.reached(pc(1), frozenset({at}))
            assert {later for later in live if code.dominates(at, later)} == live - around, text
            writers = [writer for writer in sorted(cfg.named("MOV") & live) if at in cfg.reached(writer + 16, sure)]
            assert code.writers(at, "R4") == (writers, at in cfg.reached(pc(1), sure)), text


def test_a_phi_stands_only_where_paths_bring_different_values():
    ssa = Ssa(Blocks(cfg_of(DIAMOND), pc(1)))
    held = {name: ssa.defined[ssa.value(Point(pc(7)), name)] for name in ("R4", "R6")}
    assert held == {"R4": (ValueKind.PHI, "R4", Point(pc(6))), "R6": (ValueKind.ENTRY, "R6", Point(pc(1)))}
    assert ssa.value(Point(pc(5)), "R4") == ssa.value(Point(pc(2)), "R4")


def test_an_opcode_that_is_not_in_the_table_may_do_anything():
    new = parse("NEW R0, R1")
    assert written(new) == EVERY_REGISTER and new.has(Trait.VISIBLE) and new.has(Trait.STALLS)


def test_every_opcode_with_semantics_is_in_the_table():
    assert LIFTERS.keys() - OPCODES.keys() == set()

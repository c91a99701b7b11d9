"""The parser of SASS text. Every sample is a line that nvdisasm 13.1 or 13.5 printed."""

import random
import re

import pytest

from cudaview.binary.sass.operands import (
    Barrier,
    Constant,
    Descriptor,
    Float,
    Immediate,
    Instruction,
    Keyword,
    Label,
    Memory,
    Predicate,
    Register,
    Relocation,
    Special,
    parse,
)

R2_WIDE = Register("R2", suffixes=("64",))
LAST_OPERANDS = {
    "IMAD.X R15, RZ, RZ, ~R9": Register("R9", inverted=True),
    "VIADD R0, R0, -UR5": Register("UR5", negated=True),
    "FADD.FTZ R6, -RZ, |R6|.reuse": Register("R6", absolute=True),
    "HADD2 R0, R19.H0_H0, R0.reuse.H0_H0": Register("R0", suffixes=("H0_H0",)),
    "FMNMX R3, R7, -1.5, !PT": Predicate("PT", negated=True),
    "BRX R2 -0x1540": Immediate(-0x1540),
    "FADD R8, R0, -12583039": Float(-12583039.0),
    "FADD R8, R0, +INF ": Float(float("inf")),
    "IMAD.MOV R0, RZ, RZ, -c[0x0][0x18c]": Constant(0, 0x18C, negated=True),
    "LDC R2, c[0x2][R6+0xc]": Constant(2, 12, Register("R6")),
    "S2R R2, SR_TID.X": Special("SR_TID.X"),
    "LDS R7, [R0.X4+UR5+-0x10]": Memory((Register("R0", suffixes=("X4",)), Register("UR5")), -16),
    "LDG.E R7, desc[UR4][R2.64+0x4]": Memory((R2_WIDE,), 4, Register("UR4")),
    "LDTM.16dp32bit_t16_t31.x32 R4, tmem[UR20+0x20]": Descriptor("tmem", Register("UR20"), 32),
    "UTMALDG.3D [UR8], [UR18], desc[UR26]": Descriptor("desc", Register("UR26")),
    "BSYNC.RECONVERGENT B1": Barrier("B1"),
    "DEPBAR.LE SB0, 0x0, {2,1}": Keyword("{2,1}"),
    "RET.REL.NODEC R6 `(gather)": Label("gather"),
    "MOV R4, 32@lo($str$10)": Relocation(False, "$str$10"),
    "MOV R21, 32@hi((gather + .L_x_446@srel))": Relocation(True, "gather", ".L_x_446"),
}
SPELLINGS = {
    "LDGSTS.E.BYPASS.128 [R5], desc[UR26][R6.64], P6": "LDGSTS.E.BYPASS.128 desc[UR26][R6.64],P6[R5]",
    "LDGSTS.E [R16], desc[UR36][R2.64]": "LDGSTS.E desc[UR36][R2.64][R16]",
    "LDGSTS.E [R24], [R2.64]": "LDGSTS.E [R24][R2.64]",
    "LDSM.16.M88.4 R100, [R0+UR5]": "LDSM.16.M88.4 R100[R0+UR5]",
    "ATOMG.E.CAS.STRONG.GPU PT, RZ, [R10], R20, R21": "ATOMG.E.CAS.STRONG.GPU PT,RZ[R10],R20,R21",
    "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [R4+URZ], R9": "SYNCS.PHASECHK.TRANS64.TRYWAIT P0[R4+URZ],R9",
    "UTMALDG.2D [UR8], [UR6]": "UTMALDG.2D [UR8][UR6]",
    "RET.REL.NODEC R6 `(gather)": "RET.REL.NODEC R6,gather",
    "P2R R16, PR, RZ, 0x2": "PR P2R R16,RZ,0x2",
}


def test_an_instruction_has_a_guard_an_opcode_modifiers_and_operands():
    operands = (Register("R4"), Register("R2"), Immediate(16), Constant(0, 0x160))
    guard = Predicate("P1", negated=True)
    parsed = parse("  @!P1  IMAD.WIDE.U32 R4, R2.reuse, 0x10, c[0x0][0x160] ;")
    assert parsed == Instruction("IMAD", ("WIDE", "U32"), operands, guard, is_understood=True)


@pytest.mark.parametrize("text", LAST_OPERANDS)
def test_each_kind_of_operand(text):
    assert parse(text).operands[-1] == LAST_OPERANDS[text]


@pytest.mark.parametrize("text", SPELLINGS)
def test_both_spellings_give_one_instruction(text):
    assert parse(text).is_understood
    assert parse(SPELLINGS[text]) == parse(text)


def test_an_indirect_branch_keeps_its_targets():
    assert parse('BRX R2 -0x16d0 (*"BRANCH_TARGETS .L_x_62,.L_x_31"*)') == parse("BRX R2 -0x16d0")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Cannot disassemble instruction",
        "MOV R1, R255",
        "MOV R1, R2.NEW",
        "MOV R1,, R2",
        "MOV R1, |R2",
        "@R1 EXIT",
        "LDG.E R0, [R2.64*2]",
        "LDG.E R0, [R2.64+0x4+0x4]",
        "LDG.E R0, [R2+R3+R4]",
        "LDG.E R0, table[UR4][R2.64]",
        "LDC R0, c[0x0][R2+R3]",
        "MOV R1, " + "R" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_a_form_that_is_not_wholly_understood_is_refused(text):
    assert not parse(text).is_understood and not parse(text).operands


def damaged(text, chance):
    """The text with a few characters dropped, changed or repeated."""
    characters = list(text)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(characters))
        characters[at] = chance.choice(["", characters[at] * 2, chance.choice("[]|.,+-~!@` RUPZ09x(){}²\n")])
    return "".join(characters)


def test_damaged_text_is_parsed_or_refused_and_no_register_is_lost():
    chance, samples, parsed = random.Random(1), [*LAST_OPERANDS, *SPELLINGS, *SPELLINGS.values()], 0
    for _ in range(10_000):
        text = damaged(chance.choice(samples), chance)
        instruction = parse(text)
        if not instruction.is_understood:
            continue
        parsed += 1
        for name in re.findall(r"(?<![\w.$])U?R\d+\b", text):
            assert repr(name) in repr(instruction), text
    assert 500 < parsed < 9000

"""One function that the ranks of a job have loaded at different addresses. nvdisasm is the judge."""

import random

import pytest

from cudaview.binary.disassembly import Disassembler
from cudaview.binary.tools import bundled_tools

pytestmark = pytest.mark.skipif(not bundled_tools(), reason="needs nvdisasm")

UMOV, MOV, CALL, NOP = (
    int.from_bytes(bytes.fromhex(text), "little")
    for text in (
        "82780800000000000000000000e20f00",
        "0278140000000000000f000000e20f00",
        "43790000000000000000c00300ea1f00",
        "18790000000000000000000000c00f00",
    )
)
MASKED_MOV = MOV & ~(0xC << 72)  # its text ends with a mask, and not with its number


def loaded_at(architecture, address, move=MOV):
    target = (address >> 2 & 0xFF) << 16 | address >> 10 << 34 if architecture >= 90 else address >> 2 << 34
    words = (UMOV | (address & 0xFFFFFFFF) << 32, move | address >> 32 << 32, CALL | target, NOP)
    return b"".join(word.to_bytes(16, "little") for word in words)


def read(architecture, *batches):
    """The texts of each function, and how often nvdisasm ran."""
    disassembler, runs = Disassembler(), []
    run = disassembler._run
    disassembler._run = lambda *args: runs.append(args) or run(*args)
    answers = [answer for batch in batches for answer in disassembler.start(architecture, batch)]
    return [answer.result().at(0) for answer in answers], len(runs)


@pytest.mark.parametrize("architecture", [75, 80, 90, 100, 120])
def test_copies_read_as_nvdisasm_reads_each_and_take_one_run(architecture):
    chance = random.Random(architecture)
    copies = [loaded_at(architecture, chance.randrange(1 << 44) << 4) for _ in range(20)]
    texts, runs = read(architecture, copies[:3], *([code] for code in copies[3:]))
    (all_in_one,), _ = read(architecture, [b"".join(copies)])
    assert [text for function in texts for text in function] == all_in_one and runs == 1


def test_a_number_that_is_not_where_it_was_expected_is_left_to_nvdisasm():
    texts, runs = read(90, [loaded_at(90, 7 << 32, MASKED_MOV)], [loaded_at(90, 9 << 32, MASKED_MOV)])
    assert [function[1] for function in texts] == ["MOV R20, 0x7, 0x3", "MOV R20, 0x9, 0x3"] and runs == 2


def test_a_mask_that_equals_the_number_is_not_taken_for_it():
    texts, _ = read(90, [loaded_at(90, 3 << 32, MASKED_MOV)], [loaded_at(90, 9 << 32, MASKED_MOV)])
    assert texts[1][1] == "MOV R20, 0x9, 0x3"

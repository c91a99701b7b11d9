"""Which lanes are blamed, on hand-made warps, and for every form of access that nvcc emits."""

import re

import pytest

from cudaview.analysis.diagnosis import diagnose
from cudaview.binary.sass.accesses import access_of
from cudaview.binary.sass.operands import parse
from cudaview.model.facts.lanes import LaneAddresses
from cudaview.model.state import Argument, Buffer, Windows
from cudaview.report.words import worded
from tests.conftest import need
from tests.rig.cubin import Cubin
from tests.rig.made_state import NOT_CAPTURED, MadeState, MadeWarp
from tests.rig.toolchain import KERNELS

DATA, WINDOW, GIB = 0x7F00_1240_0000, 0x7F3B_0000_0000, 1 << 30
ILLEGAL, MISALIGNED, OUT_OF_RANGE = "Warp Illegal Address", "Warp Misaligned Address", "Warp Out of range Address"
ARGUMENTS = [Argument("float*", DATA.to_bytes(8, "little"), 0x210, "data")]
BUFFERS = [Buffer(DATA, 4096), Buffer(DATA + (1 << 24), 256)]
WIDTHS = {"load8": 1, "load16": 2, "load64": 8, "load128": 16, "store128": 16, "atomic64": 8, "copy_async": 16}
FROM_DATA = ["LDC.64 R6, c[0x0][0x210]", "IMAD.WIDE R2, R8, 0x4, R6"]  # R8 is an index that nothing explains


def faulted(texts, addresses, exception=ILLEGAL, before=(), buffers=BUFFERS, warp=None, **more):
    """The first of `texts` faults, with each lane's address in R2 and R3. The warp halts after the last."""
    registers = {"R2": lambda lane: addresses[lane], "R3": lambda lane: addresses[lane] >> 32, **more}
    fields = {"lines": dict.fromkeys(range(len(addresses)), len(before) + len(texts) + 1), **(warp or {})}
    made = MadeWarp(registers=registers, exception=exception, error_line=len(before) + 1, **fields)
    return diagnose(MadeState([*before, *texts, "EXIT"], [made], ARGUMENTS, buffers, Windows(256, WINDOW))).faults[0]


def said(finding):
    return " ".join(claim.text for claim in worded(finding).claims)


def with_one(bad, start=DATA):
    return [bad if lane == 5 else start + 4 * lane for lane in range(32)]


@pytest.mark.parametrize("flags", [("-G",), ("-O3",)], ids=["G", "O3"])
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_every_form_that_nvcc_emits(arch, flags):
    need("nvcc")
    sizes, tried = {}, set()
    for at in Cubin.compile(KERNELS / "accesses.cu", arch, flags).code.values():
        if not re.match(r"(@\S+ +)?(LD|ST|ATOM|RED)(?!C|GDEPBAR)", at.text) or "[RZ]" in at.text:
            continue
        sizes.setdefault(at.function, set()).add(access_of(parse(at.text)).size)
        form = re.sub(r"R\d+", "R", at.text)
        if form in tried:
            continue
        tried.add(form)
        # The address is worked back from the text here, by other means than the product's.
        number, scale, offset = re.search(r".*\[R(\d+)(?:\.64|\.X(\d+))?(?:\+(-?0x\w+))?\]", at.text).groups()
        narrow = bool(re.search(r"\b(LD|ST|ATOM)[SL]\b", at.text))
        wanted = with_one(1 << 20, 0) if narrow else with_one(DATA + (1 << 31))
        values = [(address - int(offset or "0", 16)) // int(scale or 1) % (1 << 64) for address in wanted]
        pair = {f"R{number}": values.__getitem__, f"R{int(number) + 1}": lambda lane, values=values: values[lane] >> 32}
        found = faulted([re.sub(r"@\S+ +", "", at.text)], [0] * 32, warp={"lines": 1}, **pair)
        assert (found.lanes, found.address) == ((5,), wanted[5]), at.text
    assert flags == ("-G",) or all(width in sizes[kernel] for kernel, width in WIDTHS.items())


@pytest.mark.parametrize(
    ("text", "addresses", "exception", "verdict"),
    [
        ("LDG.E R0, [R2.64]", with_one(DATA + 2 * GIB), ILLEGAL, "2 GiB past the end of the 4 KiB allocation"),
        ("STG.E.64 [R2.64+-0x8], R4", with_one(DATA, DATA + 8), ILLEGAL, "8 bytes before the start of the 4 KiB"),
        ("RED.E.ADD [R2.64], R4", with_one(DATA + 4096), ILLEGAL, "just past the end"),
        ("LDG.E.128 R4, [R2.64]", with_one(DATA + 4088), ILLEGAL, "across the end"),
        ("LDG.E R0, [R2.64+0x10]", with_one(0), ILLEGAL, "reads 4 bytes at 0x10. The pointer is null"),
        ("LDG.E R0, [R2.64]", with_one(DATA + 2), MISALIGNED, "0x7f0012400002, is not a multiple of 4"),
        ("LDS R0, [R2]", with_one(4352, 0), OUT_OF_RANGE, "4 KiB past the end of the block's 256 bytes of shared"),
        ("STS [R2], R0", with_one(0xFFFFFFFC, 0), OUT_OF_RANGE, "4 bytes before the start of the block's"),
        ("LD.E R0, [R2.64]", with_one(WINDOW + 8448, WINDOW), OUT_OF_RANGE, "8 KiB past the end of the block's"),
    ],
)
def test_verdicts(text, addresses, exception, verdict):
    found = faulted([text], addresses, exception)
    assert found.lanes == (5,) and verdict in said(found)


@pytest.mark.parametrize(
    ("later", "is_blamed"),
    [
        ("MOV R3, RZ", False),
        ("LDG.E.128 R0, [R8.64]", False),
        ("ATOMG.E.ADD PT, R2, [R8.64], R0", False),
        ("CALL.ABS.NOINC 0x0", False),
        ("STG.E [R2.64], R3", True),
        ("FMUL R4, R2, R3", True),
        ("ISETP.NE.AND P0, PT, R2, RZ, PT", True),
    ],
)
def test_an_address_that_is_lost_blames_no_lane(later, is_blamed):
    found = faulted(["LDG.E R0, [R2.64]", later], with_one(0))
    assert found.lanes == ((5,) if is_blamed else ()) and ("overwritten" in said(found)) != is_blamed


def test_an_address_that_has_moved_on_is_worked_back():
    found = faulted(["LDG.E R0, [R2.64]", "IADD3 R2, R2, 0x40, RZ"], with_one(DATA + GIB + 0x40, DATA + 0x40))
    assert (found.lanes, found.address) == ((5,), DATA + GIB)


def test_a_lane_whose_guard_is_false_is_innocent():
    assert faulted(["@!P0 LDG.E R0, [R2.64]"], [0, 0, DATA], P0=lambda lane: lane == 0).lanes == (1,)


def test_lanes_whose_guard_is_lost_are_not_blamed():
    found = faulted(["@P0 LDG.E R0, [R2.64]", "FSETP.GT.AND P0, PT, R9, RZ, PT"], [0, 0, DATA], P0=1)
    assert not found.lanes and "the predicate that chose the lanes has been overwritten" in said(found)


def test_an_exception_that_is_not_precise_blames_no_lane():
    """The instruction is only near the one that faulted, so its addresses mean nothing."""
    for exception in ("Cluster out of range address", "Warp Shared Memory Issue", "Device Unknown Exception"):
        found = faulted(["LDG.E R0, [R2.64]"], with_one(0), exception)
        assert (found.lanes, found.access) == ((), None)


def test_a_lane_that_stands_where_the_fault_cannot_lead_is_innocent():
    before = ["@P1 BRA @3", "BRA @2"]
    found = faulted(["STG.E [R2.64], R0"], [0, DATA + GIB, DATA], before=before, warp={"lines": {0: 2, 1: 4, 2: 4}})
    assert found.lanes == (1,)


def test_a_lane_that_is_not_active_at_the_halt_can_be_guilty():
    found = faulted(["STG.E [R2.64], R0", "NOP"], with_one(DATA + GIB), warp={"active": 0xFFFFFFDF})
    assert found.lanes == (5,)


def test_a_lane_that_branched_round_the_instruction_is_innocent():
    before = ["S2R R9, SR_TID.X", "ISETP.NE.AND P1, PT, R9, 0x3, PT", "@P1 BRA @5"]
    found = faulted(["STG.E [R2.64], R0"], [DATA + GIB] * 32, before=before, R9=lambda lane: lane)
    assert found.lanes == (3,)


def test_where_every_address_is_good_no_lane_is_blamed():
    found = faulted(["LDG.E R0, [R2.64]"], with_one(DATA))
    assert not found.lanes and "every address lies in memory that exists" in said(found)


@pytest.mark.parametrize(
    ("offsets", "lanes"),
    [
        ([GIB + 4 * lane for lane in range(32)], range(32)),
        ([GIB + 4 * lane if lane else 0 for lane in range(32)], range(1, 32)),
        ([(2 << 20) - 40 + 4 * lane for lane in range(32)], range(10, 32)),
        ([-GIB if lane == 7 else 4 * lane for lane in range(32)], [7]),
        ([lane << 24 for lane in range(32)], [31]),
        ([-4, *(lane << 24 for lane in range(1, 32))], []),
    ],
    ids=["one page", "a lonely innocent", "across a page", "far before", "only the farthest", "either end"],
)
def test_with_no_memory_lanes_are_measured_from_their_argument(offsets, lanes):
    addresses = [DATA + offset for offset in offsets]
    found = faulted(["STG.E [R2.64], R0"], addresses, before=FROM_DATA, buffers=NOT_CAPTURED)
    first = next(iter(lanes), 0)
    assert (found.lanes, found.access.name, found.access.element) == (tuple(lanes), "data", offsets[first] // 4)


def test_half_an_address_is_enough_to_blame_a_lane_but_gives_no_element():
    texts = ["LDG.E R0, [R2.64]", "FADD R3, R0, R0"]
    found = faulted(texts, with_one(DATA + GIB), before=FROM_DATA, buffers=NOT_CAPTURED)
    assert (found.lanes, found.address, found.access.element) == ((5,), None, None)
    assert "at least 1 GiB from data" in said(found)


def test_loaded_data_is_not_taken_for_an_address_that_was_left_alone():
    def blamed(lower_words):
        addresses = [DATA >> 32 << 32 | word for word in lower_words]
        return faulted(["LDG.E R2, [R2.64]"], addresses, before=FROM_DATA, buffers=NOT_CAPTURED).lanes

    assert blamed([address & 0xFFFFFFFF for address in with_one(DATA + GIB)]) == (5,)
    assert blamed([GIB if lane == 5 else 4 * lane for lane in range(32)]) == ()


def test_an_offset_in_a_register_is_added_to_a_uniform_base():
    found = faulted(["LDG.E R0, [R2.U32+UR4]"], [8], UR4=16, UR5=1)
    (table,) = [exhibit for exhibit in found.exhibits if isinstance(exhibit, LaneAddresses)]
    assert table.targets[0].address == (1 << 32) + 24

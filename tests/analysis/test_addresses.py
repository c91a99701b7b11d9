"""Each lane's address, for every form of access that nvcc emits."""

import re

import pytest

from cudaview.analysis.addresses import Memory, blame
from cudaview.binary import sass
from cudaview.binary.flow import Flow
from cudaview.model.program import Instruction, Place
from cudaview.model.state import Argument, Buffer, Lack, Unknown, Windows
from cudaview.report.wording import sentence
from tests.conftest import need
from tests.rig.cubin import Cubin
from tests.rig.toolchain import KERNELS

DATA, WINDOW = 0x7F00_0000_0000, 0x7F3B_0000_0000
ARGUMENTS = [Argument("int", bytes(4)), Argument("float*", DATA.to_bytes(8, "little"))]
MEMORY = Memory([Buffer(DATA, 4096), Buffer(DATA + (1 << 24), 256)], ARGUMENTS, Windows(256, WINDOW))
WIDTHS = {"load8": 1, "load16": 2, "load64": 8, "load128": 16, "store128": 16, "atomic64": 8, "copy_async": 16}


def judged(texts, addresses, exception=14, memory=MEMORY, halt=None, **more):
    """The first instruction faults, with each lane's address in R2 and R3."""
    flow = Flow([Instruction(Place(16 * n), text) for n, text in enumerate([*texts, "EXIT"])])
    registers = {
        lane: {"R2": at & 0xFFFFFFFF, "R3": at >> 32} | {k: v(lane) for k, v in more.items()}
        for lane, at in enumerate(addresses)
    }
    return blame(flow, 0, 16 * len(texts) if halt is None else halt, exception, registers, memory)


def said(found):
    return [sentence(claim.fact) for claim in found.claims]


def with_one(bad, start=DATA):
    return [bad if lane == 5 else start + 4 * lane for lane in range(32)]


@pytest.mark.parametrize("flags", [("-G",), ("-O3",)], ids=["G", "O3"])
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_every_form_that_nvcc_emits(arch, flags):
    need("nvcc")
    sizes = {}
    for at in Cubin.compile(KERNELS / "accesses.cu", arch, flags).code.values():
        if not re.match(r"(@\S+ +)?(LD|ST|ATOM|RED)(?!C|GDEPBAR)", at.text) or "[RZ]" in at.text:
            continue
        # The address is worked back from the text here, by other means than the product's.
        number, scale, offset = re.search(r".*\[R(\d+)(?:\.64|\.X(\d+))?(?:\+(-?0x\w+))?\]", at.text).groups()
        narrow = bool(re.search(r"\b(LD|ST|ATOM)[SL]\b", at.text))
        wanted = with_one(1 << 20, 0) if narrow else with_one(DATA + (1 << 31))
        wanted = [address * 4 if narrow and lane != 5 else address for lane, address in enumerate(wanted)]
        values = [(address - int(offset or "0", 16)) // int(scale or 1) % (1 << 64) for address in wanted]
        pair = {
            lane: {f"R{number}": value & 0xFFFFFFFF, f"R{int(number) + 1}": value >> 32}
            for lane, value in enumerate(values)
        }
        flow = Flow([Instruction(Place(0), re.sub(r"@\S+ +", "", at.text))])
        found = blame(flow, 0, 0, 14, pair, Memory(MEMORY.buffers, windows=Windows(1024)))
        assert (found.lanes, found.addresses[5]) == ((5,), wanted[5]), at.text
        sizes.setdefault(at.function, set()).add(sass.access(at.text).size)
    assert flags == ("-G",) or all(width in sizes[kernel] for kernel, width in WIDTHS.items())


@pytest.mark.parametrize(
    ("text", "addresses", "exception", "verdict"),
    [
        (
            "LDG.E R0, [R2.64]",
            with_one(DATA + (1 << 31)),
            14,
            "reads 4 bytes, 2 GiB past the end of the 4 KiB buffer passed as argument 1",
        ),
        (
            "STG.E.64 [R2.64+-0x8], R4",
            with_one(DATA, DATA + 8),
            14,
            "writes 8 bytes, 8 bytes before the start of the 4 KiB",
        ),
        ("RED.E.ADD [R2.64], R4", with_one(DATA + 4096), 14, "atomically updates 4 bytes, just past the end"),
        ("LDG.E.128 R4, [R2.64]", with_one(DATA + 4088), 14, "reads 16 bytes, across the end"),
        ("LDG.E R0, [R2.64+0x10]", with_one(0), 14, "reads 4 bytes at 0x10, through a null pointer"),
        ("LDG.E R0, [R2.64]", with_one(DATA + 2), 6, "reads 4 bytes at 0x7f0000000002, which is not a multiple of 4"),
        ("LDS R0, [R2]", with_one(4352, 0), 5, "reads 4 bytes, 4 KiB past the end of the block's 256 bytes of shared"),
        ("STS [R2], R0", with_one(0xFFFFFFFC, 0), 5, "writes 4 bytes, 4 bytes before the start of the block's"),
        ("LD.E R0, [R2.64]", with_one(WINDOW + 8448, WINDOW), 5, "reads 4 bytes, 8 KiB past the end of the block's"),
    ],
)
def test_verdicts(text, addresses, exception, verdict):
    found = judged([text], addresses, exception)
    assert said(found)[0].startswith(f"Lane 5 {verdict}") and (found.lanes, said(found)[1:]) == ((5,), [])


@pytest.mark.parametrize(
    ("later", "blamed"),
    [
        ("IADD3 R2, R2, 0x4, RZ", False),
        ("MOV R3, RZ", False),
        ("LDG.E.128 R0, [R8.64]", False),
        ("IMAD.WIDE R2, R6, R7, c[0x0][0x160]", False),
        ("ATOMG.E.ADD PT, R2, [R8.64], R0", False),
        ("CALL.ABS.NOINC 0x0", False),
        ("BRX R8", False),
        ("STG.E [R2.64], R3", True),
        ("FMUL R4, R2, R3", True),
        ("ISETP.NE.AND P0, PT, R2, RZ, PT", True),
    ],
)
def test_registers_that_may_have_been_overwritten_blame_no_lane(later, blamed):
    found = judged(["LDG.E R0, [R2.64]", later], with_one(0))
    assert (found.lanes, "overwritten" in "".join(said(found))) == ((5,) * blamed, not blamed)


def test_doubts():
    assert "Less sure" in said(judged(["LDG.E R2, [R2.64]"], with_one(0)))[1]
    assert judged(["@!P0 LDG.E R0, [R2.64]"], [0, 0, DATA], P0=lambda lane: lane == 0).lanes == (1,)
    assert judged(["LDG.E R0, [R2.64]"], with_one(DATA)).lanes == ()
    assert (
        judged(
            ["LDG.E R0, [R2.64]"],
            [DATA + (lane << 20) for lane in range(32)],
            memory=Memory(Unknown(Lack.NOT_CAPTURED)),
        ).lanes
        == ()
    )
    assert "host pointer" in said(judged(["LDG.E R0, [R2.64]"], [0x5555_0000_0000] * 32))[0]
    assert judged(["LDG.E R0, [R2.U32+UR4]"], [8], UR4=lambda _: 16, UR5=lambda _: 1).addresses == {0: (1 << 32) + 24}

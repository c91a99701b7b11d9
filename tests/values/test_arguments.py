"""A kernel with no debug information still has its arguments, and says why it has no locals."""

import math

import numpy as np
import pytest

from cudaview.analysis.values.elements import widened
from cudaview.errors import CommandError
from cudaview.mi.spelling import Symbols
from cudaview.model.arrays import ELEMENTS
from cudaview.model.program import Format
from cudaview.model.reals import SMALL_FLOATS
from cudaview.model.state import Argument
from cudaview.model.target import Dump
from tests.values.conftest import SCORES, debug_build, line, optimised, stop_at


def shown(variables):
    return {each.name: (each.type, each.value) for each in variables}


async def test_arguments_have_names_types_and_fields(gdb, open_session):
    session = await open_session(gdb, optimised())
    now = await stop_at(session, line("doubles"))
    assert [each.name for each in now.arguments] == ["from", "to", "height", "width"]
    assert shown(now.arguments)["width"] == ("int", "20")
    assert shown(now.arguments)["from"][1].endswith("rows = 6, cols = 20, pitch = 24}")
    await session.values.expand(now.arguments[0])
    assert shown((await session.settled()).arguments[0].children)["pitch"] == ("int", "24")
    for expression, value in {
        "from.data[from.pitch + 1]": "26",
        "width*height": "120",
        "-width<height": "true",
    }.items():
        assert await session.values.evaluate(expression) == value
    assert (await session.values.evaluate("from")).endswith("pitch = 24}")
    lanes = await session.values.in_lanes("from.data[threadIdx.x] * width")
    assert [lanes[lane].value for lane in (0, 7)] == ["20", "160"]
    with pytest.raises(CommandError, match=r"`pair` is not there.*-G.*from, to, height, width"):
        await session.values.evaluate("pair")
    with pytest.raises(CommandError, match="cannot be changed"):
        await session.values.assign(session.snapshot.arguments[3], "5")


async def test_a_watch_has_each_launchs_own_arguments(newest_gdb, open_session):
    session = await open_session(newest_gdb, optimised())
    await session.values.watch("gain * 2")
    await session.values.watch("x[threadIdx.x]")
    seen = []
    for _ in range(2):
        now = await stop_at(session, line("loads"))
        seen.append((now.watches[0].value, now.lane_values[3].value))
        await stop_at(session, line("has stepped"))
    assert seen == [("1", "1"), ("2", "2")]


async def test_a_dump_has_them_with_or_without_cuda_gdb(newest_gdb, open_session, tmp_path):
    live = await open_session(newest_gdb, optimised())
    wanted = shown((await stop_at(live, line("divides"))).arguments)
    path = await live.save_dump(str(tmp_path / "gpu.core"), with_memory=True)
    for debugger in (None, newest_gdb):
        session = await open_session(debugger, Dump(path), own_reader=True)
        assert shown((await session.settled()).arguments) == wanted and wanted["gain"] == ("float", "0.5")
    assert await session.values.evaluate("x[width]") == "16.25"


async def test_tritons_arguments(gdb, open_session, triton):
    session = await open_session(gdb, triton)
    now = await stop_at(session, line("stores", "kernels.py"))
    assert [(each.name, each.type) for each in now.arguments] == [
        ("scores", "__half*"),
        ("weights", "float*"),
        ("width", "int"),
        ("gain", "float"),
    ]
    lanes = await session.values.in_lanes("scores[width + threadIdx.x] * gain")
    assert [float(lanes[lane].value) for lane in range(32)] == (SCORES[1, :32].astype(float) * 2.5).tolist()
    with pytest.raises(CommandError, match=r"`row` is not there.*no record of locals"):
        await session.values.evaluate("row")
    with pytest.raises(CommandError, match="no type for a half"):
        await session.values.evaluate("*(scores + 1)")


async def test_a_debug_build_keeps_its_own_variables(newest_gdb, open_session):
    session = await open_session(newest_gdb, debug_build())
    now = await stop_at(session, line("doubles"))
    assert not now.arguments and "pair" in shown(now.variables)
    assert await session.values.evaluate("pair[1]") == "2"
    assert (await session.values.in_lanes("pair[0]"))[4].value == "5"
    with pytest.raises(CommandError, match=r"cannot call operator\(\).*from\.data\["):
        await session.values.evaluate("from(r, c)")


async def test_any_watch_can_be_shown_as_floating_point(newest_gdb, open_session):
    session = await open_session(newest_gdb, optimised())
    await stop_at(session, line("divides"))
    await session.values.watch("((int *)x)[threadIdx.x] as float")
    assert (await session.settled()).lane_values[5].value == "1.5"
    await session.values.set_format(session.snapshot.watches[0], Format.BFLOAT16)
    assert (await session.settled()).lane_values[5].value == "{0, 1.5}"
    assert await session.values.evaluate("0x3c004000 as half") == "{2, 1}"
    assert (await session.values.in_lanes("(unsigned char)0x7e as fp8_e4m3"))[0].value == "448"
    with pytest.raises(CommandError, match="no format"):
        await session.values.watch("width as quarter")


@pytest.mark.parametrize(
    ("element", "c_type"),
    [("half", "__half"), ("bfloat16", "__nv_bfloat16"), ("fp8_e4m3", "__nv_fp8_e4m3"), ("fp8_e5m2", "__nv_fp8_e5m2")],
)
async def test_cuda_gdb_decodes_small_floats_as_numpy_does(element, c_type, newest_gdb, open_session):
    kind, session = SMALL_FLOATS[element], await open_session(newest_gdb, optimised())
    patterns = np.unique([*range(0, 1 << kind.bits, 1 if kind.bits == 8 else 257), 0x7C, 0x7F80 >> 16 - kind.bits, 1])
    text = Symbols([Argument(f"{c_type}*", bytes(8), name="p")]).spelled("p[0]").text
    raw = text[text.index("((@generic") : text.index("[0]") + 3]
    for bits, wanted in zip(
        patterns.tolist(),
        widened(patterns.astype(f"u{kind.bits // 8}").view(ELEMENTS[element].dtype), element).tolist(),
        strict=True,
    ):
        given = float((await session.values.evaluate(text.replace(raw, str(bits)))).partition("(")[0])
        for got in (given, kind.value(bits)):
            assert math.isnan(got) if math.isnan(wanted) else np.float32(got) == wanted, hex(bits)


ARGUMENTS = [
    Argument("int", (7).to_bytes(4, "little"), name="x"),
    Argument("float4*", (256).to_bytes(8, "little"), name="quads"),
    Argument("", bytes(4), name="mystery"),
    Argument("int", bytes(4), candidates=("a", "b")),
]


@pytest.mark.parametrize(
    ("written", "spelled"),
    [
        ("threadIdx.x<x", "threadIdx.x<7"),
        ("p->x + $x + xx + 0x1 + n::x", "p->x + $x + xx + 0x1 + n::x"),
        ('"x"', '"x"'),
        ("(unsigned)x", "(unsigned)7"),
        ("isnan(x)", "((7) != (7))"),
        ("((float *)quads)[x]", "((@generic float *)0x100)[7]"),
        ("a + arg3", "a + arg3"),  # either name may be another argument's
    ],
)
def test_only_whole_names_are_replaced(written, spelled):
    assert Symbols(ARGUMENTS).spelled(written).text == spelled


@pytest.mark.parametrize("written", ["quads + 1", "quads[1]", "1 + quads", "mystery"])
def test_what_has_no_known_type_is_refused(written):
    with pytest.raises(CommandError):
        Symbols(ARGUMENTS).spelled(written)

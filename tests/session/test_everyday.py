"""Log points, watchpoints, formats, assignment and the list of functions, on the mock and on real cuda-gdb."""

import pytest

from cudaview.errors import CommandError
from cudaview.model.formats import formatted
from cudaview.model.program import BreakpointKind, Format, Variable
from cudaview.model.stops import Reason
from cudaview.model.target import Program
from cudaview.session.session import Motion
from tests.conftest import host_program


def named(variables, name):
    return next(variable for variable in variables if variable.name == name)


async def stop_at(session, location, condition=""):
    await session.breakpoints.add(location, condition, temporary=True)
    return await session.move(Motion.RUN)


async def test_a_log_point_prints_and_does_not_stop(demo):
    session = await demo("gather")
    message = 'thread {i} has "{index}", 100% {{sure}}'
    added = await session.breakpoints.add_log_point("gather.cu:11", message, "threadIdx.x == 70 && blockIdx.x == 0")
    assert (added.kind, added.message) == (BreakpointKind.LOG_POINT, message)
    assert (await session.move(Motion.RUN)).reason is Reason.EXCEPTION
    assert [(row.focus.thread.x, row.values) for row in session.log.rows] == [(70, {"i": "70", "index": "490"})]


async def test_a_value_changes_its_format_and_is_assigned(demo):
    session = await demo("gather")
    await stop_at(session, "gather.cu:11", "threadIdx.x == 70")
    assert not session.snapshot.breakpoints  # it was temporary
    shown = []
    for _ in range(3):
        await session.values.next_format(named(session.snapshot.variables, "index"))
        shown.append(named((await session.settled()).variables, "index").value)
    assert shown == ["0x1ea", "0b1_1110_1010", "490"]
    assert await session.values.assign(named(session.snapshot.variables, "index"), "6 * 7") == "42"
    assert named((await session.settled()).variables, "index").value == "42"
    with pytest.raises(CommandError, match="GPU has no watchpoints"):
        await session.breakpoints.add_watchpoint("index")


async def test_kernels_and_functions_are_listed_as_locations(demo):
    session = await demo("gather")
    kernel, *others = await session.functions()
    assert (kernel.name.partition("(")[0], kernel.is_kernel, kernel.file.endswith("gather.cu")) == (
        "gather",
        True,
        True,
    )
    assert "main" in [function.name.partition("(")[0] for function in others]
    assert (await stop_at(session, kernel.name)).focus


async def test_a_watchpoint_stops_when_the_host_changes_a_value(gdb, open_session):
    session = await open_session(gdb, Program(host_program("values.cpp")))
    await stop_at(session, "main")
    added = await session.breakpoints.add_watchpoint("total", condition="total > 2")
    assert (added.kind, added.request, added.condition) == (BreakpointKind.WATCHPOINT, "total", "total > 2")
    assert (await session.move(Motion.CONTINUE)).reason is Reason.WATCHPOINT
    assert await session.values.evaluate("total") == "3"


async def test_a_log_point_comes_back_from_cuda_gdb_as_it_was_set(gdb, open_session):
    session = await open_session(gdb, Program(host_program("values.cpp")))
    for message in ("plain", "{a} and {f(b, (c))}", 'a \\ "b" 5% {{c}} é', '"%d, %s\\n",a,b', "one\nend\nshell false"):
        added = await session.breakpoints.add_log_point("k.cu:3", message, "a > 'x'", launch=2)
        assert (added.message, added.condition, added.launch) == (message, "a > 'x'", 2)


@pytest.mark.parametrize(
    ("name", "type_name", "value", "wanted", "shown"),
    [
        ("i", "@register int", "-2", Format.HEX, "0xfffffffe"),
        ("n", "long", "-2", Format.HEX, "0xfffffffffffffffe"),
        ("c", "char", "55 '7'", Format.HEX, "0x37 '7'"),
        ("x", "float", "2", Format.HEX, "0x40000000"),
        ("a", "short [20]", "{-1 <repeats 19 times>, 16}", Format.HEX, "{0xffff <repeats 19 times>, 0x10}"),
        ("s", "pair", "{x = 2, y = 2}", Format.HEX, "{x = 2, y = 2}"),  # either might be a float
        ("r", "real", "2.5", Format.HEX, "2.5"),
        ("p", "int *", "0xffffffff", Format.DECIMAL, "4294967295"),
        ("$R4", "", "0x3fc00000", Format.FLOAT, "1.5"),
        ("$R4", "", "0xffffffff", Format.DECIMAL, "-1"),
        ("$rax", "", "0xffffffff", Format.DECIMAL, "4294967295"),
        ("v", "int", "<optimized out>", Format.BINARY, "<optimized out>"),
    ],
)
def test_formats(name, type_name, value, wanted, shown):
    variable = Variable(name.lstrip("$"), value, type_name, expression=name)
    assert formatted(variable, {name: wanted}).value == shown

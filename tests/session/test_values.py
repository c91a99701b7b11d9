"""References, containers and small floating-point types, on real cuda-gdb with no Python in it."""

import numpy as np
import pytest

from cudaview.analysis.values.elements import widened
from cudaview.errors import CommandError
from cudaview.mi import printed
from cudaview.model.arrays import ArrayRequest
from cudaview.model.target import Program
from cudaview.session.commands import arrays
from cudaview.session.session import Motion
from tests.conftest import cuda_program, host_program, version_of
from tests.session.test_everyday import named, stop_at

LOCALS = {
    "weights": "{1, 2.5, 3}",
    "none": "{}",
    "many": "1,000 items: {7 <repeats 200 times>...}",
    "flags": "{true, false, true}",
    "grid": "{{1, 2}, {3}}",
    "words": '{"a, b", "}{"}',
    "name": '"run-a"',
    "binary": '"a\\000b"',
    "empty": '""',
    "page": "5,000 characters: 'y' <repeats 200 times>...",
    "view": '"run"',
    "shape": "{4, 5, 6}",
    "table": "50,000 items: {9, 0 <repeats 199 times>...}",
    "rates": "{[1] = 1, [2] = 8, [3] = 0.25}",
    "by_name": '{["w"] = {1, 2}}',
    "squares": "1,000 items: {[0] = 0, [1] = 1, [2] = 4, [3] = 9, [4] = 16, [5] = 25, [6] = 36, [7] = 49...}",
    "ranks": "{3, 7}",
    "ids": '{["cat"] = 4}',
    "limit": "12",
    "no_limit": "nullopt",
    "no_owner": "nullptr",
    "layer": '{name = "fc", weights = {4}, depth = 1, tag = 0, scale = 0}',
    "alias": "{1, 2.5, 3}",
    "counter": "10",
    "large": "\"big\", '\\000' <repeats 196 times>...",
    "huge": "{count = 5, bytes = '\\000' <repeats 199 times>...}",
}
EXPRESSIONS = {
    "weights[1]": "2.5",
    "weights[1] * weights[weights.size() - 1]": "7.5",
    "alias.back() + alias.front()": "4",
    "grid[0][1]": "2",
    "!!(grid[1].size() == 1 && none.empty())": "true",
    "flags[2]": "true",
    "name[4]": "97 'a'",
    "table[0] + shape.at(1)": "14",
    "rates[3]": "0.25",
    "squares[31 * 31]": "923521",
    'by_name["w"][1]': "2",
    'ids["cat"]': "4",
    "*limit + *shared": "54",
    "2 * *shared": "84",
    "owner->weights[1]": "9",
    "(*owner).name": '"conv"',
    "layer.weights": "{4}",
    "*weights.data()@2": "{1, 2.5}",
    "counter": "10",
    "argv[0][0]": "47 '/'",
}
REFUSED = {"weights[3]": "it has 3 items", "rates[9]": "no key 9", "*no_limit": "empty", "no_owner->depth": "null"}


class Counter:
    """A transcript that counts commands."""

    path, commands = "", 0

    def write(self, line):
        self.commands += line.lstrip("0123456789").startswith("-")


async def among_containers(open_session, gdb, *args, **options):
    session = await open_session(gdb, Program(host_program("values.cpp"), args), **options)
    await stop_at(session, "inspect")
    await session.focus.to_frame(1)
    await session.settled()
    return session


async def opened(session, *names):
    variables = session.snapshot.variables
    for depth in range(len(names)):
        await session.values.expand(named(variables, names[depth]))
        variables = (await session.settled()).variables
        for name in names[: depth + 1]:
            variable = named(variables, name)
            variables = variable.children
    return variable


async def test_containers_are_shown_as_their_elements(gdb, open_session):
    session = await among_containers(open_session, gdb)
    shown = {variable.name: variable.value for variable in session.snapshot.variables}
    assert {name: shown[name] for name in LOCALS} == LOCALS
    assert shown["shared"].endswith(" -> 42") and ' -> {name = "conv", weights = {8, 9}, depth = 2' in shown["owner"]
    await session.typed.execute("set print pretty on")  # as many an init file does
    assert {name: await session.values.evaluate(name) for name in LOCALS} == LOCALS


async def test_operators_need_no_call_in_the_program(gdb, open_session):
    session = await among_containers(open_session, gdb)
    await session.typed.execute("set may-call-functions off")
    assert {expression: await session.values.evaluate(expression) for expression in EXPRESSIONS} == EXPRESSIONS
    for expression, why in REFUSED.items():
        with pytest.raises(CommandError, match=why):
            await session.values.evaluate(expression)
    await session.values.watch("weights[1]")
    (watch,) = (await session.settled()).watches
    assert (watch.name, watch.value, watch.type) == ("weights[1]", "2.5", "float")
    assert await session.values.assign(watch, "weights[2] + 1") == "4"


async def test_containers_open_and_can_be_changed(gdb, open_session):
    session = await among_containers(open_session, gdb)
    squares = await opened(session, "squares")
    assert [(part.name, part.value) for part in squares.children] == [(f"[{n}]", str(n * n)) for n in range(256)]
    assert squares.omitted == 744
    assert [part.value for part in (await opened(session, "owner", "weights")).children] == ["8", "9"]
    assert (await opened(session, "large")).omitted == 100_000 - 256
    row = await opened(session, "by_name", '["w"]')
    await session.values.assign(row.children[0], "6")
    assert named((await session.settled()).variables, "by_name").value == '{["w"] = {6, 2}}'
    with pytest.raises(CommandError, match="is a container"):
        await session.values.assign(row, "1")
    weights = await session.memory.locate(ArrayRequest.parse("weights"))
    assert list(await arrays.values(session, weights, 0, 99)) == [1, 2.5, 3]


async def test_containers_that_are_not_constructed_do_no_harm(gdb, open_session):
    session = await among_containers(open_session, gdb)
    for name in ("weights", "name", "rates", "ids", "flags"):  # every link of these then points at the first
        await session.typed.execute(f"set $at = (long *)&{name}")
        for word in range(3):
            await session.typed.execute(f"set $at[{word}] = (long)$at + 8 * {2 - word} * {2 - word}")
    await session.typed.execute(
        "set rates._M_t._M_impl._M_header._M_left->_M_right = rates._M_t._M_impl._M_header._M_left"
    )
    assert named((await session.settled()).variables, "weights").value == "<not constructed yet, or damaged>"


async def test_a_long_vector_costs_no_more_than_a_short_one(newest_gdb, open_session):
    commands = []
    for length in ("00000300", "10000000"):  # as long, so that the stack and what is left on it are the same
        counter = Counter()
        session = await among_containers(open_session, newest_gdb, length, transcript=counter)
        # On the way here a refresh may be overtaken, or not. Opening it then reads every variable again.
        settled = counter.commands
        many = await opened(session, "many")
        assert (many.omitted, many.children[255].value) == (int(length) - 256, "7")
        commands.append(counter.commands - settled)
    assert commands[1] == commands[0] > 0


async def test_references_and_small_floats_on_the_gpu(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("small_floats")))
    await stop_at(session, "small_floats.cu:13")
    assert named(session.snapshot.variables, "mine").value == await session.values.evaluate("mine") == "2"
    await session.values.watch("mine")
    for lanes in (await session.values.in_lanes("mine"), (await session.settled()).lane_values):
        assert [float(lanes[lane].value) for lane in (8, 9)] == pytest.approx([2, 1e30])
    for expression, scale in {"halves": 0.5, "brains": -0.25, "narrow": 0.5, "wide": 2}.items():
        assert float((await session.values.in_lanes(f"{expression}[threadIdx.x]"))[3].value) == 3 * scale
        array = await session.memory.locate(ArrayRequest.parse(f"{expression} 4"))
        assert list(await arrays.values(session, array, 0, 4)) == [0, scale, 2 * scale, 3 * scale]
    if version_of(gdb) != "12.4":  # which cannot follow a device's reference to a struct
        assert (await session.values.in_lanes("half"))[9].value == "4.5"


async def test_thrusts_vectors_are_read_from_the_host(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("thrust_vectors")))
    await stop_at(session, "thrust_vectors.cu:9")
    shown = {variable.name: variable.value for variable in session.snapshot.variables}
    assert shown == {"here": "{1, 2.5, 3}", "there": "{1, 2.5, 3}", "none": "{}"}
    assert await session.values.evaluate("there[1]") == "2.5"
    there = await session.memory.locate(ArrayRequest.parse("there"))
    assert (there.space, list(await arrays.values(session, there, 0, 9))) == ("global", [1, 2.5, 3])
    assert (await session.move(Motion.CONTINUE)).exit_code == 0


def test_the_ends_of_fp8():
    bits = np.array([0x01, 0x7E, 0xFE, 0x7F], np.uint8)
    assert str(widened(bits, "fp8_e4m3").tolist()) == "[0.001953125, 448.0, -448.0, nan]"
    assert widened(np.array([0x7B, 0x7C], np.uint8), "fp8_e5m2").tolist() == [57344, float("inf")]


def test_members_are_found_past_brackets_in_text_and_names():
    text = """{<Base<int, 2>> = {f = 0x1 <operator<(A, B)>}, s = "}, x = 1", '\\000' <repeats 3 times>, c = 44 ','}"""
    wanted = {"f": "0x1 <operator<(A, B)>", "s": "\"}, x = 1\", '\\000' <repeats 3 times>", "c": "44 ','"}
    assert printed.members(text) == wanted

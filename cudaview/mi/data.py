"""Variables, expressions and registers, for the thread and frame in focus."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from cudaview.errors import CommandError
from cudaview.mi import printed
from cudaview.mi.controller import Controller, Reply
from cudaview.mi.gpu import switch_command, switch_to_lane
from cudaview.mi.operators import Rewriter, may_need_rewriting
from cudaview.mi.questions import Questions, address_of_reference, at_address, dereferencing, evaluation, whatis
from cudaview.mi.spelling import Symbols
from cudaview.mi.syntax import last
from cudaview.mi.values import ValueReader
from cudaview.model import formats
from cudaview.model.gpu import Focus, LaneSeat
from cudaview.model.program import Format, Variable

Seats = Mapping[int, LaneSeat]  # by whatever number the caller wants each value under


async def spelled(questions: Questions, expression: str, on_device: bool) -> str:
    """Gives an expression that means the same, and that cuda-gdb can evaluate. Raises CommandError."""
    if not may_need_rewriting(expression, on_device):
        return expression
    # Containers are rare on a device, and no function can be called there, so it is quicker and safe to try first.
    if on_device and not (await questions.ask(evaluation(expression))).error:
        return expression
    return await Rewriter(questions, on_device).rewritten(expression)


async def evaluate(mi: Controller, written: str, symbols: Symbols | None) -> str:
    """Evaluates what a user wrote. There are `symbols` on a device, and only there."""
    expression, format = formats.asked_for(written)
    if format is not Format.NATURAL or (symbols and symbols.whole(expression)):
        value = formats.formatted(await watch(Questions(mi), written, symbols), {})
        if value.error:
            raise CommandError(value.value)
        return value.value
    questions = Questions(mi)
    if symbols is None:
        return await ValueReader(questions).text(await spelled(questions, expression, False))
    with symbols.explaining():
        return await ValueReader(questions).text(await spelled(questions, symbols.spelled(expression).text, True))


async def innermost_value(mi: Controller, expression: str) -> str:
    mi.send("-stack-select-frame 0")
    answer = mi.send(evaluation(expression))
    mi.send(f"-stack-select-frame {mi.frame_level}")
    return str((await answer).checked().payload["value"])


async def watch(
    questions: Questions, written: str, symbols: Symbols | None, opened: Collection[tuple[str, str]] = ()
) -> Variable:
    """Its format is the one that it asks for, but its value is still as cuda-gdb prints it."""
    try:
        expression, format = formats.asked_for(written)
        if symbols and (whole := symbols.whole(expression, opened)):
            return replace(whole, name=written, expression="", is_watch=True)
        if symbols is not None:
            expression = symbols.spelled(expression).text
            questions.expect(whatis(expression))
        spelling = await spelled(questions, expression, symbols is not None)
    except CommandError as error:
        return Variable(written, str(error), error=True, is_watch=True)
    questions.expect(evaluation(spelling))  # beside the question for its type, and not after it
    declared = await questions.type_of(spelling)
    listed = Variable(written, "", declared, (written, ""), expression=spelling, format=format, is_watch=True)
    value = await ValueReader(questions, opened).variable(listed)
    return value if symbols is None else explained(value, symbols)


async def assign(mi: Controller, variable: Variable, value: str, on_device: bool) -> str:
    """Gives what the variable holds afterwards."""
    if await ValueReader(Questions(mi)).container(variable.expression):
        raise CommandError(f"`{variable.name}` is a container. Open it, and change one of its elements.")
    await mi.call(evaluation(f"({variable.expression}) = ({await spelled(Questions(mi), value, on_device)})"))
    return await evaluate(mi, variable.expression, Symbols() if on_device else None)


async def listed_variables(mi: Controller) -> list[Variable]:
    """Lists the arguments and locals, each as cuda-gdb prints it. `readable` does the rest."""
    listings = [f"-stack-list-variables --{values}-values" for values in ("simple", "all")]
    if any(listing in mi.forbidden for listing in listings):  # one by one, to find the one that crashes cuda-gdb
        names = (await mi.call("-stack-list-variables --no-values"))["variables"]
        return [Variable(name, "", "", (name, ""), expression=name) for name in dict.fromkeys(e["name"] for e in names)]
    # One listing has their types, and the other the values of arrays and structs.
    typed, valued = await asyncio.gather(*map(mi.call, listings))
    found: list[Variable] = []
    for entry, full in zip(typed["variables"], valued["variables"], strict=True):
        name = entry["name"]
        expression = "" if any(earlier.name == name for earlier in found) else name  # the name means the inner one
        found.append(Variable(name, full.get("value", ""), entry.get("type", ""), (name, ""), expression=expression))
    return found


async def has_variables(mi: Controller, level: int | None = None) -> bool:
    """Whether a frame has any, by default the selected one."""
    if level is not None:
        mi.send(f"-stack-select-frame {level}")
    listing = mi.send("-stack-list-variables --no-values")
    if level is not None:
        mi.send(f"-stack-select-frame {mi.frame_level}")
    return bool((await listing).payload.get("variables"))


async def readable(
    questions: Questions, listed: Sequence[Variable], opened: Collection[tuple[str, str]]
) -> tuple[Variable, ...]:
    values = ValueReader(questions, opened)
    return tuple(await asyncio.gather(*(values.variable(variable, variable.value or None) for variable in listed)))


async def registers(mi: Controller) -> tuple[Variable, ...]:
    """Reads the registers. The console lists those of this warp from 12.9 on, and MI all that a device could have."""
    rows = re.finditer(r"^(?P<name>\S+) +(?P<raw>\S+) *(?P<natural>.*)", await mi.text("info registers"), re.MULTILINE)
    return tuple(
        Variable(row["name"], row["raw"], row["natural"].strip(), expression=f"${row['name']}") for row in rows
    )


async def lane_values(
    mi: Controller, written: str, symbols: Symbols, focus: Focus, level: int, seats: Seats
) -> dict[int, Variable]:
    """Evaluates an expression as the user wrote it, in many threads. Most take one round trip."""
    expression, format = formats.asked_for(written)
    if format is Format.NATURAL and not symbols.whole(expression):
        plain = Variable(written, "", expression=symbols.spelled(expression).text)
        (values,) = await watches_in(mi, [plain], focus, level, seats)
        if not all(value.error for value in values.values()):
            return values
    watched = await watch(Questions(mi), written, symbols)
    (values,) = await watches_in(mi, [watched], focus, level, seats)
    return {key: formats.like(watched, explained(value, symbols)) for key, value in values.items()}


async def columns(
    mi: Controller, expressions: Sequence[str], symbols: Symbols, threads: Sequence[Focus]
) -> list[list[Variable]]:
    """Evaluates expressions as the user wrote them in threads that stand at one place. The focus moves to the first."""
    await switch_to_lane(mi, threads[0].seat)
    questions, seats = Questions(mi), {number: focus.seat for number, focus in enumerate(threads)}
    watches = await asyncio.gather(*(watch(questions, written, symbols) for written in expressions))
    found = zip(watches, await watches_in(mi, watches, threads[0], 0, seats), strict=True)
    return [
        [formats.like(watched, explained(value, symbols)) for value in column.values()] for watched, column in found
    ]


def explained(value: Variable, symbols: Symbols) -> Variable:
    return replace(value, value=symbols.explained(value.value)) if value.error else value


async def watches_in(
    mi: Controller, watches: Sequence[Variable], focus: Focus, level: int, seats: Seats
) -> list[dict[int, Variable]]:
    """Evaluates, in many threads, watches that have been read in the thread in focus."""
    askable = [watch for watch in watches if watch.expression]
    commands = [(dereferencing if "&" in watch.type else evaluation)(watch.expression) for watch in askable]
    replies = await _in_threads(mi, dict.fromkeys(seats, commands), focus, level, seats)
    found = []
    for watched in watches:
        if not watched.expression:  # it is the same in every thread
            found.append(dict.fromkeys(seats, Variable(watched.name, watched.value, error=watched.error)))
            continue
        column = askable.index(watched)
        values = {key: _value(watched.name, row[column]) for key, row in replies.items()}
        if any(address_of_reference(value.value) or "<error reading" in value.value for value in values.values()):
            values = await _by_address(mi, watched, focus, level, seats) or values
        found.append(values)
    return found


async def _by_address(mi: Controller, watched: Variable, focus: Focus, level: int, seats: Seats) -> dict[int, Variable]:
    """Reads a reference the slow way, which every release knows. It gives nothing for any other value."""
    declared = await Questions(mi).type_of(watched.expression)
    if "&" not in declared:
        return {}
    commands = [evaluation(watched.expression), dereferencing(watched.expression)]
    replies = await _in_threads(mi, dict.fromkeys(seats, commands), focus, level, seats)
    values = {key: _value(watched.name, output) for key, (_, output) in replies.items()}
    casts = {
        key: [evaluation(at_address(address, declared))]
        for key, (bare, output) in replies.items()
        if (output.error or "<error reading" in output.console)
        and (address := address_of_reference(bare.payload.get("value", "")))
    }
    if casts:
        again = await _in_threads(mi, casts, focus, level, {key: seats[key] for key in casts})
        values |= {key: _value(watched.name, reply) for key, (reply,) in again.items()}
    return values


def _value(name: str, reply: Reply) -> Variable:
    if reply.error:
        return Variable(name, reply.error, error=True)
    return Variable(name, printed.referent(printed.on_one_line(reply.payload.get("value") or reply.console)))


async def _in_threads(
    mi: Controller, commands: Mapping[int, Sequence[str]], focus: Focus, level: int, seats: Seats
) -> dict[int, list[Reply]]:
    """Runs some commands in each thread, in one round trip. The focus and the frame are put back."""
    # A switch to another lane selects frame 0 and names its function, so that frame needs no more commands.
    own_frame, asked = mi.send("-stack-info-frame"), []
    for key, seat in seats.items():
        switch = frame = mi.send(switch_command(seat))
        if level or seat == focus.seat:
            mi.send(f"-stack-select-frame {level}")
            frame = mi.send("-stack-info-frame")
        asked.append((switch, frame, [mi.send(command) for command in commands[key]]))
    mi.send(switch_command(focus.seat))
    await mi.call(f"-stack-select-frame {level}")

    function = own_frame.result().payload.get("frame", {}).get("func")
    replies = {}
    for (key, seat), (switch, frame, answers) in zip(seats.items(), asked, strict=True):
        landed, there = last(switch.result().payload.get("CudaFocus")), frame.result().payload.get("frame", {})
        # After a failed switch the value would be the previous lane's.
        if switch.result().error or (landed and (landed["warp"], landed["lane"]) != (str(seat.warp), str(seat.lane))):
            problem = "cannot be focused"
        else:
            problem = "in another function" if there.get("func") != function else ""
        replies[key] = [Reply("error", {"msg": problem}) if problem else answer.result() for answer in answers]
    return replies

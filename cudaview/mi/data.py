"""Variables, expressions and registers, for the thread and frame in focus."""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from cudaview.mi.controller import Controller, Reply
from cudaview.mi.gpu import switch_command
from cudaview.mi.syntax import Payload, console, last, quote
from cudaview.model.gpu import Focus, LaneSeat
from cudaview.model.program import Variable

MOST_CHILDREN = 256
_ACCESS_GROUPS = ("public", "private", "protected")  # levels that MI puts between a C++ object and its members
_varobj_numbers = itertools.count()


def _evaluation(expression: str) -> str:
    return f"-data-evaluate-expression {quote(expression)}"


async def evaluate(mi: Controller, expression: str) -> str:
    return str((await mi.call(_evaluation(expression)))["value"])


async def innermost_value(mi: Controller, expression: str) -> str:
    mi.send("-stack-select-frame 0")
    answer = mi.send(_evaluation(expression))
    mi.send(f"-stack-select-frame {mi.frame_level}")
    return str((await answer).checked().payload["value"])


def _evaluated(expression: str, reply: Reply) -> Variable:
    if reply.error:
        return Variable(expression, reply.error, error=True, expression=expression)
    value = reply.payload["value"]
    return Variable(expression, value, path=(expression, "") if value.endswith("}") else None, expression=expression)


async def watch(mi: Controller, expression: str) -> Variable:
    value, declared = mi.send(_evaluation(expression)), mi.send(console(f"whatis {expression}"))
    return replace(_evaluated(expression, await value), type=(await declared).console.removeprefix("type = ").strip())


async def assign(mi: Controller, variable: Variable, value: str) -> str:
    """Gives what the variable holds afterwards."""
    await evaluate(mi, f"({variable.expression}) = ({value})")
    return await evaluate(mi, variable.expression)


async def variables(mi: Controller) -> tuple[Variable, ...]:
    """Arguments and locals. One listing has their types, the other the values of arrays and structs."""
    listings = [f"-stack-list-variables --{values}-values" for values in ("simple", "all")]
    if any(listing in mi.forbidden for listing in listings):  # one by one, to find the one that crashes cuda-gdb
        names = (await mi.call("-stack-list-variables --no-values"))["variables"]
        return tuple(
            await asyncio.gather(*(watch(mi, name) for name in dict.fromkeys(entry["name"] for entry in names)))
        )
    typed, valued = await asyncio.gather(*map(mi.call, listings))
    found: list[Variable] = []
    for entry, full in zip(typed["variables"], valued["variables"], strict=True):
        name, type_name, value = entry["name"], entry.get("type", ""), full.get("value", "")
        shadowed = any(earlier.name == name for earlier in found)  # then its name means the inner one
        has_parts = "value" not in entry or "*" in type_name or value.endswith("}")
        expandable = has_parts and not shadowed and not value.startswith("<")
        path = (name, "") if expandable else None
        found.append(Variable(name, value, type_name, path, expression="" if shadowed else name))
    return tuple(found)


class Tree:
    """Expands variables. Its variable objects live for one fetch, since MI binds lasting ones to a host thread."""

    def __init__(self) -> None:
        self._groups: set[tuple[str, str]] = set()  # known from earlier fetches, which saves a round trip

    async def fetch(self, mi: Controller, root: str, opened: Collection[tuple[str, str]]) -> dict[str, Payload]:
        """The children of each opened part of `root`, by the way down to it."""
        wanted = sorted({way for name, way in {*opened, *self._groups} if name == root}, key=len)
        varobj = f"cudaview{next(_varobj_numbers)}"
        mi.send(f"-var-create {varobj} @ {quote(root)}")
        asked = [mi.send(f"-var-list-children --all-values {quote(varobj + way)} 0 {MOST_CHILDREN}") for way in wanted]
        mi.send(f"-var-delete {varobj}")
        listings = {way: (await reply).payload for way, reply in zip(wanted, asked, strict=True)}
        for listing in listings.values():
            for child in listing.get("children", []):
                child["way"] = child["name"].removeprefix(varobj)
        groups = {
            (root, child["way"])
            for listing in listings.values()
            for child in listing.get("children", [])
            if _is_group(child)
        }
        if all(way in listings for _, way in groups):
            return listings
        self._groups |= groups
        return await self.fetch(mi, root, opened)


def _is_group(child: Payload) -> bool:
    return "type" not in child and child["exp"] in _ACCESS_GROUPS


def _part_expression(whole: Variable, child: Payload) -> str:
    if child["exp"].isdigit():
        return f"({whole.expression})[{child['exp']}]"
    if child["exp"].startswith("*"):
        return f"*({whole.expression})"
    is_base_class = child["exp"] == child.get("type")
    return whole.expression if is_base_class else f"({whole.expression}).{child['exp']}"


def expanded(variable: Variable, listings: dict[str, Payload], opened: Collection[tuple[str, str]]) -> Variable:
    if variable.path is None or variable.path not in opened:
        return variable
    root, way = variable.path

    def members(of: str) -> list[Payload]:
        children = listings.get(of, {}).get("children", [])
        return [member for child in children for member in (members(child["way"]) if _is_group(child) else [child])]

    children = []
    for child in members(way):
        name = f"[{child['exp']}]" if child["exp"].isdigit() else child["exp"]
        count = int(child["numchild"])
        value = child.get("value") or "<unreadable>"
        path = (root, child["way"]) if count else None
        part = Variable(name, value, child.get("type", ""), path, expression=_part_expression(variable, child))
        children.append(expanded(part, listings, opened))
    length = re.search(r"\[(\d+)\]", variable.type)
    more = listings.get(way, {}).get("has_more") == "1"
    omitted = (int(length[1]) - len(children) if length else -1) if more else 0
    return replace(variable, children=tuple(children), omitted=omitted)


async def registers(mi: Controller) -> tuple[Variable, ...]:
    """MI lists every register that a device could have. From 12.9 on, the console lists those that this warp has."""
    rows = re.finditer(r"^(?P<name>\S+) +(?P<raw>\S+) *(?P<natural>.*)", await mi.text("info registers"), re.MULTILINE)
    return tuple(
        Variable(row["name"], row["raw"], row["natural"].strip(), expression=f"${row['name']}") for row in rows
    )


async def lane_values(
    mi: Controller, expressions: Sequence[str], focus: Focus, level: int, lanes: Sequence[int]
) -> list[dict[int, Variable]]:
    seats = {lane: focus.warp_seat.lane(lane) for lane in lanes}
    return await values_in(mi, expressions, focus, level, seats)


async def values_in(
    mi: Controller, expressions: Sequence[str], focus: Focus, level: int, seats: Mapping[int, LaneSeat]
) -> list[dict[int, Variable]]:
    """Expressions in many threads, in one round trip. The focus and the frame are put back."""
    # A switch to another lane selects frame 0 and names its function, so that frame needs no more commands.
    own_seat, evaluations = focus.seat, [*map(_evaluation, expressions)]
    own_frame, asked = mi.send("-stack-info-frame"), []
    for seat in seats.values():
        switch = frame = mi.send(switch_command(seat))
        if level or seat == own_seat:
            mi.send(f"-stack-select-frame {level}")
            frame = mi.send("-stack-info-frame")
        asked.append((switch, frame, [mi.send(evaluation) for evaluation in evaluations]))
    mi.send(switch_command(own_seat))
    await mi.call(f"-stack-select-frame {level}")

    function = own_frame.result().payload.get("frame", {}).get("func")
    values: list[dict[int, Variable]] = [{} for _ in expressions]
    for (key, seat), (switch, frame, answers) in zip(seats.items(), asked, strict=True):
        landed, there = last(switch.result().payload.get("CudaFocus")), frame.result().payload.get("frame", {})
        # After a failed switch the value would be the previous lane's.
        if switch.result().error or (landed and (landed["warp"], landed["lane"]) != (str(seat.warp), str(seat.lane))):
            problem = "cannot be focused"
        else:
            problem = "in another function" if there.get("func") != function else ""
        for found, expression, answer in zip(values, expressions, answers, strict=True):
            found[key] = (
                Variable(expression, problem, error=True) if problem else _evaluated(expression, answer.result())
            )
    return values

"""Variables, expressions, memory and disassembly. A variable on the GPU opens into its lanes."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cudaview.analysis.patterns import pattern
from cudaview.dap.requests import OfFrame, OfMemory, OfVariables, handles
from cudaview.dap.threads import Frame, Handles, Threads
from cudaview.dap.wire import Json
from cudaview.errors import CommandError
from cudaview.mi import console
from cudaview.model.arrays import SPACES, Array, ArrayRequest
from cudaview.model.gpu import LANES
from cudaview.model.program import Variable

MOST_BYTES = 1 << 24  # of one read
_SUMMARY = "[all]"
_READ_ONLY = {"attributes": ["readOnly"]}


class Node(NamedTuple):
    """Whatever has variables under it."""

    frame: Frame
    rows: Callable[[], Awaitable[list[Json]]]
    shown: dict[str, Variable]  # by name, once it has been opened


def _note(name: str, text: str, reference: int = 0) -> Json:
    return {"name": name, "value": text, "variablesReference": reference, "presentationHint": _READ_ONLY}


def _address_in(text: str) -> int:
    if not (match := re.fullmatch(r"0x[0-9a-fA-F]{1,16}", text)):
        raise CommandError(f"`{text}` is no address.")
    return int(match[0], 16)


class Values:
    def __init__(self, threads: Threads) -> None:
        self._threads, self.nodes = threads, Handles[Node]("variable")

    def _node(self, frame: Frame, rows: Callable[[Frame, dict[str, Variable]], Awaitable[list[Json]]]) -> int:
        shown: dict[str, Variable] = {}
        return self.nodes.add(Node(frame, partial(rows, frame, shown), shown))

    def _row(self, frame: Frame, variable: Variable) -> Json:
        row: Json = {"name": variable.name, "value": f"<{variable.value}>" if variable.error else variable.value}
        has_lanes = frame.scope.focus and variable.key and not variable.error
        opened = self._parts if variable.path else self._lanes if has_lanes else None
        row["variablesReference"] = self._node(frame, partial(opened, variable)) if opened else 0
        row |= {"type": variable.type} if variable.type else {}
        row |= {"evaluateName": variable.key} if variable.key else {}
        if "*" in variable.type and (address := re.match(r"(?:\(.*?\) )?(0x[0-9a-f]+)", variable.value)):
            space = next((space for space in SPACES if f"@{space}" in variable.type.partition("*")[0]), "")
            row["memoryReference"] = f"{address[1]} {space}".strip()
        return row

    def _rows(self, frame: Frame, shown: dict[str, Variable], variables: Sequence[Variable]) -> list[Json]:
        rows = []
        for variable in variables:
            while variable.name in shown:  # it is hidden by an inner one
                variable = replace(variable, name=f"{variable.name} (outer)")
            shown[variable.name] = variable
            rows.append(self._row(frame, variable))
        return rows

    async def _locals(self, frame: Frame, shown: dict[str, Variable]) -> list[Json]:
        variables, why = await self._threads.session_of(frame.rank).inspect.locals(frame.scope)
        return self._rows(frame, shown, variables) + [_note("[note]", f"Arguments, as launched. {why}")] * bool(why)

    async def _registers(self, frame: Frame, shown: dict[str, Variable]) -> list[Json]:
        return self._rows(frame, shown, await self._threads.session_of(frame.rank).inspect.registers(frame.scope))

    async def _parts(self, whole: Variable, frame: Frame, shown: dict[str, Variable]) -> list[Json]:
        opened = await self._threads.session_of(frame.rank).inspect.parts(whole, frame.scope)
        rows = self._rows(frame, shown, opened.children or ())
        rows += [_note("…", f"{opened.omitted:,} more")] * bool(opened.omitted)
        if frame.scope.focus and "*" in whole.type:
            rows.append(_note("[lanes]", "", self._node(frame, partial(self._lanes, whole))))
        return rows

    async def _lanes(self, variable: Variable, frame: Frame, shown: dict[str, Variable]) -> list[Json]:
        values = await self._threads.session_of(frame.rank).values.in_lanes(variable.key, frame.scope)
        found, rows = pattern(values), []
        for lane in range(LANES):
            value = values.get(lane, Variable("", "no thread", error=True))
            mark = f"  ◂ {found.marks[lane]}" if lane in found.marks else ""
            rows.append(_note(f"lane {lane}", (f"<{value.value}>" if value.error else value.value) + mark))
        return [_note(_SUMMARY, found.words), *rows]

    async def _accesses(self, frame: Frame, shown: dict[str, Variable]) -> list[Json]:
        async def listed(texts: list[str], *_: object) -> list[Json]:
            return [_note(f"lane {lane}", text) for lane, text in enumerate(texts)]

        rows, focus = [], frame.scope.focus
        for number, each in enumerate(await self._threads.session_of(frame.rank).accesses(), 1):
            texts = [f"{each.place(lane)} {each.value(lane)}".strip() for lane in range(LANES)]
            own = texts[focus.lane if focus else 0]
            rows.append(_note(f"{number}. {each.title}", own, self._node(frame, partial(listed, texts))))
        return rows

    @handles("scopes")
    async def scopes(self, arguments: OfFrame) -> Json:
        frame = self._threads.frame(arguments.frame_id)
        session, focus = self._threads.session_of(frame.rank), frame.scope.focus
        scopes = [("Locals", self._locals, False), ("Registers", self._registers, True)]
        if focus == session.latest.focus and not frame.scope.level and await session.inspect.is_optimised(frame.scope):
            scopes.insert(1, ("Loads and stores", self._accesses, True))
        rows = [
            {"name": name, "variablesReference": self._node(frame, each), "expensive": slow}
            for name, each, slow in scopes
        ]
        rows[0]["presentationHint"], rows[-1]["presentationHint"] = "locals", "registers"
        return {"scopes": rows}

    @handles("variables")
    async def variables(self, arguments: OfVariables) -> Json:
        node = self.nodes[arguments.variables_reference]
        node.shown.clear()
        return {"variables": await node.rows()}

    def named(self, arguments: OfVariables) -> tuple[Frame, Variable]:
        node = self.nodes[arguments.variables_reference]
        if arguments.name not in node.shown:
            raise CommandError(f"`{arguments.name}` is no variable.")
        return node.frame, node.shown[arguments.name]

    @handles("setVariable")
    async def assign(self, arguments: OfVariables) -> Json:
        frame, variable = self.named(arguments)
        await self._threads.choose(frame)
        return {"value": await self._threads.session_of(frame.rank).values.assign(variable, arguments.value)}

    async def evaluated(self, expression: str, frame: Frame, may_assign: bool) -> Json:
        session = self._threads.session_of(frame.rank)
        scope = frame.scope if session.latest.stop and not session.latest.stop.ended else None
        if may_assign and console.assigns(expression):
            return {"result": await session.values.evaluate(expression, scope), "variablesReference": 0}
        row = self._row(frame, await session.inspect.variable(expression, scope))
        return {"result": row["value"]} | {
            key: row[key] for key in ("variablesReference", "type", "memoryReference") if key in row
        }

    @handles("readMemory")
    async def read(self, arguments: OfMemory) -> Json:
        """An editor reads whole pages, of which only a part may be there."""
        written, _, space = arguments.memory_reference.partition(" ")
        start, memory = (
            _address_in(written) + arguments.offset,
            self._threads.session_of(self._threads.frame().rank).memory,
        )
        data, wanted = b"", min(arguments.count, MOST_BYTES)
        if space not in ("", *SPACES):
            raise CommandError(f"`{space}` is no space of memory.")
        with contextlib.suppress(CommandError):
            space = space or (await memory.locate(ArrayRequest(f"(char *){written}", "uint8", "1"))).space
        array, size = Array("", "uint8", (wanted,), space, start), wanted if space and 0 <= start < 1 << 64 else 0
        while size and len(data) < wanted:
            try:
                data += await memory.read(array, len(data), min(size, wanted - len(data)))
            except CommandError:
                size //= 2
        unreadable = {"unreadableBytes": wanted - len(data)}
        return {"address": hex(max(start, 0)), "data": base64.b64encode(data).decode(), **unreadable}

    @handles("disassemble")
    async def disassemble(self, arguments: OfMemory) -> Json:
        """It gives one function. The protocol wants as many rows as were asked for, so others are marked invalid."""
        pc = _address_in(arguments.memory_reference)
        rank, scope = self._threads.frame(pc=pc)
        listing = await self._threads.session_of(rank).inspect.instructions(pc, scope)
        if not (pcs := [each.place.pc or 0 for each in listing]):
            raise CommandError(f"There is no code at {pc:#x}.")
        first, rows = sum(at < pc + arguments.offset for at in pcs) + arguments.instruction_offset, []
        for row in range(first, first + arguments.instruction_count):
            if not 0 <= row < len(pcs):
                address = pcs[0] + row if row < 0 else pcs[-1] + row - len(pcs) + 1
                rows.append({"address": hex(max(address, 0)), "instruction": "", "presentationHint": "invalid"})
                continue
            located = self._threads.located(listing[row].place)
            where = {"location": located["source"], "line": located["line"]} if located else {}
            rows.append({"address": hex(pcs[row]), "instruction": listing[row].text, **where})
        return {"instructions": rows}

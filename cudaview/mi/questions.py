"""Queries about values, for one thread and frame at one stop."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import printed
from cudaview.mi.controller import Controller, Reply
from cudaview.mi.syntax import console, quote
from cudaview.model.arrays import plain_type
from cudaview.model.numbers import number_in

_BARE_REFERENCE = re.compile(r"@(0x[0-9a-f]+)")


class Question(NamedTuple):
    command: str
    body: tuple[str, ...] = ()


def evaluation(expression: str) -> str:
    return f"-data-evaluate-expression {quote(expression)}"


def whatis(expression: str) -> str:
    return console(f"whatis {expression}")


def dereferencing(expression: str) -> str:
    """Makes the console command that gives a reference's value, since MI gives only its address."""
    return console(f"output {expression}")


def address_of_reference(text: str) -> str:
    """Gives the address in what MI prints for a reference. It is empty for any other text."""
    reference = _BARE_REFERENCE.fullmatch(text)
    return reference[1] if reference else ""


def at_address(address: str, reference_type: str) -> str:
    """Spells what a device's reference names. Without the cast, 12.4 looks in the reference's own space."""
    return f"*(@generic {plain_type(reference_type)} *){address}"


class Questions:
    """Asks nothing twice.

    One answer often leads to the next question, and each such turn is a round trip. But a step mostly leads to the same
    questions as the step before, so those are `expected`, and are all sent at once.
    """

    def __init__(self, mi: Controller, expected: Iterable[Question] = ()) -> None:
        self.mi = mi
        self._replies = {question: mi.send(question.command, body=question.body) for question in expected}
        self.asked: dict[Question, None] = {}  # in order

    def ask(self, command: str, body: Sequence[str] = ()) -> asyncio.Future[Reply]:
        question = Question(command, tuple(body))
        self.asked[question] = None
        if question not in self._replies:
            self._replies[question] = self.mi.send(command, body=body)
        return asyncio.shield(self._replies[question])

    def expect(self, command: str) -> None:
        """Sends a question whose answer will be wanted later."""
        self.ask(command)

    async def printed(self, expression: str) -> str:
        """Gives a value as cuda-gdb prints it, and for a reference the value that it names. Raises CommandError."""
        text = printed.on_one_line((await self.ask(evaluation(expression))).checked().payload["value"])
        if not (address := address_of_reference(text)):
            return text
        output, declared = await asyncio.gather(self.ask(dereferencing(expression)), self.type_of(expression))
        if "@" in declared and (output.error or "<error reading" in output.console):
            return await self.printed(at_address(address, declared))
        return printed.referent(printed.on_one_line(output.checked().console))

    async def type_of(self, expression: str) -> str:
        return (await self.ask(whatis(expression))).console.removeprefix("type = ").strip()

    async def layout_of(self, expression: str) -> str:
        """Gives a type with its aliases resolved, and its members listed."""
        return (await self.ask(console(f"ptype/rmt {expression}"))).console.removeprefix("type = ").strip()

    async def count(self, expression: str) -> int:
        number = number_in(expression if expression.isdecimal() else await self.printed(expression))
        if not isinstance(number, int):
            raise CommandError(f"`{expression}` is no whole number.")
        return number

    async def script(self, lines: Sequence[str]) -> str:
        """Gives what some console commands print."""
        return (await self.ask(console("if 1"), [*lines, "end"])).checked().console

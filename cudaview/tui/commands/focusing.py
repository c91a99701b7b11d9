"""Moves the focus between lanes, warps, frames and the host."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.errors import CommandError
from cudaview.model.gpu import Dim3, bits
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question

_EXAMPLE = "block 1 thread 101, block 3,2 thread 0,7, or sm 1 warp 3 lane 5"
_COORDINATE = r"([a-z]+)[\s=]*\(?(\d+(?:\s*,\s*\d+){0,2})\)?[\s,]*"


class Focusing(CommandGroup):
    async def to_fault(self) -> None:
        await self._session.focus.to_fault()
        self._screen.panes.source.follow_again()

    def ask_thread(self) -> None:
        self._screen.ask(Question("go to> ", self._screen.queue.answering(self._go_to), _EXAMPLE))

    async def _go_to(self, text: str) -> None:
        asked = _coordinates(text)
        number = {word: value.x for word, value in asked.items()}
        if asked.keys() <= {"device", "sm", "warp", "lane"}:
            await self._session.focus.to_hardware(
                number.get("device"), number.get("sm"), number.get("warp"), number.get("lane")
            )
        elif asked.keys() <= {"kernel", "block", "thread"}:
            await self._session.focus.to_thread(asked.get("block"), asked.get("thread"), number.get("kernel"))
        else:
            raise CommandError(f"Write {_EXAMPLE}.")

    async def toggle_host(self) -> None:
        if self._session.latest.focus:
            await self._session.focus.to_host()
        else:
            await self._session.focus.to_hardware()

    async def to_neighbour_lane(self, direction: int) -> None:
        snapshot = await self._session.answered()
        if not snapshot.focus or not snapshot.warp:
            raise self._on_the_host()
        await self._session.focus.to_hardware(
            lane=_neighbour(bits(snapshot.warp.valid), snapshot.focus.lane, direction)
        )

    async def to_neighbour_warp(self, direction: int) -> None:
        snapshot = await self._session.answered()
        if not snapshot.warp:
            raise self._on_the_host()
        slots = [warp.slot for warp in snapshot.warps]
        await self._session.focus.to_hardware(warp=_neighbour(slots, snapshot.warp.slot, direction))

    def _on_the_host(self) -> CommandError:
        key = self._screen.appearance.key("toggle-host")
        return CommandError(f"The focus is on the host. Press {key} for the device.")

    async def to_neighbour_frame(self, direction: int) -> None:
        snapshot = await self._session.answered()
        await self._session.focus.to_frame(max(0, snapshot.frame_index + direction))


def _coordinates(text: str) -> dict[str, Dim3]:
    """Reads words that are each followed by up to three numbers."""
    text = text.lower().strip()
    if not re.fullmatch(f"({_COORDINATE})+", text):
        raise CommandError(f"Write {_EXAMPLE}.")
    return {word: Dim3(*map(int, numbers.split(","))) for word, numbers in re.findall(_COORDINATE, text)}


def _neighbour(numbers: Sequence[int], current: int, direction: int) -> int:
    return numbers[(numbers.index(current) + direction) % len(numbers)]

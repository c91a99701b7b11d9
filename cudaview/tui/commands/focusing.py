from __future__ import annotations

import re

from cudaview.errors import CommandError
from cudaview.model.gpu import Dim3, bits
from cudaview.tui.commands.base import Base
from cudaview.tui.prompt import Question

_GO_TO = "block 1 thread 101, block 3,2 thread 0,7, or sm 1 warp 3 lane 5"


class Focusing(Base):
    """Of several `focus_` requests that are waiting, only the last is carried out."""

    async def focus_hardware(self, *coordinates: int | None) -> None:
        await self.session.focus_hardware(*coordinates)

    async def focus_kernel(self, kernel: int) -> None:
        await self.session.focus_thread(kernel=kernel)

    async def focus_host(self, thread: int) -> None:
        await self.session.focus_host(thread)

    async def focus_frame(self, level: int) -> None:
        await self.session.select_frame(level)

    async def fault(self) -> None:
        await self.session.settled()
        await self.session.focus_fault()
        self.workspace.source.follow_again()

    def ask_thread(self) -> None:
        self.app.ask(Question("go to> ", self._then("go_to"), _GO_TO))

    async def go_to(self, text: str) -> None:
        pattern = r"([a-z]+)[\s=]*\(?(\d+(?:\s*,\s*\d+){0,2})\)?[\s,]*"
        asked = {word: Dim3(*map(int, numbers.split(","))) for word, numbers in re.findall(pattern, text.lower())}
        single = {word: value.x for word, value in asked.items()}
        if not re.fullmatch(f"({pattern})+", text.lower().strip()):
            raise CommandError(f"Write {_GO_TO}.")
        if asked.keys() <= {"device", "sm", "warp", "lane"}:
            await self.session.focus_hardware(**single)
        elif asked.keys() <= {"kernel", "block", "thread"}:
            await self.session.focus_thread(asked.get("block"), asked.get("thread"), single.get("kernel"))
        else:
            raise CommandError(f"Write {_GO_TO}.")

    async def toggle_host(self) -> None:
        await (self.session.focus_host() if self.session.latest.focus else self.session.focus_hardware())

    async def _neighbour(self, direction: int, of_lane: bool) -> None:
        snapshot = await self.session.answered()
        if not (focus := snapshot.focus) or not snapshot.warp:
            raise CommandError("The focus is on the host. Press h for the device.")
        there = bits(snapshot.warp.valid) if of_lane else [warp.slot for warp in snapshot.warps]
        chosen = there[(there.index(focus.lane if of_lane else focus.warp) + direction) % len(there)]
        await (self.session.focus_hardware(lane=chosen) if of_lane else self.session.focus_hardware(warp=chosen))

    async def next_lane(self) -> None:
        await self._neighbour(1, of_lane=True)

    async def previous_lane(self) -> None:
        await self._neighbour(-1, of_lane=True)

    async def next_warp(self) -> None:
        await self._neighbour(1, of_lane=False)

    async def previous_warp(self) -> None:
        await self._neighbour(-1, of_lane=False)

    async def frame_up(self) -> None:
        await self.session.select_frame((await self.session.answered()).frame_index + 1)

    async def frame_down(self) -> None:
        await self.session.select_frame(max(0, (await self.session.answered()).frame_index - 1))

"""What each action does. A coroutine here waits its turn, so that keys typed ahead all count."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from cudaview.errors import CommandError
from cudaview.model.gpu import Dim3, bits
from cudaview.model.program import Breakpoint, Place, Variable
from cudaview.model.snapshot import Phase
from cudaview.session import console
from cudaview.session.session import Motion
from cudaview.tui.dialogs import Choice, Help
from cudaview.tui.panes.logs import PROMPT
from cudaview.tui.prompt import Question

if TYPE_CHECKING:
    from cudaview.tui.app import CudaviewApp

_TYPE_AHEAD = 2.0  # seconds that later keys wait for a step, before they are refused
_GO_TO = "block 1 thread 101, block 3,2 thread 0,7, or sm 1 warp 3 lane 5"


class Commands:
    def __init__(self, app: CudaviewApp) -> None:
        self.app, self.session, self.workspace = app, app.session, app.workspace
        self._block: list[str] = []  # console lines that wait for their `end`
        self._search = ""

    def _then(self, name: str) -> Callable[[str], None]:
        return lambda text: self.app.perform(name, text)

    async def _choose(self, title: str, text: str, **answers: str) -> str:
        return await self.app.push_screen_wait(Choice(self.app.look, title, text, answers))

    # Running

    async def run(self) -> None:
        snapshot = self.session.snapshot
        doomed = snapshot.fault and not snapshot.fault.resumable
        if snapshot.phase is Phase.STOPPED and not doomed:
            text = "The program is still alive. Running it again ends this run."
            if not await self._choose("Run again", text, y="end it, and start again"):
                return
        await self.session.resume(Motion.RUN)

    async def _move(self, motion: Motion, location: str = "") -> None:
        await self.session.resume(motion, location)
        if motion is not Motion.CONTINUE:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.session.answered(), _TYPE_AHEAD)

    async def resume(self) -> None:
        await self._move(Motion.CONTINUE)

    async def next(self) -> None:
        await self._move(Motion.NEXT)

    async def step(self) -> None:
        await self._move(Motion.STEP)

    async def instruction(self) -> None:
        await self._move(Motion.INSTRUCTION)

    async def finish(self) -> None:
        await self._move(Motion.FINISH)

    def until(self) -> None:
        self.app.perform("advance", self._under_cursor())

    async def advance(self, location: str) -> None:
        await self._move(Motion.UNTIL, location)

    def interrupt(self) -> None:
        self.app.forget_typed_ahead()
        if self.session.tracker.state.phase is Phase.RUNNING or self.session.mi.busy:
            self.app.run_worker(self.app.reported(self.session.interrupt()))
        elif self.app.prompt.question:
            self.app.prompt.action_close()
        else:
            self.app.tell("Nothing is running. Ctrl-Q quits.")

    def type_input(self) -> None:
        self.workspace.choose("output")
        example = "Enter sends a line, ^D alone ends the input, Esc leaves"
        self.app.ask(Question("input> ", self._then("send_input"), example, repeats=True, remembered=False))

    async def send_input(self, text: str) -> None:
        self.session.send_input("\x04" if text == "^D" else f"{text}\n")

    # Breakpoints

    def _under_cursor(self) -> str:
        if location := self.workspace.source.location():
            return location
        raise CommandError("There is no line under the cursor. Press B to name a place.")

    def toggle_breakpoint(self) -> None:
        self.app.perform("toggle_breakpoint_at", self._under_cursor())

    def _breakpoints_at(self, location: str) -> list[Breakpoint]:
        path, _, line = location.rpartition(":")
        return [
            one
            for one in self.session.tracker.state.breakpoints
            if (str(one.place.line) == line and one.place.is_in(path))
            or any(f"*{at.pc:#x}" == location for at in one.locations)
        ]

    async def toggle_breakpoint_at(self, location: str) -> None:
        there = self._breakpoints_at(location)
        for one in there:
            await self.session.delete_breakpoint(one.number)
        if not there:
            await self.session.add_breakpoint(location)

    def ask_breakpoint(self) -> None:
        async def complete(text: str) -> list[str]:
            return [match.removeprefix("break ") for match in await self.session.complete(f"break {text}")]

        example = "kernel, file.cu:12, or `if threadIdx.x == 5` for this line"
        self.app.ask(Question("break> ", self._then("add_breakpoint"), example, complete=complete))

    async def add_breakpoint(self, text: str) -> None:
        location, _, condition = (part.strip() for part in f" {text} ".partition(" if "))
        source = self.workspace.source
        if location.isdecimal() and source.file:
            location = f"{source.file.path}:{location}"
        replaced = [] if location else self._breakpoints_at(self._under_cursor())
        added = await self.session.add_breakpoint(location or self._under_cursor(), condition)
        for one in replaced:
            await self.session.delete_breakpoint(one.number)
        self.app.tell(f"Breakpoint {added.number} is {added.state.value}.")

    async def delete_breakpoint(self, number: int) -> None:
        await self.session.delete_breakpoint(number)

    async def enable_breakpoint(self, number: int, on: bool) -> None:
        await self.session.enable_breakpoint(number, on)

    async def toggle_launch(self) -> None:
        on = not self.session.tracker.state.break_on_launch
        await self.session.set_break_on_launch(on)
        self.app.tell(f"The program will {'' if on else 'no longer '}stop at every kernel launch.")

    # Focus. Of several `focus_` requests that are waiting, only the last is carried out.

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
        await (self.session.focus_host() if self.session.tracker.state.focus else self.session.focus_hardware())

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

    # Looking

    def ask_watch(self) -> None:
        async def complete(text: str) -> list[str]:
            return [match.removeprefix("print ") for match in await self.session.complete(f"print {text}")]

        self.app.ask(
            Question("watch> ", self._then("watch"), "an expression, such as index or a[i]", complete=complete)
        )

    async def watch(self, expression: str) -> None:
        if expression.strip():
            await self.session.watch(expression.strip())
            self.workspace.offer("locals")

    async def unwatch(self, expression: str) -> None:
        await self.session.watch(expression, on=False)

    async def expand(self, variable: Variable, on: bool) -> None:
        await self.session.expand(variable, on)

    def console(self) -> None:
        self.workspace.choose("console")
        example = "Tab completes, Up recalls, Esc leaves"
        self.app.ask(Question(PROMPT, self._then("execute"), example, complete=self.session.complete, repeats=True))

    async def execute(self, line: str) -> None:
        if not (line.strip() or self._block):
            return
        self.session.console.write(f"{'> ' if self._block else PROMPT}{line}\n")
        self._block.append(line)
        if not console.is_complete(self._block):
            return
        (command, *body), self._block = self._block, []
        if console.is_quit(command):
            self.quit()
            return
        try:
            await self.session.execute(command, body)
        except CommandError as error:
            if self.session.console.lines[-1:] != str(error).splitlines()[-1:]:  # cuda-gdb may have said it
                self.session.console.write(f"{error}\n")

    def show_completions(self, matches: list[str]) -> None:
        if len(matches) > 1:
            shared = matches[0].rpartition(" ")[0] if self.workspace.active == "console" else ""
            self.app.tell("  ".join(match.removeprefix(shared).strip().rpartition("/")[2] for match in matches[:40]))

    def prompt_closed(self) -> None:
        self._block = []
        self.app.leave_prompt()

    def toggle_sass(self) -> None:
        self.workspace.source.sass = not self.workspace.source.sass
        self.workspace.choose("source")
        self.app.perform("views_changed")

    def ask_file(self) -> None:
        self.app.ask(Question("open> ", self._then("open_file"), "part of a file's name", complete=self._files_like))

    async def _files_like(self, text: str) -> list[str]:
        files = await self.session.source_files()
        return [path for path in files if Place(file=text).is_in(path)] or [path for path in files if text in path]

    async def open_file(self, text: str) -> None:
        name, _, line = text.strip().partition(":")
        await self.show_place(Place(file=name, line=int(line) if line.isdecimal() else 1))

    async def show_place(self, place: Place) -> None:
        if not place.file:
            return
        file = await self.session.source(place.file)
        # Device code is unknown to cuda-gdb until it loads, so any path will do, not only those that it lists.
        matches = await self._files_like(place.file) if file.problem else [self.session.machine.absolute(place.file)]
        if len(matches) != 1:
            raise CommandError(f"{len(matches)} files match {place.file}. Tab lists them." if matches else file.problem)
        self.workspace.choose("source")
        self.workspace.source.open(await self.session.source(matches[0]), place.line or 1)
        self.app.perform("views_changed")

    def ask_search(self) -> None:
        self.workspace.choose("source")
        self.app.ask(Question("find> ", self._then("search"), "text or a line number; Enter alone finds the next"))

    def search(self, text: str) -> None:
        self._search = text or self._search
        if self._search and not self.workspace.source.find(self._search):
            raise CommandError(f"{self._search} is not in this file.")

    def toggle_names(self) -> None:
        self.app.look.full_names = not self.app.look.full_names
        self.app.tell(
            "Names are in full. Left and Right scroll." if self.app.look.full_names else "Names are shortened."
        )
        self.app.redraw()

    # The screen

    def show_pane(self, name: str) -> None:
        self.workspace.choose(name)

    def next_group(self) -> None:
        self.workspace.cycle(1)

    def previous_group(self) -> None:
        self.workspace.cycle(-1)

    def zoom(self) -> None:
        self.workspace.zoomed = not self.workspace.zoomed
        self.workspace.redraw()

    def cursor_moved(self) -> None:
        self.app.show_hint()

    def views_changed(self) -> None:
        self.app.run_worker(self.session.show(self.workspace.views))

    def next_theme(self) -> None:
        self.app.next_theme()

    def palette(self) -> None:
        self.app.action_command_palette()

    def help(self) -> None:
        self.app.push_screen(Help(self.app.look))

    def quit(self) -> None:
        self.app.exit()

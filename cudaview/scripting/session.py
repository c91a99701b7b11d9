"""A live program or a dump, with a method for each verb of a recipe."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from cudaview.api import StrPath
from cudaview.api.opening import SessionOptions
from cudaview.api.results import Finding, Place, Report
from cudaview.errors import CommandError, CudaviewError
from cudaview.model.gpu import Dim3
from cudaview.recipes import verbs
from cudaview.recipes.conversation import Conversation, keys_of
from cudaview.recipes.loops import Counters, Loops
from cudaview.recipes.results import Result
from cudaview.recipes.runner import as_written
from cudaview.scripting.background import Background
from cudaview.scripting.results import Access, Masked, Stop, Triple, Value, as_value, masked
from cudaview.session.commands import arrays, references

T = TypeVar("T")
Where = int | Sequence[int]  # a block or a thread
Sizes = int | str | Sequence[int | str]


def debug(
    program: StrPath | None = None,
    args: Sequence[object] | None = None,
    *,
    core: StrPath | None = None,
    attach: int | None = None,
    demo: str | None = None,
    env: Mapping[str, object] | None = None,
    cwd: StrPath | None = None,
    stdin: StrPath | None = None,
    launch: str | None = None,
    ranks: Sequence[int] | None = None,
    host_core: StrPath | None = None,
    source_map: Mapping[str, StrPath] | None = None,
    ssh: str = "",
    via: str = "",
    gdb: StrPath | None = None,
    force: bool = False,
    timeout: float | None = None,
) -> Session:
    """Opens a program, a dump or a process. It takes the keys of a recipe's target. Use it in a `with` statement.

    A program that runs for `timeout` seconds without a stop is interrupted. `force` goes on though a check has failed.
    """
    given = {"program": program, "args": args or None, "core": core, "attach": attach, "demo": demo, "env": env}
    given |= {"cwd": cwd, "stdin": stdin, "launch": launch, "ranks": ranks, "host_core": host_core}
    target = keys_of(verbs.Target, "`debug`", given | {"source_map": source_map, "ssh": ssh, "via": via})
    return Session(target, SessionOptions(os.fspath(gdb or ""), force=force), timeout)


class Session:
    """What `debug` gives. A method that is refused raises CudaviewError, and the session goes on."""

    def __init__(self, target: verbs.Target, how: SessionOptions, timeout: float | None) -> None:
        self.timeout, self._background, self._is_open = timeout, Background(), True
        try:
            self._talk = self._background.wait_for(Conversation.open(target, how))
        except BaseException:
            self._background.wait_for(_until_alone())
            self._background.close()
            raise
        self._job, self._talk.job.accepts = self._talk.job, as_written

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends a program that was launched. One that was attached to runs on."""
        if self._is_open:
            self._is_open = False
            self._background.wait_for(self._talk.close())
            self._background.close()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._is_open:
            work.close()
            raise CudaviewError("The session is closed.")
        return self._background.wait_for(work, self._talk.stop)

    def _do(self, verb: str, **keys: object) -> Result:
        given = {"if" if key == "if_" else key: value for key, value in keys.items()}
        return self._wait(self._talk.do(verb, given, self.timeout))

    def _move(self, verb: str, **keys: object) -> Stop:
        if not (stop := self._do(verb, **keys).value):
            raise CommandError(f"`{verb}` needs `times` of at least 1.")
        return msgspec.convert(stop, Stop)

    @property
    def report(self) -> Report:
        """What is found at this stop, and what holds for the whole run."""
        return Report(self._talk.report)

    @property
    def findings(self) -> list[Finding]:
        """The likeliest cause first."""
        return self.report.findings

    @property
    def output(self) -> str:
        """The last 10,000 lines that the program has printed."""
        if self._is_open:
            self._wait(self._job.session.catch_up_output())
        return "\n".join(self._job.session.output.lines)

    # Running

    def run(self) -> Stop:
        """Starts the program, and waits until it stops."""
        return self._move("run")

    def continue_(self, times: int = 1) -> Stop:
        """Goes on to the next stop. After a fault on the GPU, that kills the program."""
        return self._move("continue", times=times)

    def next(self, times: int = 1) -> Stop:
        """Steps over a line."""
        return self._move("next", times=times)

    def step(self, times: int = 1) -> Stop:
        """Steps into a call."""
        return self._move("step", times=times)

    def stepi(self, times: int = 1) -> Stop:
        """Steps one instruction."""
        return self._move("stepi", times=times)

    def finish(self) -> Stop:
        """Runs to the end of the function."""
        return self._move("finish")

    def until(self, at: str) -> Stop:
        """Runs to a place."""
        return self._move("until", at=at)

    def interrupt(self, after: float) -> Stop:
        """Runs or continues, and interrupts after so many seconds unless it stops sooner."""
        return self._move("interrupt", after=f"{after:f}")

    def trace_warp(self, times: int = 200) -> str:
        """Steps the warp in focus until it ends or cannot go on, and says which."""
        return self._do("trace_warp", times=times).log[-1]

    def input(self, text: str) -> None:
        """Types a line to the program."""
        self._do("input", text=text)

    # Breakpoints. Each gives its number.

    def break_(self, at: str, *, if_: str | None = None, launch: int | None = None) -> int:
        """Sets a breakpoint at `file:line` or a function."""
        return int(self._do("break", at=at, if_=if_, launch=launch).value)

    def trace(
        self, at: str, print: Sequence[str] | str, save: StrPath, *, if_: str | None = None, launch: int | None = None
    ) -> int:
        """Gives a CSV file a row for every thread that passes, and goes on."""
        return int(self._do("trace", at=at, print=print, save=save, if_=if_, launch=launch).value)

    def watchpoint(self, at: str, *, if_: str | None = None) -> int:
        """Stops when the host changes a value, or in a rewind when the block stores one."""
        return int(self._do("watchpoint", at=at, if_=if_).value)

    def break_on_launch(self, on: bool = True) -> None:
        self._do("break_on_launch", on=on)

    def break_on_failed_calls(self, on: bool = True) -> None:
        self._do("break_on_failed_calls", on=on)

    def delete(self, at: str = "all") -> None:
        """Deletes the breakpoints at a place, written as it was set."""
        self._do("delete", at=at)

    # The focus

    def focus(
        self,
        on: Literal["host", "device", "fault"] | None = None,
        *,
        block: Where | None = None,
        thread: Where | None = None,
        kernel: int | None = None,
        device: int | None = None,
        sm: int | None = None,
        warp: int | None = None,
        lane: int | None = None,
        host_thread: int | None = None,
        frame: int | None = None,
        rank: int | None = None,
    ) -> None:
        """Chooses a rank, a thread and a frame."""
        seat = {"device": device, "sm": sm, "warp": warp, "lane": lane, "host_thread": host_thread}
        self._do("focus", on=on, block=block, thread=thread, kernel=kernel, frame=frame, rank=rank, **seat)

    def for_each(
        self, of: Literal["warp", "lane", "hit", "rank"], limit: int | None = None
    ) -> Iterator[dict[str, int]]:
        """Moves the focus to each in turn, and gives its numbers. For `hit`, it runs the program from stop to stop."""
        keys_of(verbs.ForEach, "`for_each`", {"of": of, "limit": limit, "steps": []})
        loops, before = Loops(self._job, self._talk.player), self._job.session.latest
        iterations = loops.over(of, limit)

        async def following() -> Counters | None:
            counters = await anext(iterations, None)
            self._talk.player.save_tables(loops.result)
            return counters

        for counters in itertools.islice(iter(lambda: self._wait(following()), None), None if of == "hit" else limit):
            yield {name: int(number) for name, number in counters.items()}
        if of in ("warp", "lane") and self._job.session.latest.stop is before.stop:
            self._wait(loops.go_back(before))

    def repeat(self, times: int) -> range:
        """The turns of a recipe's `repeat`."""
        return range(times)

    # Looking

    def backtrace(self) -> list[Place]:
        """The stack, from the innermost frame."""
        return msgspec.convert(self._do("backtrace").value, list[Place])

    def locals(self) -> dict[str, Any]:
        """The variables of the frame in focus, or the arguments of an optimised kernel. An unreadable one is None."""
        return dict(as_value(self._do("locals").numbers))

    def print(self, expr: str) -> Any:
        """Gives a number, an array, or a dict for a struct. Any other value is cuda-gdb's text."""
        return as_value(self._do("print", expr=expr).numbers[expr])

    def _type_of(self, expr: str) -> str:
        with contextlib.suppress(CommandError):  # it has a value only in other lanes
            return self._wait(self._job.session.inspect.variable(expr)).type
        return ""

    def lanes(self, expr: str) -> Masked:
        """Gives a value in all 32 lanes of the warp in focus. A lane that has none is masked."""
        return masked(self._do("lanes", expr=expr).numbers[expr], self._type_of(expr))

    def threads(self, expr: str) -> Masked:
        """Gives a value in every thread of the block in focus, in CUDA's order, with x fastest."""
        found, focus = self._do("threads", expr=expr).numbers[expr], self._job.session.latest.focus
        size = next(each.block for each in self._wait(self._job.session.kernels()) if focus and each.id == focus.kernel)
        return masked([found.get(str(size.coordinate(at))) for at in range(size.volume)], self._type_of(expr))

    def find(self, expr: str) -> list[tuple[Triple, Triple]]:
        """Gives the block and the thread of each thread of the kernel in focus in which a condition holds."""
        return [(Dim3(*each["block"]), Dim3(*each["thread"])) for each in self._do("find", expr=expr).value[expr]]

    def accesses(self) -> list[Access]:
        """Gives the loads and stores on this line of an optimised kernel."""
        found = self._do("accesses").numbers
        return [Access(each["array"], masked(each["elements"]), masked(each["values"])) for each in found]

    def watch(self, expr: str) -> None:
        """Adds a watch, which the screen and a bundle show."""
        self._do("watch", expr=expr)

    def memory(
        self,
        expr: str,
        *,
        shape: Sizes | None = None,
        type: str | None = None,
        strides: Sizes | None = None,
        space: str | None = None,
    ) -> NDArray[Any]:
        """Reads an array. bfloat16 and fp8 are widened to float32."""
        given = {"expr": expr, "shape": shape, "type": type, "strides": strides, "space": space}
        request, session = keys_of(verbs.Memory, "`memory`", given).request, self._job.session

        async def read() -> NDArray[Any]:
            if (array := await session.memory.show(request)).is_open_ended:
                raise references.no_length(array)
            return np.concatenate([page async for page in arrays.pages(session, array)]).reshape(array.shape)

        return self._wait(read())

    def verdict(self) -> Report:
        """Counts the threads by place, and says who waits for whom, and why the kernel may hang."""
        self._do("verdict")
        return self.report

    def expect(self, that: str | None = None, **keys: object) -> None:
        """Raises AssertionError unless all holds. It takes the keys of a recipe's `expect`."""
        if failures := self._do("expect", that=that, **keys).failures:
            raise AssertionError("\n".join(failures))

    # Rewinds

    @overload
    def rewind(self, on: Literal[True] = True, *, block: Where | None = None) -> Stop: ...

    @overload
    def rewind(self, on: Literal[False]) -> None: ...

    def rewind(self, on: bool = True, *, block: Where | None = None) -> Stop | None:
        """Runs a block of this launch on the CPU, where later calls then move. False leaves it."""
        return self._move("rewind", block=block) if on else self._do("rewind", on=False).value

    def back(self, times: int = 1, *, by: Literal["next", "step", "stepi", "finish", "continue"] = "next") -> Stop:
        """Goes back in a rewind."""
        return self._move("back", times=times, by=by)

    @overload
    def origin(self, of: str) -> list[Value]: ...

    @overload
    def origin(
        self, *, kernel: str, array: str, against: StrPath | None = None, launch: int | None = None
    ) -> Report: ...

    def origin(self, of: str | None = None, **keys: Any) -> list[Value] | Report:
        """Runs the program again, to find what made an array bad. In a rewind, gives the tree of what made `of`."""
        rows = self._do("origin", of=of, **keys).value
        if of is None:
            return self.report
        return msgspec.convert([row | {"value": float(row["value"])} for row in rows], list[Value])

    # The rest

    def dump(self, file: StrPath, *, memory: bool = False) -> str:
        """Saves a GPU dump, or as FILE.cudaview a bundle, and gives its whole path."""
        return str(self._do("dump", file=file, memory=memory).value)

    def gdb(self, text: str) -> str:
        """Runs commands of cuda-gdb's, and gives what they print."""
        return "\n".join(self._do("gdb", text=text).log)

    def echo(self, text: str) -> None:
        print(text)

    def interactive(self) -> None:
        """Hands the session to the screen, and returns when you quit that. It needs a terminal."""
        from cudaview.cli import arguments, screen, terminal

        terminal.require_terminal()
        self._background.in_this_thread(screen.show_for_a_script(self._job, arguments.parse(["run"])))


async def _until_alone() -> None:
    """Waits for an opening that was given up to end its debugger."""
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

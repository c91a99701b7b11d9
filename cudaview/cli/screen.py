"""Runs the TUI on a session, and ends both however it ends."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cudaview.cli.terminal import appearance_for, require_terminal
from cudaview.errors import CommandError, CudaviewError
from cudaview.mi.console import Command
from cudaview.mi.transcript import MiLog
from cudaview.model.findings import Finding
from cudaview.model.secrets import remember, secrets_in
from cudaview.model.target import Attach, Program, Target
from cudaview.report import plain
from cudaview.report.report import Report
from cudaview.report.words import worded
from cudaview.session.session import Session, View

if TYPE_CHECKING:
    from cudaview.session.job.ranks import Ranks
    from cudaview.session.saving.saved_file import SavedFile
    from cudaview.trace.timeline import Timeline

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class Opening(NamedTuple):
    """What is done before the user's first key."""

    init: Sequence[Command] = ()
    script: Sequence[Command] = ()
    breakpoint: tuple[str, str] | None = None  # its place and its condition
    saved_file: Callable[[], SavedFile | None] | None = None  # None for a recipe or a demo


def in_focus(subject: Session | Ranks) -> Session:
    return subject if isinstance(subject, Session) else subject.session


def sessions_of(subject: Session | Ranks) -> list[Session]:
    return [subject] if isinstance(subject, Session) else list(subject.sessions.values())


@contextlib.asynccontextmanager
async def started(
    subject: Session | Ranks, options: Namespace, with_timeline: bool = True, opening: Opening | None = None
) -> AsyncIterator[Timeline | None]:
    """A job's timeline is that of its first rank."""
    opening = opening or Opening()
    with contextlib.ExitStack() as stack:
        try:
            if not isinstance(subject, Session):
                await subject.open()
            timeline = None
            if with_timeline:
                from cudaview.trace.recorder import Recorder

                recorder = Recorder(in_focus(subject), options.record)
                timeline = stack.enter_context(contextlib.closing(recorder)).timeline
            sessions = sessions_of(subject)
            for session in sessions:
                if opening.saved_file:
                    session.saved.use(opening.saved_file())
                if isinstance(session.target, Program):
                    remember(session.target.args, session.target.env)
                log = stack.enter_context(contextlib.closing(MiLog(_secrets_of(session.target))))
                await session.start(log, options.backend_log, opening.init)
                if isinstance(session.target, Attach) and session is sessions[0] and sessions[1:]:
                    await _require_survival(session)
            yield timeline
        finally:
            await subject.close()


async def _require_survival(first: Session) -> None:
    """One rank is attached to before the rest, so that whatever kills it does not get them all."""
    if failure := (await first.loaded()).failure:
        await first.close()
        told = " ".join(
            f"{words.summary}. {' '.join(words.body)}" for words in map(worded, filter(None, [failure, first.harm]))
        )
        raise CudaviewError(f"attaching to the first rank failed, so the others were left alone. {told}")


def harm_to(subject: Session | Ranks) -> list[Finding]:
    """An error for each attached process that has not survived. It is known once they are closed."""
    return [session.harm for session in sessions_of(subject) if session.harm]


def _secrets_of(target: Target) -> list[str]:
    return list(secrets_in(target.args, target.env)) if isinstance(target, Program) else []


async def _open(session: Session, options: Namespace, opening: Opening) -> None:
    with contextlib.suppress(CommandError):  # a cuda-gdb that has failed is shown as such
        await session.loaded()
        if opening.breakpoint:
            await session.breakpoints.add(*opening.breakpoint)
        if options.break_on_failed_calls:
            await session.breakpoints.stop_at_failed_calls(True)
        await session.typed.play(opening.script)


def run(subject: Session | Ranks, options: Namespace, guidance: str = "", opening: Opening | None = None) -> int:
    async def whole() -> int:
        if isinstance(subject, Session):
            await subject.show({View.GPU, View.SOURCE, View.VARIABLES})
        elif options.launch:
            require_terminal()
            print("cudaview: waiting for the launcher to start its ranks...", file=sys.stderr)
        async with started(subject, options, opening=opening) as timeline:
            first_commands = [
                asyncio.create_task(_open(session, options, opening or Opening())) for session in sessions_of(subject)
            ]
            try:
                return await show(subject, options, timeline, guidance)
            finally:
                for task in first_commands:
                    task.cancel()

    status = asyncio.run(whole())
    if harm := harm_to(subject):
        plain.write(Report(harm), sys.stderr)
    return status or int(bool(harm))


async def show(subject: Session | Ranks, options: Namespace, timeline: Timeline | None, guidance: str = "") -> int:
    appearance = appearance_for(options)
    from cudaview.tui.app import CudaviewApp  # only now, while cuda-gdb is already at work
    from cudaview.tui.debugger import DebuggerScreen

    ranks, in_recipe = None if isinstance(subject, Session) else subject, options.command == "run"
    app = CudaviewApp(DebuggerScreen(appearance, in_focus(subject), timeline, guidance, in_recipe, ranks))
    for number in ENDING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
    await app.run_async()
    return app.return_code or 0

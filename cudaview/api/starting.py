"""Starts an opened job's debuggers, and ends them however it ends."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from cudaview.errors import CudaviewError
from cudaview.mi.console import Command
from cudaview.mi.transcript import MiLog
from cudaview.model.secrets import remember, secrets_in
from cudaview.model.target import Attach, Program
from cudaview.report.words import worded
from cudaview.session.job.job import Job
from cudaview.session.session import Session


@contextlib.asynccontextmanager
async def started(
    job: Job,
    init: Sequence[Command] = (),
    log_backend: bool = False,
    prepare: Callable[[Session], object] | None = None,
) -> AsyncIterator[None]:
    """Starts a job. Each session is given to `prepare`, and its cuda-gdb gets `init` before the target."""
    with contextlib.ExitStack() as stack:
        try:
            await job.open()
            for session in job.sessions.values():
                target, secrets = session.target, list[str]()
                if prepare:
                    prepare(session)
                if isinstance(target, Program):
                    remember(target.args, target.env)
                    secrets += secrets_in(target.args, target.env)
                await session.start(stack.enter_context(contextlib.closing(MiLog(secrets))), log_backend, init)
                if isinstance(target, Attach) and session is job.session and len(job.sessions) > 1:
                    await _require_survival(session)
            yield
        finally:
            await job.close()


async def _require_survival(first: Session) -> None:
    # One rank is attached to before the rest, so that whatever kills it does not get them all.
    if failure := (await first.loaded()).failure:
        await first.close()
        told = " ".join(
            f"{words.summary}. {' '.join(words.body)}" for words in map(worded, filter(None, [failure, first.harm]))
        )
        raise CudaviewError(f"attaching to the first rank failed, so the others were left alone. {told}")

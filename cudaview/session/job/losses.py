"""What a command would destroy: a crash that can still be looked at, or a process that cudaview did not start."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.guard import commands
from cudaview.model.stops import FATAL_SIGNALS
from cudaview.model.target import Attach
from cudaview.session.session import Session


class Loss(NamedTuple):
    """A question for the user, who alone can accept it."""

    question: str
    text: str
    answer: str  # that accepts it


async def refuse(loss: Loss) -> bool:
    """Answers for a face that has nobody to ask."""
    raise CommandError(loss.text)


def of_resuming(session: Session) -> Loss | None:
    latest = session.latest
    if latest.cannot_resume:
        text = "A program cannot go on after this exception. cuda-gdb will kill it, and the GPU's state will be lost."
        return Loss("Kill the program?", text, "kill it")
    if latest.has_crashed and latest.stop and latest.stop.signal in FATAL_SIGNALS:
        text = f"The program will get its {latest.stop.signal}, which kills it unless it has a handler."
        return Loss("Kill the program?", text, "go on")
    return None


def of_ending(session: Session, has_crashed: bool, question: str, answer: str) -> Loss:
    """Describes what is lost when a live run is ended on purpose, as by running again."""
    text = "The program is still alive, and this ends its run."
    if has_crashed:
        text = "The program has crashed, and this ends it. Its state will be lost."
    elif isinstance(session.target, Attach):
        text = f"cudaview did not start process {session.target.pid}, and this ends it."
    return Loss(question, text, answer)


def of_typing(session: Session, has_crashed: bool, command: str) -> Loss | None:
    if commands.resumes(command):
        return of_resuming(session)
    is_precious = has_crashed or isinstance(session.target, Attach)
    if (is_precious and commands.ends_the_run(command)) or (has_crashed and commands.lets_go(command)):
        return of_ending(session, has_crashed, "End the program?", f"run `{command.strip()}`")
    return None

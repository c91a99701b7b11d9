"""Completion for prompts that take the argument of a cuda-gdb command."""

from __future__ import annotations

from cudaview.session.session import Session
from cudaview.tui.prompt import Completer


def argument_of(command: str, session: Session) -> Completer:
    async def complete(text: str) -> list[str]:
        return [match.removeprefix(f"{command} ") for match in await session.typed.complete(f"{command} {text}")]

    return complete

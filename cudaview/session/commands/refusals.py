"""Why a command cannot be carried out now. Every face gets the same reasons."""

from __future__ import annotations

from cudaview.errors import CommandError
from cudaview.model.facts.common import InterruptProgram, RestartDebugger, RunProgram
from cudaview.model.snapshot import Phase, Snapshot


def refusal(snapshot: Snapshot, stopped: bool = False, live: bool = False) -> CommandError | None:
    """The error for a command that needs a stopped thread or a live program. None if it can run."""
    if snapshot.phase is Phase.FAILED:
        return CommandError("cuda-gdb has failed.", RestartDebugger())
    if live and snapshot.is_dump:
        return CommandError("A dump cannot run. It holds one moment of the program.")
    if stopped and snapshot.phase is Phase.RUNNING:
        return CommandError("The program is running.", InterruptProgram())
    if stopped and snapshot.phase is Phase.IDLE:
        return CommandError("The program is not running.", RunProgram())
    return None


def require(snapshot: Snapshot, stopped: bool = False, live: bool = False) -> None:
    if refused := refusal(snapshot, stopped, live):
        raise refused

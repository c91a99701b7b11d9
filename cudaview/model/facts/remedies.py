"""What the user can do in a session about a known failure. Each face has its own way to do it."""

from __future__ import annotations

from cudaview.model.claims import Advice


class Reconnect(Advice, frozen=True):
    pass


class SaveDumpAtException(Advice, frozen=True):
    pass


class RunUntilLine(Advice, frozen=True):
    pass


class CorrectCondition(Advice, frozen=True):
    pass


class BreakOnLaunch(Advice, frozen=True):
    pass


class WatchAtEachStop(Advice, frozen=True):
    """Use cudaview's own watches, or go to the host, where cuda-gdb's watchpoints work."""

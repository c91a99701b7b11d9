"""How a run or a process ended, and what a scheduler should do about it."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum


class Outcome(Enum):
    """The worst comes first."""

    DIED = "died"
    STOPPED = "stopped"  # from outside
    RUNNING = "running"
    FINISHED = "finished"
    UNKNOWN = "unknown"  # it went quiet, or nothing tells


class Action(Enum):
    RETRY = "retry"
    FIX_CODE = "fix-code"
    FIX_SETUP = "fix-setup"
    EXCLUDE_NODE = "exclude-node"


def worst(outcomes: Iterable[Outcome | None]) -> Outcome:
    """Gives the outcome of a job from those of its parts."""
    return min(filter(None, outcomes), key=list(Outcome).index, default=Outcome.UNKNOWN)

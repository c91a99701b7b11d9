"""What is known about a job's environment variables, above all those that ask the driver for dumps."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact


class VariableSet(Fact, frozen=True):
    name: str
    value: str = ""  # left out where it does not matter, since it may be a secret


class VariableProblem(Enum):
    """What is wrong with an environment variable. Some have a detail, which the comment names."""

    NOT_ONE = auto()  # its value
    SWITCH_NOT_SET = auto()  # the variable without which it has no effect
    WAITS_FOR_DEBUGGER = auto()
    REMOVED = auto()  # the release that removed it
    HAS_FLAG = auto()  # the flag
    UNKNOWN_FIELD = auto()  # the field of a file's name, such as %r
    NO_PID_FIELD = auto()


class BadVariable(Fact, frozen=True):
    name: str
    problem: VariableProblem
    detail: str = ""


class FlagTooNew(Fact, frozen=True):
    """A dump flag came with a later release of CUDA than the driver did."""

    flag: str
    first_release: tuple[int, ...]
    driver_release: tuple[int, ...]


class SetVariable(Advice, frozen=True):
    name: str
    value: str


class UnsetVariable(Advice, frozen=True):
    name: str


class RenameVariable(Advice, frozen=True):
    old: str
    new: str


class RespellFlag(Advice, frozen=True):
    flag: str

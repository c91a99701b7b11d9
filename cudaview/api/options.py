"""How inputs are to be read, and on which machine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cudaview.machine.base import Machine
from cudaview.machine.local import LocalMachine

if TYPE_CHECKING:
    from cudaview.model.hosts import HostProcess


class Options(NamedTuple):
    source_map: Sequence[tuple[str, str]] = ()
    progress: Callable[[int, int], None] = lambda done, size: None  # through a log, in bytes
    mention_ending: bool = True  # a log with no error gets a finding that says how it ends
    writers: Mapping[str, HostProcess] = {}  # the process that wrote each dump, by its path


def machine_for(ssh: str, via: str) -> Machine:
    if not (ssh or via):
        return LocalMachine()
    from cudaview.machine.link import Link
    from cudaview.machine.remote import RemoteMachine

    return RemoteMachine(Link(ssh, via))

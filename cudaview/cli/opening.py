"""From the command line's options to a machine, and to a session that has passed its checks."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cudaview.guard import preflight
from cudaview.machine.base import Machine
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import Finding, errors
from cudaview.session.target import Target

if TYPE_CHECKING:
    from cudaview.session.session import Session


class Foreseen(Exception):
    """The checks found something that is certain to fail."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings


def machine_for(options: Namespace) -> Machine:
    if not (options.ssh or options.via):
        return LocalMachine()
    from cudaview.machine.link import Link
    from cudaview.machine.remote import RemoteMachine

    return RemoteMachine(Link(options.ssh, options.via))


def session_for(machine: Machine, target: Target, options: Namespace) -> Session:
    plan = preflight.check(machine, target, options.gdb, options.source_map)
    if not plan.debugger or (errors(plan.findings) and not options.force):
        raise Foreseen(plan.findings)
    from cudaview.session.session import Session

    return Session(machine, plan.debugger, plan.target or target, options.source_map, plan.findings)

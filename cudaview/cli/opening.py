"""From the command line's options to a machine, and to a session that has passed its checks."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaview.guard import preflight
from cudaview.machine.base import Machine
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import Finding, Severity, errors
from cudaview.model.target import Dump, Target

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
    readable_here = isinstance(target, Dump) and not machine.name
    if readable_here:
        from cudaview.dump import head_start

        head_start.begin(target.path)
    plan = preflight.check(machine, target, options.gdb, options.source_map)
    blocking = [] if options.force else errors(plan.findings)
    broken = any(finding.id.startswith("dump-") for finding in errors(plan.findings))
    if readable_here and isinstance(plan.target, Dump) and not broken:
        from cudaview.session.dump_session import DumpSession

        # What rules out a debugger costs only the variables.
        findings = [
            replace(one, severity=Severity.WARNING) if one in errors(plan.findings) else one for one in plan.findings
        ]
        return DumpSession(
            machine, None if blocking else plan.debugger, plan.target, options.source_map, findings, plan.sections
        )
    if blocking or not plan.debugger:
        raise Foreseen(plan.findings)
    from cudaview.session.session import Session

    return Session(machine, plan.debugger, plan.target or target, options.source_map, plan.findings)

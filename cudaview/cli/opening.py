"""From the command line's options to a machine, and to a session that has passed its checks."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaview.api import options as api_options
from cudaview.cli.arguments import debugger_for
from cudaview.guard import preflight
from cudaview.machine.base import Machine
from cudaview.model.findings import Finding, Severity, errors
from cudaview.model.target import Dump, Target

if TYPE_CHECKING:
    from cudaview.session.session import Session


class ChecksFailed(Exception):
    """The checks found something that is certain to fail."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings


def machine_for(options: Namespace) -> Machine:
    return api_options.machine_for(options.ssh, options.via)


def session_for(machine: Machine, target: Target, options: Namespace) -> Session:
    if isinstance(target, Dump) and not machine.name:
        from cudaview.dump import head_start

        head_start.begin(target.path)
    return session_by(preflight.check(machine, target, debugger_for(options), options.source_map), machine, options)


def session_by(plan: preflight.Plan, machine: Machine, options: Namespace, process: int = 0) -> Session:
    """Makes the session that the checks have planned. It raises ChecksFailed if they allow none."""
    assert plan.target
    failures = errors(plan.findings)
    debugger = plan.debugger if options.force or not failures else None

    from cudaview.session.session import Session

    if plan.sections and not any(failure.id.startswith("dump-") for failure in failures):
        from cudaview.dump.gpu import GpuDump
        from cudaview.machine.sources import KernelFiles

        # What rules out a debugger costs only the variables.
        findings = [
            replace(found, severity=Severity.WARNING) if found in failures else found for found in plan.findings
        ]
        dump = GpuDump(plan.sections, options.source_map, files=KernelFiles(machine))
        return Session(machine, debugger, plan.target, options.source_map, findings, dump)
    if not debugger:
        raise ChecksFailed(plan.findings)
    return Session(machine, debugger, plan.target, options.source_map, plan.findings, process=process)

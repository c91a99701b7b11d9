"""`cudaview doctor` runs the checks that come before a session, and no more."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from cudaview.api.options import machine_for
from cudaview.binary.kinds import is_bundle
from cudaview.cli import output
from cudaview.cli.arguments import debugger_for
from cudaview.guard import preflight
from cudaview.guard.targets import identify, running
from cudaview.machine.contents import head_of
from cudaview.model.bundles import DUMP_MEMBER
from cudaview.model.target import Dump, Target
from cudaview.report.report import Report


def main(options: Namespace) -> int:
    with closing(machine_for(options.ssh, options.via)) as machine:
        target: Target | None = None
        if options.target.isdecimal() and not machine.stat(options.target):
            target = running(machine, int(options.target))
        elif options.target:
            target = identify(machine, options.target, options.args, options.host_core, options.program)
        if isinstance(target, Dump) and is_bundle(head_of(machine, target.path)):
            from cudaview.api import bundles

            if (unpacked := bundles.unpack(machine, target.path)).bundle.rewind:
                bundles.rewind_in(machine, target, unpacked)
                return output.show(Report(all_clear="No problem found. A rewind needs no debugger."), options)
            target = Dump(unpacked.paths[DUMP_MEMBER])
        plan = preflight.check(machine, target, debugger_for(options), options.source_map, thorough=True)
    all_clear = f"No problem found. The debugger is {plan.debugger.argv[0]}." if plan.debugger else ""
    return output.show(Report(plan.findings, all_clear=all_clear), options)

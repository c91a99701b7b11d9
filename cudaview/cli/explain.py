from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from cudaview.cli import output
from cudaview.errors import CudaviewError
from cudaview.machine.local import LocalMachine
from cudaview.report.report import Report


def only_here(options: Namespace) -> None:
    if options.ssh or options.via:
        raise CudaviewError(
            f"{options.command} works on this machine alone. Run it there, or: cudaview --ssh HOST DUMP"
        )


def main(options: Namespace) -> int:
    only_here(options)
    return output.show(explained(options.paths, options), options)


def explained(paths: Sequence[str], options: Namespace, quiet: bool = False) -> Report:
    from cudaview.dump import head_start

    head_start.begin(paths[0])
    from cudaview.dump.explain import explain_all

    with closing(LocalMachine()) as machine:
        return explain_all(machine, paths, options.source_map)

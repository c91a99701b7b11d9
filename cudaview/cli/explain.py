"""`cudaview explain`: the cause of a crash, from dumps, logs and traces."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from cudaview.api.explaining import explain_paths
from cudaview.api.inputs import Options, machine_for
from cudaview.cli import output
from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.report.report import Report
from cudaview.text import printable, size_in_words

_BAR = 30  # cells
_LONG_LOG = 8 << 20  # bytes


def main(options: Namespace) -> int:
    with closing(machine_for(options.ssh, options.via)) as machine:
        return output.show(explained(machine, options.paths, options), options)


def only_here(options: Namespace) -> None:
    if options.ssh or options.via:
        raise CudaviewError(
            f"{options.command} works on this machine alone. Run it there, and then: cudaview explain --ssh HOST FOLDER"
        )


def explained(machine: Machine, paths: Sequence[str], options: Namespace, quiet: bool = False) -> Report:
    """`quiet` passes over a log in which nothing is recognised."""
    return explain_paths(machine, paths, for_reading(options)._replace(mention_unrecognised=not quiet))


def for_reading(options: Namespace) -> Options:
    return Options(options.source_map, _say_left_out, _show_progress)


def _say_left_out(error: CudaviewError) -> None:
    print(printable(f"cudaview: {error}"), file=sys.stderr)


def _show_progress(done: int, size: int) -> None:
    if size <= _LONG_LOG or not sys.stderr.isatty():
        return
    bar = ("#" * (_BAR * done // size)).ljust(_BAR)
    line = f"[{bar}] {done / size:4.0%} of {size_in_words(size)}" if done < size else "\x1b[K"
    print(f"\r{line}", end="", file=sys.stderr, flush=True)

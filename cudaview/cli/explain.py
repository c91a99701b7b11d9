"""`cudaview explain`: the cause of a crash, from dumps, logs and traces."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing

from cudaview.api.explaining import explain_paths
from cudaview.api.options import Options, machine_for
from cudaview.text import size_in_words

_BAR = 30  # cells
_LONG_LOG = 8 << 20  # bytes


def main(options: Namespace) -> int:
    with closing(machine_for(options.ssh, options.via)) as machine:
        report = explain_paths(machine, options.paths, for_reading(options))
        from cudaview.cli import output  # only now, so that a dump's disassembly starts sooner

        return output.show(report, options)


def for_reading(options: Namespace) -> Options:
    return Options(options.source_map, _show_progress)


def _show_progress(done: int, size: int) -> None:
    if size <= _LONG_LOG or not sys.stderr.isatty():
        return
    bar = ("#" * (_BAR * done // size)).ljust(_BAR)
    line = f"[{bar}] {done / size:4.0%} of {size_in_words(size)}" if done < size else "\x1b[K"
    print(f"\r{line}", end="", file=sys.stderr, flush=True)

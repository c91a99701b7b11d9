from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

from cudaview.binary.kinds import is_dump
from cudaview.cli import output
from cudaview.cli.main import BAD_INPUT
from cudaview.errors import CudaviewError
from cudaview.report.report import Report
from cudaview.text import printable
from cudaview.trace.timeline import is_trace

MOST_FILES = 5000


def only_here(options: Namespace) -> None:
    if options.ssh or options.via:
        raise CudaviewError(
            f"{options.command} works on this machine alone. Run it there, or: cudaview --ssh HOST DUMP"
        )


def main(options: Namespace) -> int:
    only_here(options)
    report = explained(options.paths, options)
    status = output.show(report, options)
    return BAD_INPUT if report.findings and all(one.id == "nothing-recognised" for one in report.findings) else status


def kind_of(path: str) -> str:
    """dump, trace or log, by what it holds."""
    if not os.path.exists(path) and path != "-":
        raise CudaviewError(f"{path}: no such file")
    if not os.path.isfile(path):  # standard input, or a pipe
        return "log"
    try:
        with open(path, "rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise CudaviewError(f"{path} cannot be read: {error.strerror}") from error
    if is_dump(head) and (head or not path.endswith((".log", ".txt", ".out", ".err"))):
        return "dump"
    if is_trace(head):
        return "trace"
    return "program" if head.startswith(b"\x7fELF") else "log"


def _inputs(paths: Sequence[str]) -> Iterator[tuple[str, str, bool]]:
    """Each file with its kind, and whether the user named it."""
    for path in dict.fromkeys(paths):
        if not os.path.isdir(path):
            if (kind := kind_of(path)) == "program":
                raise CudaviewError(f"{path} is a program. To explain its crash: cudaview catch {path}")
            yield path, kind, True
            continue
        files = (os.path.join(parent, name) for parent, _, names in os.walk(path) for name in names)
        if len(found := sorted(islice(filter(os.path.isfile, files), MOST_FILES + 1))) > MOST_FILES:
            raise CudaviewError(
                f"{path} holds more than {MOST_FILES:,} files, which is the limit. Name the dumps or logs"
            )
        for file in found:
            if not os.access(file, os.R_OK):
                print(printable(f"cudaview: {file} cannot be read, and is left out"), file=sys.stderr)
            elif os.path.getsize(file) or re.search("core|dmp|dump", os.path.basename(file)):
                yield file, kind_of(file), False


def explained(paths: Sequence[str], options: Namespace, quiet: bool = False) -> Report:
    """`quiet` passes over a log in which nothing is recognised."""
    inputs = list(_inputs(paths))
    report, texts = Report([]), [one for one in inputs if one[1] in ("log", "trace")]
    if dumps := [path for path, kind, _ in inputs if kind == "dump"]:
        from cudaview.dump import head_start

        head_start.begin(dumps[0])
        from cudaview.dump.explain import explain_all
        from cudaview.machine.local import LocalMachine

        with closing(LocalMachine()) as machine:
            report = explain_all(machine, dumps, options.source_map)
        if not texts:
            return report
    from cudaview.analysis.join import joined
    from cudaview.cli.logs import of_log, of_trace
    from cudaview.logs.explain import nothing_recognised

    of_texts, silent = [], []
    for path, kind, named in texts:
        found = of_trace(path) if kind == "trace" else of_log(path, options, named)
        of_texts += [replace(one, inputs=(path,) * (len(inputs) > 1)) for one in found]
        silent += [path] * (named and not found and not quiet)
    if not (report.findings or of_texts or silent or quiet):
        silent = list(paths)
    unread = (nothing_recognised("standard input" if path == "-" else path) for path in silent)
    return Report([*joined(report.findings, of_texts), *unread], report.groups)

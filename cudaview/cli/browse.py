"""`cudaview LOG`: its findings on screen, and from one of them into a live session."""

from __future__ import annotations

import shlex
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from pathlib import PurePosixPath
from typing import NamedTuple

from cudaview.api import texts
from cudaview.api.inputs import Inputs
from cudaview.cli import terminal
from cudaview.cli.explain import for_reading
from cudaview.errors import CudaviewError
from cudaview.machine.local import LocalMachine
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity


class BreakAt(NamedTuple):
    location: str
    condition: str


def breakpoint_for(finding: Finding) -> BreakAt:
    """Stops the finding's thread on its line. The file goes by its name alone, since it may be built elsewhere."""
    terms = []
    for name, index in (("blockIdx", finding.block), ("threadIdx", finding.thread)):
        if index:
            terms += [f"{name}.x == {index.x}", f"{name}.y == {index.y}", f"{name}.z == {index.z}"]
    return BreakAt(f"{PurePosixPath(finding.place.file).name}:{finding.place.line}", " && ".join(terms))


def browse(options: Namespace, debug: Callable[[list[str], BreakAt], int]) -> int:
    """Shows the log. If the user picks a finding, `debug` gets the program's command line and a breakpoint."""
    path, machine, reading = options.target, LocalMachine(), for_reading(options)
    with closing(Inputs(machine, [path])) as inputs:
        log = texts.Texts(machine, inputs, reading)
        log.read()
    findings = list(log.conclusions().findings)
    for unread in inputs.unread:
        if not findings:
            raise unread
        findings.append(Finding("not-read", Severity.WARNING, Quoted(f"Not all was read of {unread}")))
    if not findings:
        raise CudaviewError(
            f"{path} is neither a Linux program nor a GPU dump, and nothing in it was recognised as a CUDA log"
        )
    appearance = terminal.appearance_for(options)
    from cudaview.tui.app import run_alone
    from cudaview.tui.browser import LogScreen

    screen = LogScreen(
        appearance,
        path,
        findings,
        lambda found: texts.source_of(machine, found, path, reading),
        texts.near(machine, path),
    )
    run_alone(screen)
    if not screen.to_debug:
        return 0
    command = _command_line(options)
    return debug(command, breakpoint_for(screen.to_debug)) if command else 0


def _command_line(options: Namespace) -> list[str]:
    if options.program:
        return [options.program, *options.args]
    try:
        return shlex.split(input("Program and arguments: "))
    except (EOFError, ValueError) as error:
        raise CudaviewError(
            f"no program was named. Give it with the log: cudaview --program ./app {shlex.quote(options.target)}"
        ) from error

"""`cudaview LOG`: its findings on screen, and from one of them into a live session."""

from __future__ import annotations

import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import PurePosixPath

from cudaview.cli import terminal
from cudaview.cli.logs import of_log, source_of
from cudaview.errors import CudaviewError
from cudaview.model.findings import Finding


def breakpoint_for(finding: Finding) -> tuple[str, str]:
    """By the file's name alone, since the program may have been built elsewhere."""
    named = (("blockIdx", finding.block), ("threadIdx", finding.thread))
    terms = [f"{name}.{axis} == {value}" for name, at in named if at for axis, value in zip("xyz", at, strict=True)]
    return f"{PurePosixPath(finding.place.file).name}:{finding.place.line}", " && ".join(terms)


def browse(options: Namespace, debug: Callable[[list[str], tuple[str, str]], int]) -> int:
    path = options.target
    if not (findings := of_log(path, options)):
        raise CudaviewError(
            f"{path} is neither a Linux program nor a GPU dump, and nothing in it was recognised as a CUDA log"
        )
    appearance = terminal.look(options)
    from cudaview.tui.browser import Browser
    from cudaview.tui.viewer import view

    chosen = view(
        *appearance, lambda look: Browser(look, path, findings, lambda place: source_of(place, path, options))
    )
    if not chosen:
        return 0
    try:
        command = [options.program, *options.args] if options.program else shlex.split(input("Program and arguments: "))
    except (EOFError, ValueError) as error:
        raise CudaviewError(
            f"no program was named. Give it with the log: cudaview --program ./app {shlex.quote(path)}"
        ) from error
    return debug(command, breakpoint_for(chosen)) if command else 0

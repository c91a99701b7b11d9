"""Commands for the user to type. They work in the user's own shell, whichever machine they are about."""

from __future__ import annotations

import shlex

from cudaview.machine.base import Machine


def on_machine(machine: Machine, *argv: str) -> str:
    """Writes a command line that runs `argv` on the machine."""
    route = machine.describe()
    line = shlex.join([*shlex.split(route.get("via", "")), *argv])
    if "ssh" not in route:
        return line
    # ssh hands its words to a second shell, so any quoting must survive the first.
    far_words = shlex.quote(line) if "'" in line else line
    return f"ssh {shlex.quote(route['ssh'])} {far_words}"


def cudaview_on(machine: Machine, *args: str) -> str:
    """Writes a command line of cudaview's own, with the --ssh and --via that lead to the machine."""
    route = [word for option, value in machine.describe().items() for word in (f"--{option}", value)]
    return shlex.join(["cudaview", *route, *args])

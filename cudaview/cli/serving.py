"""What `dap` and `mcp` share."""

from __future__ import annotations

from argparse import Namespace

from cudaview.api.opening import SessionOptions
from cudaview.cli.arguments import settings_for
from cudaview.recipes.conversation import Opening
from cudaview.recipes.values import Text


def options_for(options: Namespace, opening: Opening) -> SessionOptions:
    """Gives what a server opens a client's target with. The client's keys come before the command line's options."""
    opening.ssh, opening.via = opening.ssh or Text(options.ssh), opening.via or Text(options.via)
    debugger = opening.gdb or options.gdb or settings_for(options).debugger_for(opening.ssh, opening.via)
    return SessionOptions(str(debugger), options.source_map, bool(opening.force or options.force))

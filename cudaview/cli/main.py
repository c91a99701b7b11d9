"""The entry point. It finds the command's module, and turns errors into exit statuses."""

from __future__ import annotations

import atexit
import errno
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from cudaview.cli.arguments import parse
from cudaview.errors import BAD_INPUT, CudaviewError
from cudaview.text import printable

INTERRUPTED, BROKEN_PIPE = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # imports and dumps make many objects and little garbage
    atexit.register(gc.freeze)  # nor is there any need to collect at the end
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="replace")  # a log may hold text that this terminal cannot show
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
        status = int(importlib.import_module(f"cudaview.cli.{options.command}").main(options))
        if sys.stdout:
            sys.stdout.flush()
        return status
    except CudaviewError as error:
        print(f"cudaview: {_with_advice(error)}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"cudaview: {error.filename or 'the output'} cannot be written: {error.strerror}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _with_advice(error: CudaviewError) -> str:
    from cudaview.report.words import Face, error_text  # --help must not wait for it

    # Only lines that are indented, such as a launcher's last words, start a new line.
    return "\n  ".join(map(printable, error_text(error, Face.REPORT).split("\n  ")))

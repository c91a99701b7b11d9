"""The entry point. It finds the command's module, and turns errors into exit statuses."""

from __future__ import annotations

import atexit
import contextlib
import errno
import gc
import importlib
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Sequence

from cudaview.cli.arguments import parse
from cudaview.errors import BAD_INPUT, CudaviewError
from cudaview.text import printable

INTERRUPTED, BROKEN_PIPE = 130, 141
_LIMITS = re.compile(
    "MemoryError|Too many open files|can't start new thread|failed to map segment|Cannot allocate memory"
)
_A_LIMIT = "That is a limit here, and no flaw of the input: see ulimit -a"


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # imports and dumps make many objects and little garbage
    atexit.register(gc.freeze)  # nor is there any need to collect at the end
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="replace")  # a log may hold text that this terminal cannot show
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
        if options.command != "catch":  # whose signals and streams are its job's
            _prepare_for_the_end()
        status = int(importlib.import_module(f"cudaview.cli.{options.command}").main(options))
        if sys.stdout:
            sys.stdout.flush()
        return status
    except CudaviewError as error:
        return _refuse(_with_advice(error))
    except BrokenPipeError:  # as after `| head`
        _drop_output()
        return BROKEN_PIPE
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF):
            _drop_output()
            return _refuse(f"{error.filename or 'the output'} cannot be written: {error.strerror}")
        if error.errno == errno.ENOENT and not error.filename:
            return _refuse("the working folder has been removed. Go to another one")
        if error.errno not in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
            raise
        return _refuse(f"{error.strerror}. {_A_LIMIT}")
    except (MemoryError, ImportError, RuntimeError) as error:
        if not (limit := _LIMITS.search(f"{type(error).__name__} {error}")):
            raise
        return _refuse(f"{limit[0]}. {_A_LIMIT}")
    except KeyboardInterrupt:
        return INTERRUPTED


def _prepare_for_the_end() -> None:
    if not sys.stdout:
        raise CudaviewError("standard output is closed, so there is nowhere for the result to go")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL and threading.current_thread() is threading.main_thread():
            signal.signal(number, end_by)


def end_by(number: int, frame: object) -> None:
    # An unpacked dump can be as large as a GPU's memory, so it must not stay behind.
    if local := sys.modules.get("cudaview.machine.local"):
        local.remove_scratch_folders()
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def _refuse(why: str) -> int:
    if sys.stderr:
        with contextlib.suppress(OSError):
            print(f"cudaview: {why}", file=sys.stderr)
    return BAD_INPUT


def _drop_output() -> None:
    """Keeps Python from failing again as it flushes at its exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _with_advice(error: CudaviewError) -> str:
    from cudaview.report.words import Face, error_text  # --help must not wait for it

    # Only lines that are indented, such as a launcher's last words, start a new line.
    return "\n  ".join(map(printable, error_text(error, Face.REPORT).split("\n  ")))

"""What Python callers and the command line share."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING

from cudaview.api.options import Options, machine_for
from cudaview.errors import CudaviewError

if TYPE_CHECKING:  # these are slow to import, and the command line needs neither
    from cudaview.api.dump import Dump
    from cudaview.api.results import Report

StrPath = str | os.PathLike[str]


def _options(source_map: Mapping[str, StrPath] | None) -> Options:
    moved = [(old, os.fspath(new)) for old, new in (source_map or {}).items()]
    return Options(moved)


def explain(*paths: StrPath, ssh: str = "", via: str = "", source_map: Mapping[str, StrPath] | None = None) -> Report:
    """Names the cause of a crash or a hang, from dumps, logs, traces and folders of them.

    With `ssh` (a host) or `via` (a command such as "docker exec -i NAME"), the paths are on that machine. `source_map`
    says where source has moved since the build. A damaged dump gives a finding. A path that cannot be read raises
    CudaviewError.
    """
    from cudaview.api.explaining import explain_paths
    from cudaview.api.results import Report

    if not paths:
        raise CudaviewError("name a dump, a log or a folder to explain")
    with closing(machine_for(ssh, via)) as machine:
        report = Report(explain_paths(machine, [os.fspath(path) for path in paths], _options(source_map)))
    for unread in report.unread:
        warnings.warn(f"not read: {unread}", stacklevel=2)
    return report


def snap(
    *pids: int, seconds: float = 10, attach: bool = False, gdb: StrPath | None = None, ssh: str = "", via: str = ""
) -> Report:
    """Says what holds up a running job, which goes on. With no PID, it looks at the one job on the machine.

    It watches for at most `seconds`. With `attach` it reads the GPUs too, which stops each rank for a while.
    """
    from cudaview.api.results import Report
    from cudaview.api.snapping import Snap
    from cudaview.machine import ranks

    with closing(machine_for(ssh, via)) as machine:
        snapshot = Snap(machine, ranks.find(machine, pids), Options(), pids, seconds)
        if attach:
            snapshot.attach(os.fspath(gdb or ""))
        return Report(snapshot.report())


def open_dump(path: StrPath, *, ssh: str = "", via: str = "", source_map: Mapping[str, StrPath] | None = None) -> Dump:
    """Opens a GPU dump, to read its kernels, warps, lanes, registers and memory. Use it in a `with` statement.

    Raises CudaviewError if the file is no GPU dump, or is too damaged to be trusted.
    """
    from cudaview.api.dump import Dump

    machine = machine_for(ssh, via)
    try:
        return Dump(machine, os.fspath(path), _options(source_map))
    except BaseException:
        machine.close()
        raise

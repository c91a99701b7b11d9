"""Opens the target that a recipe's keys name."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace
from pathlib import Path

from cudaview.api.opening import SessionOptions, open_target
from cudaview.errors import CudaviewError
from cudaview.guard.targets import identify, running
from cudaview.machine.base import Machine
from cudaview.mock.opening import demo_job
from cudaview.model.target import Program
from cudaview.recipes import verbs
from cudaview.session.job.job import Job


def job_for(machine: Machine, target: verbs.Target, folder: Path, how: SessionOptions) -> Job:
    """Paths start from `folder`, unless they are on another machine."""

    def located(path: str | None) -> str:
        return str(folder / os.path.expanduser(path)) if path and not machine.name else path or ""

    moved = [(old, machine.absolute(located(new))) for old, new in (target.source_map or {}).items()]
    how = how._replace(source_map=[*how.source_map, *moved])
    if target.demo:
        return demo_job(machine, target.demo, target.args or ())
    if target.attach is not None:
        return open_target(machine, running(machine, target.attach), how)
    if target.core:
        found = identify(machine, located(target.core), (), located(target.host_core), located(target.program))
    else:
        name = target.program or ""
        found = identify(
            machine, located(name) if "/" in name or machine.stat(located(name)) else name, target.args or ()
        )
    if isinstance(found, Program):
        cwd = machine.absolute(located(target.cwd or "."))
        if not ((info := machine.stat(cwd)) and info.kind == "folder"):
            raise CudaviewError(f"cwd {cwd} is not a folder")
        stdin = machine.absolute(located(target.stdin)) if target.stdin else ""
        if stdin and not machine.stat(stdin):
            raise CudaviewError(f"stdin {stdin} does not exist")
        found = replace(found, env=target.env or {}, cwd=cwd, stdin=stdin)
    if target.launch:
        start = f"{shlex.quote(located('.'))}/" if target.launch.startswith("./") else ""
        how = how._replace(launcher=start + target.launch, ranks=",".join(target.ranks or ()))
    return open_target(machine, found, how)

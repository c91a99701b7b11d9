"""Runs every check that applies to a target, side by side, and settles which debugger to start."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cudaview.catalogue import known
from cudaview.guard import debuggers, programs, system, variables
from cudaview.guard.needs import Needs
from cudaview.machine.base import Machine
from cudaview.machine.debugger import Debugger, installed
from cudaview.machine.processes import environment_of
from cudaview.model.findings import Finding, errors, worst_first
from cudaview.model.target import Attach, Dump, Program, Target

if TYPE_CHECKING:
    from cudaview.dump.sections import Sections

BRIEF, THOROUGH = 0.2, 20.0  # seconds for a tool whose answer is only advice


class Plan(NamedTuple):
    debugger: Debugger | None
    target: Target | None  # a gzipped dump is replaced by its unpacked copy
    findings: tuple[Finding, ...]
    sections: Sections | None = None  # of a dump, so that they need not be read again


def check(
    machine: Machine,
    target: Target | None,
    named: str = "",
    source_map: Sequence[tuple[str, str]] = (),
    thorough: bool = False,
) -> Plan:
    patience = THOROUGH if thorough or isinstance(target, Attach) else BRIEF
    paths, env = installed(machine, named), dict(machine.environ)
    if isinstance(target, Attach):
        env = environment_of(machine, target.pid) or env
    elif isinstance(target, Program):
        env |= target.env
    own_env, findings = _tmpdir(machine, target, env.get("TMPDIR") or "/tmp")
    sections = None
    with ThreadPoolExecutor(10) as pool:
        first = pool.submit(debuggers.try_out, machine, paths[0], own_env) if paths else None
        if isinstance(target, Dump):
            target, needs, more, sections = _dump(machine, target)
        else:
            probe = Debugger(tuple(paths[:1]), env=own_env) if paths and not source_map else None
            needs, more = _live(machine, target, env, patience, probe, pool)
        debugger, about_it = (
            None,
            [known("debugger-missing", "Not on PATH, in CUDA_HOME or in a toolkit's usual folder.")],
        )
        if first:
            debugger, about_it = debuggers.choose(machine, first.result(), paths[1:], needs, isinstance(target, Dump))
    return Plan(debugger, target, worst_first([*more, *about_it, *findings]), sections)


def _tmpdir(machine: Machine, target: Target | None, folder: str) -> tuple[dict[str, str], list[Finding]]:
    """The program and cuda-gdb meet in this folder, so both must have the same one."""
    if isinstance(target, Dump):  # its cubins would stay behind when cuda-gdb is killed
        return {"TMPDIR": machine.scratch()}, []
    if not (problem := debuggers.tmpdir_problem(machine, folder)):
        return {"TMPDIR": folder} if folder != (machine.environ.get("TMPDIR") or "/tmp") else {}, []
    outcome = "Only host code can be debugged." if isinstance(target, Attach) else "cudaview uses another in its place."
    return {"TMPDIR": machine.scratch()}, [known("tmpdir-unusable", problem, outcome)]


def _dump(machine: Machine, dump: Dump) -> tuple[Dump, Needs, list[Finding], Sections | None]:
    from cudaview.guard import dumps  # NumPy is slow to import

    path, findings, sections = dumps.examine(machine, dump.path)
    needs = dumps.needs(sections, bool(machine.name)) if sections and not errors(findings) else Needs()
    return replace(dump, unpacked=path if path != dump.path else ""), needs, findings, sections


def _live(
    machine: Machine,
    target: Program | Attach | None,
    env: dict[str, str],
    patience: float,
    probe: Debugger | None,
    pool: ThreadPoolExecutor,
) -> tuple[Needs, list[Finding]]:
    pid, path = target.pid if isinstance(target, Attach) else None, target.path if target else ""
    reading = pool.submit(programs.images, machine, path) if path else None
    driver = system.driver(machine)
    gpus = pool.submit(system.gpu_findings, machine, env, patience) if driver.present else None
    built = reading.result() if reading else []
    checks: list[Callable[[], Iterable[Finding]]] = [
        lambda: system.ptrace_findings(machine, pid),
        lambda: programs.build_findings(built),
        lambda: programs.launcher_findings(target) if isinstance(target, Program) else (),
        lambda: system.attach_findings(machine, pid) if pid else debuggers.shell_findings(machine),
        lambda: system.backend_findings(machine, driver, env) if driver.present else [known("no-gpu")],
        lambda: system.mps_findings(machine, env),
        lambda: system.platform_findings(machine, path, bool(pid), patience),
        lambda: system.restriction_findings(machine, patience) if driver.present and patience > BRIEF else (),
        lambda: variables.findings(machine, env, driver.cuda, launching=target is not None),
        lambda: _job_findings(env),
    ]
    if probe and path:
        argv, probe_env = list(probe.argv), probe.environment(machine)
        checks.insert(0, lambda: programs.source_findings(machine, path, built, argv, probe_env, patience))
    findings = [finding for found in pool.map(lambda check: list(check()), checks) for finding in found]
    displays, oldest = gpus.result() if gpus else ([], ())
    abi = max((image.abi for image in built), default=0)
    # Launching on a display GPU works from Pascal on.
    findings += displays if pid or (oldest and oldest < (6, 0)) or target is None else []
    return Needs(abi, driver_cuda=driver.cuda, oldest_gpu=oldest), findings


def _job_findings(env: dict[str, str]) -> Iterable[Finding]:
    if (ranks := env.get("WORLD_SIZE", "")).isdecimal() and int(ranks) > 1:
        yield known("peers-time-out", f"WORLD_SIZE is {ranks}.")
    if env.get("CUDA_MODULE_LOADING") == "EAGER":
        yield known("eager-loading")

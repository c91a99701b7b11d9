"""Runs every check that applies to a target, side by side, and settles which debugger to start."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cudaview.catalogue import known
from cudaview.guard import debuggers, programs, system, trial, variables
from cudaview.guard.needs import Needs
from cudaview.machine.base import Machine
from cudaview.machine.debugger import Debugger, installed
from cudaview.machine.driver import driver as driver_of
from cudaview.machine.processes import environment_of
from cudaview.model.claims import derived, seen
from cudaview.model.facts.debuggers import NotInUsualPlaces
from cudaview.model.facts.system import TmpdirReplaced
from cudaview.model.findings import Finding, errors, worst_first
from cudaview.model.launchers import has_no_source
from cudaview.model.target import Attach, Dump, Program, Target

if TYPE_CHECKING:
    from cudaview.dump.sections import Sections

BRIEF, THOROUGH = 0.2, 20.0  # seconds for a tool whose answer is only advice


class Plan(NamedTuple):
    debugger: Debugger | None
    target: Target | None  # a compressed dump is replaced by its unpacked copy
    findings: tuple[Finding, ...]
    sections: Sections | None = None  # of a dump, so that they need not be read again


class _Tmpdir(NamedTuple):
    env: dict[str, str]  # what to add to cuda-gdb's environment
    findings: list[Finding]


class _Checked(NamedTuple):
    needs: Needs
    findings: list[Finding]


def check(
    machine: Machine,
    target: Target | None,
    named: str = "",
    source_map: Sequence[tuple[str, str]] = (),
    thorough: bool = False,
) -> Plan:
    """Checks a target, or with none, only the machine. `named` is the cuda-gdb that the user asked for."""
    patience = THOROUGH if thorough or isinstance(target, Attach) else BRIEF
    paths = installed(machine, named)
    env = _target_environment(machine, target)
    tmpdir = _choose_tmpdir(machine, target, env.get("TMPDIR") or "/tmp")
    sections = None
    with ThreadPoolExecutor(10) as pool:
        first_trial = pool.submit(debuggers.try_out, machine, paths[0], tmpdir.env) if paths else None
        if isinstance(target, Dump):
            target, needs, more, sections = _dump(machine, target)
        else:
            # With a source map, the user knows that the source has moved.
            probe = Debugger((paths[0],), env=tmpdir.env) if paths and not source_map else None
            needs, more = _check_live(machine, target, env, patience, probe, pool)
        if first_trial:
            is_dump = isinstance(target, Dump)
            debugger, about_debugger = debuggers.choose(machine, first_trial.result(), paths[1:], needs, is_dump)
        else:
            debugger, about_debugger = None, [known("debugger-missing", seen(NotInUsualPlaces()))]
    if isinstance(target, Attach) and debugger and not errors([*more, *about_debugger]):
        more += trial.findings(machine, target.pid, env, debugger)
    return Plan(debugger, target, worst_first([*more, *about_debugger, *tmpdir.findings]), sections)


def _target_environment(machine: Machine, target: Target | None) -> dict[str, str]:
    if isinstance(target, Attach):
        return environment_of(machine, target.pid) or dict(machine.environ)
    if isinstance(target, Program):
        return {**machine.environ, **target.env}
    return dict(machine.environ)


def _choose_tmpdir(machine: Machine, target: Target | None, targets_tmpdir: str) -> _Tmpdir:
    """Gives cuda-gdb the program's temporary folder if that is usable, since the two meet there."""
    if isinstance(target, Dump):  # its cubins would stay behind when cuda-gdb is killed
        return _Tmpdir({"TMPDIR": machine.scratch()}, [])
    if problem := system.tmpdir_problem(machine, targets_tmpdir):
        replaced = TmpdirReplaced(attaching=isinstance(target, Attach))
        return _Tmpdir({"TMPDIR": machine.scratch()}, [known("tmpdir-unusable", seen(problem), derived(replaced))])
    if targets_tmpdir == (machine.environ.get("TMPDIR") or "/tmp"):
        return _Tmpdir({}, [])
    return _Tmpdir({"TMPDIR": targets_tmpdir}, [])


def _dump(machine: Machine, dump: Dump) -> tuple[Dump, Needs, list[Finding], Sections | None]:
    from cudaview.guard import dumps  # NumPy is slow to import

    path, findings, sections = dumps.examine(machine, dump.path)
    needs = dumps.needs(sections) if sections and not errors(findings) else Needs()
    return replace(dump, unpacked=path if path != dump.path else ""), needs, findings, sections


def _check_live(
    machine: Machine,
    target: Program | Attach | None,
    env: dict[str, str],
    patience: float,
    probe: Debugger | None,
    pool: ThreadPoolExecutor,
) -> _Checked:
    """Checks the machine, and a program or a process on it. `probe` is a debugger to ask where the source is."""
    pid = target.pid if isinstance(target, Attach) else None
    path = target.path if target else ""
    reading = pool.submit(programs.images, machine, path) if path else None
    driver = driver_of(machine)
    listing = pool.submit(system.visible_gpus, machine, env, patience) if driver.present else None
    built = reading.result() if reading else []

    # Each check is a generator, so it does nothing until the pool runs through it.
    checks: list[Iterable[Finding]] = []
    if probe and path and not has_no_source(path):
        checks.append(programs.source_findings(machine, path, built, probe, patience))
    checks += [system.ptrace_findings(machine, pid), programs.build_findings(built)]
    if isinstance(target, Program):
        checks.append(programs.launcher_findings(target))
    checks += [
        system.attach_findings(machine, pid) if pid else system.shell_findings(machine),
        system.backend_findings(machine, driver, env) if driver.present else [known("no-gpu")],
        system.mps_findings(machine, env),
        system.platform_findings(machine, path, bool(pid), patience),
    ]
    if driver.present and patience > BRIEF:
        checks.append(system.restriction_findings(machine, patience))
    checks += [variables.findings(machine, env, driver.cuda, target), variables.job_findings(env)]
    findings = [finding for found in pool.map(_run, checks) for finding in found]

    gpus = listing.result() if listing else []
    findings += system.display_findings(gpus, launching=isinstance(target, Program))
    needs = Needs(
        cubin_abi=max((image.abi for image in built), default=0),
        driver_cuda=driver.cuda,
        oldest_gpu=min((gpu.capability for gpu in gpus), default=()),
    )
    return _Checked(needs, findings)


def _run(check: Iterable[Finding]) -> list[Finding]:
    return list(check)

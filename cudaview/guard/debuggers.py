"""Tries each cuda-gdb, and takes one that can do the job."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from cudaview.catalogue import known
from cudaview.guard.needs import Needs
from cudaview.machine.base import Machine
from cudaview.machine.debugger import Debugger, banner_version
from cudaview.model.findings import Finding, Severity, worst_first
from cudaview.report.words import summary
from cudaview.text import dotted

_PROBE = ("-nx", "-batch", "-ex", "show version", "-ex", "print 6 * 7")
_PATIENCE = 60  # seconds; a cold network disk is slow
_FIRST_TO_KNOW = ((36, (13, 3)), (20, (13, 0)), (19, (12, 8)))  # exception codes from this one on
_ROOM = 16 << 20


class Trial(NamedTuple):
    debugger: Debugger
    version: tuple[int, ...]
    findings: list[Finding]


def try_out(machine: Machine, path: str, env: Mapping[str, str]) -> Trial:
    debugger, findings = Debugger((path,), env=env), []
    done = machine.run([path, *_PROBE], debugger.environment(machine), _PATIENCE)
    if "= 42" not in done.output and "ython" in done.output:
        calmer = replace(debugger, argv=(path, "-eiex", "set python ignore-environment on"))
        if "= 42" in (again := machine.run([*calmer.argv, *_PROBE], calmer.environment(machine), _PATIENCE)).output:
            debugger, done, findings = calmer, again, [known("debugger-python")]
    if "= 42" not in done.output:
        said = done.output.strip().splitlines()[-2:]
        return Trial(debugger, (), [known("debugger-cannot-start", f"{path} ended with status {done.status}.", *said)])
    if not (version := banner_version(done.output)):
        findings.append(known("debugger-is-plain-gdb", f"{path} says: {done.output.splitlines()[0]}"))
    return Trial(debugger, version, findings)


def objections(trial: Trial, needs: Needs, is_dump: bool) -> tuple[Finding, ...]:
    version, found = trial.version, list(trial.findings)
    if not version:
        return worst_first(found)
    it_is = f"{trial.debugger.argv[0]} is release {dotted(version)}."
    if needs.cubin_abi >= 8 and version < (12, 8):
        severity = Severity.ERROR if is_dump and version < (12, 4) else None
        found.append(
            known("cubin-too-new", f"The cubins have ABI version {needs.cubin_abi}.", it_is, severity=severity)
        )
    elif version < (12, 4):
        found.append(known("debugger-old", it_is))
    if version < next((first for code, first in _FIRST_TO_KNOW if needs.exception >= code), ()):
        found.append(known("exception-too-new", f"The dump holds exception {needs.exception}.", it_is))
    if needs.warp_exited:
        crashes, blind = version == (13, 2), version < (12, 5)
        severity = Severity.ERROR if crashes else Severity.WARNING if blind else Severity.NOTE
        found.append(known("faulting-warp-exited", it_is, severity=severity))
    if needs.driver_cuda and version[0] > needs.driver_cuda[0]:
        fix = f"micromamba create -p ~/cuda-gdb -c conda-forge cuda-gdb={needs.driver_cuda[0]}"
        found.append(known("driver-mismatch", f"The driver is for CUDA {dotted(needs.driver_cuda)}.", it_is, fix=fix))
    elif needs.oldest_gpu and needs.oldest_gpu < (7, 5) and version >= (13, 0):
        fix = "micromamba create -p ~/cuda-gdb -c conda-forge cuda-gdb=12"
        found.append(
            known("driver-mismatch", f"A GPU has compute capability {dotted(needs.oldest_gpu)}.", it_is, fix=fix)
        )
    return worst_first(found)


def choose(
    machine: Machine, first: Trial, others: Sequence[str], needs: Needs, is_dump: bool
) -> tuple[Debugger, list[Finding]]:
    """The first, unless another has less against it."""

    def merit(trial: Trial) -> tuple[int, int]:
        ranks = [finding.severity.rank for finding in objections(trial, needs, is_dump)]
        return min([Severity.NOTE.rank, *ranks]), -sum(rank < Severity.NOTE.rank for rank in ranks)

    best = first
    if merit(first)[1]:
        with ThreadPoolExecutor(4) as pool:
            best = max([first, *pool.map(lambda path: try_out(machine, path, first.debugger.env), others)], key=merit)
    findings = list(objections(best, needs, is_dump))
    if best is not first:
        why = objections(first, needs, is_dump)[0]
        using = f"It is {best.debugger.argv[0]}, release {dotted(best.version)}."
        findings.append(known("debugger-chosen", using, f"With {first.debugger.argv[0]}: {summary(why)}."))
    folders = [posixpath.dirname(best.debugger.argv[0]), *machine.tool_folders]
    if missing := [tool for tool in ("cuobjdump", "nvdisasm") if not machine.which(tool, folders)]:
        findings.append(known("disassembler-missing", f"Not on PATH or beside cuda-gdb: {', '.join(missing)}."))
    return best.debugger, findings


def tmpdir_problem(machine: Machine, folder: str) -> str:
    outer, inner = machine.stat_all([folder, f"{folder}/cuda-dbg"])
    if not outer or outer.kind != "folder":
        return f"{folder} is not a folder."
    if not (inner or outer).writable or (inner or outer).kind != "folder":
        return f"{folder}{'/cuda-dbg' if inner else ''} cannot be written to."
    if len(folder.split()) > 1:
        return f"`{folder}` has a space in its name."
    if (free := machine.free_space(folder)) is not None and free < _ROOM:
        return f"{folder} is full."
    return ""


def shell_findings(machine: Machine) -> list[Finding]:
    shell = machine.environ.get("SHELL", "")
    if shell and (posixpath.basename(shell) in ("nologin", "false") or not machine.stat(shell)):
        return [known("login-shell", f"SHELL is {shell}.")]
    return []

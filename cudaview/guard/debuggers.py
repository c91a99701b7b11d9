"""Tries each cuda-gdb, and takes one that can do the job."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from cudaview.catalogue import known
from cudaview.guard.needs import Needs
from cudaview.machine.base import Finished, Machine
from cudaview.machine.debugger import Debugger, banner_version
from cudaview.model.claims import seen
from cudaview.model.facts import debuggers as facts
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.debuggers import Demand, InstallDebugger, Unsupported
from cudaview.model.findings import Finding, Severity, worst_first

_QUESTION, _ANSWER = ("-nx", "-batch", "-ex", "show version", "-ex", "print 6 * 7"), "= 42"
_PATIENCE = 60  # seconds; a cold network disk is slow
_FIRST_TO_KNOW = {36: (13, 3), 20: (13, 0), 19: (12, 8)}  # the release that names exceptions from this code on


class Trial(NamedTuple):
    """What came of starting a debugger once."""

    debugger: Debugger
    version: tuple[int, ...]  # empty if it did not start, or is not cuda-gdb
    findings: list[Finding]

    @property
    def path(self) -> str:
        return self.debugger.argv[0]


class Choice(NamedTuple):
    debugger: Debugger
    findings: list[Finding]


def try_out(machine: Machine, path: str, env: Mapping[str, str]) -> Trial:
    """Starts a debugger. If its own Python stops it, it is tried again without the user's Python variables."""
    debugger, findings = Debugger((path,), env=env), []
    reply = _ask(machine, debugger)
    if _ANSWER not in reply.output and "python" in reply.output.lower():
        isolated = replace(debugger, argv=(path, "-eiex", "set python ignore-environment on"))
        second_reply = _ask(machine, isolated)
        if _ANSWER in second_reply.output:
            debugger, reply = isolated, second_reply
            findings.append(known("debugger-python"))
    if _ANSWER not in reply.output:
        last_words = [seen(Quoted(line)) for line in reply.output.strip().splitlines()[-2:] if line]
        failure = known("debugger-cannot-start", seen(facts.TrialFailed(path, reply.status)), *last_words)
        return Trial(debugger, (), [failure])
    version = banner_version(reply.output)
    if not version:
        findings.append(known("debugger-is-plain-gdb", seen(facts.DebuggerBanner(path, reply.output.splitlines()[0]))))
    return Trial(debugger, version, findings)


def _ask(machine: Machine, debugger: Debugger) -> Finished:
    return machine.run([*debugger.argv, *_QUESTION], debugger.environment(machine), _PATIENCE)


def objections(trial: Trial, needs: Needs, is_dump: bool) -> tuple[Finding, ...]:
    """Lists all that speaks against using a debugger for this target, the worst first."""
    if not trial.version:
        return worst_first(trial.findings)
    return worst_first([*trial.findings, *_against_release(trial, needs, is_dump)])


def _against_release(trial: Trial, needs: Needs, is_dump: bool) -> Iterator[Finding]:
    version = trial.version
    release = seen(facts.DebuggerRelease(trial.path, version))
    if needs.cubin_abi >= 8 and version < (12, 8):
        abi = seen(Unsupported(Demand.CUBIN_ABI, (needs.cubin_abi,)))
        is_refused = is_dump and version < (12, 4)
        yield known("cubin-too-new", abi, release, severity=Severity.ERROR if is_refused else None)
    elif version < (12, 4):
        yield known("debugger-old", release)
    if any(needs.exception >= code and version < first for code, first in _FIRST_TO_KNOW.items()):
        yield known("exception-too-new", seen(Unsupported(Demand.EXCEPTION_CODE, (needs.exception,))), release)
    if needs.warp_exited:
        yield known("faulting-warp-exited", release, severity=_harm_of_exited_warp(version))
    if needs.driver_cuda and version[0] > needs.driver_cuda[0]:
        driver = seen(Unsupported(Demand.DRIVER_RELEASE, needs.driver_cuda))
        yield known("driver-mismatch", driver, release, advice=InstallDebugger(needs.driver_cuda[0]))
    elif needs.oldest_gpu and needs.oldest_gpu < (7, 5) and version >= (13, 0):
        gpu = seen(Unsupported(Demand.COMPUTE_CAPABILITY, needs.oldest_gpu))
        yield known("driver-mismatch", gpu, release, advice=InstallDebugger(12))


def _harm_of_exited_warp(version: tuple[int, ...]) -> Severity:
    if version == (13, 2):  # it crashes
        return Severity.ERROR
    if version < (12, 5):  # it finds no exception
        return Severity.WARNING
    return Severity.NOTE


def choose(machine: Machine, first: Trial, others: Sequence[str], needs: Needs, is_dump: bool) -> Choice:
    """Takes the first debugger, unless another has less against it."""

    def drawbacks(trial: Trial) -> tuple[bool, int]:
        severities = [finding.severity for finding in objections(trial, needs, is_dump)]
        return Severity.ERROR in severities, len(severities) - severities.count(Severity.NOTE)

    best = first
    if any(drawbacks(first)):
        with ThreadPoolExecutor(4) as pool:
            trials = pool.map(lambda path: try_out(machine, path, first.debugger.env), others)
            best = min([first, *trials], key=drawbacks)
    findings = list(objections(best, needs, is_dump))
    if best is not first:
        worst = objections(first, needs, is_dump)[0]
        chosen = facts.DebuggerChosen(best.path, best.version, instead_of=first.path, failure=worst.id)
        findings.append(known("debugger-chosen", seen(chosen)))
    folders = [posixpath.dirname(best.path), *machine.tool_folders]
    if missing := tuple(tool for tool in ("cuobjdump", "nvdisasm") if not machine.which(tool, folders)):
        findings.append(known("disassembler-missing", seen(facts.ToolsMissing(missing))))
    return Choice(best.debugger, findings)

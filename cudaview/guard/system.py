"""Checks of the machine: its driver, its platform, its shell and folders, and the right to trace."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cudaview.catalogue import known
from cudaview.guard.suggestions import cudaview_on, on_machine
from cudaview.machine.base import Machine
from cudaview.machine.driver import Driver, library, library_folders, mps_pipe
from cudaview.model.claims import Advice, seen
from cudaview.model.facts import system as facts
from cudaview.model.facts.environment import VariableSet
from cudaview.model.facts.system import FolderProblem, Obstacle, Purpose, RunCommand, UnusableFolder
from cudaview.model.findings import Finding, Severity

_CAP_SYS_PTRACE = 1 << 19
_WSL_KEY = r"HKLM\SOFTWARE\NVIDIA Corporation\GPUDebugger"
_LEAST_TEMPORARY_ROOM = 16 << 20


class Gpu(NamedTuple):
    number: int
    drives_display: bool
    capability: tuple[int, ...]


class _Credentials(NamedTuple):
    user_id: str  # empty if the process cannot be read
    tracer: int
    may_trace_any: bool


def visible_gpus(machine: Machine, env: Mapping[str, str], patience: float) -> list[Gpu]:
    """Asks nvidia-smi for the GPUs that a job may use. It can take seconds, and is then passed over."""
    query = ["nvidia-smi", "--query-gpu=index,display_active,compute_cap", "--format=csv,noheader"]
    rows = re.findall(r"(?m)^(\d+), (.*), (\d+)\.(\d+)$", machine.run(query, timeout=patience).output)
    gpus = [Gpu(int(index), display == "Enabled", (int(major), int(minor))) for index, display, major, minor in rows]
    visible = env.get("CUDA_VISIBLE_DEVICES", "")
    if re.fullmatch(r"[\d,]+", visible):
        return [gpu for gpu in gpus if str(gpu.number) in visible.split(",")]
    return gpus


def display_findings(gpus: Sequence[Gpu], launching: bool) -> Iterator[Finding]:
    if not gpus or not all(gpu.drives_display for gpu in gpus):
        return
    if launching and all(gpu.capability >= (6, 0) for gpu in gpus):  # that works from Pascal on
        return
    yield known("display-gpu", seen(facts.ActiveDisplay(gpus[0].number)))


def _credentials(machine: Machine, process: int | str) -> _Credentials:
    status = dict(re.findall(r"(?m)^(\w+):\s*(\S*)", machine.text(f"/proc/{process}/status")))
    may_trace_any = bool(int(status.get("CapEff", "0"), 16) & _CAP_SYS_PTRACE)
    return _Credentials(status.get("Uid", ""), int(status.get("TracerPid", "0")), may_trace_any)


def ptrace_findings(machine: Machine, pid: int | None) -> Iterator[Finding]:
    """Checks the right to trace a process, or with no `pid`, one that cuda-gdb launches."""
    scope = machine.text("/proc/sys/kernel/yama/ptrace_scope").strip()
    ours = _credentials(machine, "self")
    if scope == "3":
        use_dumps = RunCommand(Purpose.USE_DUMPS, "cudaview catch COMMAND")
        yield known("ptrace-denied", seen(facts.PtraceScope(3)), advice=use_dumps)
    elif scope == "2" and not ours.may_trace_any:
        allow = RunCommand(Purpose.AS_ROOT, "sysctl kernel.yama.ptrace_scope=1")
        yield known("ptrace-denied", seen(facts.PtraceScope(2)), advice=allow)
    elif pid:
        theirs = _credentials(machine, pid)
        if theirs.tracer:
            look = RunCommand(Purpose.END_TRACER, on_machine(machine, "ps", "-fp", str(theirs.tracer)))
            yield known("ptrace-denied", seen(facts.TracedBy(theirs.tracer)), advice=look)
        elif theirs.user_id != ours.user_id and not ours.may_trace_any:
            as_owner = facts.AttachAsOwner(pid, is_remote=bool(machine.name))
            yield known("ptrace-denied", seen(facts.OwnedBy(theirs.user_id)), advice=as_owner)
        elif scope == "1" and not ours.may_trace_any:  # the process may have allowed it, with prctl
            yield known("ptrace-denied", seen(facts.PtraceScope(1)), severity=Severity.WARNING)


def _obstructed(id: str, obstacle: Obstacle, advice: Advice | None = None, severity: Severity | None = None) -> Finding:
    return known(id, seen(facts.Obstructed(obstacle)), advice=advice, severity=severity, subject=obstacle.name.lower())


def attach_findings(machine: Machine, pid: int) -> Iterator[Finding]:
    if machine.run(["grep", "-q", "libcuda", f"/proc/{pid}/maps"]).status == 1:
        listing = RunCommand(Purpose.LIST_CUDA_PROCESSES, cudaview_on(machine, "attach"))
        yield _obstructed("attach-incomplete", Obstacle.NO_LIBCUDA, listing)
        return
    ours, theirs = _namespaces(machine, "self"), _namespaces(machine, pid)
    if ours and theirs and ours != theirs:
        yield _obstructed("attach-incomplete", Obstacle.OTHER_NAMESPACE)


def _namespaces(machine: Machine, process: int | str) -> set[str]:
    mnt_and_pid = "[mp][ni][td]"  # one pattern is one round trip
    return set(machine.links(f"/proc/{process}/ns/{mnt_and_pid}").values())


def backend_findings(machine: Machine, loaded: Driver, env: Mapping[str, str]) -> Iterator[Finding]:
    """Checks that the loader would find the driver's debugger library, and of the same release as libcuda."""
    if 0 < loaded.branch < 520:  # the back end was still part of libcuda
        return
    folders = library_folders(machine, env)
    cuda, backend = library(machine, "libcuda", folders), library(machine, "libcudadebugger", folders)
    if cuda.path and not backend.path:
        yield known("backend-missing", seen(facts.BackendAbsent(posixpath.dirname(cuda.path))))
    elif cuda.release and backend.release and cuda.release != backend.release:
        mismatch = facts.BackendMismatch(cuda.path, cuda.release, backend.path, backend.release)
        yield known("backend-missing", seen(mismatch))


def mps_findings(machine: Machine, env: Mapping[str, str]) -> Iterator[Finding]:
    if control := mps_pipe(machine, env):
        yield known("mps", seen(facts.MpsControlPipe(control)))


def platform_findings(machine: Machine, program: str, attaching: bool, patience: float) -> Iterator[Finding]:
    if "microsoft" in machine.text("/proc/version").lower():
        key = machine.run(["reg.exe", "query", _WSL_KEY, "/v", "EnableInterface"], timeout=patience)
        if key.status in (0, 1) and not re.search(r"0x0*1\b", key.output):
            yield _obstructed("wsl", Obstacle.WSL_INTERFACE_OFF)
        if attaching:
            launch = RunCommand(Purpose.LAUNCH_INSTEAD, cudaview_on(machine, "./app"))
            yield _obstructed("wsl", Obstacle.WSL_ATTACH, launch)
        if re.match(r"/mnt/[a-z]/", program):
            yield _obstructed("wsl", Obstacle.WSL_NTFS, facts.CopyProgramHome(), Severity.NOTE)
    if machine.stat("/etc/nv_tegra_release"):
        groups = machine.run(["id", "-Gn"]).output.split()
        if "debug" not in groups and "root" not in groups:
            yield _obstructed("platform-forbids-debugging", Obstacle.JETSON_GROUP, facts.JoinDebugGroup())


def restriction_findings(machine: Machine, patience: float) -> Iterator[Finding]:
    """Looks for a vGPU and for confidential computing. That is too slow to do before every launch."""
    if re.search(r"Virtualization Mode\s*: VGPU", machine.run(["nvidia-smi", "-q"], timeout=patience).output):
        yield _obstructed("platform-forbids-debugging", Obstacle.VGPU)
    modes = machine.run(["nvidia-smi", "conf-compute", "-q"], timeout=patience).output
    if re.search(r"CC State\s*: ON", modes) and not re.search(r"DevTools Mode\s*: ON", modes):
        yield _obstructed("platform-forbids-debugging", Obstacle.CONFIDENTIAL_COMPUTING)


def shell_findings(machine: Machine) -> Iterator[Finding]:
    shell = machine.environ.get("SHELL", "")
    if shell and (posixpath.basename(shell) in ("nologin", "false") or not machine.stat(shell)):
        yield known("login-shell", seen(VariableSet("SHELL", shell)))


def tmpdir_problem(machine: Machine, tmpdir: str) -> UnusableFolder | None:
    """Finds what would keep cuda-gdb from making its files in a temporary folder."""
    own_folder = f"{tmpdir}/cuda-dbg"
    outer, inner = machine.stat_all([tmpdir, own_folder])
    if not outer or outer.kind != "folder":
        return UnusableFolder(tmpdir, FolderProblem.NOT_A_FOLDER)
    if inner and not (inner.kind == "folder" and inner.writable):
        return UnusableFolder(own_folder, FolderProblem.NOT_WRITABLE)
    if not inner and not outer.writable:
        return UnusableFolder(tmpdir, FolderProblem.NOT_WRITABLE)
    if len(tmpdir.split()) > 1:
        return UnusableFolder(tmpdir, FolderProblem.SPACE_IN_NAME)
    free = machine.free_space(tmpdir)
    if free is not None and free < _LEAST_TEMPORARY_ROOM:
        return UnusableFolder(tmpdir, FolderProblem.FULL)
    return None

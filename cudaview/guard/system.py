"""Checks of the machine: its driver, its platform, and the right to trace."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cudaview.catalogue import known
from cudaview.machine.base import Machine
from cudaview.model.findings import Finding, Severity

# Each driver branch with the CUDA release that it came with.
_BRANCHES = {450: (11, 0), 470: (11, 4), 510: (11, 6), 520: (11, 8), 525: (12, 0), 530: (12, 1), 535: (12, 2)}
_BRANCHES |= {545: (12, 3), 550: (12, 4), 555: (12, 5), 560: (12, 6), 565: (12, 7), 570: (12, 8), 575: (12, 9)}
_BRANCHES |= {580: (13, 0), 590: (13, 1), 595: (13, 2)}
_LIBRARY_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib")
_CAP_SYS_PTRACE = 1 << 19
_WSL_KEY = r"HKLM\SOFTWARE\NVIDIA Corporation\GPUDebugger"


class Driver(NamedTuple):
    present: bool
    branch: int = 0  # 0 where it cannot be read, as on WSL and Jetson

    @property
    def cuda(self) -> tuple[int, ...]:
        """Empty if the branch is not known, or is newer than any that is."""
        if self.branch > max(_BRANCHES):
            return ()
        return max((cuda for branch, cuda in _BRANCHES.items() if branch <= self.branch), default=())


def driver(machine: Machine) -> Driver:
    if branch := re.search(r"\s(\d{3})\.\d+", machine.text("/proc/driver/nvidia/version")):
        return Driver(True, int(branch[1]))
    return Driver(any(machine.stat_all(["/dev/nvidiactl", "/dev/dxg", "/etc/nv_tegra_release"])))


def status_of(machine: Machine, process: int | str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+):\s*(.*)$", machine.text(f"/proc/{process}/status")))


def ptrace_findings(machine: Machine, pid: int | None) -> Iterator[Finding]:
    scope, ours = machine.text("/proc/sys/kernel/yama/ptrace_scope").strip(), status_of(machine, "self")
    capable = int(ours.get("CapEff", "0"), 16) & _CAP_SYS_PTRACE
    theirs = status_of(machine, pid) if pid else ours
    if scope == "3":
        yield known("ptrace-denied", "kernel.yama.ptrace_scope is 3.", fix="Use dumps: cudaview catch COMMAND")
    elif scope == "2" and not capable:
        yield known("ptrace-denied", "kernel.yama.ptrace_scope is 2.", fix="As root: sysctl kernel.yama.ptrace_scope=1")
    elif pid and (tracer := theirs.get("TracerPid", "0")) != "0":
        yield known("ptrace-denied", f"Process {tracer} is tracing it already.", fix=f"End that one: ps -fp {tracer}")
    elif not capable and (owner := theirs.get("Uid", "").split()[:1]) != ours.get("Uid", "").split()[:1]:
        yield known("ptrace-denied", f"It belongs to user {''.join(owner)}.", fix=f"sudo cudaview attach {pid}")
    elif pid and scope == "1" and not capable:  # the process may have allowed it, with prctl
        why = "kernel.yama.ptrace_scope is 1, so it works only if the process has allowed it."
        yield known("ptrace-denied", why, severity=Severity.WARNING)


def attach_findings(machine: Machine, pid: int) -> Iterator[Finding]:
    maps = machine.run(["grep", "-q", "libcuda", f"/proc/{pid}/maps"])
    ours, theirs = (set(machine.links(f"/proc/{process}/ns/[mp][ni][td]").values()) for process in ("self", pid))
    if maps.status == 1:
        yield known("attach-incomplete", "It has not loaded libcuda.", fix="List those that have: cudaview attach")
    elif ours and theirs and ours != theirs:
        yield known("attach-incomplete", "It is in another mount or PID namespace.")


def backend_findings(machine: Machine, found: Driver, env: Mapping[str, str]) -> Iterator[Finding]:
    if 0 < found.branch < 520:  # the back end was still part of libcuda
        return
    cached = re.findall(r"=> (\S+)/libcuda(?:debugger)?\.so\.1", machine.run(["/sbin/ldconfig", "-p"]).output)
    folders = [*filter(None, env.get("LD_LIBRARY_PATH", "").split(":")), *cached, *_LIBRARY_FOLDERS]

    def in_use(name: str) -> tuple[str, str]:
        paths = [f"{folder}/{name}.so.1" for folder in folders]
        path = next((path for path, info in zip(paths, machine.stat_all(paths), strict=True) if info), "")
        release = re.search(r"\.so\.(\d{3}[\d.]+)$", machine.links(path).get(path, "")) if path else None
        return path, release[1] if release else ""

    (cuda, cuda_release), (backend, backend_release) = in_use("libcuda"), in_use("libcudadebugger")
    if cuda and not backend:
        yield known("backend-missing", f"It is not in {posixpath.dirname(cuda)} or on the loader's path.")
    elif cuda_release and backend_release and cuda_release != backend_release:
        yield known("backend-missing", f"{cuda} is {cuda_release}, but {backend} is {backend_release}.")


def mps_findings(machine: Machine, env: Mapping[str, str]) -> Iterator[Finding]:
    control = f"{env.get('CUDA_MPS_PIPE_DIRECTORY') or '/tmp/nvidia-mps'}/control"
    if machine.stat(control):
        yield known("mps", f"{control} exists.")


def platform_findings(machine: Machine, program: str, attaching: bool, patience: float) -> Iterator[Finding]:
    if "microsoft" in machine.text("/proc/version").lower():
        key = machine.run(["reg.exe", "query", _WSL_KEY, "/v", "EnableInterface"], timeout=patience)
        if key.status in (0, 1) and not re.search(r"0x0*1\b", key.output):
            yield known("wsl", "EnableInterface is not 1 in the Windows registry, so no kernel breakpoint will be hit.")
        if attaching:
            yield known("wsl", "Attaching is not supported from 13.1 on.", fix="Launch it instead: cudaview ./app")
        if re.match(r"/mnt/[a-z]/", program):
            yield known("wsl", "No dump is written for a program on NTFS.", fix="Copy it to ~.", severity=Severity.NOTE)
    if machine.stat("/etc/nv_tegra_release") and not {"debug", "root"} & set(machine.run(["id", "-Gn"]).output.split()):
        fix = "sudo usermod -aG debug $USER"
        yield known("platform-forbids-debugging", "On Jetson, it needs the debug group.", fix=fix)


def gpu_findings(machine: Machine, env: Mapping[str, str], patience: float) -> tuple[list[Finding], tuple[int, ...]]:
    """Also the lowest compute capability. nvidia-smi can take seconds, and is then passed over."""
    query = ["nvidia-smi", "--query-gpu=index,display_active,compute_cap", "--format=csv,noheader"]
    gpus = re.findall(r"(?m)^(\d+), (.*), (\d+)\.(\d+)$", machine.run(query, timeout=patience).output)
    if re.fullmatch(r"[\d,]+", visible := env.get("CUDA_VISIBLE_DEVICES", "")):
        gpus = [gpu for gpu in gpus if gpu[0] in visible.split(",")]
    findings = []
    if gpus and all(display == "Enabled" for _, display, _, _ in gpus):
        findings.append(known("display-gpu", f"GPU {gpus[0][0]} has an active display."))
    return findings, min(((int(major), int(minor)) for _, _, major, minor in gpus), default=())


def restriction_findings(machine: Machine, patience: float) -> Iterator[Finding]:
    """Too slow for a launch."""
    if re.search(r"Virtualization Mode\s*: VGPU", machine.run(["nvidia-smi", "-q"], timeout=patience).output):
        yield known("platform-forbids-debugging", "This is a vGPU, on which debugging is off unless it was enabled.")
    modes = machine.run(["nvidia-smi", "conf-compute", "-q"], timeout=patience).output
    if re.search(r"CC State\s*: ON", modes) and not re.search(r"DevTools Mode\s*: ON", modes):
        yield known("platform-forbids-debugging", "Confidential computing is on, outside devtools mode.")

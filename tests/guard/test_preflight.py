"""The checks of the machine and the debugger, on made-up /proc trees and tool output."""

import json
import os
import subprocess

import pytest

from cudaview.cli.main import main
from cudaview.guard import preflight
from cudaview.machine.local import LocalMachine
from cudaview.model.facts.debuggers import DebuggerRelease, InstallDebugger
from cudaview.model.stops import Reason
from cudaview.model.target import Attach, Program
from cudaview.report.words import worded
from cudaview.session.session import Motion
from tests.conftest import bare, cuda_program, host_program, need, release
from tests.fakes import DRIVER, LIBRARIES, MadeUp
from tests.rig import toolchain

TRUE, WORKER, SCOPE = Program("/bin/true"), Attach(42), "/proc/sys/kernel/yama/ptrace_scope"
ON, FLAGS, FILE = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_COREDUMP_GENERATION_FLAGS", "CUDA_COREDUMP_FILE"
WSL = {"/proc/version": "Linux version 5.15-microsoft-standard-WSL2"}


def scripted_gdb(folder, banner="NVIDIA (R) cuda-gdb 13.0", then="echo '$1 = 42'"):
    (path := folder / "cuda-gdb").write_text(f"#!/bin/sh\necho '{banner}'\n{then}\n")
    path.chmod(0o755)
    return str(path)


def found(machine, target, gdb=""):
    try:
        findings = preflight.check(machine, target, gdb).findings
    finally:
        machine.close()
    assert all(worded(finding).fix for finding in findings)
    return [f"{finding.severity.value} {finding.id}" for finding in findings]


@pytest.mark.parametrize("target", [None, TRUE, WORKER])
def test_a_good_set_up_gets_no_noise(tmp_path, target):
    assert found(MadeUp(tmp_path), target, scripted_gdb(tmp_path)) == []


@pytest.mark.parametrize(
    ("target", "files", "tools", "wanted"),
    [
        (TRUE, {"/proc/driver/nvidia/version": None}, {}, "warning no-gpu"),
        (TRUE, {"/proc/driver/nvidia/version": DRIVER.format("550.54.15")}, {}, "warning driver-mismatch"),
        (TRUE, {}, {"nvidia-smi": "0, Disabled, 7.0\n"}, "warning driver-mismatch"),
        (TRUE, {f"{LIBRARIES}/libcudadebugger.so.1": None}, {}, "warning backend-missing"),
        (
            TRUE,
            {"/made-up/compat/libcuda.so.1": "-> libcuda.so.590.44", "/made-up/compat/libcuda.so.590.44": ""},
            {"/sbin/ldconfig": "\tlibcuda.so.1 (libc6,x86-64) => /made-up/compat/libcuda.so.1\n"},
            "warning backend-missing",
        ),
        (TRUE, {SCOPE: "1\n"}, {}, ""),
        (TRUE, {SCOPE: "2\n"}, {}, "error ptrace-denied"),
        (TRUE, {SCOPE: "2\n", "/proc/self/status": "Uid:\t0\nCapEff:\t000001ffffffffff\n"}, {}, ""),
        (TRUE, {SCOPE: "3\n"}, {}, "error ptrace-denied"),
        (WORKER, {SCOPE: "1\n"}, {}, "warning ptrace-denied"),
        (WORKER, {"/proc/42/status": "Uid:\t7\t7\nTracerPid:\t0\n"}, {}, "error ptrace-denied"),
        (WORKER, {"/proc/42/status": "Uid:\t1000\nTracerPid:\t99\n"}, {}, "error ptrace-denied"),
        (WORKER, {}, {"trial": "hung"}, "error attach-would-kill"),
        (
            WORKER,
            {"/proc/42/maps": "7f00-7f01 r-xp 0 0:0 1 /usr/lib/libcuda.so.1 (deleted)\n"},
            {},
            "error attach-would-kill",
        ),
        (WORKER, {"/proc/42/maps": ""}, {}, "warning attach-incomplete"),
        (WORKER, {"/proc/42/ns/mnt": "-> mnt:[1]", "/proc/self/ns/mnt": "-> mnt:[2]"}, {}, "warning attach-incomplete"),
        (TRUE, {"/tmp/nvidia-mps/control": ""}, {}, "warning mps"),
        (WORKER, {}, {"nvidia-smi": "0, Enabled, 8.9\n"}, "warning display-gpu"),
        (TRUE, {}, {"nvidia-smi": "0, Enabled, 8.9\n"}, ""),
        (TRUE, WSL, {"reg.exe": "EnableInterface  REG_DWORD  0x0"}, "warning wsl"),
        (TRUE, WSL, {"reg.exe": "EnableInterface  REG_DWORD  0x1"}, ""),
        (TRUE, {"/etc/nv_tegra_release": ""}, {"id": "me video"}, "warning platform-forbids-debugging"),
        (WORKER, {}, {"nvidia-smi": "Virtualization Mode   : VGPU"}, "warning platform-forbids-debugging"),
        (Program("/bin/python3", ["/bin/torchrun", "a.py"]), {}, {}, "warning kernels-in-child-process"),
        (Program("/bin/true", ["vllm"]), {}, {}, ""),
    ],
)
def test_the_machine(tmp_path, target, files, tools, wanted):
    assert found(MadeUp(tmp_path, files, tools), target, scripted_gdb(tmp_path)) == [wanted] * bool(wanted)


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({ON: "1", FILE: "/tmp/core.%h.%p", FLAGS: "skip_global_memory"}, ""),
        ({"CUDA_COREDUMP_ON_EXCEPTION": "1"}, "coredump-variable-unknown"),
        ({ON: "1", "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP": "1"}, "coredump-variable-unknown"),
        ({ON: "1", FLAGS: "log_only"}, "coredump-flag-unknown"),
        ({ON: "1", FLAGS: "skip_global_mem"}, "coredump-flag-unknown"),
        ({ON: "true"}, "coredump-variables-conflict"),
        ({FILE: "/tmp/core.%p"}, "coredump-variables-conflict"),
        ({ON: "1", "CUDA_DEVICE_WAITS_ON_EXCEPTION": "1"}, "coredump-variables-conflict"),
        ({ON: "1", FILE: "/no/such/core.%p"}, "coredump-path"),
        ({ON: "1", FILE: "/tmp/core"}, "coredump-path"),
        ({ON: "1", FILE: "/tmp/core.%p.%r"}, "coredump-path"),
        ({ON: "1", FLAGS: "skip_constbank_memory"}, "coredump-too-thin"),
        ({ON: "1", FLAGS: "skip_abort"}, "coredump-skip-abort"),
        ({"WORLD_SIZE": "8"}, "peers-time-out"),
        ({"CUDA_MODULE_LOADING": "EAGER"}, "eager-loading"),
    ],
)
def test_the_environment(tmp_path, env, wanted):
    ids = [one.split()[1] for one in found(MadeUp(tmp_path, env=env), None, scripted_gdb(tmp_path))]
    assert ids == [wanted] * bool(wanted)


def test_no_dump_is_written_under_a_debugger(tmp_path):
    assert found(MadeUp(tmp_path, env={ON: "1"}), TRUE, scripted_gdb(tmp_path)) == ["note coredump-under-debugger"]


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        (("libtinfo.so.6: cannot open shared object file", "exit 127"), "error debugger-cannot-start"),
        (("GNU gdb (Debian 13.1-3) 13.1",), "warning debugger-is-plain-gdb"),
        (("CUDA Toolkit 11.8 release",), "warning debugger-old"),
    ],
)
def test_the_debugger(tmp_path, script, wanted):
    assert found(MadeUp(tmp_path), TRUE, scripted_gdb(tmp_path, *script)) == [wanted]


def test_the_facts_of_a_finding_and_their_words(tmp_path):
    machine = MadeUp(tmp_path, {"/proc/driver/nvidia/version": DRIVER.format("550.54.15")})
    gdb = scripted_gdb(tmp_path)
    (finding,) = preflight.check(machine, TRUE, gdb).findings
    assert (finding.fact(DebuggerRelease).version, finding.advice) == ((13, 0), (InstallDebugger(12),))
    assert worded(finding).evidence[:2] == ("The driver is for CUDA 12.4.", f"{gdb} is release 13.0.")
    assert worded(finding).fix.endswith("cuda-gdb=12")


def test_findings_with_one_id_have_keys_of_their_own(tmp_path):
    machine = MadeUp(tmp_path, env={ON: "1", FLAGS: "skip_global_mem,log_only"})
    keys = [finding.key for finding in preflight.check(machine, None, scripted_gdb(tmp_path)).findings]
    assert keys == ["coredump-flag-unknown|||skip_global_mem", "coredump-flag-unknown|||log_only"]


def test_no_debugger(tmp_path, monkeypatch):
    monkeypatch.setattr("cudaview.machine.debugger._TOOLKITS", ())
    assert found(MadeUp(tmp_path, env={"PATH": ""}), TRUE) == ["error debugger-missing"]


def test_attaching_uses_the_targets_tmpdir(tmp_path):
    (theirs := tmp_path / "job").mkdir()
    machine = MadeUp(tmp_path, {"/proc/42/environ": f"SECRET=1\0TMPDIR={theirs}\0"})
    assert preflight.check(machine, WORKER, scripted_gdb(tmp_path)).debugger.env == {"TMPDIR": str(theirs)}


@pytest.mark.parametrize(
    ("env", "failure", "finding"),
    [
        ({"TMPDIR": "/no/such/folder"}, r"temporary directory|session directory", "tmpdir-unusable"),
        ({"SHELL": "/usr/sbin/nologin"}, "During startup program exited", "login-shell"),
        ({"PYTHONHOME": "/no/such/folder"}, "Python not initialized", "debugger-python"),
    ],
)
async def test_an_environment_that_stops_bare_cuda_gdb_is_worked_round(open_session, env, failure, finding):
    gdb, program = release("12.9"), cuda_program("gather")
    bare(gdb, "run 2", args=[program], env=env, shows=failure)
    machine = LocalMachine(os.environ | env)
    plan = preflight.check(machine, Program(program), gdb)
    assert {one.id for one in plan.findings} - {"no-gpu"} == {finding}
    # The mock driver is a Python program too.
    session = await open_session(plan.debugger, Program(program, ["2"], {"PYTHONHOME": None}), machine)
    assert (await session.move(Motion.RUN)).reason is Reason.EXCEPTION


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [(("-g", "-G"), []), (("-lineinfo",), ["note lineinfo-only"]), (("-g",), ["warning no-device-debug-info"])],
)
@pytest.mark.parametrize("packing", [(), ("-Xfatbin", "-compress-all")], ids=["default", "compressed"])
def test_how_the_kernels_were_built(tmp_path, flags, packing, wanted):
    need("nvcc")
    source = toolchain.ROOT / "examples/saxpy.cu"
    program = toolchain.cached(
        "saxpy", [source, flags, packing], lambda out: toolchain.run("nvcc", *flags, *packing, "-o", out, source)
    )
    os.utime(program)
    assert found(MadeUp(tmp_path), Program(str(program)), scripted_gdb(tmp_path)) == wanted


def test_doctor_on_stale_and_missing_source(newest_gdb, tmp_path, capsys):
    need("gcc")
    (source := tmp_path / "a.c").write_text("int main(void) { return 0; }\n")
    toolchain.run("gcc", "-g", "-o", tmp_path / "app", source)
    for change, wanted in ((lambda: os.utime(source, (0, 2**32)), "source-stale"), (source.unlink, "source-missing")):
        change()
        assert main(["doctor", str(tmp_path / "app"), "--json", "--gdb", newest_gdb]) == 0
        assert wanted in [one["id"] for one in json.loads(capsys.readouterr().out)["findings"]]


def test_a_process_that_is_traced_already(gdb, capsys):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([gdb, "-nx", "-q", host_program("talker.c")], **pipes) as first:
        print("starti\ninfo proc", file=first.stdin, flush=True)
        pid = next(line for line in first.stdout if "process " in line).split()[-1]
        bare(gdb, f"attach {pid}", shows="already traced|Operation not permitted")
        assert main(["doctor", pid, "--gdb", gdb]) == 1
        first.communicate("kill\n")
    assert f"Process {first.pid} is tracing it already" in capsys.readouterr().out

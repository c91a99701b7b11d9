"""NVIDIA's own libcuda, as far as it runs with no GPU."""

import json
import subprocess
import sys

import pytest

from cudaview.guard import variables
from cudaview.machine.local import LocalMachine
from tests.capture.test_capture import cudaview
from tests.capture.test_snap import all_run, job
from tests.conftest import bare, release
from tests.terminal import Terminal

IDLE = [sys.executable, "-c", "import ctypes, time; ctypes.CDLL('libcuda.so.1'); print(flush=True); time.sleep(999)"]
# Saves what the driver has made of its variables. The numbers are those of CUcoredumpSettings.
ASKS = """
import ctypes, json
cuda, said = ctypes.CDLL("libcuda.so.1"), {}
cuda.cuInit(0)
for number, name in {1: "on_exception", 2: "abort", 4: "triggered", 5: "file", 6: "pipe", 7: "flags"}.items():
    size, value = ctypes.c_size_t(), ctypes.create_string_buffer(2048)
    cuda.cuCoredumpGetAttributeGlobal(number, None, ctypes.byref(size))
    cuda.cuCoredumpGetAttributeGlobal(number, value, ctypes.byref(size))
    said[name] = value.value.decode() if name in ("file", "pipe") else int.from_bytes(value.raw[:4], "little")
json.dump(said, open("settings.json", "w"))
"""
SKIP_PLAIN_IMAGES, SKIP_GLOBAL, SKIP_SHARED, SKIP_LOCAL = 1, 2, 4, 8  # of CUCoredumpGenerationFlags


@pytest.mark.parametrize(
    ("options", "own_flags", "flags"),
    [
        ([], "", SKIP_PLAIN_IMAGES | SKIP_GLOBAL),
        (["--memory"], "skip_global_memory", SKIP_PLAIN_IMAGES),
        ([], "7, Skip_Local_Memory", SKIP_PLAIN_IMAGES | SKIP_GLOBAL | SKIP_LOCAL),
    ],
)
def test_the_driver_reads_catchs_variables_as_they_are_meant(options, own_flags, flags, real_libcuda, tmp_path):
    env = real_libcuda | {variables.FLAGS: own_flags}
    assert cudaview(tmp_path, "catch", *options, sys.executable, "-c", ASKS, env=env)[0] == 0
    said = json.loads((tmp_path / "settings.json").read_text())
    assert (said["on_exception"], said["triggered"], said["abort"], said["flags"]) == (1, 1, 1, flags)
    assert all(said[name].startswith(f"{tmp_path}/cudaview-dumps/") for name in ("file", "pipe"))


@pytest.mark.parametrize("flag", ["skip_shared_memory", " skip_shared_memory", "SKIP_SHARED_MEMORY", "4"])
def test_doctor_objects_to_just_the_flags_that_the_driver_drops(flag, real_libcuda, tmp_path):
    env = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1", variables.FLAGS: f"skip_local_memory,{flag}"}
    subprocess.run([sys.executable, "-c", ASKS], env=env | real_libcuda, cwd=tmp_path, check=True)
    is_dropped = not json.loads((tmp_path / "settings.json").read_text())["flags"] & SKIP_SHARED
    found = [finding.id for finding in variables.findings(LocalMachine(), env, (12, 9))]
    assert ("coredump-flag-unknown" in found) is is_dropped


def test_bare_cuda_gdb_kills_what_it_attaches_to(real_libcuda, tmp_path):
    with job(IDLE, 1, tmp_path, TMPDIR=str(tmp_path), **real_libcuda) as process:
        bare(release("12.9"), f"attach {process.pid}", shows="fatal: ", env={"TMPDIR": str(tmp_path)})
        assert process.wait() == -9


def test_snap_refuses_an_attach_that_would_kill(gdb, real_libcuda, tmp_path):
    with job(IDLE, 1, tmp_path, **real_libcuda) as process:
        _, findings, _ = cudaview(tmp_path, "snap", "--for", "1s", "--attach", "--gdb", gdb, process.pid)
        assert all_run(process)
    assert [finding["id"] for finding in findings[:2]] == ["job-stalled", "gpu-not-read"]
    assert "could kill" in findings[1]["evidence"][0]


def test_so_do_the_screen_and_a_recipe(newest_gdb, real_libcuda, play, tmp_path):
    with job(IDLE, 1, tmp_path, **real_libcuda) as process:
        status, report = play(f"target: {{attach: {process.pid}}}\nsteps: [backtrace]", "--gdb", newest_gdb)
        assert status == 1 and "attach-would-kill" in str(report)
        with Terminal("attach", "--gdb", newest_gdb, process.pid) as terminal:
            assert terminal.see("attach-would-kill").wait_for_exit() == 1
        typed = f"target: {{program: /bin/true}}\nsteps: [{{gdb: attach {process.pid}}}]"
        assert play(typed, "--gdb", newest_gdb)[0] == 1
        assert all_run(process)


@pytest.mark.parametrize("under", [[], ["/bin/sh", "-c", '"$@"; true', "script"]], ids=["alone", "under a script"])
def test_a_launch_with_no_device_says_so(under, gdb, real_libcuda, play):
    program, *args = [*under, sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"]
    recipe = {"target": {"program": program, "args": args, "env": real_libcuda}, "timeout": 120, "steps": ["run"]}
    status, report = play(json.dumps(recipe), "--gdb", gdb)
    found = [finding["id"] for finding in report["findings"]]
    assert (status, found[0]) == (1, "no-device") and not {"run-never-stopped", "driver-mismatch"} & set(found)

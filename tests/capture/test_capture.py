"""catch, against the mock driver, which follows NVIDIA's manual on dumps."""

import json
import os
import signal
import subprocess
import sys

import pytest

from cudaview.capture.settings import dump_environment, recorder_environment
from cudaview.guard import variables
from cudaview.machine.local import LocalMachine
from tests.conftest import cuda_program, dump
from tests.rig import toolchain, zoo

CUDAVIEW = (sys.executable, "-m", "cudaview")
TRAIN = """from tests.rig import zoo
from tests.rig.zoo.launching import launch

def step():
    launch(zoo.BUGS["bad_index"], on_mock=True)

step()
"""


def cudaview(folder, *argv, **options):
    done = subprocess.run(
        [*CUDAVIEW, argv[0], "--json", *map(str, argv[1:])], cwd=folder, capture_output=True, text=True, **options
    )
    return done.returncode, json.loads(done.stdout)["findings"] if done.stdout else [], done.stderr


def test_a_crash_is_explained_with_its_rank(tmp_path):
    job = f"RANK=0 {cuda_program('gather')} 1 & RANK=1 {cuda_program('gather')} 2; status=$?; wait; exit $status"
    status, (finding, *_), output = cudaview(tmp_path, "catch", "sh", "-c", job)
    assert (status, finding["line"], finding["thread"], finding["ranks"]) == (128 + signal.SIGABRT, 3, [101, 0, 0], [1])
    assert "status 0" in output and "coredump: All done" in output
    assert sorted(path.suffix for path in tmp_path.glob("cudaview-dumps/*/[!.]*")) == [".json", ".log", ".rank1"]


def test_a_healthy_job_is_left_as_it_is(tmp_path):
    done = subprocess.run(
        [*CUDAVIEW, "catch", "sh", "-c", "cat; echo --json >&2"], cwd=tmp_path, input=b"\xff", capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr, list(tmp_path.glob("cudaview*"))) == (
        0,
        b"\xff",
        b"--json\n",
        [],
    )


@pytest.mark.parametrize(
    ("script", "status", "ids", "why"),
    [
        ("kill -SEGV $$", -signal.SIGSEGV, ["process-ended"], "SIGSEGV"),
        ("kill -KILL $$", -signal.SIGKILL, ["process-ended"], "run out of memory"),
        ("echo 'CUDA out of memory' >&2; exit 3", 3, ["out-of-memory"], "out of memory"),
        (
            "echo 'CUDA error: misaligned address' >&2; exit 1",
            1,
            ["cuda-error", "no-dump"],
            "may not pass variables on",
        ),
    ],
)
def test_a_missing_dump_is_explained_only_where_a_gpu_is_suspected(tmp_path, script, status, ids, why):
    got, findings, _ = cudaview(tmp_path, "catch", "sh", "-c", script)
    assert (got, [finding["id"] for finding in findings]) == (status, ids) and why in json.dumps(findings[-1])
    assert len(list(tmp_path.glob("cudaview-dumps/*/report.json"))) == 1


def test_signals_are_passed_on(tmp_path):
    job = ["sh", "-c", "trap 'exit 7' TERM; echo ready >&2; while :; do sleep 0.05; done"]
    with subprocess.Popen(
        [*CUDAVIEW, "catch", *job], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stderr.readline()
        process.terminate()
        assert process.wait() == 7


def test_it_waits_for_a_worker_that_outlives_its_launcher(tmp_path):
    os.mkfifo(go := tmp_path / "go")
    worker = (
        f'exec 3>"${{CUDA_COREDUMP_FILE%/*}}/core.n.1"; head -c 999 $0 >&3; (read _ <{go}; '
        "tail -c +1000 $0 >&3) & exit 1"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*CUDAVIEW, "catch", "--json", "sh", "-c", worker, dump("fault")[0]], cwd=tmp_path, **pipes
    ) as process:
        assert "waiting until" in process.stderr.readline()
        go.write_text("\n")
        assert [one["id"] for one in json.load(process.stdout)["findings"]] == ["warp-illegal-address"]


@pytest.mark.parametrize("cuda", [(), (12, 2), (12, 4), (12, 8), (13, 0)])
@pytest.mark.parametrize("memory", [False, True])
def test_the_variables_suit_the_driver(tmp_path, cuda, memory):
    env = dump_environment({variables.LIGHTWEIGHT: "1", variables.FLAGS: "log_only"}, str(tmp_path), cuda, memory)
    assert list(variables.findings(LocalMachine(), env, cuda)) == []
    assert ("skip_global_memory" in env.get(variables.FLAGS, "") or variables.LIGHTWEIGHT in env) is not memory


def test_under_the_sanitizer(tmp_path):
    (tool := tmp_path / "compute-sanitizer").write_text(
        f'#!/bin/sh\ncp {toolchain.DATA}/logs/memcheck.log "$6"; exit 1\n'
    )
    tool.chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert cudaview(tmp_path, "catch", "--sanitizer", "memcheck", "true", env=env)[1][0]["id"] == "invalid-read"


@pytest.mark.parametrize("blocking", [[], ["--blocking"]])
def test_a_fault_has_its_python_line(blocking, tmp_path):
    zoo.BUGS["bad_index"].build()
    (tmp_path / "train.py").write_text(TRAIN)
    env = os.environ | {"PYTHONPATH": str(toolchain.ROOT), "RANK": "5"}
    _, (finding, *_), _ = cudaview(tmp_path, "catch", *blocking, sys.executable, "train.py", env=env)
    key, other = ("launched_at", "surfaced_at") if blocking else ("surfaced_at", "launched_at")
    assert (finding[key]["function"], finding["ranks"], other in finding) == ("launch", [5], False)
    assert any("step  train.py:5" in line for exhibit in finding["exhibits"] for line in exhibit["lines"])
    (report,) = tmp_path.glob("cudaview-dumps/*/report.json")
    assert report.stat().st_mode & 0o077 == 0
    _, (again, *others), _ = cudaview(tmp_path, "explain", "cudaview-dumps")
    assert (again[key], again["count"]) == (finding[key], finding["count"]) and not others


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("exit 137", "a shell or a wrapper reports SIGKILL"),
        ("echo 'CUDA error: Invalid access of peer GPU memory over nvlink' >&2; exit 137", "may be the program's bug"),
        ("rm -r cudaview-dumps; echo 'CUDA out of memory' >&2; exit 137", "who holds the memory"),
    ],
)
def test_an_end_is_not_misread(script, said, tmp_path):
    status, findings, _ = cudaview(tmp_path, "catch", "sh", "-c", script)
    assert status == 137 and said in findings[-1]["claims"][0]["text"]


def test_the_users_flags_and_recorder_settings_stay(tmp_path):
    env = dump_environment({variables.FLAGS: "skip_abort"}, str(tmp_path), (13, 0), False)
    assert "skip_abort" in env[variables.FLAGS]
    assert recorder_environment({"TORCH_FR_BUFFER_SIZE": "7"}, "/f", "python")["TORCH_FR_BUFFER_SIZE"] == "7"

"""`catch` where it is left on: under a scheduler, in a crash loop, in a container and beside another."""

import json
import os
import signal
import subprocess
import sys

import pytest

from cudaview.capture import pruning, settings
from tests.capture.test_capture import CUDAVIEW, cudaview
from tests.conftest import cuda_program, need

FAULT = "RuntimeError: CUDA error: an illegal memory access was encountered"


@pytest.mark.parametrize(("options", "own", "status"), [([], 0, 0), (["--strict"], 0, 1), (["--strict"], 5, 5)])
def test_it_ends_as_a_job_that_has_recovered_does(options, own, status, tmp_path):
    got, (first, *_), _ = cudaview(tmp_path, "catch", *options, "sh", "-c", f"{cuda_program('gather')} 2; exit {own}")
    assert (got, first["id"]) == (status, "warp-illegal-address")


def test_the_report_says_that_the_jobs_own_handlers_did_not_run(tmp_path):
    program = cuda_program("two_kernels", "-O3", "-lineinfo")
    assert subprocess.run([program]).returncode == 75
    status, (first, *_), _ = cudaview(tmp_path, "catch", program)
    assert status == -signal.SIGABRT and "handlers" in " ".join(first["evidence"])
    env = os.environ | {"CUDA_COREDUMP_GENERATION_FLAGS": "skip_abort"}
    status, findings, _ = cudaview(tmp_path, "catch", program, env=env)
    assert status == 75 and "handlers" not in json.dumps(findings)


def test_a_crash_loop_keeps_its_newest_runs_and_all_that_is_not_its_own(tmp_path):
    parent, runs = tmp_path / "cudaview-dumps", []
    (parent / "20200101-000000-mine").mkdir(parents=True)
    for number in range(5):
        before = set(parent.iterdir())
        cudaview(tmp_path, "catch", "--keep", "2", "sh", "-c", f"echo {FAULT} >&2; exit 1")
        runs += set(parent.iterdir()) - before
        if number == 0:
            (runs[0] / "notes.txt").write_text("the one that matters")
    assert set(parent.iterdir()) == {parent / "20200101-000000-mine", runs[0], *runs[-2:]}
    assert (runs[0] / "stderr.log").exists()


def test_large_runs_go_sooner_but_never_the_newest_two_nor_part_of_a_job(tmp_path, monkeypatch):
    for name, began, ended in [("old", 1, 2), ("node0", 3, 5), ("node1", 4, 6), ("new", 7, 8)]:
        (tmp_path / name).mkdir()
        with open(tmp_path / name / "core.n.1", "wb") as file:
            file.truncate(pruning.MOST_BYTES)
        monkeypatch.setattr(pruning.time, "time", lambda ended=ended: ended)
        pruning.finish(tmp_path / name, began)
    assert list(pruning.prune(tmp_path, 10)) == [tmp_path / "old"]


def test_as_a_containers_first_process_it_reaps_orphans(tmp_path):
    need("unshare")
    job = "orphan=$(sleep 0 >/dev/null & echo $!); while [ -e /proc/$orphan ]; do sleep 0.02; done"
    subprocess.run(
        ["unshare", "-pf", "--kill-child", "--mount-proc", *CUDAVIEW, "catch", "sh", "-c", job],
        cwd=tmp_path,
        timeout=60,
        check=True,
    )


def test_another_jobs_error_in_a_shared_file_is_not_claimed(tmp_path):
    with open(tmp_path / "shared.log", "ab") as shared:
        job = ["sh", "-c", f"echo mine >&2; echo {FAULT} >>shared.log; exit 1"]
        done = subprocess.run([*CUDAVIEW, "catch", "--json", *job], cwd=tmp_path, stdout=subprocess.PIPE, stderr=shared)
    assert [finding["id"] for finding in json.loads(done.stdout)["findings"]] == ["process-ended"]
    assert "mine\n" in (tmp_path / "shared.log").read_text()


def test_the_users_own_dump_file_is_not_replaced_in_silence(tmp_path):
    said = cudaview(tmp_path, "catch", "true", env=os.environ | {"CUDA_COREDUMP_FILE": "/scratch/mine"})[2]
    assert "CUDA_COREDUMP_FILE=/scratch/mine" in said


@pytest.mark.parametrize("before", [0, 100_000])
def test_a_cause_is_found_under_a_flood_of_errors_and_the_gap_is_named(before, tmp_path):
    noise = "print(('worker: request dropped, ' * 4 + '\\n') * {}, file=sys.stderr)"
    code = f"import sys; {noise.format(before)}; print({FAULT!r}, file=sys.stderr); {noise.format(200_000)}; exit(1)"
    done = subprocess.run([*CUDAVIEW, "catch", "--json", sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    report = json.loads(done.stdout)
    assert report["findings"][0]["error"] == "cudaErrorIllegalAddress" and "MiB" in report["unread"][0]["why"]
    assert done.stderr.count(b"dropped") == 4 * (before + 200_000)


@pytest.mark.parametrize(("torch", "has_old_name"), [((2, 10), True), ((2, 13), False)])
def test_each_pytorch_gets_what_its_recorders_pipe_needs(torch, has_old_name, monkeypatch):
    monkeypatch.setattr(settings, "_torch", lambda *_: torch)
    assert ("TORCH_NCCL_TRACE_BUFFER_SIZE" in settings.recorder_environment({}, "/f", "python")) is has_old_name


def test_the_recorders_pipes_are_removed(tmp_path):
    job = 'pipe=${TORCH_NCCL_DEBUG_INFO_PIPE_FILE}0.pipe; mkfifo "$pipe" && echo "$pipe" >made'
    assert cudaview(tmp_path, "catch", "sh", "-c", job)[0] == 0
    assert not os.path.exists((tmp_path / "made").read_text().strip())

"""Flight records and saved reports, merged into one story."""

import json
import os
import pickle
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cudaview
from cudaview.analysis.jobs import story
from cudaview.cli.main import main
from cudaview.model.hosts import Frame, HostProcess, SampledThread
from tests.conftest import dump
from tests.rig import flight, launchers, toolchain
from tests.rig.flight import call

DONE, WAITS = [call(1)], [call(1), call(2, done=False)]
IN_PAIR = [call(1), call(1, group="1", done=False)]
JOBS = {
    "one is absent": ([WAITS, DONE, WAITS], ("straggler", [1], [0, 2])),
    "one has done nothing": ([[call(1, done=False)], [], [call(1, done=False)]], ("straggler", [1], [0, 2])),
    "one waits for another": ([WAITS, IN_PAIR, DONE], ("straggler", [2], [0, 1])),
    "another size": ([WAITS, WAITS, [call(1), call(2, size=9, done=False)]], ("collective-mismatch", [2], [0, 1])),
    "another call": (
        [[call(1, "broadcast", done=False)], *2 * [[call(1, done=False)]]],
        ("collective-mismatch", [0], [1, 2]),
    ),
    "all have joined": ([WAITS] * 3, ("collective-stalled", [], [0, 1, 2])),
    "one left no record": ([WAITS, None, WAITS], ("no-record", [], [0, 2])),
    "all is well": ([DONE] * 3, ("collectives-finished", [], [])),
    "sizes that may differ": ([[call(1, "all_to_all", size=n)] for n in (1, 2, 3)], ("collectives-finished", [], [])),
}


@pytest.fixture(autouse=True)
def written_late(monkeypatch):
    """A record's time is its file's, and these calls are long before that."""
    monkeypatch.setattr(flight, "START", 1_000_000_000)


def verdict(*paths):
    first = cudaview.explain(*paths).findings[0]
    return first.id, list(first.ranks), list(first.waiting_ranks)


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(("calls", "expected"), JOBS.values(), ids=JOBS)
def test_who_waits_for_whom(calls, expected, as_json, tmp_path):
    assert verdict(flight.write(tmp_path / "run", calls, {"1": [1, 2]}, as_json)) == expected


def test_the_operation_its_size_and_its_line_are_told(tmp_path):
    (finding,) = cudaview.explain(flight.write(tmp_path / "run", [WAITS, DONE])).findings
    assert "all_reduce #2 of Float[8]" in finding.evidence[0] and finding.surfaced_at.line == 40


RECORDS = Path(os.environ.get("CUDAVIEW_TEST_RECORDS", toolchain.ROOT / "../shared/logs/flight-records"))
if RECORDS.exists():  # they are another project's, so without them there is no such test

    @pytest.mark.parametrize(("job", "planted"), [("lock_gil_2nd", [10, 15]), ("gpu_error_1st", [12, 14])])
    def test_the_records_of_real_gpu_jobs(job, planted):
        assert verdict(RECORDS / job)[:2] == ("straggler", planted)


def test_records_that_real_pytorch_wrote(tmp_path):
    script = f"""
import os, runpy, sys, threading, time, torch
def write():
    time.sleep(1)
    open(f"{tmp_path}/run/trace_{{os.environ['RANK']}}", "wb").write(torch._C._distributed_c10d._dump_fr_trace())
    while len(os.listdir("{tmp_path}/run")) < 3:
        time.sleep(0.1)
    time.sleep(0.5)
    os._exit(0)
sys.argv[1:] = ["late"]
in_place_of_print = lambda *_, **__: threading.Thread(target=write).start()
runpy.run_path("{toolchain.ROOT}/examples/train.py", {{"print": in_place_of_print}})
"""
    (tmp_path / "job.py").write_text(script)
    (tmp_path / "run").mkdir()
    subprocess.run(launchers.torchrun(3, tmp_path / "job.py"), env=os.environ | {"TORCH_FR_BUFFER_SIZE": "99"})
    assert verdict(tmp_path / "run") == ("straggler", [1], [0, 2])


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "trace_0").write_bytes(pickle.dumps({"version": "2.10", "pg_config": {}, "entries": Trap()}, 2))
    with pytest.raises(cudaview.CudaviewError, match="only plain data"):
        cudaview.explain(tmp_path / "trace_0")
    assert not (tmp_path / "ran").exists()


def test_a_record_that_is_cut_or_too_large(tmp_path):
    path = flight.write(tmp_path / "run", [WAITS]) / "trace_0"
    os.truncate(path, path.stat().st_size - 9)
    with pytest.raises(cudaview.CudaviewError, match="not a whole flight record"):
        cudaview.explain(path)
    os.truncate(path, 65 << 20)
    with pytest.raises(cudaview.CudaviewError, match="larger than 64 MiB"):
        cudaview.explain(path)


def test_the_records_of_two_runs_are_not_mixed(tmp_path):
    for path in flight.write(tmp_path / "old", [WAITS, DONE, WAITS]).iterdir():
        os.utime(path, (1, 1))
    flight.write(tmp_path / "new", [DONE, DONE])
    with pytest.warns(match="old: its flight records are left out"):
        assert verdict(tmp_path)[0] == "collectives-finished"


def save(path, *inputs):
    path.write_text(json.dumps(cudaview.explain(*inputs).to_dict()))
    return path


def test_a_crash_comes_before_the_ranks_that_wait_for_it(tmp_path):
    run = flight.write(tmp_path / "run", [WAITS, DONE, WAITS])
    shutil.copy(dump("fault")[0], run / "core.n.1.rank1")
    assert verdict(run) == ("warp-illegal-address", [1], [0, 2])
    nodes = [save(tmp_path / f"{n}.json", *paths) for n, paths in enumerate([run.glob("*[02]"), run.glob("*1")])]
    assert verdict(*nodes) == verdict(run) == verdict(run, *nodes)
    assert cudaview.explain(run, *nodes).findings[0].count == 1


def test_reports_that_were_joined_or_cut(tmp_path):
    run = flight.write(tmp_path / "run", [WAITS, DONE])
    text = "".join(save(tmp_path / "part", path).read_text() for path in run.iterdir())
    (tmp_path / "all.json").write_text(text, "utf-16")
    assert verdict(tmp_path / "all.json") == ("straggler", [1], [0])
    (tmp_path / "all.json").write_text(text[:-9])
    with pytest.raises(cudaview.CudaviewError, match="not a whole JSON report"):
        cudaview.explain(tmp_path / "all.json")


def test_a_report_of_the_first_release_merges():
    assert cudaview.explain(toolchain.DATA / "version-1/report.json").findings[0].id == "warp-illegal-address"


def rank(number, *frames, collective=None, moved=False):
    stack = (*frames, Frame("step", "/work/train.py", 9))
    return HostProcess(
        "n", number, number, (SampledThread(number, stack),), None, moved, sampled=True, collective=collective
    )


SYNC, SLEEP = Frame("cuStreamSynchronize", "libcuda.so.1", native=True), Frame("nanosleep", "libc.so.6", native=True)
BARRIER = Frame("barrier", "/env/site-packages/torch/distributed/distributed_c10d.py", 5)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (rank(1, SLEEP), "error"),
        (rank(1, SLEEP, moved=True), "warning"),
        (rank(1, SYNC, collective=""), "error"),  # its own kernel keeps it
        (rank(1, SYNC), None),  # its GPU may be in the collective
        (rank(1), None),  # with no native frames, so may this one's
        (rank(1, BARRIER, collective=""), None),
        (rank(1, SLEEP, collective="ncclDevKernel_AllReduce"), None),
    ],
)
def test_a_rank_is_blamed_only_if_it_waits_for_nobody(other, expected):
    findings = story.told([], [rank(0, SYNC, collective="ncclDevKernel_AllReduce"), other])
    assert next((found.severity.value for found in findings if found.id == "straggler"), None) == expected


def test_ordinary_files_are_no_dumps(tmp_path):
    (tmp_path / "scores.csv").touch()
    (tmp_path / "mask").write_bytes(bytes(4000))
    assert [finding.id for finding in cudaview.explain(tmp_path).findings] == ["nothing-recognised"]


def test_more_dumps_than_descriptors(tmp_path):
    shutil.copy(dump("fault")[0], tmp_path / "core.rank0")
    for number in range(1, 80):
        os.link(tmp_path / "core.rank0", tmp_path / f"core.rank{number}")
    done = subprocess.run(
        [sys.executable, "-m", "cudaview", "explain", "--json", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
        capture_output=True,
    )
    assert [len(finding["ranks"]) for finding in json.loads(done.stdout)["findings"]] == [80]


def test_a_lack_of_memory_is_not_a_damaged_dump(monkeypatch, capsys):
    def refuse(*_, **__):
        raise OSError(12, "Cannot allocate memory")

    path, _ = dump("fault")
    monkeypatch.setattr("mmap.mmap", refuse)
    assert main(["explain", path]) == 2 and "no flaw of the dump" in capsys.readouterr().err


def test_a_full_disk_for_the_report():
    argv = [sys.executable, "-m", "cudaview", "explain", toolchain.DATA / "logs/memcheck.log"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "cudaview: the output cannot be written: No space left on device\n")

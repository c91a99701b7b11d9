"""What the kernel, samplers, RAS and benchmarks have printed, and when that belongs to a run."""

import contextlib
import json
import os
import pickle
import subprocess
import sys

import pytest

import cudaview
from cudaview.machine.local import LocalMachine
from tests.logs.forms import explained, gist, ids, said, steps, torchrun_failed
from tests.rig import launchers

XID = "{} NVRM: Xid (PCI:0000:21:00): {}, pid={}, name={}, Ch 00000008. MMU Fault: ENGINE GRAPHICS\n"
FAULT = "{} (Worker pid=4242) RuntimeError: CUDA error: an illegal memory access was encountered\n"
APART, JOINED = ["error cuda-error", "warning xid-kernel"], ["error xid-kernel"]


@pytest.mark.parametrize(
    ("of_kernel", "pid", "of_job", "wanted"),
    [
        ("[Mon Nov  2 09:14:03 2026]", 4242, "2026-12-30 11:02:41", APART),
        ("[Wed Dec 30 11:02:40 2026]", 4242, "2026-12-30 11:02:41", JOINED),
        ("[Wed Dec 30 03:02:40 2026]", 77, "2026-12-30 11:02:41", JOINED),  # another zone, and a container
        ("[Wed Dec 30 10:45:00 2026]", 77, "2026-12-30 11:02:41", APART),
        ("2026-12-30T09:02:40+0000 elm kernel:", 4242, "2026-12-30T11:02:41Z", APART),
        ("[9120.100311]", 4242, "", JOINED),
        ("[9120.100311]", 77, "", APART),
        ("Dec 30 10:45:00 elm kernel:", 4242, "Dec 30 11:02:41 oak python[4242]:", APART),
        ("Dec 30 10:45:00 elm kernel:", 4242, "Dec 30 11:02:41 elm.lan python[4242]:", JOINED),
    ],
)
def test_an_xid_joins_a_run_unless_something_sets_them_apart(report_of, of_kernel, pid, of_job, wanted):
    assert gist(report_of(XID.format(of_kernel, 31, pid, "python"), FAULT.format(of_job)))[2] == wanted


def test_an_old_fault_of_the_hardware_comes_last_with_its_date(report_of):
    report = report_of(XID.format("[Mon Dec 14 02:11:07 2026]", 79, 1, "x"), "2026-12-30 11:00:00 Training finished\n")
    (old,) = (each for each in report["findings"] if each["id"] == "xid-hardware")
    assert (report["status"], old["time"], old.get("fix"), old.get("action")) == (0, "2026-12-14T02:11:07", None, None)
    assert "16 days before this run" in said(old)


@pytest.mark.parametrize(("pid", "count"), [(3140, 1), (999, 2)])
def test_one_kill_for_memory_is_one_finding(report_of, pid, count):
    killed = f"Memory cgroup out of memory: Killed process {pid} (python3) total-vm:90100000kB\n"
    findings = report_of(killed, torchrun_failed(-9))["findings"]
    assert [each["severity"] for each in findings] == ["error", "warning"][:count]
    assert ("host ran out" in findings[0]["summary"]) == (count == 1)


def test_the_kernels_line_for_a_crash():
    line = "[90412.660718] python3[418]: segfault at 7f10 ip 00007f12 sp 00007f0f error 4 in libnccl.so.2[7f12+c1a2000]"
    (finding,) = explained(line)
    assert "SIGSEGV, in libnccl.so.2" in finding["summary"]
    assert "process 418 (python3)" in said(finding)


@pytest.mark.parametrize(("code", "is_sick"), [(62, True), (13, False)])
def test_a_gpu_that_fails_under_many_programs(code, is_sick):
    events = (("[100.0]", 31, 1, "python"), ("[900.0]", code, 2, "blender"), ("[5000.0]", 31, 3, "ffmpeg"))
    findings = explained(*(XID.format(*event) for event in events))
    assert {each.get("action") for each in findings} == {"exclude-node" if is_sick else None}


@pytest.mark.parametrize(("age", "unread"), [(10**6, ["trace_2"]), (600, [])])
def test_a_flight_record_of_an_earlier_run_is_left_out(tmp_path, age, unread):
    for rank, last, time in ((0, 50, 18 * 10**8), (1, 50, 18 * 10**8), (2, 3, 18 * 10**8 - age)):
        entries = [
            {"record_id": number, "collective_seq_id": number, "profiling_name": "nccl:all_reduce",
             "process_group": ("0", "default_pg"), "retired": number < last, "time_created_ns": time * 10**9}
            for number in (last - 1, last)
        ]  # fmt: skip
        (tmp_path / f"trace_{rank}").write_bytes(pickle.dumps({"version": "2.10", "entries": entries}, 2))
    with pytest.warns(UserWarning, match="earlier run") if unread else contextlib.nullcontext():
        assert [os.path.basename(each.input) for each in cudaview.explain(tmp_path).unread] == unread


def test_faulthandlers_stack_is_where_it_crashed(tmp_path):
    (tmp_path / "op.py").write_text("import ctypes\ndef fused():\n    ctypes.string_at(8)\nfused()\n")
    command = ["sh", "-c", 'ulimit -c 0; "$0" -X faulthandler op.py', sys.executable]
    (finding,) = explained(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr)
    assert (finding["surfaced_at"]["line"], finding["surfaced_at"]["function"]) == (3, "fused")
    assert "PYTHONFAULTHANDLER" not in finding["fix"]


def test_the_stacks_of_a_real_py_spy_and_faulthandler(report_of, tmp_path):
    script = (
        "import faulthandler, sys\ndef wait():\n    faulthandler.dump_traceback(); print(flush=True); input()\nwait()\n"
    )
    (tmp_path / "idle.py").write_text(script)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, tmp_path / "idle.py"], text=True, **pipes) as job:
        job.stdout.readline()
        py_spy = LocalMachine().which("py-spy", [os.path.dirname(sys.executable)])[0]
        sampled = subprocess.run([py_spy, "dump", "--pid", str(job.pid)], capture_output=True, text=True).stdout
        dumped = job.communicate("\n")[1]
    report = report_of(f"=== Rank 0: http://elm:4100 ===\n{sampled}\n=== Rank 1: http://oak:4100 ===\n{dumped}")
    assert gist(report) == (0, "running", ["note host-stacks"])
    places = [(each["rank"], each["host"], each["threads"][0]["frames"][0]["function"]) for each in report["processes"]]
    assert places == [(0, "elm", "wait"), (1, "oak", "wait")]


def test_logged_stacks_name_a_straggler_as_snap_does(report_of):
    waits = (
        "    poll (libc.so.6)\n    all_reduce (torch/distributed/distributed_c10d.py:2935)\n    <module> (fit.py:30)\n"
    )
    sleeps = "    clock_nanosleep (libc.so.6)\n    save (fit.py:12)\n    <module> (fit.py:28)\n"
    text = "".join(
        f"=== Rank {rank}: http://elm:41 ===\nProcess {70 + rank}: python\nPython v3.12\n\n"
        f'Thread {70 + rank} (idle): "MainThread"\n{stack}'
        for rank, stack in enumerate((waits, sleeps, waits))
    )
    first = report_of(text)["findings"][0]
    assert (first["id"], first["ranks"], first["waiting_ranks"]) == ("straggler", [1], [0, 2])


RAS = """Job summary
===========

  Nodes  Processes         GPUs  Processes     GPUs
(total)   per node  per process    (total)  (total)
      2          4            1          8        8

Group     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors
    #  in group  per comm  per node  per comm  in group
    0         1         2         4         {size}         8   RUNNING  MISMATCH

{section}
"""
BEHIND = """#0-0 (3b7c11e09d52aa40) MISMATCH
  Communicator ranks have different AllGather operation counts
  3 ranks have launched up to operation 18
  Rank 2 has launched up to operation 17 -- GPU 2 managed by process 407 on node 192.0.2.18"""
SILENT = """#0-0 (3b7c11e09d52aa40) INCOMPLETE
  Missing communicator data from 1 rank
  Rank 2 -- GPU 2 managed by process 407 on node 192.0.2.18"""


@pytest.mark.parametrize(
    ("size", "section", "ranks", "words"),
    [
        (8, BEHIND, [2], "17 AllGather"),
        (4, BEHIND, None, "Process 407 on 192.0.2.18"),
        (8, SILENT, [2], "does not answer"),
    ],
)
def test_ras_as_text(report_of, size, section, ranks, words):
    report = report_of(RAS.format(size=size, section=section))
    assert gist(report) == (1, "running", ["error straggler"])
    assert (report["findings"][0].get("ranks"), words in said(report["findings"][0])) == (ranks, True)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("counts", "blamed"), [((9, 8, 9), [[1]]), ((9, 9, 9), [])])
def test_ras_as_json(report_of, indent, counts, blamed):
    ranks = [
        {"rank": n, "host": "a", "pid": 9 + n, "collective_counts": {"AllReduce": c}} for n, c in enumerate(counts)
    ]
    whole = {"nccl_version": "2.28.9", "communicators": [{"hash": "0x1", "size": 3, "ranks": ranks}]}
    assert [each["ranks"] for each in report_of(json.dumps(whole, indent=indent))["findings"]] == blamed


def test_wrong_values_in_nccl_tests(report_of):
    row = "  {}  262144  float  sum  -1  151.2  6.94  12.14  {}  149.0  7.04  12.32  0\n"
    table = "#  size  count  type  redop  root  time  algbw  busbw #wrong\n" + row.format(1 << 20, 0)
    end = "# Out of bounds values : {}\n# Avg bus bandwidth    : 27.4\n"
    (finding,) = report_of(table + row.format(1 << 22, 736) + row.format(1 << 23, 9) + end.format("2 FAILED"))[
        "findings"
    ]
    assert (finding["id"], "736 wrong values at a size of 4" in finding["summary"]) == ("wrong-result", True)
    assert gist(report_of(table + end.format("0 OK"))) == (0, "finished", ["note run-finished"])


def test_megatrons_guard():
    (finding,) = explained(
        "ERROR: Rank 13, node birch-02, device 5, iteration #73: First rerun: unexpected result is not reproducible"
    )
    assert (finding["id"], finding["ranks"], finding["hosts"], finding["device"]) == (
        "nan-result",
        [13],
        ["birch-02"],
        5,
    )
    assert "points at the hardware" in said(finding)


def test_a_rendezvous_of_xla():
    stuck = "This thread has been waiting for `initialize clique for rank 2; x` for 10 seconds and may be stuck."
    assert [(each["severity"], "`initialize clique`" in each["summary"]) for each in explained(stuck)] == [
        ("error", True)
    ]
    for sequel in ("E rendezvous.cc:99] Thread is unstuck! Warning above was a false-positive.", steps(1, 3)):
        assert [each["severity"] for each in explained(stuck, sequel)] == ["warning"]


def test_the_attempts_of_a_real_torchrun(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os\nif os.environ['TORCHELASTIC_RESTART_COUNT'] == '0':\n    raise OSError('passing')\n"
        "os.kill(os.getpid(), 9)\n"
    )
    command = launchers.torchrun(1, "--max-restarts", "1", tmp_path / "job.py")
    findings = explained(subprocess.run(command, capture_output=True, text=True).stderr)
    assert ids(findings) == ["process-ended", "python-exception"]
    assert [(each["severity"], each["attempt"]) for each in findings] == [("error", 2), ("warning", 1)]


@pytest.mark.parametrize("signal", ["KILL", "SEGV"])
def test_the_banner_of_a_real_mpich(signal):
    """Its exit code is often that of a rank that it killed itself."""
    command = launchers.mpiexec(
        2, "sh", "-c", f"ulimit -c 0; [ $PMI_RANK = 0 ] && read x && kill -{signal} $$; sleep 60"
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        print(file=job.stdin, flush=True)  # mpiexec itself crashes if a rank dies before its input is set up
        (finding,) = explained(job.stdout.read())
    assert finding["summary"] == f"A process was ended by SIG{signal}"

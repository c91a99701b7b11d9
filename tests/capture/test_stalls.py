"""A sample of scripts/score-jobs, and what `catch` and `snap` do about a job that stands still."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest

from tests.capture.test_capture import CUDAVIEW, cudaview
from tests.capture.test_snap import ENV, job
from tests.rig import launchers, stalls
from tests.rig.stalls import Case

SAMPLE = [
    Case("torchrun", "ddp", "file", 1),
    Case("mpi", "work", "poll", 2),
    Case("spawn", "thread", "lock", 0),
    Case("spawn", "fsdp", "worker", 2),
    Case("torchrun", "future", "stop", 0),
    Case("torchrun", "barrier", "slow-input", 1),
    Case("torchrun", "ddp", "crash", 1, "itself"),
    Case("torchrun", "ddp", "sleep", 2, "time-out"),
    Case("mpi", "reduce", "socket", 1, "stall"),
]
SLEEPER = "import time\ndef nap(): print(flush=True); time.sleep(999)\nnap()"
TICKER = "import time\nprint(flush=True)\nfor _ in range({}): time.sleep(0.05)"


@pytest.mark.parametrize("case", SAMPLE, ids=str)
def test_the_culprit_and_its_line(case):
    assert stalls.score(case, stalls.report_on(case)) == "named"


@pytest.mark.parametrize("case", stalls.HEALTHY[:3], ids=str)
def test_a_healthy_job_gets_no_error(case):
    with stalls.running(case) as (process, _):
        report = stalls.snap(process)
    assert (report["outcome"], report["findings"][0]["id"] in ("job-moving", "slow-rank")) == ("running", True)
    assert report["job"]["versions"]["torch"].startswith("2.13")


def test_a_rank_that_has_gone_is_named_unless_it_was_only_left_out(tmp_path):
    rank = "import time, torch.distributed as dist\nprint(flush=True)\ndist.init_process_group('gloo')"
    (tmp_path / "rank.py").write_text(f"import os\nif os.environ['RANK'] == '1': os._exit(0)\n{rank}")
    with job(launchers.torchrun(2, "rank.py"), 1, tmp_path) as process:
        _, (first, *_), _ = cudaview(tmp_path, "snap", "--for", "4s", process.pid)
        assert (first["id"], first["ranks"]) == ("straggler", [1]) and "has ended" in first["evidence"][0]
        (survivor,) = stalls.descendants(process.pid)
        _, (first, *_), _ = cudaview(tmp_path, "snap", "--for", "2s", survivor)
        assert (first["id"], "ranks" in first) == ("job-stalled", False)


SERVER = """
import ctypes, multiprocessing, sys, time
def compile_grammar(): time.sleep(999)
def worker(inbox): print(flush=True); inbox.get()
def engine():
    ctypes.CDLL(None).prctl(15, b"EngineCore")
    workers = [multiprocessing.Process(target=worker, args=[multiprocessing.Queue()]) for _ in range(2)]
    for each in workers: each.start()
    compile_grammar() if sys.argv[1] == "stuck" else workers[0].join()
(core := multiprocessing.Process(target=engine)).start()
core.join()
"""


@pytest.mark.parametrize(("how", "wanted"), [("stuck", ("straggler", 3)), ("idle", ("job-idle", None))])
def test_an_engine_above_idle_workers(how, wanted, tmp_path):
    (tmp_path / "serve.py").write_text(SERVER)
    with job([sys.executable, "serve.py", how], 2, tmp_path) as process:
        _, (first, *_), _ = cudaview(tmp_path, "snap", "--for", "3s", process.pid)
    assert (first["id"], first.get("line")) == wanted
    assert first["summary"].startswith("EngineCore (process") == (how == "stuck")


@pytest.mark.parametrize("command", [[sys.executable, "-c", SLEEPER], ["sh", "-c", "trap 'exit 0' TERM; sleep 999"]])
def test_stall_ends_a_job_that_stands_still(command, tmp_path):
    status, (first, *_), _ = cudaview(tmp_path, "catch", "--stall", "3s", *command)
    assert (status in (-signal.SIGTERM, 128 + signal.SIGTERM), first["id"]) == (True, "job-stalled")
    assert "--stall" in first["evidence"][-1]


@pytest.mark.parametrize(
    "command",
    [[sys.executable, "-c", TICKER.format(140)], ["sh", "-c", "timeout 7 sh -c 'while :; do :; done'; true"]],
    ids=["wakes", "computes"],
)
def test_stall_leaves_a_job_that_moves(command, tmp_path):
    assert cudaview(tmp_path, "catch", "--stall", "3s", *command)[:2] == (0, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_is_cancelled_says_since_when_it_stood_still(number, tmp_path):
    with job([*CUDAVIEW, "catch", "--every", "1s", sys.executable, "-c", SLEEPER], 1, tmp_path) as process:
        while not list(tmp_path.glob("cudaview-dumps/*/standstill.json")):
            assert process.poll() is None
        os.killpg(process.pid, number)
        process.wait()
    _, (first, *_), _ = cudaview(tmp_path, "explain", "cudaview-dumps")
    assert (first["id"], first["line"]) == ("job-stalled", 2) and re.fullmatch(r"20.*Z", first["time"])


def test_a_pause_is_not_blamed_for_a_later_failure(tmp_path):
    code = f"import signal\nsignal.signal(signal.SIGUSR1, lambda *_: dict()['labels'])\n{SLEEPER}"
    argv = [*CUDAVIEW, "catch", "--every", "1s", "--report", "out.json", sys.executable, "-c", code]
    with job(["sh", "-c", f"exec {shlex.join(argv)} 2>errors"], 1, tmp_path) as process:
        while not list(tmp_path.glob("cudaview-dumps/*/standstill.json")):
            assert process.poll() is None
        process.send_signal(signal.SIGUSR1)
        process.stdout.read()
    assert [finding["id"] for finding in json.loads((tmp_path / "out.json").read_text())["findings"]] == [
        "python-exception"
    ]


def test_a_report_is_written_for_a_healthy_job_too(tmp_path):
    done = subprocess.run(
        [*CUDAVIEW, "catch", "--report", "r.json", "echo", "--hf-token=hunter22"], cwd=tmp_path, capture_output=True
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["outcome"], report["findings"], report["job"]["command"]) == ("finished", [], "echo --hf-token=***")
    assert (done.stdout, report["job"]["hosts"]) == (b"--hf-token=hunter22\n", [os.uname().nodename])


@pytest.mark.parametrize("into", ["| cat >out", ">out"])
def test_an_engine_that_dies_on_standard_output_though_the_server_gives_0(into, tmp_path):
    said = 'Traceback (most recent call last):\n  File "e.py", line 7, in step\nKeyError: 1\nEngineDeadError: see above'
    command = shlex.join([*CUDAVIEW, "catch", "--report", "r.json", "echo", said])
    assert subprocess.run(["sh", "-c", f"{command} {into}"], cwd=tmp_path, capture_output=True).returncode == 0
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["outcome"], report["findings"][0]["surfaced_at"]["line"]) == ("died", 7)
    assert (tmp_path / "out").read_text().startswith(said)


def test_torchruns_redirects_are_followed(tmp_path):
    (tmp_path / "rank.py").write_text(
        "import os, time\ntime.sleep(4)\nassert os.environ['RANK'] == '0'\ntime.sleep(99)"
    )
    command = launchers.torchrun(2, "--log-dir", "logs", "--redirects", "3", "rank.py")
    _, findings, _ = cudaview(tmp_path, "catch", *command, env=os.environ | ENV)
    assert (findings[0]["id"], findings[0]["surfaced_at"]["line"]) == ("python-exception", 3)


@pytest.mark.parametrize(("theirs", "wanted"), [({}, b"1\n"), ({"PYTHONFAULTHANDLER": ""}, b"\n")])
def test_faulthandler_is_switched_on_unless_the_user_has_set_it(theirs, wanted, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONFAULTHANDLER"} | theirs
    argv = [*CUDAVIEW, "catch", "printenv", "PYTHONFAULTHANDLER"]
    assert subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True).stdout == wanted


# It serves RAS on the loopback, for a job whose rank 1 is on another node. Each answer is for the next count.
RAS = """
import json, socket, sys, threading, types
server = socket.create_server(("127.0.0.1", 28028))
def serve():
    for count in map(int, sys.argv[1:]):
        client, _ = server.accept()
        assert any("STATUS" in line for line in client.makefile())
        ranks = [dict(rank=r, host=f"192.0.2.{r}", pid=70, collective_counts={"AllReduce": count - r}) for r in (0, 1)]
        open("asked", "w").close()
        report = dict(nccl_version="2.28.9", communicators=[dict(hash="1", size=2, ranks=ranks)])
        client.sendall(b"OK\\n" + json.dumps(report).encode())
        client.close()
threading.Thread(target=serve, daemon=True).start()
print(flush=True)
(lock := threading.Lock()).acquire(); work = types.SimpleNamespace(wait=lock.acquire)
work.wait()
"""


@pytest.mark.parametrize(
    ("counts", "is_its_own", "wanted"),
    [("9 9", True, ("straggler", [1])), ("9 12", True, ("job-stalled", None)), ("9 9", False, ("job-stalled", None))],
)
def test_ras_is_asked_only_if_the_job_serves_it(counts, is_its_own, wanted, tmp_path):
    (tmp_path / "ras.py").write_text(RAS)
    (tmp_path / "nap.py").write_text(SLEEPER)
    python = shlex.quote(sys.executable)
    script = f"RANK=0 {python} ras.py {counts} & echo $! >own; {python} nap.py & echo $! >other; echo; wait"
    with job(launchers.isolated("sh", "-c", script), 3, tmp_path) as process:
        pid = (tmp_path / ("own" if is_its_own else "other")).read_text().strip()
        argv = ["nsenter", f"--net=/proc/{process.pid}/ns/net", *CUDAVIEW, "snap", "--json", "--for", "2s", pid]
        first = json.loads(subprocess.run(argv, stdout=subprocess.PIPE).stdout)["findings"][0]
    assert ((first["id"], first.get("ranks")), (tmp_path / "asked").exists()) == (wanted, is_its_own)


@pytest.mark.parametrize("time", ["soon", "-3s", "5 minutes"])
def test_a_time_that_is_none(time, tmp_path):
    status, _, said = cudaview(tmp_path, "snap", f"--for={time}")
    assert status == 2 and "30s, 10m or 2h" in said

"""The ranks of a job on one screen, with real MPI, real torchrun and real cuda-gdb, on the mock driver."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest

from cudaview.api.opening import ranks_in
from cudaview.cli.main import main
from cudaview.errors import CudaviewError
from cudaview.machine.local import LocalMachine
from cudaview.machine.stacks import state_of
from tests.capture.test_snap import all_run, job
from tests.rig import launchers, toolchain
from tests.terminal import CTRL_C, Terminal, descendants


def mpi(ranks):
    return shlex.join(launchers.mpiexec(ranks))


@pytest.fixture
def scatter():
    return launchers.cuda_mpi_program(toolchain.KERNELS / "mpi_scatter.cu")


@pytest.fixture
def barrier():
    return launchers.mpi_program(toolchain.KERNELS / "ranks.c")


@pytest.fixture(params=["here", "ssh"])
def route(request, newest_gdb):
    if request.param == "here":
        return ["--gdb", newest_gdb]
    request.getfixturevalue("server")()
    return ["--ssh", "far"]


def until_gone(pids):
    while any(state_of(LocalMachine(), pid) for pid in pids):
        pass


def test_break_compare_and_fault(route, scatter):
    with Terminal(*route, "--launch", mpi(2), scatter, 1) as terminal:
        terminal.see("rank 0", "0-1 ■ ready", "int main").send("Bmpi_scatter.cu:9\rr")
        terminal.see(r"0-1 ■ stopped GPU 0 mpi_scatter.cu:9", "Breakpoint 1").send("wstride\r")
        terminal.see(r"0 +■ stopped GPU 0 mpi_scatter.cu:9 +1\b", r"1 +■ stopped GPU 0 mpi_scatter.cu:9 +16777216")
        terminal.send("bc").see("rank 1 .*Warp Illegal Address", "1 +✖ crashed", "0 +■ stopped", "Lane")
        assert "reaches stride" not in terminal.text  # an index is not bounded by what it is made from
        terminal.send("K").see("rank 0 .*Interrupted")


def test_the_rank_that_skipped_a_barrier(newest_gdb, barrier):
    with Terminal("--gdb", newest_gdb, "--launch", mpi(3), barrier, 1) as terminal:
        terminal.see("ready").send("r").see(*(f"rank {rank} of 3" for rank in range(3))).send(CTRL_C)
        terminal.see("Rank 1 holds up 2 others", "ranks.c:7, in load_data", r"0, 2 +■.* host ranks.c:19")
        terminal.click("Places").see("Working threads, the odd ones first", "load_data +ranks.c:7")


def test_a_step_that_blocks_in_a_collective_leaves_the_screen_alive(newest_gdb, barrier):
    with Terminal("--gdb", newest_gdb, "--launch", mpi(2), barrier, size=(80, 24)) as terminal:
        terminal.see("ready").send("Branks.c:19\rr").see("0-1 ■ stopped host ranks.c:19")
        terminal.send("*n").see("only it moves", "0 +▶ running", "1 +■ stopped")
        terminal.send("Jn").see("0-1 ■ stopped host ranks.c:20")
        terminal.send("*c").see("0-1 · exited")
        terminal.send("r").see("0-1 ■ stopped host ranks.c:19")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_however_it_ends(ending, newest_gdb, barrier, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    with Terminal(
        "--gdb", newest_gdb, "--launch", mpi(3), "--ranks", "0,1", barrier, 1, env={"TMPDIR": str(scratch)}
    ) as terminal:
        terminal.see("0-1 ■ ready").send("r").see("rank 2 of 3", "rank 0 of 3")
        fifos, started = [path for path in scratch.rglob("*") if path.is_fifo()], terminal.descendants()
        assert fifos and all(fifo.parents[-len(scratch.parts) - 1].stat().st_mode & 0o77 == 0 for fifo in fifos)
        terminal.child.kill(ending)
        terminal.wait_for_exit()
        until_gone(started)
        assert not [fifo for fifo in fifos if fifo.exists()]


def test_one_debugger_can_die(newest_gdb, barrier):
    with Terminal("--gdb", newest_gdb, "--launch", mpi(2), barrier) as terminal:
        terminal.see("ready").send("Branks.c:15\rr").see("0-1 ■ stopped")
        for pid in terminal.descendants():
            is_debugger = Path(f"/proc/{pid}/comm").read_text().startswith("cuda-gdb")
            if is_debugger and b"PMI_RANK=1\0" in Path(f"/proc/{pid}/environ").read_bytes():
                os.kill(pid, signal.SIGKILL)
        terminal.see("1 +! lost").send("n").see("0 +■ stopped host ranks.c:16")


def test_attached_ranks_go_on_afterwards(route, barrier, tmp_path):
    with job(launchers.mpiexec(2, barrier, 1), 2, tmp_path) as process:
        with Terminal(*route, "attach", process.pid) as terminal:
            terminal.see("Rank 1 holds up 1 other", "1 +■ stopped host ranks.c:7")
            assert terminal.quit() == 0
        assert all_run(process) and len(descendants(process.pid)) >= 2


def test_torchrun(newest_gdb):
    launcher, script = shlex.join(launchers.torchrun(2)), toolchain.ROOT / "examples/train.py"
    with Terminal("--gdb", newest_gdb, "--launch", launcher, launchers.torch_python(), script, "late") as terminal:
        terminal.see("0-1 ■ ready").send("r").see("(?s)at step 2.*at step 2").send(CTRL_C)
        terminal.see("1 +■ stopped host train.py:13", "0 +■ stopped host train.py:2")


def test_a_rank_that_fails_by_itself_shows_its_last_words(newest_gdb, tmp_path):
    (tmp_path / "rank.sh").write_text('[ "$PMI_RANK" = 0 ] && exec sleep 1000; echo "no such data set"; exit 3')
    with Terminal("--gdb", newest_gdb, "--launch", mpi(2), "/bin/sh", tmp_path / "rank.sh") as terminal:
        terminal.see("0-1 ■ ready").send("r")
        terminal.see("Exited with status 3", "0 +■ stopped", "Findings•", r"\n no such data set")


def play(tmp_path, capsys, gdb, target, *steps):
    (tmp_path / "r.yaml").write_text(json.dumps({"target": target, "steps": steps, "timeout": 100}))
    status = main(["run", "--json", "--gdb", gdb, str(tmp_path / "r.yaml")])
    out, error = capsys.readouterr()
    return status, json.loads(out) if out else error


def test_a_recipe_goes_through_the_ranks(gdb, scatter, tmp_path, capsys):
    each = {"for_each": {"of": "rank", "steps": [{"print": "stride"}]}}
    steps = [
        {"break": "mpi_scatter.cu:9"},
        "run",
        each,
        {"focus": {"rank": 2}},
        {"expect": {"expr": "stride", "equals": 1 << 24}},
    ]
    steps += [{"delete": "all"}, "continue", {"expect": {"exception": "warp-illegal-address"}}]
    status, report = play(
        tmp_path, capsys, gdb, {"program": scatter, "args": [2], "launch": mpi(3), "ranks": [0, 2]}, *steps
    )
    assert (status, report["findings"][0]["ranks"]) == (0, [2]), report
    assert [step["value"]["stride"] for step in report["steps"] if step["verb"] == "print"] == ["1", "16777216"]


def test_more_ranks_than_threads_in_the_pool(newest_gdb, scatter, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("concurrent.futures.thread.ThreadPoolExecutor.__init__.__defaults__", (2, "", None, ()))
    steps = [{"break": "mpi_scatter.cu:9"}, "run", {"expect": {"line": 9}}, "verdict"]
    assert play(tmp_path, capsys, newest_gdb, {"program": scatter, "launch": mpi(4)}, *steps)[0] == 0


SCRIPT = """#!/bin/sh
# Two ranks of four, each with its own input and a descriptor. The other two would be on another machine.
for rank in 0 1; do
    export RANK=$rank WORLD_SIZE=4 LOCAL_WORLD_SIZE=2
    { echo in$rank | "$@" 7</etc/passwd >out$rank; echo "$rank gave $?: $(cat out$rank)"; } &
done
wait
"""


@pytest.mark.parametrize("has_bash", [True, False])
def test_each_rank_keeps_its_streams_and_its_status(has_bash, newest_gdb, tmp_path, capsys, monkeypatch):
    (tmp_path / "launch").write_text(SCRIPT)
    (tmp_path / "launch").chmod(0o755)
    (tmp_path / "rank.c").write_text(
        "#include <stdio.h>\n#include <unistd.h>\n"
        'int main() { char a[5] = "", b[5] = ""; read(0, a, 3); read(7, b, 4); printf("%s %s", a, b); return 3; }'
    )
    if not has_bash:
        which = LocalMachine.which
        monkeypatch.setattr(
            LocalMachine, "which", lambda self, name, *more: [] if name == "bash" else which(self, name, *more)
        )
    target = {"program": str(toolchain.host_program(tmp_path / "rank.c", "-w")), "launch": "./launch", "ranks": 1}
    _, report = play(tmp_path, capsys, newest_gdb, target, "run")
    assert sorted(report["output"]) == ["0 gave 3: in0 root", "1 gave 3: in1 root"]
    assert "Ranks 2-3 have not started on this machine" in str(report["findings"])


@pytest.mark.parametrize(
    ("launch", "ranks", "said"),
    [
        ("no-such-launcher -n 2", [], "`no-such-launcher` is not installed"),
        ("sh -c 'echo no slots >&2; exit 3'", [], "status 3, and never started a rank on this machine\n  no slots"),
        ("true", [], "status 0, and never started a rank"),
        ("env RANK=0 WORLD_SIZE=1", [5], "rank 5"),
        ("'open", [], "no closing quotation"),
    ],
)
def test_a_launcher_that_gives_no_rank(launch, ranks, said, newest_gdb, tmp_path, capsys):
    status, error = play(
        tmp_path, capsys, newest_gdb, {"program": "/bin/true", "launch": launch, "ranks": ranks}, "run"
    )
    assert status == 2 and said in error


def test_lists_of_ranks():
    assert ranks_in("3, 0-1 ") == [0, 1, 3]
    for bad in ("x", "2-1", "0-9999999", "1,,a"):
        with pytest.raises(CudaviewError, match="no list of ranks"):
            ranks_in(bad)

"""`cudaview.debug` and `cudaview.snap`."""

import asyncio
import csv
import inspect
import json
import keyword
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import cudaview
from cudaview.recipes.verbs import VERBS, Target
from cudaview.scripting.background import Background
from tests.conftest import cuda_program, dump
from tests.faces.processes import are_gone, is_running
from tests.terminal import Terminal, descendants
from tests.values.conftest import SCORES, at, line, rewound


@pytest.fixture
def gather(newest_gdb):
    with cudaview.debug(cuda_program("gather"), [2], gdb=newest_gdb) as session:
        yield session


def test_every_verb_has_a_method_and_every_key_of_a_target_a_parameter():
    assert [verb for verb in VERBS if not hasattr(cudaview.Session, verb + "_" * keyword.iskeyword(verb))] == []
    assert set(Target.key_names()) <= set(inspect.signature(cudaview.debug).parameters)


def test_values_are_numbers_and_arrays(gdb):
    with cudaview.debug(cuda_program("gather"), args=[2], gdb=gdb, ssh="") as session:
        session.break_("gather.cu:12", if_="blockIdx.x == 1 && threadIdx.x == 96")
        stop = session.run()
        assert (stop.reason, stop.line, stop.block, stop.thread) == ("breakpoint", 12, (1, 0, 0), (96, 0, 0))
        indices = session.lanes("index")
        assert (indices.dtype, indices.count(), indices.argmax(), indices[5]) == (np.int32, 32, 5, 1 << 29)
        assert session.lanes("value").dtype == np.float32 and session.lanes("table[index]").mask.nonzero()[0] == [5]
        assert np.array_equal(session.memory("table", shape=(4, 256)), np.arange(1024, dtype="f4").reshape(4, 256) / 2)
        assert session.print("blockDim") == {"x": 256, "y": 1, "z": 1} and session.print("*table@3").tolist() == [
            0,
            0.5,
            1,
        ]
        assert session.locals()["i"] == 352 and session.next().line == 13 and session.step().line == 3
        assert [frame.line for frame in session.backtrace()] == [3, 13] and "gathering 512" in session.output


def test_a_fault_has_its_finding_and_its_lane(gather):
    assert gather.run().exception == "Warp Illegal Address"
    assert (gather.findings[0].id, gather.findings[0].lanes) == ("warp-illegal-address", (5,))
    gather.focus("fault")
    assert gather.print("index") == 1 << 29 and gather.verdict().groups
    assert gather.continue_().reason == "killed"


def test_many_threads(gather):
    gather.break_("gather.cu:11")
    gather.run()
    assert gather.threads("i").tolist() == [*range(256)]
    assert gather.find("index > 1024") == [((1, 0, 0), (101, 0, 0))]
    firsts = [gather.print("i") for _ in gather.for_each("warp")]
    assert sorted(firsts) == [*range(0, 512, 32)] and gather.print("i") == 0
    with pytest.raises(AssertionError, match="false in lane"):
        gather.expect(all_lanes="i < 3")


def test_a_refusal_leaves_the_session_usable(gather):
    gather.break_("gather.cu:11")
    gather.run()
    for call, message in [
        (lambda: gather.print("nothing"), "No symbol"),
        (lambda: gather.lanes("threadIdx"), "no number"),
        (lambda: gather.memory("table"), "shape|length"),
        (lambda: gather.memory("table", type="flaot"), "Did you mean `float`"),
        (lambda: gather.next(-1), "whole number"),
        (lambda: gather.expect(al_lanes="1"), "Did you mean `all_lanes`"),
    ]:
        with pytest.raises(cudaview.CudaviewError, match=message):
            call()
    assert gather.next().line == 12
    gather.close()
    with pytest.raises(cudaview.CudaviewError, match="closed"):
        gather.next()


def test_a_target_that_cannot_be_opened_leaves_no_thread():
    with pytest.raises(cudaview.CudaviewError, match="no-such"):
        cudaview.debug("./no-such")
    assert "cudaview" not in [thread.name for thread in threading.enumerate()]


async def test_a_dump_opens_inside_a_running_loop_as_in_a_notebook(newest_gdb):
    with cudaview.debug(dump("fault")[0], gdb=newest_gdb) as session:
        session.focus("fault")
        assert session.lanes("index").argmax() == session.findings[0].lanes[0]


def test_triton_has_its_accesses_and_a_table(triton, newest_gdb, tmp_path):
    with cudaview.debug(triton.path, triton.args, gdb=newest_gdb) as session:
        session.break_(line("loads", "kernels.py"), if_="blockIdx.x == 0 && threadIdx.x == 32", launch=1)
        session.run()
        (load,) = session.accesses()
        assert (load.array, load.elements.count()) == ("scores", 18)
        assert np.array_equal(load.values.compressed(), SCORES[0, 32:]) and session.locals()["gain"] == 2.5
        session.delete()
        session.trace(line("stores", "kernels.py"), "width", tmp_path / "t.csv", if_="threadIdx.x == 0", launch=2)
        assert session.continue_().exit_code == 0
    assert [row["width"] for row in csv.DictReader((tmp_path / "t.csv").open())] == ["50"] * 3


def test_an_origin_leaves_a_rewind(newest_gdb):
    with cudaview.debug(rewound().path, gdb=newest_gdb) as session:
        first = session.origin(kernel="total", array="out 1").findings[0]
        assert (first.id, first.launch, f"rewound.cu:{first.line}") == ("nan-origin", 2, at("scales"))
        assert session.continue_().reason == "edge" and np.isnan(session.memory("y", shape=256)[128:192]).all()
        assert (
            np.isinf([row.value for row in session.origin("y[130]")]).any()
            and session.back(by="continue").reason == "edge"
        )


def test_a_hang_is_interrupted_by_a_timeout_or_by_ctrl_c():
    with cudaview.debug(demo="divergent-barrier", args=[2], timeout=0.05) as session:
        assert session.run().reason == "interrupt" and session.findings[0].id == "divergent-barrier"
        session.timeout, job = None, session._job
        job.listeners.append(
            once := lambda: job.any_runs and (job.listeners.remove(once), os.kill(os.getpid(), signal.SIGINT))
        )
        with pytest.raises(KeyboardInterrupt):
            session.continue_()
        assert session.backtrace()


def test_a_script_that_ends_without_closing_leaves_nothing(newest_gdb):
    script = f"import cudaview; s = cudaview.debug('/bin/sleep', [600], gdb={newest_gdb!r});"
    script += "s.interrupt(0.1); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        started = descendants(process.pid)
        process.communicate(b"\n")
    assert len(started) >= 2 and are_gone(started) and process.returncode == 0


def test_the_screen_takes_the_session_and_gives_it_back():
    script = "import cudaview; s = cudaview.debug(demo='illegal-address', args=[2]); s.break_('gather.cu:10'); s.run();"
    script += "s.interactive(); print('back at', s.backtrace()[0].line, s.next().line); s.close()"
    with Terminal(command=(sys.executable, "-c", script)) as terminal:
        terminal.see("Breakpoint 1 at gather.cu:10").send("n").see("Stopped at gather.cu:11")
        assert terminal.quit() == 0 and b"back at 11 12" in terminal.raw


def test_snap_and_an_attach_leave_a_process_running(newest_gdb):
    argv = [sys.executable, "-c", "import time; print(flush=True); time.sleep(600)"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert cudaview.snap(process.pid, seconds=1).findings[0].id == "job-stalled"
            with cudaview.debug(attach=process.pid, gdb=newest_gdb) as session:
                assert session.backtrace()
            assert is_running(process.pid)
        finally:
            process.kill()


def test_a_recipes_json_has_the_numbers(play):
    steps = [
        {"break": "gather.cu:12"},
        "run",
        {"print": ["i", "threadIdx"]},
        {"lanes": "index"},
        "locals",
        {"memory": "table 3"},
    ]
    _, report = play(json.dumps({"target": {"demo": "illegal-address", "args": [2]}, "steps": steps}))
    printed, lanes, variables, memory = (step["numbers"] for step in report["steps"][2:])
    assert printed == {"i": 0, "threadIdx": {"x": 0, "y": 0, "z": 0}} and lanes == {"index": [*range(0, 224, 7)]}
    assert variables["n"] == 512 and memory == [0, 0.5, 1]
    _, report = play(json.dumps({"target": {"demo": "nan"}, "steps": ["next", {"print": "y[368]"}]}))
    assert report["steps"][1]["numbers"] == {"y[368]": "nan"}


def test_ctrl_c_while_work_is_being_handed_over_gives_it_up(monkeypatch):
    background, hand_over, events = Background(), asyncio.run_coroutine_threadsafe, []
    begun = threading.Event()

    async def work():
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            events.append("given up")

    async def halt():
        events.append("halted")

    def interrupted(*arguments):
        monkeypatch.undo()
        hand_over(*arguments)
        begun.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(asyncio, "run_coroutine_threadsafe", interrupted)
    with pytest.raises(KeyboardInterrupt):
        background.wait_for(work(), halt)
    background.close()
    assert events == ["given up", "halted"]

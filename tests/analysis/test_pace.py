"""What is made of a watched job, for the waits that no machine without a GPU can show."""

from collections import Counter

import pytest

from cudaview.analysis.jobs import story
from cudaview.analysis.jobs.host_waits import wait_in
from cudaview.capture.watch import without_torn
from cudaview.catalogue.waits import waiting_call_in
from cudaview.model.hosts import FlightRecord, Frame, GroupRecord, HostProcess, Motion, RecordedCall, SampledThread

STEP, LOAD = Frame("step", "/job/fit.py", 20), Frame("load", "/job/fit.py", 9)
TORCH = "/env/site-packages/torch"
REDUCE = Frame("all_reduce", f"{TORCH}/distributed/distributed_c10d.py", 2900)
SYNC = Frame("cuStreamSynchronize", "libcuda.so.1", native=True)
FROZEN = {"same_for": 10, "asleep_for": 10}


def rank(number, *frames, process=None, **motion):
    thread = SampledThread(100 + number, frames, motion=Motion(10, **motion))
    return HostProcess("n", 100 + number, number, (thread,), sampled=True, **process or {})


def blocked(number, **process):
    return rank(number, REDUCE, STEP, process=process, waiting=1, **FROZEN)


def spinning(number, **process):
    return rank(number, SYNC, STEP, process=process, waiting=1, cpu=1, **FROZEN)


def record(last, is_finished):
    calls = (RecordedCall("all_reduce", last, last, finished=is_finished),)
    return FlightRecord((GroupRecord("0", "default_pg", "nccl", operations=calls, issued=last),))


CASES = {
    "one sleeps while the rest wait for their GPUs": ([spinning(0), rank(1, LOAD, STEP, **FROZEN)], "straggler 1"),
    "all wait for their GPUs": ([spinning(0), spinning(1)], "job-stalled"),
    "but their counts grow": ([spinning(0, advanced=True), spinning(1, advanced=True)], "job-moving"),
    "one waits for a kernel of its own": (
        [spinning(0, record=record(5, False)), spinning(1, record=record(4, True))], "straggler 1",
    ),
    "one polls while the rest are blocked": ([blocked(0), rank(1, LOAD, STEP, same_for=10)], "straggler 1"),
    "one polls, and those that spin may have moved": ([spinning(0), rank(1, LOAD, STEP, same_for=10)], "slow-rank 1"),
    "one writes a checkpoint": ([blocked(0), rank(1, LOAD, STEP, transfers=True, **FROZEN)], "slow-rank 1"),
    "one evaluates, and one sleeps meanwhile": (
        [blocked(0), rank(1, LOAD, STEP, usual=0.2), rank(2, LOAD, STEP, **FROZEN)], "slow-rank 1",
    ),
    "all wait, but wake": ([rank(n, REDUCE, STEP, waiting=1, same_for=10) for n in (0, 1)], "job-moving"),
    "one is stopped in a wait": ([blocked(0), blocked(1, is_stopped=True)], "straggler 1"),
    "one is absent from the records, but waits": (
        [blocked(0, record=record(5, False)), blocked(1, record=record(4, True))], "collective-stalled",
    ),
    "one computes, and nobody waits": ([rank(0, LOAD, STEP, cpu=1, **FROZEN)], "job-moving"),
    "shares that differ a little": ([rank(0, STEP, waiting=0.3), rank(1, STEP, waiting=0.5)], "job-moving"),
    "shares that differ much": ([rank(0, STEP, waiting=0.6), rank(1, STEP, waiting=0.1)], "slow-rank 1"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    processes, wanted = CASES[name]
    first = story.told((), processes)[0]
    assert " ".join((first.id, *map(str, first.ranks))) == wanted


@pytest.mark.parametrize(
    ("frames", "kind"),
    [
        ((Frame("c10d::Reducer::finalize_backward", "libtorch_cpu.so", native=True), STEP), "peers"),
        ((Frame("PMPI_Allreduce", "libmpi.so", native=True), STEP), "peers"),
        ((Frame("step", "/job/fit.py", 20, calls=waiting_call_in("comm.Allreduce(x, y)")),), "peers"),
        ((Frame("step", "/job/fit.py", 20, calls=waiting_call_in("total += loss.item()")),), "gpu"),
        ((Frame("step", "/job/fit.py", 20, calls=waiting_call_in("os.wait()  # not work.wait()")),), None),
        ((LOAD, Frame("_engine_run_backward", f"{TORCH}/autograd/graph.py", 9), STEP), None),  # a hook of the user's
    ],
)
def test_what_a_stack_waits_for(frames, kind):
    assert (wait.kind.value if (wait := wait_in(frames)) else None) == kind


def test_a_torn_stack_is_dropped():
    assert without_torn(Counter({(LOAD, STEP): 48, (LOAD,): 1, (): 1})) == {(LOAD, STEP): 48}

"""The rules for a straggler and a mismatch, on evidence that is written by hand."""

from dataclasses import replace

import pytest
from msgspec import structs

from cudaview.analysis.jobs import SUBJECT, stacks, story
from cudaview.analysis.jobs.gpus import has_collective_name
from cudaview.analysis.jobs.launches import with_stack
from cudaview.analysis.jobs.merging import merged
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.faults import Launched, Raised
from cudaview.model.findings import Conclusions, Finding, Severity
from cudaview.model.gpu import Dim3, Kernel
from cudaview.model.hosts import (
    FlightRecord,
    Frame,
    GpuWork,
    GroupRecord,
    HostProcess,
    RecordedCall,
    SampledThread,
    Unread,
)
from cudaview.model.program import Place
from cudaview.report import keys
from tests.pinned import told

NCCL, NOW = "ncclDevKernel_AllReduce", 1000.0
STEP, LOAD = Frame("step", "/work/train.py", 5), Frame("load", "/work/data.py", 9)
SLEEP, SYNC = Frame("nanosleep", "libc.so.6", native=True), Frame("cuStreamSynchronize", "libcuda.so.1", native=True)
ALL_REDUCE = Frame("all_reduce", "/env/site-packages/torch/distributed/distributed_c10d.py", 5)
BACKWARD = Frame("backward", "/env/site-packages/torch/autograd/graph.py", 5)


def call(number, done=False, name="all_reduce", age=60.0, **fields):
    return RecordedCall(name, fields.pop("order", number), number, done, created=NOW - age + number, **fields)


def group(*calls, name="0", members=(0, 3, 1), backend="nccl"):
    issued = max((one.number for one in calls), default=0)
    return GroupRecord(name, "default_pg" if name == "0" else "", backend, (members,) if members else (), calls, issued)


def recorded(*of_each, written=NOW, **fields):
    """Each rank has a group, several, or no record."""
    groups = (one if isinstance(one, tuple) else (one,) for one in of_each)
    return [HostProcess(rank=n, record=FlightRecord(own, written, **fields)) for n, own in enumerate(groups) if own[0]]


def sampled(rank, *frames, moved=False, **fields):
    return HostProcess("n", 100 + rank, rank, (SampledThread(100 + rank, frames),), moved=moved, sampled=True, **fields)


def on_gpu(rank, collective="", **work):
    return HostProcess(rank=rank, collective=collective, gpu=GpuWork(f"/dumps/{work.pop('name', rank)}.core", **work))


WAITS, DONE = group(call(1, True), call(2)), group(call(1, True))
GLOO = {"backend": "gloo", "members": None}
JOBS = {
    "records: one has not joined": recorded(WAITS, DONE, WAITS),
    "records: one has not joined, and one left none": recorded(WAITS, DONE, None),
    "records: two lag by different amounts": recorded(group(call(1), call(2)), group(), group(call(1))),
    "records: a wait of just under 5 s": recorded(*[group(call(1, age=5.9))] * 2, group()),
    "records: a wait of 5 s": recorded(*[group(call(1, age=6))] * 2, group()),
    "records: all have waited briefly": recorded(*[group(call(1, age=1))] * 3),
    "records: written 5 s before the call": recorded(WAITS, DONE, WAITS, written=NOW - 63),
    "records: written earlier still": recorded(WAITS, DONE, WAITS, written=NOW - 63.5),
    "records: no time": recorded(WAITS, DONE, WAITS, written=0),
    "records: one has not seen it finish": recorded(group(call(1, True), call(2, True), call(3)), WAITS, WAITS),
    "records: a broadcast may finish early": recorded(*(group(call(1, not n, "broadcast")) for n in range(3))),
    "records: one has not started": recorded(*(group(call(1, started=n != 1)) for n in range(3))),
    "records: a receive whose peer is idle": recorded(group(call(0, name="recv 0<-2")), group(), group()),
    "records: a send in a group of its own": recorded(
        (group(), group(call(0, name="send 0->1"), name="7", members=(0, 3, 2))), group(), group()
    ),
    "records: a send whose peer waits": recorded(group(call(0, name="send 0->1")), group(call(1)), group(call(1))),
    "records: a cycle over two groups": recorded(
        (group(call(1), members=(0, 2, 1)), group(name="1", members=(0, 2, 1))),
        (group(members=(0, 2, 1)), group(call(1), name="1", members=(0, 2, 1))),
    ),
    "records: the oldest wait counts": recorded(
        (group(call(1, order=2)), group(call(1, order=1), name="1", members=(0, 2, 1))),
        (group(call(1, order=2)), group(call(1, order=1), name="1", members=(0, 2, 1))),
        group(call(1)),
    ),
    "records: Gloo has given up": recorded(
        *[group(call(1, True), call(2, True), **GLOO)] * 2, group(call(1, True), **GLOO)
    ),
    "records: Gloo went on since": recorded(
        group(call(1, True), call(2, True, "broadcast"), **GLOO),
        group(call(1, True), call(2, True, "broadcast"), **GLOO),
        group(**GLOO),
    ),
    "records: Gloo's last rank is in no group": [
        *recorded(*[group(call(1), **GLOO)] * 2),
        HostProcess(rank=2, record=FlightRecord()),
    ],
    "records: only counts are left": [
        *recorded(WAITS, WAITS),
        HostProcess(rank=2, record=FlightRecord(written=NOW, idle_after=(2,))),
    ],
    "records: equal elements in other shapes": recorded(
        *(group(call(1, sizes=(size,), types=("Float",))) for size in ((2, 4), (8,), (8, 1)))
    ),
    "records: another type": recorded(
        *(group(call(1, sizes=((8,),), types=(kind,))) for kind in ("Half", "Float", "Float"))
    ),
    "records: the earliest mismatch": recorded(
        group(call(1, name="barrier", called_at=LOAD), call(2)),
        group(call(1), call(2, name="gather")),
        group(call(1), call(2)),
    ),
    "stacks: one sleeps": [sampled(0, ALL_REDUCE, STEP), sampled(1, SLEEP, LOAD, STEP), sampled(2, ALL_REDUCE, STEP)],
    "stacks: one moves": [sampled(0, ALL_REDUCE, STEP), sampled(1, SLEEP, LOAD, STEP, moved=True)],
    "stacks: the others move too": [sampled(0, ALL_REDUCE, STEP, moved=True), sampled(1, SLEEP, LOAD, STEP)],
    "stacks: one is in backward": [sampled(0, ALL_REDUCE, STEP), sampled(1, SLEEP, BACKWARD, STEP, collective="")],
    "stacks: five places": [
        sampled(0, ALL_REDUCE, STEP),
        *(sampled(n, SLEEP, Frame("load", "/work/data.py", n)) for n in range(1, 6)),
    ],
    "stacks: MPI polls": [
        sampled(
            n,
            Frame(inner, "libmpi.so", native=True),
            Frame("PMPI_Barrier", "libmpi.so", native=True),
            Frame("main", "/w/a.c", 3, True),
        )
        for n, inner in enumerate(("poll", "progress"))
    ]
    + [sampled(2, SLEEP, Frame("0x7f00", native=True), Frame("main", "/w/a.c", 2, True))],
    "stacks: some were not read": [HostProcess("n", n, n, unread=Unread.GONE, sampled=True) for n in (1, 2)],
    "gpus: one runs another kernel": [
        on_gpu(0, NCCL, routine="ring"),
        on_gpu(1, kernel="gemm", at=LOAD),
        on_gpu(2, NCCL, routine="ring"),
    ],
    "gpus: one is idle and one deadlocked": [
        on_gpu(0, NCCL),
        on_gpu(1),
        on_gpu(2, NCCL, deadlocked=("k",), kernel="k", verdict="v"),
    ],
    "gpus: the deadlock is the collective's": [on_gpu(0, NCCL), on_gpu(1, NCCL, deadlocked=(NCCL,))],
    "gpus: one has faulted": [on_gpu(0, NCCL), on_gpu(1, has_faulted=True)],
    "gpus: a poll of a peer": [on_gpu(0, polls_peer="ring"), on_gpu(1, kernel="gemm")],
    "gpus: no ranks": [on_gpu(None, NCCL, name="a"), on_gpu(None, name="b")],
    "both: a GPU waits for a host": [sampled(0, SYNC, STEP, collective=NCCL), sampled(1, SLEEP, LOAD, STEP)],
    "both: an idle GPU whose host waits": [
        sampled(0, SYNC, STEP, collective=NCCL),
        sampled(1, ALL_REDUCE, STEP, collective=""),
    ],
    "both: a host waits for a rank with no stack": [sampled(0, ALL_REDUCE, STEP), HostProcess(rank=1, collective="")],
    "all: records decide": [
        structs.replace(process, record=own.record)
        for process, own in zip(
            (sampled(0, ALL_REDUCE, STEP), sampled(1, SLEEP, LOAD), sampled(2, SYNC, STEP)),
            recorded(WAITS, DONE, WAITS),
            strict=True,
        )
    ],
    "all: every member has joined": [*recorded(WAITS, WAITS, WAITS), sampled(3, SLEEP, LOAD)],
}
# Each is the first finding's id and severity, and whom it blames.
VERDICTS = {
    "records: one has not joined": "straggler error 1",
    "records: one has not joined, and one left none": "straggler error 1",
    "records: two lag by different amounts": "straggler error 1",
    "records: a wait of just under 5 s": "straggler warning 2",
    "records: a wait of 5 s": "straggler error 2",
    "records: all have waited briefly": "collective-stalled warning",
    "records: written 5 s before the call": "straggler error 1",
    "records: written earlier still": "straggler error 1",
    "records: no time": "straggler error 1",
    "records: one has not seen it finish": "straggler error 1 2",
    "records: a broadcast may finish early": "collective-stalled error",
    "records: one has not started": "straggler error 1",
    "records: a receive whose peer is idle": "straggler error 2",
    "records: a send in a group of its own": "straggler error 2",
    "records: a send whose peer waits": "collective-mismatch error 0 1",
    "records: a cycle over two groups": "collective-mismatch error 0 1",
    "records: the oldest wait counts": "collective-stalled error",
    "records: Gloo has given up": "straggler error 2",
    "records: Gloo went on since": "collectives-finished note",
    "records: Gloo's last rank is in no group": "straggler error 2",
    "records: only counts are left": "collective-stalled error",
    "records: equal elements in other shapes": "collective-stalled error",
    "records: another type": "collective-mismatch error 0",
    "records: the earliest mismatch": "collective-mismatch error 0",
    "stacks: one sleeps": "straggler error 1",
    "stacks: one moves": "straggler warning 1",
    "stacks: the others move too": "host-stacks note",
    "stacks: one is in backward": "host-stacks note",
    "stacks: five places": "straggler error 1 2 3 4 5",
    "stacks: MPI polls": "straggler error 2",
    "stacks: some were not read": "rank-gone warning 1 2",
    "gpus: one runs another kernel": "straggler warning 1",
    "gpus: one is idle and one deadlocked": "straggler error 1 2",
    "gpus: the deadlock is the collective's": "",
    "gpus: one has faulted": "",
    "gpus: a poll of a peer": "straggler warning 1",
    "gpus: no ranks": "straggler warning",
    "both: a GPU waits for a host": "straggler error 1",
    "both: an idle GPU whose host waits": "host-stacks note",
    "both: a host waits for a rank with no stack": "straggler warning 1",
    "all: records decide": "straggler error 1",
    "all: every member has joined": "collective-stalled error",
}


def in_words(findings):
    return told([keys.of_finding(finding) for finding in findings])


@pytest.mark.parametrize("name", JOBS)
def test_whom_the_evidence_blames(name, snapshot):
    findings = story.told([], JOBS[name])
    words = [word for found in findings[:1] for word in (found.id, found.severity.value, *map(str, found.ranks))]
    assert " ".join(words) == VERDICTS[name]
    trees = [
        line for found in findings for shown in keys.of_finding(found).get("exhibits", ()) for line in shown["lines"]
    ]
    assert "\n".join([in_words(findings), *trees]) == snapshot


def finding(id, *ranks, severity=Severity.ERROR, **fields):
    return Finding(id, severity, Quoted(id), ranks=ranks, **fields)


def order(findings):
    return [(found.id, found.ranks, found.waiting_ranks) for found in findings]


def test_a_failure_on_the_blamed_rank_comes_first_and_time_outs_fold_under_the_verdict():
    found = [finding("of-a-waiter", 0), finding("collective-timeout", 0, 2), finding("elsewhere"), finding("crash", 1)]
    findings = story.told(found, recorded(WAITS, DONE, WAITS))
    assert order(findings) == [
        ("crash", (1,), (0, 2)),
        ("elsewhere", (), ()),
        ("straggler", (1,), (0, 2)),
        ("of-a-waiter", (0,), ()),
    ]
    assert "lost their peer: collective-timeout" in in_words(findings[2:3])


def test_without_a_verdict_a_ranks_own_failure_comes_before_the_time_outs():
    found = [finding("collective-timeout", 0, waiting_ranks=(1, 2)), finding("unranked"), finding("crash", 1)]
    assert order(story.told(found, []))[:2] == [("crash", (1,), (0, 2)), ("unranked", (), ())]
    assert [one.id for one in story.told(found[1:], recorded(DONE, DONE, DONE))] == ["unranked", "crash"]


@pytest.mark.parametrize(("is_held", "ids"), [(False, ["straggler", "stacks", "crash"]), (True, ["stacks", "crash"])])
def test_what_is_shown_beside_a_ranks_own_findings(is_held, ids):
    note = {"severity": Severity.NOTE}
    found = [
        finding("straggler", **note),
        finding("stacks", subject=SUBJECT, **note),
        finding("crash"),
        finding("own", **note),
    ]
    assert [one.id for one in story.about_the_job(found, is_held)] == ids


def test_of_several_dumps_the_earliest_fault_outside_a_collective_is_the_cause():
    found = [
        finding("link-lost", 3),
        finding("fault", 0, kernel=NCCL),
        finding("fault", 1, kernel="k"),
        finding("fault", 2, kernel="k"),
    ]
    first, second, third = merged([Conclusions([one]) for one in found], Conclusions()).findings
    assert (first.ranks, first.count, second.kernel, third.id) == ((1, 2), 2, NCCL, "link-lost")
    assert "of 4 dumps, it is the earliest error outside" in in_words([first]) and "peer has died" in in_words([second])
    assert not third.claims


def test_a_saved_report_adds_only_what_its_inputs_do_not_say_here():
    here, there = (Conclusions([finding("fault", rank, sm=0)]) for rank in (0, 1))
    assert [(one.ranks, one.count) for one in merged([here], Conclusions(), [here, there]).findings] == [((0, 1), 2)]


@pytest.mark.parametrize(
    ("processes", "ids"), [([], ["straggler"]), ([sampled(0, STEP)], ["straggler", "host-stacks"]), ([on_gpu(0)], [])]
)
def test_a_saved_straggler_stays_only_if_its_report_lacks_the_evidence(processes, ids):
    saved = Conclusions([finding("straggler", 0)], processes=processes)
    assert [one.id for one in merged([], Conclusions(), [saved]).findings] == ids


def test_the_latest_evidence_of_each_kind_is_joined_into_one_record():
    old, new = (recorded(WAITS, written=time)[0] for time in (1, 2))
    reports = [Conclusions(processes=[one]) for one in (sampled(0, LOAD), new, on_gpu(0, NCCL), sampled(0, STEP), old)]
    unranked = Conclusions(processes=[structs.replace(sampled(0, STEP), rank=None, host=host) for host in "ab"])
    joined, *others = merged([], Conclusions(), [*reports, unranked]).processes
    assert (joined.threads[0].frames, joined.record.written, joined.collective, len(others)) == ((STEP,), 2, NCCL, 2)


@pytest.mark.parametrize(
    ("kernel", "is_one"),
    [("void vllm::cross_device_reduce_1stage<half, 8>(int)", True), ("triton_poi_fused_all_reduce_0", False)],
)
def test_a_collective_is_known_by_its_whole_name(kernel, is_one):
    assert has_collective_name(kernel) is is_one


@pytest.mark.parametrize(
    ("launcher", "blocking", "launched", "surfaced"),
    [(7, True, 9, None), (0xFFFFFFFF, True, 9, None), (7, False, None, 9), (8, True, None, 5), (None, True, None, 5)],
)
def test_the_thread_that_launched_a_kernel(launcher, blocking, launched, surfaced):
    kernel = Kernel(0, 0, "k", Dim3(1), Dim3(1), host_thread=launcher)
    fault = Finding("fault", Severity.ERROR, Raised("Warp Assert", Place()), (seen(Launched(kernel)),))
    threads = (SampledThread(1, (STEP,)), SampledThread(7, (LOAD,), pthread=0x7F00_FFFF_FFFF))
    found = with_stack(fault, HostProcess(pid=1, threads=threads, blocking=blocking))
    assert [place and place.line for place in (found.launched_at, found.surfaced_at)] == [launched, surfaced]
    assert bool(found.advice) is not blocking and with_stack(found, HostProcess(unread=Unread.GONE)) == found
    assert (
        with_stack(fault, HostProcess(unread=Unread.NOT_PYTHON))
        == fault
        != with_stack(fault, HostProcess(unread=Unread.GONE))
    )
    assert with_stack(other := replace(fault, what=Quoted("x")), HostProcess(pid=1, threads=threads)) == other


@pytest.mark.parametrize(
    ("process", "waits", "may_wait"),
    [
        (sampled(0, SYNC, STEP), True, True),
        (sampled(0, SLEEP, STEP), False, False),
        (sampled(0, STEP), False, True),
        (sampled(0, SYNC), False, False),  # one of the driver's own threads
        (HostProcess(unread=Unread.GONE), False, False),
    ],
)
def test_whether_a_host_waits_for_its_gpu(process, waits, may_wait):
    assert (stacks.waits_for_gpu(process), stacks.may_wait_for_gpu(process)) == (waits, may_wait)


@pytest.mark.parametrize(
    ("before", "now", "moved"),
    [((SLEEP, STEP), (SYNC, STEP), False), ((STEP,), (LOAD, STEP), True), ((), (STEP,), None), ((STEP,), (), None)],
)
def test_whether_a_rank_has_moved(before, now, moved):
    assert stacks.has_moved(sampled(0, *before), sampled(0, *now)) is moved

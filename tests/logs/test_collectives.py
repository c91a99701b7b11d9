"""Which rank is named when a collective times out, and when none may be."""

import pytest

from tests.logs.forms import explained, ids, prefixed, said

DEFAULT = "PG ID 0 PG GUID 0(default_pg)"


def timeout(rank, sequence=50, operation="ALLREDUCE", sizes=(8, 8), group=DEFAULT, in_group=None):
    in_group = rank if in_group is None else in_group
    lead = f"[rank{rank}]:[E101 10:00:00.000000000 ProcessGroupNCCL.cpp:632]"
    return (
        f"{lead} [Rank {in_group}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={sequence}, "
        f"OpType={operation}, NumelIn={sizes[0]}, NumelOut={sizes[1]}, Timeout(ms)=600000) "
        "ran for 600001 milliseconds before timing out.\n"
        f"{lead} [{group} Rank {in_group}]  failure detected by watchdog at work sequence id: {sequence} PG status: "
        f"last enqueued work: {sequence}, last completed work: {sequence - 1}"
    )


def signal(rank, enqueued, completed, source=" rank 0"):
    return (
        f"[rank{rank}]:[E101 10:00:01.000000000 ProcessGroupNCCL.cpp:1987] [{DEFAULT} Rank {rank}] Received a dump "
        f"signal due to a collective timeout from {source} and we will try our best to dump the debug info. "
        f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}.This is most likely"
    )


def timeouts(*ranks, **details):
    return [timeout(rank, **details) for rank in ranks]


GATHER = {"operation": "_ALLGATHER_BASE", "sizes": (8, 32)}
TIMEOUT, MISMATCH = "collective-timeout", "collective-mismatch"
SECOND_GROUP = [timeout(4 + n, group="PG ID 2 PG GUID 7", in_group=n) for n in (0, 1, 3)]
STRIDED_GROUP = [timeout(2 * n, group="PG ID 2 PG GUID 7", in_group=n) for n in (0, 1, 3)]


@pytest.mark.parametrize(
    ("lines", "id", "blamed", "words"),
    [
        (timeouts(1, 2, 3), TIMEOUT, [0], "Rank 0 logs no time-out"),
        (timeouts(0, 1, 2, **GATHER), TIMEOUT, [3], "Rank 3 logs no time-out"),
        (["n:1:2 [0] NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0", timeout(0)], TIMEOUT, [1], "Rank 1 logs no"),
        (SECOND_GROUP, TIMEOUT, [6], "process group 7"),
        ([*timeouts(0, 1, 2), signal(3, 49, 49)], TIMEOUT, [3], "Rank 3 had not started number 50"),
        ([*timeouts(0, 1, 2), timeout(3, sequence=48)], TIMEOUT, [3], "Rank 3 is behind"),
        ([*timeouts(0, 1, 2), timeout(3, operation="BROADCAST")], MISMATCH, [3], "Rank 3 is in BROADCAST"),
        ([*timeouts(0, 2, 3), timeout(1, sizes=(9, 9))], MISMATCH, [1], "ALLREDUCE of 9 elements"),
        # In each of these, nothing singles out a rank.
        (timeouts(0, 1, 2, 3, **GATHER), TIMEOUT, None, "All 4 ranks had started it"),
        ([*timeouts(0, 1, 3), signal(2, 51, 49)], TIMEOUT, None, "ranks 0-3"),
        (timeouts(8, 9, 10, 11, 12, 13, 14, 15), TIMEOUT, None, "only ranks 8-15"),
        (timeouts(0, 2, 3, 4), TIMEOUT, None, "only ranks 0, 2-4"),
        (timeouts(1), TIMEOUT, None, "only rank 1"),
        (STRIDED_GROUP, TIMEOUT, None, "only ranks"),
        ([timeout(0, operation="SEND"), timeout(1, operation="RECV")], TIMEOUT, None, "RECV"),
        ([timeout(n, operation="ALLTOALL_BASE", sizes=(n + 1, 4)) for n in range(4)], TIMEOUT, None, "ALLTOALL"),
        ([signal(1, 6, 6, "this local rank")], TIMEOUT, None, "A collective timed out"),
    ],
)
def test_the_ranks_side_by_side(lines, id, blamed, words):
    (finding,) = explained(*lines)
    assert (finding["id"], finding["ranks"] if "waiting_ranks" in finding else None) == (id, blamed)
    assert words in said(finding) and "LAUNCH_BLOCKING" not in said(finding)


def test_a_rank_that_waits_in_another_group_is_not_blamed():
    elsewhere = timeout(2, 9, "_ALLGATHER_BASE", (8, 16), group="PG ID 1 PG GUID 5", in_group=0)
    first, second = explained(*timeouts(0, 1), elsewhere, timeout(4), timeout(5), signal(2, 49, 49))
    assert (first["ranks"], first["waiting_ranks"]) == ([3], [2])
    assert "Rank 2 is missing here" in said(second) and "waiting_ranks" not in second


def test_two_groups_are_not_compared_with_each_other():
    other = [timeout(2 + n, operation="BROADCAST", group="PG 3", in_group=n) for n in (0, 1)]
    assert ids(explained(*timeouts(0, 1, group="PG 3"), *other)) == [TIMEOUT, TIMEOUT]


def test_a_thousand_ranks():
    (finding,) = explained(*timeouts(*(rank for rank in range(1024) if rank != 700)))
    assert (finding["ranks"], len(finding["waiting_ranks"])) == ([700], 1023)


def test_the_stack_of_the_collective():
    stack = [
        "[rank0]:[E101 10:00:00.0 ProcessGroupNCCL.cpp:801] Stack trace of the failed collective: ",
        "#0 all_reduce from /env/site-packages/torch/distributed/distributed_c10d.py:3174",
        "#1 sync from /srv/oak/step.py:31",
        "#2 main from /srv/oak/run.py:9",
    ]
    (finding,) = explained(timeout(0), *stack)
    assert finding["surfaced_at"] == {"function": "sync", "file": "/srv/oak/step.py", "line": 31}


def failure(rank, error):
    return prefixed(f"[rank{rank}]: ")(f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n{error}')


def test_time_outs_fold_under_an_earlier_death_of_another_rank():
    (cause,) = explained(failure(2, "KeyError: 'x'"), *timeouts(0, 1, 3))
    assert (cause["id"], cause["ranks"], cause["waiting_ranks"]) == ("python-exception", [2], [0, 1, 3])
    for lines in (
        [*timeouts(0, 1, 3), failure(2, "KeyError: 'x'")],  # it came too late
        [failure(1, "KeyError: 'x'"), *timeouts(0, 1)],  # that rank lived to wait too
        [failure(5, "KeyError: 'x'"), *timeouts(0, 1, 3)],  # another rank is absent
    ):
        assert ids(explained(*lines)) == ["python-exception", TIMEOUT]


def test_pytorchs_own_comparison():
    side = "Rank {} is running collective: CollectiveFingerPrint(OpType=ALLREDUCE, TensorShape=[{}])".format
    message = "RuntimeError: Detected mismatch between collectives on ranks. {}, but {}.".format
    (finding,) = explained(*(failure(rank, message(side(rank, 8), side(2, 9))) for rank in (0, 1, 3)))
    assert (finding["id"], finding["ranks"]) == (MISMATCH, [2]) and "TensorShape=[9]" in said(finding)


def test_a_monitored_barrier_names_the_late_ranks():
    (finding,) = explained(failure(0, "RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 2000 ms"))
    assert (finding["ranks"], finding["waiting_ranks"]) == ([1, 3], [0])


@pytest.mark.parametrize(
    ("warning", "words"),
    [
        ("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000", "set_device"),
        ("Call to ibv_reg_mr failed with error Cannot allocate memory", "ulimit -l"),
        (
            "NET/IB : Got completion from peer 10.0.0.2<4000> with status=12 opcode=0 len=0 vendor err 129",
            "ib_write_bw",
        ),
        ("Bootstrap : no socket interface found", "NCCL_SOCKET_IFNAME"),
        ("socketProgress: Connection closed by remote peer node2<4000>", "other side has exited"),
        ("Cuda failure 1 'invalid argument'", "NCCL_CUMEM_ENABLE=0"),
    ],
)
def test_nccls_warnings(warning, words):
    status = "unhandled cuda error" if "Cuda" in warning else "unhandled system error"
    raised = failure(1, f"torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:7, {status}")
    for lines in (
        [f"n1:4:5 [0] init.cc:1 NCCL WARN {warning}", raised],
        [raised, "[rank1]: Last error:", f"[rank1]: {warning}"],
    ):
        (finding,) = explained(*lines)
        assert (finding["severity"], finding["ranks"], finding["surfaced_at"]["file"]) == ("error", [1], "a.py")
        assert words in said(finding)


def test_a_warning_that_nccl_outlives_is_no_error():
    assert explained("n1:4:5 [0] net.cc:1 NCCL WARN Could not find: libnccl-x.so")[0]["severity"] == "warning"


def test_a_killed_worker_is_the_cause_of_its_peers_errors():
    (finding,) = explained(
        failure(0, "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4000"),
        "W0101 10:00:00.0 7 api.py:897] Sending process 9 closing signal SIGTERM",
        "E0101 10:00:01.0 7 api.py:869] failed (exitcode: -9) local_rank: 1 (pid: 8) of binary: /env/bin/python",
        "Root Cause (first observed failure):\n[0]:\n  rank      : 9 (local_rank: 1)\n  exitcode  : -9 (pid: 8)",
    )
    assert (finding["id"], finding["ranks"], finding["waiting_ranks"]) == ("process-ended", [9], [0])

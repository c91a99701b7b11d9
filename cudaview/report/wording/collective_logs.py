"""Words for the logs of ranks that waited for each other. A hang is never told to make its launches blocking."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.model.facts import collective_logs as facts
from cudaview.model.logs.programs import DEFAULT_GROUP, Collective, NcclTrouble
from cudaview.report.wording import Face, TextBlock, advises, always, says, shows
from cudaview.report.wording.cuda_errors import spot
from cudaview.text import counted, numbered

_MOST_ROWS = 12


class _Help(NamedTuple):
    meaning: str
    action: str


_MORE = "To get NCCL's whole account: NCCL_DEBUG=INFO COMMAND"
_OTHER_LOGS = "Explain the logs of all ranks together: cudaview explain FOLDER"
_TROUBLES = {
    NcclTrouble.SHARED_MEMORY: _Help(
        "NCCL could not get its shared memory in /dev/shm. Docker gives that only 64 MB.",
        "Start the container with --shm-size=1g or --ipc=host. To check: df -h /dev/shm",
    ),
    NcclTrouble.DUPLICATE_GPU: _Help(
        "Two ranks use one GPU, which NCCL does not allow.",
        "Call torch.cuda.set_device(local_rank) first, and start no more ranks than this lists: nvidia-smi -L",
    ),
    NcclTrouble.LOCKED_MEMORY: _Help(
        "InfiniBand could not pin memory, most often because of the limit on locked memory.",
        "ulimit -l unlimited. In Docker, add --ulimit memlock=-1",
    ),
    NcclTrouble.INFINIBAND: _Help(
        "A transfer over InfiniBand or RoCE failed. The peer has died, or the network or its set-up is at fault.",
        "Read the peer's log first. Test the link with ib_write_bw. To rule it out: NCCL_IB_DISABLE=1 COMMAND",
    ),
    NcclTrouble.NO_INTERFACE: _Help(
        "NCCL found no network interface with the name that it was given.",
        "Set NCCL_SOCKET_IFNAME to one of: ip -brief address",
    ),
    NcclTrouble.CANNOT_CONNECT: _Help(
        "A rank could not reach another. That one has died, or NCCL chose the wrong interface, or a firewall is in "
        "the way.",
        "Set NCCL_SOCKET_IFNAME to the one that joins the nodes: ip -brief address",
    ),
    NcclTrouble.SIZES_DIFFER: _Help(
        "The ranks passed different sizes, or have different NCCL settings.",
        "To have PyTorch compare each call: TORCH_DISTRIBUTED_DEBUG=DETAIL COMMAND",
    ),
    NcclTrouble.NVLS: _Help(
        "NVLink's multicast could not be set up, which is usually a matter of the fabric manager.",
        "To go without it: NCCL_NVLS_ENABLE=0 COMMAND",
    ),
    NcclTrouble.PEER_ACCESS: _Help(
        "One GPU could not map another's memory.", "To go without that: NCCL_P2P_DISABLE=1 COMMAND"
    ),
    NcclTrouble.PEER_GONE: _Help("The other side has exited, so the cause is probably in its log.", _OTHER_LOGS),
    NcclTrouble.ECHO: _Help("This only passes on a failure, which an earlier warning names.", _MORE),
    NcclTrouble.OTHER: _Help("cudaview does not know this warning.", _MORE),
}


def _ranks(ranks: tuple[int, ...]) -> str:
    return numbered("rank", ranks).capitalize()


def _verb(ranks: tuple[int, ...], singular: str, plural: str) -> str:
    return f"{_ranks(ranks)} {singular if len(ranks) == 1 else plural}"


def _described(collective: Collective) -> str:
    size = "" if collective.elements_in is None else f" of {counted(collective.elements_in, 'element')}"
    return f"{collective.operation or 'a collective'}{size}"


def _of_group(group: str) -> str:
    return "" if group in ("", DEFAULT_GROUP) else f" of process group {group}"


def _timed_out(timeout: facts.TimedOut) -> str:
    collective = timeout.collective
    number = f", number {collective.sequence}," if collective.sequence else ""
    after = f" after {timeout.timeout_ms / 1000:,.0f} s" if timeout.timeout_ms else ""
    return f"{collective.operation or 'A collective'}{_of_group(timeout.group)}{number} timed out{after}"


def _differ(differ: facts.CollectivesDiffer) -> str:
    which = "a collective" if differ.sequence is None else f"collective number {differ.sequence}"
    return f"The ranks disagree on {which}{_of_group(differ.group)}"


def _absent(absent: facts.Absent) -> str:
    return (
        f"{_verb(absent.ranks, 'logs', 'log')} no time-out, and probably never came to it: slow, stuck elsewhere, or "
        "dead. But the log may only lack those lines."
    )


def _out_of_step(step: facts.OutOfStep) -> str:
    side = "behind" if step.sequence < step.usual else "ahead"
    return f"{_verb(step.ranks, 'is', 'are')} {side}, in number {step.sequence} while the others are in {step.usual}."


def _nobody(nobody: facts.NobodyStandsOut) -> str:
    if nobody.size == len(nobody.ranks):
        return (
            f"All {nobody.size} ranks had started it. So a kernel before it hangs on one of them, or the network has "
            "stalled, or they mean different calls."
        )
    seen = f"only {numbered('rank', nobody.ranks)}" if nobody.ranks else "no rank"
    size = f" of {nobody.size}" if nobody.size else ", and does not say how many there are"
    return (
        f"The log shows {seen}{size}. A rank that times out has only waited, so look for one that did not. "
        "If there is none, a kernel hangs or the network has stalled."
    )


def _side_by_side(table: facts.RanksSideBySide) -> TextBlock:
    rows = []
    for row in table.rows[:_MOST_ROWS]:
        doing = f"idle, after number {row.enqueued}"
        if wait := row.waits_in:
            doing = f"in number {wait.sequence}, {_described(wait)}" if wait.sequence else f"in {_described(wait)}"
        rows.append((numbered("rank", row.ranks), doing))
    if table.absent:
        rows.append((numbered("rank", table.absent), "not in this log"))
    width = max(len(ranks) for ranks, _ in rows)
    return TextBlock("Where the ranks were", tuple(f"{ranks:<{width}}  {doing}" for ranks, doing in rows))


def _look_at(look: facts.LookAtRanks, face: Face) -> str:
    if not look.ranks:
        return "While it hangs, see where each rank is: py-spy dump --pid PID."
    return f"Read the log of {numbered('rank', look.ranks)}. While it hangs, see where that is: py-spy dump --pid PID."


def _warned(warned: facts.NcclWarned) -> str:
    return f"NCCL warns{f' on {warned.warning.host}' if warned.warning.host else ''}: {warned.warning.text.rstrip('.')}"


says(facts.TimedOut, _timed_out)
says(facts.CollectivesDiffer, _differ)
says(
    facts.OddRanks,
    lambda odd: f"{_verb(odd.ranks, 'is', 'are')} in {_described(odd.theirs)}, and not in {_described(odd.usual)}.",
)
says(
    facts.NeverStarted,
    lambda late: f"{_ranks(late.ranks)} had not started number {late.sequence}, so the others waited.",
)
says(facts.OutOfStep, _out_of_step)
says(facts.Absent, _absent)
says(
    facts.WaitElsewhere,
    lambda others: f"{_verb(others.ranks, 'is', 'are')} missing here, and timed out in another group.",
)
says(facts.NobodyStandsOut, _nobody)
says(
    facts.RunAhead,
    lambda run: (
        f"{_verb(run.ranks, 'is', 'are')} further on, as a {run.stalled.operation} allows, and so no suspect. "
        f"The data of number {run.stalled.sequence} never reached the rest."
    ),
)
says(
    facts.NeverWorked,
    lambda first: (
        f"All {first.ranks} ranks had started it, and it is the group's first, so its transport has never worked."
    ),
)
says(
    facts.IdleInDefaultGroup,
    lambda idle: (
        f"{_ranks(idle.ranks)} had finished all {idle.count:,} collectives that they started in the default group, "
        "so the wait is in another group."
    ),
)
says(facts.UsesNetwork, lambda uses: f"NCCL's network is {' and '.join(uses.names)}.")
says(
    facts.GotAnotherSize,
    lambda _: "A rank got more data than its tensor holds. Either it or the sender passed the wrong size.",
)
advises(
    facts.TryAnotherNetwork,
    always(
        "To rule out the network between nodes: NCCL_NET=Socket COMMAND. To rule out the links within one: "
        "NCCL_P2P_DISABLE=1 COMMAND. Check that NCCL_SOCKET_IFNAME names an interface that joins the nodes."
    ),
)
says(facts.CollectiveCalledAt, lambda called: f"It was called at {spot(called.place)}.")
says(facts.RankRuns, lambda runs: f"Rank {runs.side.rank} runs {runs.side.description}.")
says(facts.BarrierMissed, lambda missed: f"{_ranks(missed.ranks)} did not come to a barrier in time")
shows(facts.RanksSideBySide, _side_by_side)
advises(facts.LookAtRanks, _look_at)
advises(
    facts.RecordCollectives,
    always(
        "To record every rank's collectives: TORCH_NCCL_TRACE_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1 COMMAND"
    ),
)
advises(
    facts.MakeCollectivesAgree,
    always(
        "Every rank must make the same calls in the same order. Look for a branch on the rank or on the data. "
        "To stop at the first that differs: TORCH_DISTRIBUTED_DEBUG=DETAIL COMMAND"
    ),
)
says(facts.NcclWarned, _warned)
says(facts.WhatTroubleMeans, lambda means: _TROUBLES[means.trouble].meaning)
advises(facts.ActOnTrouble, lambda act, face: _TROUBLES[act.trouble].action)

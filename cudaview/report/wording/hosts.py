"""Words for the stacks and the flight records of a job's ranks."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from cudaview.model.facts import hosts as facts
from cudaview.model.facts.hosts import Branch, Call, Lag, Who
from cudaview.model.hosts import Frame, RecordedCall, Unread
from cudaview.report.wording import Face, TextBlock, advises, always, by_face, says, sentence, shows
from cudaview.text import counted, numbered, ranges, short_name

_MOST_ROWS, _MOST_BRANCHES, _MOST_SIZES, _MOST_DUMPS = 12, 8, 3, 3
_MOST_FRAMES = 12  # in one run; those in the middle are left out
_UNREAD = {
    Unread.GONE: "it had ended",
    Unread.NOT_PERMITTED: "this user may not trace it",
    Unread.IN_KERNEL: "it is stuck in the kernel",
    Unread.NOT_PYTHON: "it is not Python, and cuda-gdb did not read it",
    Unread.NO_TOOL: "py-spy is not on its machine",
    Unread.FAILED: "py-spy could not read it",
}
_REMEDIES = {
    Unread.NOT_PERMITTED: (
        "Run this as root, or allow it: sysctl kernel.yama.ptrace_scope=0. A container needs --cap-add SYS_PTRACE"
    ),
    Unread.IN_KERNEL: "That is usually a file system or the GPU's driver: sudo cat /proc/PID/stack",
    Unread.NOT_PYTHON: "cuda-gdb can read it, and stops it for seconds: cudaview snap --attach PID",
    Unread.NO_TOOL: "Install it there: pip install py-spy",
    Unread.FAILED: "To see why: py-spy dump --pid PID",
}


def names(who: Who) -> str:
    parts = [numbered("rank", who.ranks)] if who.ranks else []
    if who.pids:
        parts.append(f"{'process' if len(who.pids) == 1 else 'processes'} {ranges(who.pids)}")
    parts += who.titled
    if len(who.dumps) > _MOST_DUMPS:
        return " and ".join([*parts, f"the processes of {len(who.dumps):,} dumps"])
    return " and ".join([*parts, *(f"the process of {posixpath.basename(path)}" for path in who.dumps)])


def subject(who: Who, singular: str, plural: str) -> str:
    """Begins a sentence, as in `Rank 3 has` or `Ranks 0-2 have`."""
    named, count = names(who), len(who.ranks) + len(who.pids) + len(who.dumps) + len(who.titled)
    return f"{named[:1].upper()}{named[1:]} {singular if count == 1 else plural}"


def _where(frame: Frame) -> str:
    name = posixpath.basename(frame.file)
    return f"{name}:{frame.line}" if frame.line else name


def frame_spot(frame: Frame) -> str:
    if not frame.line:
        return f"{short_name(frame.function)} ({_where(frame)})" if frame.file else short_name(frame.function)
    return _where(frame) if frame.function == "<module>" else f"{_where(frame)}, in {short_name(frame.function)}"


def _inputs(operation: RecordedCall) -> str:
    tensors = zip(operation.types, operation.sizes, strict=False)
    listed = [f"{kind}[{', '.join(map(str, size))}]" for kind, size in tensors]
    more = f" and {len(listed) - _MOST_SIZES} more" if len(listed) > _MOST_SIZES else ""
    return f" of {', '.join(listed[:_MOST_SIZES])}{more}" if listed else ""


def _operation(operation: RecordedCall) -> str:
    return f"{operation.name} #{operation.number}" if operation.number else operation.name


def _group(call: Call) -> str:
    if call.description == "default_pg":
        return "the default group"
    return f"group {call.group} ({call.description})" if call.description else f"group {call.group}"


def _called(operation: RecordedCall) -> str:
    return f" at {frame_spot(operation.called_at)}" if operation.called_at else ""


def _holds_up(held: facts.HoldsUp) -> str:
    return f"{subject(held.who, 'holds', 'hold')} up {counted(held.waiting, 'other') if held.waiting else 'the job'}"


def _process(fact: facts.HasLaunched | facts.DoesNotAnswer) -> str:
    where = f"rocess {fact.pid} on {fact.host}"
    return f"Rank {fact.who.ranks[0]} (p{where})" if fact.who.ranks else f"P{where}"


def _has_launched(fact: facts.HasLaunched) -> str:
    launched = fact.launched
    leaders = f"{counted(launched.leaders, 'rank')} {'has' if launched.leaders == 1 else 'have'}"
    operations = f"{launched.operation or 'collective'} operations"
    return f"{_process(fact)} has launched {launched.count:,} {operations}, and {leaders} launched {launched.most:,}."


def _lags(lags: facts.Lags) -> str:
    who, peers, operation = Who(lags.ranks), Who(lags.peers), lags.call.operation
    call = f"{_operation(operation)}{_inputs(operation)} in {_group(lags.call)}"
    if lags.lag is Lag.NOT_JOINED:
        called = f"{names(peers).capitalize()} called it{_called(operation)}"
        return f"{subject(who, 'is', 'are')} in no collective, and not in {call}. {called}."
    if lags.lag is Lag.NOT_STARTED:
        return f"{subject(who, 'has', 'have')} queued {call}{_called(operation)}, but it began only on {names(peers)}."
    return f"{subject(who, 'has', 'have')} not seen {call} finish, though {names(peers)} has."


def _briefly(waited: facts.WaitedBriefly) -> str:
    return f"No rank had waited over {waited.seconds:.1f} s when its record was written, so the job may only be busy."


def _older(older: facts.RecordIsOlder) -> str:
    return f"The record of {numbered('rank', older.ranks)} is older than that call: it ended early, or is out of date."


def _ranks_called(side: facts.RanksCalled) -> str:
    operation = side.operation
    return f"{subject(Who(side.ranks), 'called', 'called')} {operation.name}{_inputs(operation)}{_called(operation)}."


def _unfinished(stalled: facts.Unfinished) -> str:
    call = f"{_operation(stalled.call.operation)} in {_group(stalled.call)}"
    if stalled.all_joined:
        return f"Every member has called {call}, and it has not finished"
    return f"{call} has not finished, and the records blame no rank"


def _waits(waits: facts.RanksWait) -> TextBlock:
    rows = [
        (ranges(ranks), f"{_operation(call.operation)}{_called(call.operation)}", call) for ranks, call in waits.rows
    ]
    rows, left_out = rows[:_MOST_ROWS], len(rows) - _MOST_ROWS
    ranks_width, call_width = (max(len(text) for text in column) for column in list(zip(*rows, strict=True))[:2])
    lines = [f"{ranks:<{ranks_width}}  {called:<{call_width}}  {_group(call)}" for ranks, called, call in rows]
    if left_out > 0:
        lines.append(f"and {left_out:,} more")
    return TextBlock("The oldest unfinished call of each rank", tuple(lines))


def _is_at(place: facts.IsAt) -> str:
    inside = f", inside {frame_spot(place.inside)}" if place.inside else ""
    motion = {True: " It moved between two samples.", False: " Two samples found no change.", None: ""}[place.moved]
    thread = f" That is the thread {place.thread}." if place.thread else ""
    return f"{subject(place.who, 'is', 'are')} at {frame_spot(place.frame)}{inside}.{thread}{motion}"


def _in_call(call: facts.InCollectiveCall) -> str:
    at = f", called at {frame_spot(call.frame)}" if call.frame else ""
    return f"{subject(call.who, 'is', 'are')} in {call.call}{at}."


def _gpu_is_in(gpu: facts.GpuIsIn) -> str:
    if not gpu.kernel:
        return f"{subject(gpu.who, 'runs', 'run')} no kernel, so the delay is on the host."
    where = f"{subject(gpu.who, 'is', 'are')} in {short_name(gpu.kernel)}{f' at {gpu.place}' if gpu.place.line else ''}"
    return f"{where}, with the verdict {gpu.verdict}." if gpu.verdict else f"{where}."


def _frame_lines(frames: Sequence[Frame]) -> list[str]:
    lines = [f"{short_name(frame.function)}  {_where(frame)}".rstrip() for frame in frames]
    if len(lines) > _MOST_FRAMES + 1:
        half = _MOST_FRAMES // 2
        lines[half:-half] = [f"({len(lines) - _MOST_FRAMES} more)"]
    return lines


def _tree_lines(branches: Sequence[Branch]) -> Iterator[str]:
    shown = [*branches[: _MOST_BRANCHES - 1], *branches[_MOST_BRANCHES - 1 :][-1:]]  # the last is the usual one
    for branch in shown:
        moving = ""
        if branch.moving != Who():
            moving = " (moving)" if branch.moving == branch.who else f" ({names(branch.moving)} moving)"
        yield f"{names(branch.who)}{moving}"
        yield from (f"| {line}" for line in _frame_lines(branch.frames))
        yield from (f"  {line}" for line in _tree_lines(branch.branches))
    if len(branches) > len(shown):
        yield f"and {counted(len(branches) - len(shown), 'other place')}"


def _python_stack(stack: facts.PythonStack) -> TextBlock:
    level = stack.frames.index(stack.own)
    lines = [f"  {line}" for line in _frame_lines(stack.frames[level:])]
    lines[0] = f"> {lines[0].lstrip()}"
    if level:
        lines += ["It had called, innermost first:", *(f"  {line}" for line in _frame_lines(stack.frames[:level]))]
    return TextBlock("Python stack" if stack.rank is None else f"Python stack of rank {stack.rank}", tuple(lines))


def _host_was_at(host: facts.HostWasAt) -> str:
    return f"As the fault was caught, the host was at {frame_spot(host.frame)}. The launch may have been elsewhere."


def _taken(taken: facts.StacksTaken) -> str:
    if taken.processes == 1:
        return "The host's stack"
    return f"{taken.processes:,} processes are in {counted(taken.places, 'place')} on the host"


def _elsewhere(absent: facts.RanksElsewhere) -> str:
    return f"{subject(Who(absent.ranks), 'has', 'have')} not started on this machine. Only its ranks can be debugged"


def _look_at(look: facts.LookAtStraggler, face: Face) -> str:
    ranks = numbered("rank", look.ranks)
    if look.on_gpu:
        return f"Look at the GPU of {ranks}: `cudaview snap` while it runs, or else its log and that node's dmesg"
    return f"Look at the host of {ranks}: `cudaview snap` while it runs, or else its log"


def _dump_instead(dump: facts.DumpInstead, face: Face) -> str:
    cost = "ends the job" if dump.ends_the_job else "stops the job meanwhile"
    return f"`{dump.command}` takes a dump, which {cost}{' and faults every other client of MPS' * dump.under_mps}."


def why_unread(why: Unread) -> str:
    return _UNREAD[why]


says(facts.HoldsUp, _holds_up)
says(facts.HasLaunched, _has_launched)
says(
    facts.DoesNotAnswer,
    lambda silent: f"{_process(silent)} does not answer NCCL's RAS: it is dead, stopped or cut off.",
)
says(facts.CountsMayMove, lambda _: "Counts differ in a healthy job too. It is stuck if a second report has the same.")
advises(facts.SnapOnHosts, lambda snap, face: f"On {', '.join(snap.hosts[:3])}, see where it is: cudaview snap PID")
says(facts.Lags, _lags)
says(facts.WaitedBriefly, _briefly)
says(facts.RecordIsOlder, _older)
says(facts.NoRecordOf, lambda lack: f"There is no record of {numbered('rank', lack.ranks)}.")
says(facts.WaitsLeadNowhere, lambda waits: f"The records of {counted(waits.waiting, 'waiting rank')} blame nobody")
says(
    facts.CallsDiffer,
    lambda differ: f"Ranks differ in collective #{differ.call.operation.number} of {_group(differ.call)}",
)
says(facts.RanksCalled, _ranks_called)
says(
    facts.WaitForEachOther,
    lambda cycle: f"{subject(Who(cycle.ranks), 'waits', 'wait')} in a cycle, each in a call that another has not made",
)
says(facts.Unfinished, _unfinished)
says(facts.NothingUnfinished, lambda done: f"No collective is unfinished in {counted(done.records, 'flight record')}")
says(facts.StacksTaken, _taken)
says(facts.IsAt, _is_at)
says(facts.InCollectiveCall, _in_call)
says(facts.Unreadable, lambda unread: f"There is no stack of {names(unread.who)}: {_UNREAD[unread.why]}")
says(facts.GpuUnread, lambda gpu: f"The GPU of {names(gpu.who)} was {'read only once' if gpu.in_part else 'not read'}")
says(facts.Because, lambda because: f"{sentence(because.reason)}.")
says(facts.HostWaitsForGpu, lambda host: f"{subject(host.who, 'waits', 'wait')} for the GPU, on the host.")
says(facts.GpuWouldTell, lambda _: "A look at it would show which kernel runs, at which line, and whether it is stuck.")
says(facts.CannotBeStopped, lambda _: "It is stuck in the kernel, so cuda-gdb could not stop it")
says(facts.FirstRankLost, lambda lost: f"Process {lost.pid} did not survive its attach, so the others were left alone")
says(facts.LaunchedAt, lambda launch: f"It was launched at {frame_spot(launch.frame)}.")
says(facts.HostWasAt, _host_was_at)
says(facts.NoStackAtDump, lambda lack: f"There is no Python stack of the process: {_UNREAD[lack.why]}.")
says(facts.RanksElsewhere, _elsewhere)
says(facts.LauncherFailed, lambda launcher: f"The launcher ended with status {launcher.status}")
says(facts.KernelsRun, lambda run: f"{short_name(run.kernel)} is running on the GPU")
says(facts.GpuInCollective, lambda gpu: f"{subject(gpu.who, 'waits', 'wait')} on the GPU, in {short_name(gpu.name)}.")
says(facts.GpuIsIn, _gpu_is_in)
says(facts.MayOnlyBeSlow, lambda _: "It may only be slower than the others: one look cannot tell slow from stuck.")

shows(facts.RanksWait, _waits)
shows(facts.StackTree, lambda tree: TextBlock("Working threads, the odd ones first", tuple(_tree_lines(tree.branches))))
shows(facts.PythonStack, _python_stack)

advises(facts.LookAtStraggler, _look_at)
advises(facts.CallTheSame, always("Make every rank call the same collectives, in the same order, on equal inputs."))
advises(facts.AddRecords, always("Add their records or reports. A rank that wrote none may have died: read its log"))
advises(
    facts.LookAtNetwork, always("A GPU may be busy with an earlier kernel: `cudaview snap`. Else suspect the network")
)
advises(
    facts.CatchBlocking,
    by_face(
        "For the line that launched it, start with --env CUDA_LAUNCH_BLOCKING=1",
        "For the line that launched it, add CUDA_LAUNCH_BLOCKING: 1 to `env`.",
        "For the line that launched it: cudaview catch --blocking COMMAND",
    ),
)
advises(facts.MakeReadable, lambda remedy, face: _REMEDIES.get(remedy.why, ""))
advises(
    facts.AttachInstead,
    lambda attach, face: f"`{attach.command}` stops each rank for seconds, switches its dumps off, and could kill it.",
)
advises(facts.DumpInstead, _dump_instead)
advises(facts.SnapEveryNode, always("To look at a job of many nodes, run on each: cudaview snap --json"))

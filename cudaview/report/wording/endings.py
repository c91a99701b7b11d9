"""Words for how a process stalled or ended, where the log does not name the GPU."""

from __future__ import annotations

from cudaview.catalogue.messages import message_named
from cudaview.model.facts import endings as facts
from cudaview.model.logs.programs import SIGNALS, Ending, FailureKind, ProcessEnded
from cudaview.report.wording import Face, advises, always, says
from cudaview.report.wording.cuda_errors import spot

_ENDINGS = {
    Ending.HOST_MEMORY: "The host ran out of memory, and a process was killed for it",
    Ending.CHILD_DIED: "One of the server's processes died",
    Ending.STOPS_THE_REST: "The launcher stopped the job's other processes",
    Ending.TIME_LIMIT: "The scheduler ended {job} at its time limit",
    Ending.CANCELLED: "The scheduler cancelled {job}",
    Ending.PREEMPTED: "The scheduler took the nodes of {job} away",
    Ending.NODE_FAILED: "The scheduler ended {job}, since one of its nodes failed",
    Ending.TOLD_TO_STOP: "The job was told to stop, with {signal}",
    Ending.SHUTS_DOWN: "The server was shut down",
}
_FAILURES = {
    FailureKind.BUILD: "The build failed",
    FailureKind.CHECK: "A check on the host failed",
    FailureKind.UNCAUGHT: "An uncaught C++ exception ended the program",
    None: "The program gave up",
}
_SIGHUP = 1
_AFTER_A_STOP = {
    Ending.TIME_LIMIT: "If it was at work, ask for more time or resume it. If it hung, next time: cudaview snap PID",
    Ending.CANCELLED: "To see who asked for that: sacct -j {job} --format=JobID,State%30,Elapsed",
    Ending.PREEMPTED: "Run it again, from its last checkpoint.",
    Ending.NODE_FAILED: "Run it again. To see which node: sacct -j {job} --format=JobID,State,NodeList",
}


def _signal(number: int) -> str:
    return SIGNALS.get(number, f"signal {number}")


def _raised(raised: facts.PythonRaised) -> str:
    if raised.kind == "KeyboardInterrupt":
        return "The job was interrupted, with KeyboardInterrupt" + f" ({raised.message})" * bool(raised.message)
    return f"Python raised {raised.kind.rpartition('.')[2]}" + (
        f": {raised.message.rstrip('.')}" if raised.message else ""
    )


def _gave_up(failure: facts.GaveUp) -> str:
    where = f" at {failure.place.file_line}" if failure.place else ""
    return f"{_FAILURES[failure.kind]}{where}: {failure.text.strip().rstrip('.')}"


def _watchdog(fired: facts.WatchdogFired) -> str:
    seconds = f" for {fired.seconds:,} s" if fired.seconds else ""
    if fired.waits_for:
        return f"{fired.program}'s threads waited{seconds} at `{fired.waits_for}`"
    return f"{fired.program}'s watchdog saw no progress{seconds}"


def _ended(fact: facts.Ended) -> str:
    ended = fact.ended
    who = "A process" if ended.local_rank is None else f"Local rank {ended.local_rank}"
    if ended.ending is Ending.SIGNAL:
        who = f"A {ended.name}" if ended.name and not ended.is_of_kernel else who
        return f"{who} was ended by {_signal(ended.number)}" + (f", in {ended.library}" if ended.library else "")
    if ended.ending is Ending.STATUS:
        return f"{who} exited with status {ended.number}"
    job = f"job {ended.name}" if ended.name else "the job"
    return _ENDINGS[ended.ending].format(job=job, signal=_signal(ended.number))


def _is_hangup(ended: ProcessEnded) -> bool:
    return ended.number == _SIGHUP


def _why_stopped(why: facts.WhyStopped) -> str:
    if _is_hangup(why.ended):
        return "Its terminal or SSH session closed. nohup does not protect torchrun, which sets its own handler."
    return "It came from outside: the log shows no failure before it."


def _act_on_stop(act: facts.ActOnStop, face: Face) -> str:
    if _is_hangup(act.ended):
        return "Run it in tmux, or as: setsid nohup COMMAND"
    otherwise = (
        "Find who sent it: a user, the scheduler, the container's runtime, or a launcher that lost another node."
    )
    return _AFTER_A_STOP.get(act.ended.ending, otherwise).format(job=act.ended.name or "JOB")


def _find_host_crash(find: facts.FindHostCrash, face: Face) -> str:
    if find.has_stack:
        return (
            "The crash is in native code on the host, so check what that call is given. To stop there: cudaview ./app"
        )
    return "To get the stack: PYTHONFAULTHANDLER=1 COMMAND, or: cudaview ./app"


says(facts.PythonRaised, _raised)
says(facts.GaveUp, _gave_up)
says(facts.RaisedInNativeCode, lambda raised: f"Its message names native code: {raised.place.file_line}.")
says(facts.MessageMeans, lambda means: message_named(means.name).meaning.replace("{}", means.named))
says(
    facts.WeightsTake,
    lambda take: f"The weights take {take.weights}" + (f" of the {take.free} that were free." if take.free else "."),
)
says(facts.Interrupted, lambda _: "That is SIGINT, as from Ctrl-C. If it seemed to hang, it was waiting at that line.")
says(facts.StatusMeansSignal, lambda means: f"That is how a shell or a wrapper reports {_signal(means.signal)}.")
says(facts.WhyStopped, _why_stopped)
says(facts.NamesProcess, lambda who: f"The kernel names process {who.pid} ({who.name}).")
says(facts.TracebackCut, lambda _: "A Python traceback is cut off before its exception")
says(facts.TracebackReaches, lambda last: f"It goes as far as {spot(last.place)}.")
says(facts.CauseIsElsewhere, lambda _: "This is not the cause. That comes before it, or in another process's log.")
says(facts.WatchdogFired, _watchdog)
says(facts.SomethingHangs, lambda _: "A kernel or a collective hangs, or one step is very slow, as when it compiles.")
says(facts.SetsUpCommunicators, lambda _: "It is setting up NCCL, so a rank has not come, or cannot be reached.")
says(facts.CrashedAt, lambda crash: f"Python was at {spot(crash.place)}.")
says(facts.LostPeer, lambda lost: f"A rank lost touch with another: {lost.text}")
says(facts.Ended, _ended)
says(
    facts.KilledFromOutside,
    lambda _: "Most often the host, and not the GPU, has run out of memory, or a container has hit its limit.",
)
advises(facts.ExplainAllLogs, always("Explain the whole logs of all processes together: cudaview explain FOLDER"))
advises(
    facts.CheckHostMemory,
    lambda check, face: (
        "Ask for more host memory, or load less at once."
        + ("" if check.is_sure else " To confirm: sudo dmesg | grep -i 'killed process'")
    ),
)
advises(facts.DebugInPython, always("To stop where it is raised: python -m pdb -c continue SCRIPT"))
advises(facts.FindHostCrash, _find_host_crash)
advises(facts.ActOnMessage, lambda act, face: message_named(act.name).fix.replace("{}", act.named))
says(facts.DiedWithoutAWord, lambda _: "It raised nothing, so it crashed in native code or was killed, as for memory.")
advises(facts.LookInKernelsLog, always("The kernel's log tells which: sudo dmesg -T | cudaview explain - LOG"))
advises(facts.SnapNextTime, always("If it hung, look before you interrupt it next time: cudaview snap PID"))
advises(facts.ActOnStop, _act_on_stop)
advises(facts.MendTheBuild, always("Mend this error first. Those after it often only follow from it."))
advises(facts.CheckTheCondition, always("Read the code at that line: it says what it expects of its input."))

"""Words for how a process stalled or ended, where the log does not name the GPU."""

from __future__ import annotations

from cudaview.model.facts import endings as facts
from cudaview.model.logs.programs import Ending
from cudaview.report.wording import advises, always, says
from cudaview.report.wording.cuda_errors import spot

_SIGNALS = {
    2: "SIGINT",
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
}
_ENDINGS = {
    Ending.HOST_MEMORY: "The host ran out of memory, and a process was killed for it",
    Ending.TIME_LIMIT: "Slurm ended the job at its time limit",
    Ending.STOPS_THE_REST: "The launcher stopped the job's other processes",
}


def _raised(raised: facts.PythonRaised) -> str:
    return f"Python raised {raised.kind.rpartition('.')[2]}" + (
        f": {raised.message.rstrip('.')}" if raised.message else ""
    )


def _watchdog(fired: facts.WatchdogFired) -> str:
    return f"{fired.program}'s watchdog saw no progress" + (f" for {fired.seconds:,} s" if fired.seconds else "")


def _ended(fact: facts.Ended) -> str:
    ending, number, local_rank = fact.ended.ending, fact.ended.number, fact.ended.local_rank
    who = "A process" if local_rank is None else f"Local rank {local_rank}"
    if ending is Ending.SIGNAL:
        return f"{who} was ended by {_SIGNALS.get(number, f'signal {number}')}"
    return _ENDINGS.get(ending, f"{who} exited with status {number}")


says(facts.PythonRaised, _raised)
says(facts.TracebackCut, lambda _: "A Python traceback is cut off before its exception")
says(facts.TracebackReaches, lambda last: f"It goes as far as {spot(last.place)}.")
says(facts.CauseIsElsewhere, lambda _: "This is not the cause. That comes before it, or in another process's log.")
says(facts.WatchdogFired, _watchdog)
says(facts.SomethingHangs, lambda _: "A kernel or a collective hangs, or one step is very slow, as when it compiles.")
says(facts.LostPeer, lambda lost: f"A rank lost touch with another: {lost.text}")
says(facts.Ended, _ended)
says(
    facts.KilledFromOutside,
    lambda _: "Most often the host, and not the GPU, has run out of memory, or a container has hit its limit.",
)
advises(facts.ExplainAllLogs, always("Explain the whole logs of all processes together: cudaview explain FOLDER"))
advises(
    facts.CheckHostMemory,
    always("Ask for more host memory, or load less at once. To confirm: sudo dmesg | grep -i 'killed process'"),
)
advises(facts.DebugInPython, always("To stop where it is raised: python -m pdb -c continue SCRIPT"))
advises(facts.FindHostCrash, always("To get the stack: PYTHONFAULTHANDLER=1 COMMAND, or: cudaview ./app"))

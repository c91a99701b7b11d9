"""Words for an assert or a trap."""

from __future__ import annotations

from cudaview.model.facts import aborts as facts
from cudaview.report.wording import Face, advises, always, says
from cudaview.text import numbered


def _who(who: facts.WhoAborted) -> str:
    lanes = "Every lane" if len(who.lanes) == 32 else numbered("Lane", who.lanes)
    deed = "failed the assert" if who.is_assert else "ran the trap"
    if not who.thread:
        return f"{lanes} {deed}."
    return f"{lanes} {deed}. {'It' if len(who.lanes) == 1 else 'The first'} is thread {who.thread}."


def _timed_out(time_out: facts.TimedOut) -> str:
    awaited = "waits on an mbarrier" if time_out.on_mbarrier else "polls memory"
    limit = "time" if time_out.by_clock else "tries"
    where = f" at {time_out.poll.file_line}" if time_out.poll.file_line else ""
    return f"This is a time-out: a loop {awaited}{where}, and traps when it runs out of {limit}."


def _find_who_was_late(advice: facts.FindWhoWasLate, face: Face) -> str:
    if advice.on_mbarrier:
        return "This warp only waited. Look at the warps and copies that should have arrived at the mbarrier."
    return "This warp only waited. Look at what should have written that memory: another rank, block or warp."


says(facts.Asserted, lambda asserted: f"The assert says: {asserted.message}")
says(facts.WhoAborted, _who)
says(
    facts.Printed,
    lambda printed: f"Look in the program's output for what it prints just before the trap: {printed.format}",
)
says(facts.TimedOut, _timed_out)
says(
    facts.TrapsInARow, lambda row: f"The next instruction is a trap too{row.other.phrase}, and may be the one that ran."
)

advises(facts.CheckTheCondition, always("The kernel stopped itself. Find where the values that it tested came from."))
advises(facts.FindWhoWasLate, _find_who_was_late)

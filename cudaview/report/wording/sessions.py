"""Words for a session itself: what it keeps, and a cuda-gdb that has failed."""

from __future__ import annotations

from cudaview.model.facts import sessions as facts
from cudaview.report.wording import advises, by_face, says, sentence
from cudaview.text import counted


def _short(location: str) -> str:
    return location.rpartition("/")[2] if location.startswith("/") else location


def _line_has_gone(gone: facts.LineHasGone) -> str:
    return f"The line that was {_short(gone.location)} cannot be found since the edit. The breakpoint keeps its number."


def _left_disabled(left: facts.LeftDisabled) -> str:
    why = f"it was only for host thread {left.thread}" if left.thread else "an address can change from run to run"
    return f"The one at {_short(left.location)} is disabled, since {why}."


says(facts.CarryingOut, lambda busy: f"It was carrying out: {busy.command[:200]}")
says(facts.TrafficKept, lambda log: f"For a bug report, the MI traffic is in {log.path}")
says(facts.CommandFailed, lambda failed: f"`{failed.command}` failed, so the commands after it were left out")
says(facts.NotSaved, lambda _: "This session's breakpoints, watches and history are not being kept")
says(facts.SavedFileDamaged, lambda file: f"The saved session was damaged. It has been moved to {file.moved_to}")
says(facts.BreakpointsMoved, lambda moved: f"{counted(moved.count, 'breakpoint')} followed an edit of the source")
says(facts.BreakpointMoved, lambda moved: f"The one at {_short(moved.location)} is now on line {moved.line}.")
says(facts.BreakpointsNotRestored, lambda lost: f"{counted(lost.count, 'breakpoint')} could not be set as before")
says(facts.LineHasGone, _line_has_gone)
says(facts.LeftDisabled, _left_disabled)
says(facts.BreakpointRefused, lambda refused: f"cuda-gdb refused {_short(refused.location)}: {refused.reason}")
says(facts.ErrorNotExpected, lambda passed: f"No `expect` looked at this: {sentence(passed.error)}")
says(
    facts.WarpsLeftOut,
    lambda left: f"`for_each: hit` left out {counted(left.count, 'warp')}, which its own steps had moved on",
)

advises(facts.BeStrict, by_face("", "To fail in such a case, add `strict: true` to the recipe.", ""))

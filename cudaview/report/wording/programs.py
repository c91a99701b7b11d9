"""Words for what is known about a program."""

from __future__ import annotations

from cudaview import catalogue
from cudaview.model.facts import programs as facts
from cudaview.report.wording import advises, always, says

_NAMED_FILES = 3


def _missed(missed: facts.BreakpointsMissed) -> str:
    named = ", ".join(f"{number} ({place})" for number, place in missed.breakpoints)
    return f"Breakpoint {named}."


def _never_loaded(fact: facts.PlaceNeverLoaded) -> str:
    if fact.condition:
        return f"Its kernel never loaded, or `{fact.condition}` is not valid there."
    return "No module that was loaded has that place. A kernel loads only when it is first launched."


def _child_followed(child: facts.ChildFollowed) -> str:
    return f"Only {child.name} (process {child.pid}) is debugged. Its launcher, and all else that it starts, run free"


def _child_failed(child: facts.ChildFailed) -> str:
    how = f"was killed by {child.signal}" if child.signal else f"exited with status {child.status}"
    return f"A child of the launcher {how}"


says(facts.NewerThanProgram, lambda newer: f"Newer than the program: {', '.join(newer.paths[:_NAMED_FILES])}.")
says(facts.SourceGone, lambda source: f"{source.path} does not exist.")
says(facts.StartsWorkers, lambda fact: f"{fact.launcher} starts its workers as other processes.")
says(facts.ChildFollowed, _child_followed)
says(facts.ChildFailed, _child_failed)
says(facts.BreakpointsMissed, _missed)
says(facts.FollowsFrom, lambda cause: f"{catalogue.entries()[cause.entry].summary}.")
says(facts.DriverNeverLoaded, lambda fact: "The program never loaded the CUDA driver, libcuda.so.")
says(facts.PlaceNeverLoaded, _never_loaded)

advises(facts.MapSource, lambda source, face: f"Say where it is now: --source-map {source.built_in or 'OLD'}=FOLDER")
advises(facts.FindFirstError, always("Look for the first error in its output."))
advises(facts.DropCondition, always("Try it with no condition."))
advises(
    facts.DebugEveryRank, always("For ranks: cudaview --launch LAUNCHER PROGRAM. For any crash: cudaview catch COMMAND")
)

"""Words for what can be done in a session: on the screen, in a recipe, and in a report."""

from __future__ import annotations

from cudaview.model.facts import remedies as facts
from cudaview.report.wording import advises, by_face

_RUN_AGAIN = "Check the connection, and run this again."

advises(facts.Reconnect, by_face("Press R to reconnect.", _RUN_AGAIN, _RUN_AGAIN))
advises(
    facts.SaveDumpAtException,
    by_face("At the exception, press D to save one.", "At the exception, save one with `dump`.", ""),
)
advises(facts.RunUntilLine, by_face("Press u to run to a line.", "Run to a line with `until`.", ""))
advises(
    facts.CorrectCondition,
    by_face("Press B to correct it, on the same line.", "Correct the `if` of its `break`.", "Correct the condition."),
)
advises(
    facts.BreakOnLaunch,
    by_face("Press L to stop at every launch.", "Stop at every launch with `break_on_launch`.", ""),
)
advises(
    facts.WatchAtEachStop,
    by_face(
        "Press w to see a value at each stop, or h for the host.",
        "Log a value at each stop with the verb `watch`, or go to the host with `focus: host`.",
        "",
    ),
)

"""Words for what is known about a job's environment variables."""

from __future__ import annotations

from cudaview.model.facts import environment as facts
from cudaview.model.facts.environment import VariableProblem
from cudaview.report.wording import advises, says
from cudaview.text import dotted

_PROBLEMS = {
    VariableProblem.NOT_ONE: "{name} is `{detail}`, not 1.",
    VariableProblem.SWITCH_NOT_SET: "{name} is set, but {detail} is not.",
    VariableProblem.WAITS_FOR_DEBUGGER: "{name} makes it wait for a debugger.",
    VariableProblem.REMOVED: "{name} was removed in {detail}.",
    VariableProblem.HAS_FLAG: "{name} has `{detail}`.",
    VariableProblem.UNKNOWN_FIELD: "The driver fills in %h, %p and %t, but not {detail}.",
    VariableProblem.NO_PID_FIELD: "{name} has no %p, so the processes of a job overwrite each other's dumps.",
}


def _flag_too_new(fact: facts.FlagTooNew) -> str:
    needed, found = dotted(fact.first_release), dotted(fact.driver_release)
    return f"{fact.flag} needs a driver for CUDA {needed}, and this is for {found}."


says(facts.VariableSet, lambda variable: f"{variable.name} is {variable.value or 'set'}.")
says(facts.BadVariable, lambda bad: _PROBLEMS[bad.problem].format(name=bad.name, detail=bad.detail))
says(facts.FlagTooNew, _flag_too_new)

advises(facts.SetVariable, lambda variable, face: f"export {variable.name}={variable.value}")
advises(facts.UnsetVariable, lambda variable, face: f"unset {variable.name}")
advises(facts.RenameVariable, lambda rename, face: f'export {rename.new}="${rename.old}"')
advises(facts.RespellFlag, lambda respell, face: f"Did you mean {respell.flag}?")

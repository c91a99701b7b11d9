"""Words for what is known about a cuda-gdb."""

from __future__ import annotations

import signal

from cudaview import catalogue
from cudaview.model.facts import debuggers as facts
from cudaview.report.wording import advises, says
from cudaview.text import dotted

_DEMANDS = {
    facts.Demand.CUBIN_ABI: "The cubins have ABI version {}.",
    facts.Demand.EXCEPTION_CODE: "The dump holds exception {}.",
    facts.Demand.DRIVER_RELEASE: "The driver is for CUDA {}.",
    facts.Demand.COMPUTE_CAPABILITY: "A GPU has compute capability {}.",
}


def _chosen(chosen: facts.DebuggerChosen) -> str:
    failure = catalogue.entries()[chosen.failure].summary
    return f"It is {chosen.path}, release {dotted(chosen.version)}. With {chosen.instead_of}: {failure}."


def _ended(ended: facts.DebuggerEnded) -> str:
    if not ended.signal:
        return f"Its status was {ended.status}."
    how = f"Signal {ended.signal} ended it: {signal.strsignal(ended.signal)}."
    return f"{how} The kernel does that when memory runs out." if ended.signal == signal.SIGKILL else how


says(facts.NotInUsualPlaces, lambda fact: "Not on PATH, in CUDA_HOME or in a toolkit's usual folder.")
says(facts.TrialFailed, lambda trial: f"{trial.path} ended with status {trial.status}.")
says(facts.DebuggerBanner, lambda banner: f"{banner.path} says: {banner.first_line}")
says(facts.DebuggerRelease, lambda release: f"{release.path} is release {dotted(release.version)}.")
says(facts.DebuggerChosen, _chosen)
says(facts.Unsupported, lambda fact: _DEMANDS[fact.demand].format(dotted(fact.version)))
says(facts.ToolsMissing, lambda tools: f"Not on PATH or beside cuda-gdb: {', '.join(tools.names)}.")
says(facts.DebuggerEnded, _ended)

advises(
    facts.InstallDebugger,
    lambda install, face: f"micromamba create -p ~/cuda-gdb -c conda-forge cuda-gdb={install.major_release}",
)

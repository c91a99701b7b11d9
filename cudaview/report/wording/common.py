"""Words for what any source can give."""

from __future__ import annotations

from cudaview import catalogue
from cudaview.model.facts import common as facts
from cudaview.report.wording import TextBlock, advises, always, by_face, says, shows

_WIDEST_SOURCE = 200


def _source(source: facts.SourceLines) -> TextBlock:
    width = len(str(source.first + len(source.lines) - 1))
    lines = []
    for number, text in enumerate(source.lines, source.first):
        mark = ">" if number == source.place.line else " "
        lines.append(f"{mark} {number:>{width}}  {text[:_WIDEST_SOURCE]}".rstrip())
    if source.changed_since:
        return TextBlock(f"{source.place.file} (changed since, so the line may be off)", tuple(lines))
    return TextBlock(source.place.file, tuple(lines))


says(facts.Quoted, lambda quoted: quoted.text)
says(facts.KnownFailure, lambda failure: catalogue.entries()[failure.entry].summary)
says(facts.KnownCause, lambda cause: catalogue.entries()[cause.entry].cause)
says(facts.SourceMissing, lambda source: f"{source.path} is not here. To see the source, add --source-map OLD=NEW.")

shows(facts.QuotedLines, lambda quoted: TextBlock(quoted.title, quoted.lines))
shows(facts.SourceLines, _source)

advises(facts.KnownFix, lambda fix, face: catalogue.entries()[fix.entry].fix)
advises(facts.QuotedAdvice, lambda quoted, face: quoted.text)
advises(
    facts.RebuildWithLines,
    always(
        "Rebuild with nvcc -lineinfo to get the line. It costs no speed. "
        "For PyTorch and vLLM: NVCC_PREPEND_FLAGS=-lineinfo"
    ),
)
advises(facts.RunProgram, by_face("Start it with r.", "Start it with `run`.", ""))
advises(facts.InterruptProgram, by_face("Interrupt it with Ctrl-C.", "Stop it with `interrupt`.", ""))
advises(facts.RestartDebugger, by_face("Press R to restart, with your breakpoints, watches and focus.", "", ""))
advises(
    facts.LaunchRanks,
    by_face("For a job: cudaview --launch 'mpirun -n 4' ./app", "For ranks, give the target a `launch`.", ""),
)

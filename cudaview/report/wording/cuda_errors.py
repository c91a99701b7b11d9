"""Words for an error that a program has reported."""

from __future__ import annotations

from cudaview.catalogue.cuda_errors import ErrorClass, error_named
from cudaview.model.facts import cuda_errors as facts
from cudaview.report.wording import Face, advises, says


def _reported(reported: facts.ErrorReported) -> str:
    error = error_named(reported.error)
    return f"The program raised a CUDA error: {error.text if error and error.text else reported.error}"


def _action(act: facts.ActOnError, face: Face) -> str:
    error = error_named(act.error)
    if error and error.kind is ErrorClass.FAULT:
        return "To get the kernel and its line: cudaview catch COMMAND"
    return f"Check the arguments of {act.call}." if act.call else ""


says(facts.ErrorReported, _reported)
advises(facts.ActOnError, _action)

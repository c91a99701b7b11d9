"""Words for a device assert in a log."""

from __future__ import annotations

from cudaview.model.facts import asserts as facts
from cudaview.report.wording import advises, always, says


def _failed(failed: facts.AssertFailed) -> str:
    at = f" at {failed.place}" if failed.place.line else ""
    return f"An assert failed on the GPU{at}" + (f": {failed.expression}" if failed.expression else "")


says(facts.AssertFailed, _failed)
advises(
    facts.FindTheBadInput,
    always("Find the call whose input breaks it. To get that call's own line: CUDA_LAUNCH_BLOCKING=1 COMMAND"),
)

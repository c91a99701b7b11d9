"""Findings from device asserts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudaview.analysis.logs.events import Event, EventRole, spread
from cudaview.model.claims import derived, seen
from cudaview.model.facts import asserts as facts
from cudaview.model.facts.asserts import BadInput
from cudaview.model.facts.logs import InFunction
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Log
from cudaview.model.logs.tools import DeviceAssert

ASSERT = "cudaErrorAssert"

# PyTorch's own asserts, as its releases have spelt them.
_PYTORCH = {
    BadInput.LABEL: r"\b(?:t|cur_target|target_idx) >= 0 && \w+ < (?:n_classes|dim)\b",
    BadInput.EMBEDDING: r"srcIndex < srcSelectDimSize|vectorized gather kernel index",
    BadInput.GATHER: r"idx_dim >= 0 && idx_dim < index_size|indexValue >= 0 && indexValue < (?:src|tensor)\.sizes",
    BadInput.INDEX: r"index >= -sizes\[i\] && index < sizes|-sizes\[i\] <= index|dstIndex < dst\w+DimSize",
    BadInput.COMPILED_INDEX: r"^index out of bounds: .*tmp\d",
    BadInput.PROBABILITIES: r"probability tensor contains|invalid multinomial|cumdist\[size - 1\] >|sum > accZero"
    r"|^val >= zero$|THCNumerics<T>::ge\(val, zero\)|^0 <= p\d? && p\d? <= 1$",
    BadInput.NOT_A_PROBABILITY: r"(?:input|target)_val >= zero && \w+ <= one|\*?input >= 0\. && \*?input <= 1\.",
    BadInput.MASKED_SCATTER: r"totalElements <= srcSize",
}


def events(log: Log) -> Iterator[Event]:
    for entry in log.of(DeviceAssert):
        failed, claims = entry.record, spread(entry.trail)
        bad_input = next((bad for bad, pattern in _PYTORCH.items() if re.search(pattern, failed.expression)), None)
        if bad_input:
            claims.insert(0, derived(facts.AssertMeans(bad_input)))
        if failed.place.function:
            claims.append(seen(InFunction(failed.place.function)))
        finding = Finding(
            "device-assert",
            Severity.ERROR,
            facts.AssertFailed(failed.place, failed.expression),
            claims=tuple(claims),
            advice=(facts.FindTheBadInput(bad_input),),
            kernel=failed.place.function,
            place=failed.place,
            block=failed.block,
            thread=failed.thread,
            message=failed.expression,
            error=ASSERT,
        )
        yield Event(finding, entry.trail, EventRole.KERNEL, raises=(ASSERT,))

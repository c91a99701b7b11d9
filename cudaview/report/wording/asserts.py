"""Words for a device assert in a log."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.model.facts import asserts as facts
from cudaview.model.facts.asserts import BadInput
from cudaview.report.wording import Face, advises, says


class _Help(NamedTuple):
    meaning: str
    check: str


_HELP = {
    BadInput.LABEL: _Help(
        "A label given to the loss is negative, or is not below the number of classes.",
        "Compare labels.min() and labels.max() with the width of the logits. Padding must equal ignore_index.",
    ),
    BadInput.EMBEDDING: _Help(
        "An index into an embedding, or for index_select or gather, is out of range.",
        "Compare the largest token id with the embedding's rows, and the sequence's length with its positions.",
    ),
    BadInput.GATHER: _Help(
        "An index for gather, scatter or one_hot is negative or too large.",
        "Compare index.min() and index.max() with the size of that dimension. A padding label of -100 often does it.",
    ),
    BadInput.INDEX: _Help(
        "A tensor was indexed with a tensor that holds an index out of range.",
        "Compare index.min() and index.max() with the size of that dimension.",
    ),
    BadInput.COMPILED_INDEX: _Help(
        "In a kernel that torch.compile made, an index is outside the range that the assert shows.",
        "To see which operation it is: TORCHDYNAMO_DISABLE=1 COMMAND.",
    ),
    BadInput.PROBABILITIES: _Help(
        "The probabilities to sample from hold NaN, infinity or a negative number, or are all zero.",
        "Check the logits with torch.isfinite(). They overflow in float16, and a temperature of 0 divides by zero.",
    ),
    BadInput.NOT_A_PROBABILITY: _Help(
        "An input or a target of binary cross entropy is NaN, or is outside 0 to 1.",
        "Check both with torch.isfinite(), and for logits use BCEWithLogitsLoss.",
    ),
    BadInput.MASKED_SCATTER: _Help(
        "masked_scatter has more places to fill than values, as when image tokens outnumber image features.",
        "Compare mask.sum() with source.numel().",
    ),
}


def _failed(failed: facts.AssertFailed) -> str:
    at = f" at {failed.place}" if failed.place.line else ""
    return f"An assert failed on the GPU{at}" + (f": {failed.expression}" if failed.expression else "")


def _find(find: facts.FindTheBadInput, face: Face) -> str:
    check = _HELP[find.bad_input].check if find.bad_input else "Find the call whose input breaks it."
    return f"{check} To get the call's own line: CUDA_LAUNCH_BLOCKING=1 COMMAND"


says(facts.AssertFailed, _failed)
says(facts.AssertMeans, lambda means: _HELP[means.bad_input].meaning)
advises(facts.FindTheBadInput, _find)

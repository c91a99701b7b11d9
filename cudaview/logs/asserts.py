"""Device asserts, and the errors that frameworks raise after a fault."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudaview.logs.stream import Origin, Piece, origin_of, split_tail
from cudaview.logs.tally import TRIPLE, Tallies, dim3
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Place
from cudaview.text import short_name

CUES = ("block: [", "CUDA error: ", "[CUDA]: ")
_ASSERT = re.compile(rf"block: \[({TRIPLE})\], thread: \[({TRIPLE})\] Assertion `")
_ERROR = re.compile(
    r"(?:CUDA error|\[CUDA\]): (an illegal (?:memory access|instruction) was encountered|device-side assert triggered"
    r"|misaligned address|unspecified launch failure|[a-z][a-z -]{2,60})"
)
_LOOK_BACK = 1 << 14


class Asserts:
    def __init__(self) -> None:
        self._tallies = Tallies()

    def take(self, piece: Piece) -> None:
        text, start = piece.text, 0
        for match in _ASSERT.finditer(text):
            end = text.find("` failed", match.end(), match.end() + 2000)
            expression = text[match.end() : end] if end >= 0 else ""
            self._assert(text[max(start, match.start() - _LOOK_BACK) : match.start()], match, expression, piece.origin)
            start = end + len("` failed.") if end >= 0 else match.end()
        if "block: [" in text and not start:
            self._tallies.not_understood("a device assert", text.strip(), piece.origin, Severity.NOTE)
        for match in _ERROR.finditer(text):
            fix = "It surfaces at a later call than its cause. To find the kernel and line: cudaview catch COMMAND"
            finding = Finding(
                "cuda-error", Severity.ERROR, f"The program raised a CUDA error: {match[1].strip()}", fix=fix
            )
            self._tallies.of(("error", match[1]), finding).add(piece.origin)

    def _assert(self, before: str, match: re.Match[str], expression: str, origin: Origin) -> None:
        place = Place()
        for line in list(re.finditer(r":(\d{1,9}): ", before))[-1:]:
            # A path ends here, and starts after a space or a progress bar.
            head = before[: line.start()][-500:]
            file = head[head.rindex("<") :] if head.endswith(">") and "<" in head else re.split(r"[\s\]|]", head)[-1]
            place = Place(None, before[line.end() :].removesuffix(": ").strip(), file, int(line[1]))
            glued = origin_of(split_tail(head.removesuffix(file))[1])
            origin = glued if glued.key else origin
        key: object = (place.file, place.line, expression)
        if not expression or not place.line:  # the paste starts or ends inside it
            like = (
                old
                for old in self._tallies
                if isinstance(old, tuple) and (old[:2] == (place.file, place.line) or old[2:] == (expression,))
            )
            key = next(like, key)
        block, thread = dim3(match[1]), dim3(match[2])
        finding = Finding(
            "device-assert",
            Severity.ERROR,
            f"An assert failed on the GPU{f' at {place}' * bool(place.line)}: {expression or 'its text is cut off'}",
            (f"In {short_name(place.function)}.",) * (place.function not in ("", "unknown")),
            "Find the call whose input breaks it. To get its Python line, rerun with CUDA_LAUNCH_BLOCKING=1.",
            kernel=place.function * (place.function != "unknown"),
            place=place,
            block=block,
            thread=thread,
        )
        self._tallies.of(key, finding).add(origin, block, thread)

    def findings(self) -> Iterator[Finding]:
        return self._tallies.findings()

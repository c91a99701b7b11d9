"""Reads the lines that a job repeats while it is at work, and follows its loss."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from cudaview.logs.window import Window, searcher
from cudaview.model.logs.tail import Divergence, Sign, Unit

MOST_SIGNS = 32
_WORDS = searcher(("loss", "step", "iter", "epoch", "batch", "%|", "http/1", "throughput", "application startup"))
_MAY_COUNT = re.compile(rb"(?:step|iter\w*|epoch|batch)\W{1,12}\d|%\||http/1|throughput|application startup")
_MAY_BE_BAD = re.compile(rb"loss\W{1,12}(?:is |tensor\()?-?(?:nan|inf)")
_OF_LOSS = searcher(["loss"])
_SAMPLE, _MOST_TRIES = 1 << 10, 300  # bytes at the end of each block; lines
_BAR = re.compile(
    r"(?:(?P<label>[^|\n]{1,60}?):\s{1,3})?\d{1,3}%\|[^|]{0,200}\| {0,9}(?P<count>\d{1,12})/(?P<total>\d{1,12}) \["
)
_COUNT = re.compile(
    r"(?i)(?<![a-z_/.-])(?:global_|train[/_])?(?:(?P<step>step)|(?P<iteration>iter(?:ation)?)|(?P<batch>batch)|(?P<epoch>epoch))"
    r"(?: index)?[\"']?[ :=#\[(]{1,12}(?P<count>\d{1,12}(?:\.\d{1,9})?)(?: ?/ {0,9}(?P<total>\d{1,12}))?(?![\w%]|\.\d)"
)
_LOSS = re.compile(
    r"(?i)(?<![a-z_/-])(?<!val )(?<!eval )(?<!test )(?<!validation )(?:(?:train|training|lm|total|avg)[_/])?loss[\"']?"
    r"(?:[ :=]{1,4}|\s{0,9}is )[\"']?(?:tensor\()?([-+]?(?:nan|inf|\d{1,20}(?:\.\d{1,20})?(?:e[-+]?\d{1,3})?))(?![a-z])"
)
_ANSWERED = re.compile(r'"(?P<verb>POST|GET) /\S{0,200} HTTP/1\.\d" (?P<status>[24])\d\d')
_IDLE = re.compile(
    r"Avg prompt throughput(?!.{0,80}throughput: 0\.0 tokens/s, Running: [1-9])|gen throughput \(token/s\)"
)
_STARTED = "Application startup complete"
_LOGGED = re.compile(r"\bINFO\b")  # Python's logging flushes each line
_OF_TROUBLE = re.compile(
    r"(?i)error:|warn|fail|job step|\*\*\* STEP|skip(?:ped:|ping)|\bERROR\b(?<=ERROR)(?! [\d.])|File \""
)
_FINEST_FIRST = (Unit.STEP, Unit.ITERATION, Unit.BATCH, Unit.EPOCH)


def _sign(window: Window, start: int) -> Sign | None:
    raw = window.raw(start)[:600]
    if answered := _ANSWERED.search(raw):
        unit = Unit.IDLE if answered["verb"] == "GET" else Unit.REQUEST if answered["status"] == "2" else Unit.REFUSAL
        return Sign(window.line(start), unit, is_flushed=True)
    if _STARTED in raw or _IDLE.search(raw):
        return Sign(window.line(start), Unit.STARTED if _STARTED in raw else Unit.IDLE, is_flushed=True)
    if "%|" not in raw and (not _COUNT.search(raw) or _OF_TROUBLE.search(raw)):
        return None
    line = window.line(start)
    loss = float(match[1]) if (match := _LOSS.search(line.text)) else None
    if bar := _BAR.search(line.text[:600].strip()):
        return Sign(line, Unit.BAR, int(bar["count"]), int(bar["total"]), loss, bar["label"] or "", is_flushed=True)
    counts = {unit: count for count in _COUNT.finditer(line.text[:600]) for unit in _FINEST_FIRST if count[unit.value]}
    if not counts:
        return None
    unit = next(unit for unit in _FINEST_FIRST if unit in counts)
    count, total = counts[unit].group("count", "total")
    return Sign(line, unit, float(count), int(total) if total else None, loss, is_flushed=bool(_LOGGED.search(raw)))


def _signs(window: Window) -> Iterator[Sign]:
    """Gives the last first, and one for each count, since a bar is drawn again and again."""
    later = None
    for start in islice(window.having(_WORDS, len(window.text)), _MOST_TRIES):
        if sign := _sign(window, start):
            identity = sign.unit, sign.reached, sign.line.origin, sign.loss is None
            if identity != later or sign.unit.is_of_server:
                yield sign
            later = identity


def _is_bad(sign: Sign) -> bool:
    return sign.loss is not None and not math.isfinite(sign.loss)


class Series:
    """Keeps the end of each block, and looks at all of one only where the loss has stopped being finite."""

    def __init__(self) -> None:
        self._samples: deque[Window] = deque(maxlen=MOST_SIGNS)
        self._unsure: deque[Window] = deque(maxlen=8)  # the latest blocks
        self._signs: list[Sign] = []
        self.divergence: Divergence | None = None

    def take(self, window: Window, is_last: bool) -> None:
        sample = window if is_last else window.part(window.start_of(len(window.text) - _SAMPLE))
        self._unsure.append(window)
        if is_last:
            earlier = (sign for each in reversed(self._samples) for sign in islice(_signs(each), 1))
            self._signs = [*islice(chain(_signs(window), earlier), MOST_SIGNS)][::-1]
            signs: Iterable[Sign] = reversed(self._signs)
        elif _MAY_COUNT.search(text := sample.text[-_SAMPLE:].lower()):
            self._samples.append(sample)
            signs = _signs(sample) if self.divergence or _MAY_BE_BAD.search(text) else ()
        else:
            return
        latest = next((sign for sign in signs if sign.loss is not None), None)
        if latest and not _is_bad(latest):
            self.divergence = None
        elif latest and (not self.divergence or is_last):
            self._find_divergence(latest)

    def _find_divergence(self, first_bad: Sign) -> None:
        for window in reversed(self._unsure):
            for start in window.having(_OF_LOSS, len(window.text)):
                if (sign := _sign(window, start)) and sign.loss is not None:
                    if not _is_bad(sign):
                        self.divergence = Divergence(sign, first_bad)
                        return
                    first_bad = sign
        self.divergence = self.divergence or Divergence(None, first_bad)

    def since(self, at: int) -> tuple[Sign, ...]:
        return tuple(sign for sign in self._signs if sign.line.at >= at)

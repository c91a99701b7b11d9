"""The debugger back end's own log, summed up as it is read."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from cudaview.model.logs.tools import BackendLog, BackendWait

CONFIG = "$ {path}\nForceFlush\nFormat $time|$sev:${{level:-3}}|$name|$tid|$sfunc - $text\n+ 100iwef global\n"

# The layout is whatever its config says, so only the time, the severity and the dash before the text are relied on.
_RECORD = re.compile(r"(\d\d:\d\d:\d\d)[:.](\d{3})\|(inf|wrn|err|fat)[^-\n]{0,160}-")
_SEVERITIES = BytesAhoCorasick([b"|inf", b"|wrn", b"|err", b"|fat"], MatchKind.LeftmostFirst)
_WORK = {
    " OnAfterFunct": "functions",
    " SuspendConte": "suspends",
    " ResumeContex": "resumes",
    " COMPLETE OnM": "modules",
}
_WORK_LENGTH = 13
_LONG_WAIT = 0.5  # seconds
_DAY = 86400
_MOST_ERRORS, _MOST_WAITS = 100_000, 1000


class Nvlog:
    def __init__(self) -> None:
        self.records = 0
        self._counts: defaultdict[str, Counter[int]] = defaultdict(Counter)  # by second
        self._waits: dict[str, BackendWait] = {}
        self._errors: list[tuple[float, str]] = []
        self._clock, self._second, self._days = "", 0, 0
        self._start = self._now = -1.0
        self._last = ""

    @staticmethod
    def is_in(block: bytes) -> bool:
        return bool(_SEVERITIES.find_matches_as_indexes(block))

    def take(self, block: str) -> str:
        """Takes its own records, and gives back the other lines."""
        parts, now, last = _RECORD.split(block), self._now, self._last
        rest = [parts[0]]
        for clock, thousandths, severity, text in zip(parts[1::4], parts[2::4], parts[3::4], parts[4::4], strict=True):
            if clock != self._clock:
                self._tick(clock)
            time = self._second + int(thousandths) / 1000
            if time - now > _LONG_WAIT:
                self._waited(time, now, last)
            if "\n" in text:
                text, _, after = text.partition("\n")
                rest.append(after)
            if work := _WORK.get(text[:_WORK_LENGTH]):
                self._counts[work][self._second] += 1
            elif severity in ("err", "fat") and len(self._errors) < _MOST_ERRORS:
                self._errors.append((time, text.strip()[:200]))
            now, last = time, text
        self._now, self._last, self.records = now, last, self.records + len(parts) // 4
        return "\n".join(rest)

    def _tick(self, clock: str) -> None:
        hours, minutes, seconds = map(int, clock.split(":"))
        second = hours * 3600 + minutes * 60 + seconds
        if second + self._days * _DAY < self._second - _DAY / 2:  # past midnight
            self._days += 1
        self._clock, self._second = clock, second + self._days * _DAY

    def _waited(self, time: float, since: float, doing: str) -> None:
        if self._start < 0:
            self._start = time
            return
        after = re.sub(r"0x[0-9a-f]+|\d+", "N", doing.strip()[:60]).rstrip(".")
        if after not in self._waits and len(self._waits) >= _MOST_WAITS:
            after = "other things"
        wait = self._waits.get(after, BackendWait(after, 0, 0.0))
        self._waits[after] = BackendWait(after, wait.times + 1, wait.seconds + time - since)
        self._counts["waits"][self._second] += 1

    def summary(self) -> BackendLog:
        start = int(self._start)
        marks = {work: tuple((at - start, n) for at, n in counts.items()) for work, counts in self._counts.items()}
        return BackendLog(
            records=self.records,
            seconds=max(0.0, self._now - self._start),
            marks=tuple(marks.items()),
            waits=tuple(sorted(self._waits.values(), key=lambda wait: -wait.seconds)),
            errors=tuple((time - start, text) for time, text in self._errors),
            last=self._last.strip()[:100],
        )

"""The debugger back end's own log: where its time went."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity
from cudaview.text import counted

# The layout is whatever its config says, so only the time, the severity and the dash before the text are relied on.
_RECORD = re.compile(r"(\d\d:\d\d:\d\d)[:.](\d{3})\|(inf|wrn|err|fat)[^-\n]{0,160}-")
CONFIG = "$ {path}\nForceFlush\nFormat $time|$sev:${{level:-3}}|$name|$tid|$sfunc - $text\n+ 100iwef global\n"
_MARKS = {
    " OnAfterFunct": "functions",
    " SuspendConte": "suspends",
    " ResumeContex": "resumes",
    " COMPLETE OnM": "modules",
}
_LONG_WAIT, _SLOW = 0.5, 5  # seconds
_MANY_FUNCTIONS, _COLUMNS = 100, 60
_BARS = " ▁▂▃▄▅▆▇█"


class Nvlog:
    def __init__(self) -> None:
        self.records = 0
        self._counts: defaultdict[str, Counter[int]] = defaultdict(Counter)  # by second
        self._waits: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0.0])  # by what it was doing
        self._errors: list[tuple[float, str]] = []
        self._clock, self._second, self._days = "", 0, 0
        self._start = self._now = -1.0
        self._last = ""

    def take(self, block: str) -> str:
        """Gives back what is not its own."""
        if not any(mark in block for mark in ("|inf", "|wrn", "|err", "|fat")):
            return block
        parts, counts, now, last = _RECORD.split(block), self._counts, self._now, self._last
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
            if mark := _MARKS.get(text[:13]):
                counts[mark][self._second] += 1
            elif severity[0] in "ef" and len(self._errors) < 100_000:
                self._errors.append((time, text.strip()[:200]))
            now, last = time, text
        self._now, self._last, self.records = now, last, self.records + len(parts) // 4
        return "\n".join(rest)

    def _tick(self, clock: str) -> None:
        second = sum(int(part) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=True))
        self._days += second + self._days * 86400 < self._second - 43200  # past midnight
        self._clock, self._second = clock, second + self._days * 86400

    def _waited(self, time: float, since: float, doing: str) -> None:
        if self._start < 0:
            self._start = time
            return
        what = re.sub(r"0x[0-9a-f]+|\d+", "N", doing.strip()[:60]).rstrip(".")
        wait = self._waits[what if what in self._waits or len(self._waits) < 1000 else "other things"]
        wait[0], wait[1] = wait[0] + 1, wait[1] + time - since
        self._counts["waits"][self._second] += 1

    def _timeline(self, seconds: float) -> QuotedLines:
        rows, first = [], int(self._start)
        for name in ("modules", "functions", "waits"):
            columns = [0] * max(1, min(_COLUMNS, int(seconds) + 1))
            for second, count in self._counts[name].items():
                columns[max(0, min(len(columns) - 1, int((second - first) * len(columns) / (seconds + 1))))] += count
            rows.append(
                f"{name:<10}|{''.join(_BARS[-(-8 * n // max(*columns, 1))] for n in columns)}| {sum(columns):,}"
            )
        return QuotedLines(f"From 0 to {seconds:,.0f} s", tuple(rows))

    def findings(self) -> Iterator[Finding]:
        if not self.records:
            return
        seconds, total = (
            max(0.0, self._now - self._start),
            {name: self._counts[name].total() for name in _MARKS.values()},
        )
        evidence = [f"{counted(self.records, 'record')} over {seconds:,.0f} s."]
        for what, (count, spent) in sorted(self._waits.items(), key=lambda pair: -pair[1][1])[:2]:
            if spent > 0.05 * seconds:
                evidence.append(
                    f"{counted(int(count), 'wait')} of about {spent / count:.1f} s took {spent:,.0f} s, after: {what}."
                )
        settled = min(self._counts["functions"], default=self._second + 1)
        # An error that the work outlived did not stop it.
        noise = [text for time, text in self._errors if total["functions"] and time < max(self._counts["functions"])]
        if noise:
            early = all(time <= settled + max(5, seconds / 10) for time, _ in self._errors[: len(noise)])
            evidence.append(
                f"Its {counted(len(noise), 'error')} {'is' if len(noise) == 1 else 'are'} "
                f"{'start-up ' * early}noise: the work went on."
            )
        if fatal := self._errors[len(noise) :]:
            later = (f"{counted(len(fatal) - 1, 'later error')} may only be its teardown.",) * (len(fatal) > 1)
            yield Finding("backend-error", Severity.WARNING, f"The back end logged an error: {fatal[0][1]}", later)
        timeline = (self._timeline(seconds),)
        loading = max(self._counts["functions"], default=settled) - settled
        if total["functions"] >= _MANY_FUNCTIONS and loading > max(_SLOW, seconds / 2):
            loads = (
                f"{counted(total['functions'], 'function')} were loaded lazily, with {total['suspends']:,} "
                f"suspends and {total['resumes']:,} resumes of the GPU."
            )
            yield Finding(
                "lazy-loading",
                Severity.WARNING,
                f"cuda-gdb stops the GPU for each of {counted(total['functions'], 'function')} as it loads",
                (evidence[0], loads, *evidence[1:]),
                "Try CUDA_MODULE_LOADING=EAGER. Its cost is that every module loads at the start, "
                "which takes time and GPU memory.",
                ("Lazy loading is the likely cause of the slowness, since most of the time passes among those loads.",),
                timeline,
            )
        else:
            summary = f"The back end's last record is: {self._last.strip()[:100] or 'empty'}"
            yield Finding("backend-log", Severity.NOTE, summary, tuple(evidence), exhibits=timeline)

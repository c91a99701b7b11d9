"""What a recipe did, as text, JSON and JUnit XML."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cudaview.model.secrets import masked
from cudaview.recipes.expectations import Check
from cudaview.report.keys import Keys, known
from cudaview.text import printable

_LABELS = {"passed": "ok", "failed": "FAILED", "error": "ERROR"}


@dataclass
class Result:
    """What came of running one step once."""

    verb: str
    title: str
    line: int
    depth: int = 0  # of the loops round it
    log: list[str] = field(default_factory=list)
    value: Any = None  # for scripts: what the log says in words
    numbers: Any = None  # the same, with numbers in place of cuda-gdb's text
    checks: list[Check] = field(default_factory=list)
    error: str = ""
    seconds: float = 0.0

    @property
    def status(self) -> str:
        if self.error:
            return "error"
        return "failed" if self.failures else "passed"

    @property
    def failures(self) -> list[str]:
        return [f"{check.what}: wanted {check.wanted}, got {check.actual}" for check in self.checks if not check.passed]

    def lines(self, file: str) -> Iterator[str]:
        """Writes the step for a terminal. One that did not pass says where it is in `file`."""
        indent = "  " * self.depth
        where = "" if self.status == "passed" else f"  ({file}:{self.line})"
        yield printable(f"{_LABELS[self.status]:<6} {indent}{self.title}{where}")
        details = [*self.log, *self.failures]
        if self.error:
            details.append(self.error)
        for detail in details:
            yield from (printable(f"       {indent}  {line}") for line in detail.split("\n"))

    def keys(self) -> Keys:
        """Gives the step's keys in the JSON report."""
        return known(
            verb=self.verb,
            title=self.title,
            line=self.line,
            status=self.status,
            log=self.log,
            value=self.value,
            numbers=_for_json(self.numbers),
            error=self.error,
            checks=[check._asdict() for check in self.checks],
            seconds=round(self.seconds, 4),
        )


def _for_json(value: Any) -> Any:
    """JSON has no NaN and no Inf, so those become text."""
    if isinstance(value, dict):
        return {key: _for_json(part) for key, part in value.items()}
    if isinstance(value, list):
        return [*map(_for_json, value)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def junit(name: str, file: str, results: Sequence[Result], output: Sequence[str]) -> bytes:
    """Writes a recipe as a JUnit suite, with a case for each step."""
    from xml.etree.ElementTree import Element, SubElement, tostring

    statuses = [result.status for result in results]
    root = Element("testsuites")
    suite = SubElement(
        root,
        "testsuite",
        name=_xml_text(name),
        tests=str(len(results)),
        time=f"{sum(result.seconds for result in results):.3f}",
        failures=str(statuses.count("failed")),
        errors=str(statuses.count("error")),
    )
    for number, result in enumerate(results, 1):
        case = SubElement(
            suite,
            "testcase",
            name=_xml_text(f"{number}. {result.title}"),
            classname=_xml_text(name),
            time=f"{result.seconds:.3f}",
            file=_xml_text(file),
            line=str(result.line),
        )
        if result.status != "passed":
            message = _xml_text(result.error or "\n".join(result.failures))
            SubElement(case, "error" if result.error else "failure", message=message).text = message
        if result.log:
            SubElement(case, "system-out").text = _xml_text("\n".join(result.log))
    SubElement(suite, "system-out").text = _xml_text("\n".join(output))
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def _xml_text(text: str) -> str:
    """Takes out what XML cannot hold: control characters, U+FFFE and U+FFFF."""
    return "\n".join(map(printable, masked(text).split("\n"))).translate({0xFFFE: "?", 0xFFFF: "?"})

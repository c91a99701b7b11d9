"""What a recipe did, as text, JSON and JUnit XML."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cudaview.recipes.expectations import Check
from cudaview.report.keys import Keys, known
from cudaview.text import printable


@dataclass
class Result:
    """Of one step, once."""

    verb: str
    title: str
    line: int
    depth: int = 0
    log: list[str] = field(default_factory=list)
    value: Any = None  # for scripts: what the log says in words
    checks: list[Check] = field(default_factory=list)
    error: str = ""
    seconds: float = 0.0

    @property
    def status(self) -> str:
        return "error" if self.error else "passed" if all(check.passed for check in self.checks) else "failed"

    @property
    def failures(self) -> list[str]:
        return [f"{one.what}: wanted {one.wanted}, got {one.actual}" for one in self.checks if not one.passed]

    def lines(self, file: str) -> Iterator[str]:
        word, indent = {"passed": "ok", "failed": "FAILED", "error": "ERROR"}[self.status], "  " * self.depth
        where = f"  ({file}:{self.line})" * (self.status != "passed")
        yield printable(f"{word:<6} {indent}{self.title}{where}")
        for text in (*self.log, *self.failures, *filter(None, [self.error])):
            yield from (printable(f"       {indent}  {line}") for line in text.split("\n"))

    def keys(self) -> Keys:
        checks = [check._asdict() for check in self.checks]
        same = {name: getattr(self, name) for name in ("verb", "title", "line", "status", "log", "value", "error")}
        return known(**same, checks=checks, seconds=round(self.seconds, 4))


def junit(name: str, file: str, results: Sequence[Result], output: Sequence[str]) -> bytes:
    from xml.etree import ElementTree

    def text(lines: Sequence[str]) -> str:
        """XML cannot hold control characters, or these two."""
        safe = (printable(line) for part in lines for line in part.split("\n"))
        return "\n".join(safe).translate({0xFFFE: "?", 0xFFFF: "?"})

    counts = {
        key: str(sum(one.status == status for one in results))
        for key, status in (("failures", "failed"), ("errors", "error"))
    }
    root = ElementTree.Element("testsuites")
    about = {"name": text([name]), "tests": str(len(results)), "time": f"{sum(one.seconds for one in results):.3f}"}
    suite = ElementTree.SubElement(root, "testsuite", about | counts)
    for number, result in enumerate(results, 1):
        about = {
            "name": text([f"{number}. {result.title}"]),
            "classname": text([name]),
            "time": f"{result.seconds:.3f}",
        }
        case = ElementTree.SubElement(suite, "testcase", about, file=text([file]), line=str(result.line))
        if result.status != "passed":
            message = text([result.error] if result.error else result.failures)
            ElementTree.SubElement(case, "error" if result.error else "failure", message=message).text = message
        if result.log:
            ElementTree.SubElement(case, "system-out").text = text(result.log)
    ElementTree.SubElement(suite, "system-out").text = text(output)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))

"""A finding or an error in words. Text, Markdown, JSON and the screen all start from here, so it masks secrets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cudaview.errors import CudaviewError
from cudaview.model.claims import Sure
from cudaview.model.findings import Finding
from cudaview.model.hosts import JobFacts
from cudaview.model.secrets import masked
from cudaview.model.unread import UnreadInput
from cudaview.report.wording import Face, TextBlock, block, instruction, sentence
from cudaview.text import numbered, time_in_words

__all__ = ["Face", "Words", "error_text", "job_lines", "summary", "unread_lines", "worded"]

_NAMED_INPUTS, _NAMED_UNREAD = 3, 20


class Sentence(NamedTuple):
    text: str
    sure: Sure


class Words(NamedTuple):
    summary: str
    times: int
    claims: tuple[Sentence, ...]
    origin: str  # the ranks and the files that it comes from
    exhibits: tuple[TextBlock, ...]
    fix: str

    @property
    def headline(self) -> str:
        return f"{self.summary} ({self.times:,} times)" if self.times > 1 else self.summary

    @property
    def evidence(self) -> tuple[str, ...]:
        return tuple(claim.text for claim in self.claims if claim.sure is not Sure.LIKELY)

    @property
    def inferred(self) -> tuple[str, ...]:
        return tuple(claim.text for claim in self.claims if claim.sure is Sure.LIKELY)

    @property
    def body(self) -> list[str]:
        """The sentences under the headline. One that could be wrong is marked."""
        said = [f"Inferred: {text}" if sure is Sure.LIKELY else text for text, sure in self.claims]
        return [*said, self.origin] if self.origin else said


def summary(finding: Finding) -> str:
    return masked(sentence(finding.what))


def worded(finding: Finding, face: Face = Face.REPORT) -> Words:
    claims = tuple(Sentence(masked(sentence(claim.fact)), claim.sure) for claim in finding.claims)
    fix = " ".join(filter(None, (instruction(advice, face) for advice in finding.advice)))
    exhibits = tuple(
        TextBlock(masked(title), tuple(map(masked, lines))) for title, lines in map(block, finding.exhibits)
    )
    return Words(summary(finding), finding.count, claims, _origin(finding), exhibits, masked(fix))


def unread_lines(unread: Sequence[UnreadInput]) -> list[str]:
    """Names the first inputs that were not read. The JSON has them all."""
    more = [f"and {len(unread) - _NAMED_UNREAD:,} more, which --json lists"] if len(unread) > _NAMED_UNREAD else []
    return [*(masked(str(each)) for each in unread[:_NAMED_UNREAD]), *more]


def job_lines(job: JobFacts) -> list[str]:
    hosts = ", ".join(job.hosts[:_NAMED_UNREAD]) + " and more" * (len(job.hosts) > _NAMED_UNREAD)
    times = " to ".join(map(time_in_words, filter(None, (job.began, job.ended))))
    versions = ", ".join(f"{name} {version}" for name, version in job.versions.items())
    return [*filter(None, (job.command, f"On {hosts}, {'from' if job.began else 'at'} {times}", versions))]


def error_text(error: CudaviewError, face: Face) -> str:
    advice = instruction(error.advice, face) if error.advice else ""
    return masked(f"{error} {advice}".rstrip())


def _origin(finding: Finding) -> str:
    sources = []
    blame = ""
    if finding.ranks and finding.waiting_ranks:
        waiting = numbered("rank", finding.waiting_ranks).capitalize()
        blame = f"Look at {numbered('rank', finding.ranks)}. {waiting} only waited."
    elif finding.ranks:
        sources.append(numbered("rank", finding.ranks))
    if finding.inputs:
        files, more = ", ".join(finding.inputs[:_NAMED_INPUTS]), len(finding.inputs) - _NAMED_INPUTS
        sources.append(f"{files} and {more} more" if more > 0 else files)
    hosts = ", ".join(finding.hosts[:_NAMED_INPUTS]) + " and more" * (len(finding.hosts) > _NAMED_INPUTS)
    parts = (
        sources and f"from {', in '.join(sources)}",
        hosts and f"on {hosts}",
        finding.time and f"at {time_in_words(finding.time)}",
    )
    where = ", ".join(part for part in parts if isinstance(part, str) and part)
    return f"{blame} {where[0].upper()}{where[1:]}.".lstrip() if where else blame

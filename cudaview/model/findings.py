"""A finding: one conclusion, as data."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from cudaview.model.accesses import Access, AccessCause, IndexFrom
from cudaview.model.census import Census, Group
from cudaview.model.claims import Advice, Claim, Exhibit, Fact, Sure
from cudaview.model.gpu import Dim3, WarpSeat
from cudaview.model.outcomes import Action, Outcome
from cudaview.model.program import Place
from cudaview.model.waits import Role
from cudaview.text import short_name

if TYPE_CHECKING:
    from cudaview.model.hosts import HostProcess

F = TypeVar("F", bound=Fact)

HANGS = ("divergent-barrier", "mask-mismatch", "block-deadlock", "endless-loop", "spin", "all-waiting")  # their ids


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """Its place in the order of severities. The worst is 0."""
        return list(Severity).index(self)


@dataclass(frozen=True)
class Finding:
    """One conclusion, with what it rests on and what to do about it. Whatever is not known is left empty."""

    id: str
    severity: Severity
    what: Fact  # the headline
    claims: tuple[Claim, ...] = ()
    advice: tuple[Advice, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    sure: Sure = Sure.SEEN  # of the headline
    subject: str = ""  # tells apart the findings that share an id, a kernel and a line
    count: int = 1
    kernel: str = ""
    place: Place = Place()  # noqa: RUF009 - frozen
    inlined_at: tuple[Place, ...] = ()  # from the innermost caller outwards
    address: int | None = None
    process: int = 0
    device: int | None = None
    sm: int | None = None
    warp: int | None = None
    block: Dim3 | None = None
    thread: Dim3 | None = None
    lanes: tuple[int, ...] = ()  # only those that evidence blames
    access: Access | None = None  # of the first of `lanes`, or else of the first lane that ran the instruction
    cause: AccessCause | None = None
    index_from: IndexFrom | None = None
    message: str = ""  # an assert's text
    error: str = ""  # the name that CUDA or a library has for it, as in cudaErrorIllegalAddress
    surfaced_at: Place | None = None  # where the host's code noticed it, which need not be where it happened
    halted_at: Place | None = None  # where the warp halted, if no faulting instruction was recorded
    launched_at: Place | None = None  # the host's line that launched the kernel
    ranks: tuple[int, ...] = ()  # those to look at: those that are blamed, or else those that reported it
    waiting_ranks: tuple[int, ...] = ()  # those that only waited
    inputs: tuple[str, ...] = ()  # the dumps or logs that it comes from
    hosts: tuple[str, ...] = ()
    time: str = ""  # when it was first logged, as a `Stamp` is written
    attempt: int | None = None  # which run of its log it is from, where there are several
    action: Action | None = None
    launch: int | None = None  # which launch of `kernel` it was, from 1

    @property
    def key(self) -> str:
        """The same for the same failure, in any run, rank or source. It holds no address and no folder."""
        lines = "<".join(place.file_line for place in (self.place, *self.inlined_at) if place.file_line)
        kernel = short_name(self.kernel).removeprefix("void ").partition("(")[0]  # sources differ in the rest
        return "|".join((self.id, kernel, lines, self.subject)).rstrip("|")

    @property
    def seat(self) -> WarpSeat | None:
        if self.device is None or self.sm is None or self.warp is None:
            return None
        return WarpSeat(self.process, self.device, self.sm, self.warp)

    def fact(self, kind: type[F]) -> F | None:
        """The first fact of a kind, in the headline or the claims."""
        facts = (self.what, *(claim.fact for claim in self.claims))
        return next((fact for fact in facts if isinstance(fact, kind)), None)


@dataclass(frozen=True)
class Standstill:
    """A moment at which every thread of a GPU waits, and what it would mean to find the same at a later one."""

    state: object  # equal at two moments only if no thread has got any further
    findings: tuple[Finding, ...]
    roles: tuple[Role, ...]


class InLoop(NamedTuple):
    """A block whose threads are in one loop, and what it would mean to find its test the same at a later look."""

    finding: Finding
    registers: frozenset[str]  # that decide when it ends
    values: Mapping[tuple[int, int, str], int]  # by the warp's first thread, the lane and the register
    is_at_work: bool


@dataclass(frozen=True)
class Diagnosis:
    """All that has been concluded from one moment of a GPU."""

    faults: tuple[Finding, ...] = ()
    hangs: tuple[Finding, ...] = ()
    gaps: tuple[Finding, ...] = ()  # what kept the diagnosis from being whole
    census: Census | None = None  # None until the threads have been counted
    groups: tuple[Group, ...] | None = None
    waits: tuple[Role, ...] | None = None  # of the blocks in which a thread waits
    standstill: Standstill | None = None
    loops: Mapping[Hashable, InLoop] = field(default_factory=dict)  # by launch and block
    moved: Fact | None = None  # what has changed since an earlier look at the same process

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.faults, *self.hangs, *self.gaps)


@dataclass(frozen=True)
class Conclusions:
    """What is known of one process or of many, from any source. Those of a job's parts can be merged."""

    findings: Sequence[Finding] = ()  # the likeliest cause first
    groups: Sequence[Group] = ()
    waits: Sequence[Role] = ()
    processes: Sequence[HostProcess] = ()  # the evidence from which the job's verdicts are drawn
    outcome: Outcome | None = None  # of the last run


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: finding.severity.rank))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]
